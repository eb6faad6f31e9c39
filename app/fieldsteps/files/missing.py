"""The ways in which files say that a value is missing."""

#: Spellings of "missing", in lower case.
MISSING = frozenset(
    {"", "na", "n/a", "n.a.", "<na>", "nan", "nat", "null", "none", "nil", "missing", "nodata"}
    | {"no data", "-", "--", "–", "—", ".", "?", "\\n"}
    | {"#n/a", "#na", "#value!", "#div/0!", "#ref!", "#num!", "#name?", "#null!"}
)

_NINES = (-999, -999.9, -999.99, -9998, -9999, -9999.9, -9999.99, -99999, -999999)
_LOWEST_INTEGERS = (-32767, -32768, -2147483647, -2147483648)
#: Numbers that agencies and raster formats write for "no data".
NO_DATA = (*_NINES, -8888, *_LOWEST_INTEGERS)
#: Codes that can also be real values. They are codes only where they lie far from the rest.
MAYBE_NO_DATA = (-99, -99.9, -99.99, 999, 999.9, 999.99, 9999, 9999.9, 99999, 999999, 32767, 65535)
