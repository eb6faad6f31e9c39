"""What a column's name says about it. The names themselves are in ``names.toml``."""

import re
from collections.abc import Hashable, Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from fieldsteps.files.formats import built_in
from fieldsteps.files.names import COORDINATES, load_names, name_key, without_brackets

_NAMES = load_names(__file__)
USUAL = built_in("catchments")[-1]
ID_NAMES = USUAL.column_names("id")
GAUGE_PREFIXES: list[str] = _NAMES["ids"]["gauge_prefixes"]
LAST_ROW_LABELS: list[str] = _NAMES["ids"]["last_rows"]
AXES: list[list[str]] = _NAMES["positions"]["axes"]
#: The columns that this app adds.
RESULTS = ("cluster", "bmu_x", "bmu_y", "cluster_note", "unfamiliar")
RESULT, IDENTIFIER, COORDINATE = "a result of clustering", "an identifier", "a coordinate"
BOOKKEEPING = "bookkeeping about the data"


class Meaning(NamedTuple):
    """What is known of an attribute. ``names.toml`` explains the fields."""

    label: str = ""
    unit: str = ""
    possible: tuple[float, float] | None = None
    soil: bool = False
    logged: bool = False
    vague: bool = False


def _any_of(names: Iterable[str]) -> str:
    """A regular expression for names as ``names.toml`` writes them, to match plain names."""

    def translated(name: str) -> str:
        before = "(?:.+_)?" if name.startswith("*_") else ""
        after = "(?:_.+)?" if name.endswith("_*") else ""
        core = name.removeprefix("*_").removesuffix("_*").lower()
        return before + core.replace("_", "_?").replace("*", ".*").replace("#", r"\d+") + after

    return f"(?:{'|'.join(map(translated, names))})"


def _by_reason(table: Mapping[str, Mapping[str, list[str]]]) -> dict[str, str]:
    return {
        reason: _any_of(name for names in products.values() for name in names)
        for reason, products in table.items()
    }


_PREFIX, _STATISTIC = _any_of(_NAMES["prefixes"]), _any_of(_NAMES["kinds"]["statistics"])
#: What pandas and GIS programs append to a name that two joined tables share.
_JOINED = r"(?:_(?:x|y|left|right|\d+))?"
_PLACE, _NUMBER = _any_of(_NAMES["ids"]["possible"]), _any_of(_NAMES["ids"]["endings"])
_WORD = _any_of(_NAMES["positions"]["words"])
_AXIS = _any_of({word for pair in AXES for word in pair})
_NOT_ATTRIBUTES = {
    why: names + _JOINED for why, names in _by_reason(_NAMES["not_attributes"]).items()
}
_NOT_ATTRIBUTES[IDENTIFIER] += rf"|{_any_of(ID_NAMES)}|{_PLACE}_?{_NUMBER}"
_NOT_ATTRIBUTES[COORDINATE] += rf"|(?:{_WORD}_?)*{_AXIS}(?:_?{_WORD})*|" + _any_of(
    name.replace("-", "_") for names in COORDINATES.values() for name in names
)
_KINDS = {kind: _any_of(names) for kind, names in _NAMES["kinds"].items()}
_OUTCOMES = {
    why: rf"(?:{_KINDS['qualifiers']}_?)?{names}(?:_?{_KINDS['qualifiers']})?{_JOINED}"
    for why, names in _by_reason(_NAMES["outcomes"]).items()
}
_MEANINGS = {name: Meaning(**known) for name, known in _NAMES["attributes"].items()}


@lru_cache(maxsize=2**14, typed=True)
def plain_name(name: Hashable) -> str:
    """Lower case with underscores, without a bracketed unit: ``gaugeID (text)``, ``gauge_id``."""
    bare = re.sub(r"(?<=[a-z])I[Dd]\b", "_id", without_brackets(name))
    return re.sub(r"[\W_]+", "_", bare).strip("_").lower()


@lru_cache(maxsize=2**14, typed=True)
def quantity(name: Hashable) -> str:
    """``bexp`` for ``mode.bexp_soil_layers_stag=1``: no data set, statistic or soil layer."""
    bare = re.sub(r"_time(_\d+)?(?=_|$)|_soil_layers_stag_?\d*", "", _without_prefix(name))
    return re.sub(rf"^{_STATISTIC}_|_{_STATISTIC}$", "", bare)


def matching_key(name: Hashable) -> str:
    """What stays the same when a column is saved by another program, or for another region."""
    return name_key(re.sub(r"(?i)_time[=.]\d*|^geom_mean\.", "", str(name)))


def columns_named(columns: Iterable[Hashable], patterns: Iterable[str]) -> set[Hashable]:
    """The columns that a setting lists, in which ``*`` stands for any text."""
    by_text = {str(name): name for name in columns}
    named: set[Hashable] = set()
    for pattern in patterns:
        wanted = ".*".join(map(name_key, re.split(r"\*+", pattern)))
        alike = (name for name in by_text.values() if _matches(wanted, name_key(name)))
        named.update([by_text[pattern]] if pattern in by_text else alike)
    return named


def meaning(name: Hashable, in_hydrofabric: bool = False) -> Meaning:
    """What is known of a column. Vague names count only ``in_hydrofabric``."""
    for key in [_without_prefix(name), quantity(name)]:
        if key in _MEANINGS and (in_hydrofabric or not _MEANINGS[key].vague):
            layer = re.search(r"soil_layers_stag_?([2-9])", plain_name(name))
            label = _MEANINGS[key].label + (f" (layer {layer[1]})" if layer else "")
            return _MEANINGS[key]._replace(label=label)
    if (stem := family(name)) in _MEANINGS:
        member = quantity(name).removeprefix(stem).strip("_").capitalize()
        return Meaning(f"{_MEANINGS[stem].label} ({member})")
    return Meaning()


def family(name: Hashable) -> str:
    """What a soil's layers, a year's months or a set of quantiles share; else empty."""
    if member := re.fullmatch(r"(twi_q)\d+|(temp_delta)_.+", quantity(name)):
        return member[1] or member[2]
    return f"{quantity(name)} layers" if "soil_layers_stag" in plain_name(name) else ""


def why_not_an_attribute(name: Hashable) -> str | None:
    return RESULT if plain_name(name) in RESULTS else _reason(name, _NOT_ATTRIBUTES)


def which_outcome(name: Hashable) -> str | None:
    """Whether a column is ``a model's score`` or ``a flow signature``; None if it is neither."""
    return _reason(name, _OUTCOMES)


def may_be_id(name: Hashable) -> bool:
    return _matches(rf".+_id|{_PLACE}(?:_?{_NUMBER})?", plain_name(name))


def is_aspect(name: Hashable) -> bool:
    after = rf"(?:_?(?:{_STATISTIC}|{_KINDS['after_directions']}))*{_JOINED}"
    pattern = rf"{_STATISTIC}?_?{_KINDS['directions']}{after}"
    is_named = any(_matches(pattern, quantity(each)) for each in _spellings(name))
    return is_named and not _is(name, "other_measures")


def is_class_code(name: Hashable) -> bool:
    return _is(name, "classes") and not _is(name, "other_measures")


def may_be_class_code(name: Hashable) -> bool:
    return _is(name, "maybe_classes")


def may_be_date(name: Hashable) -> bool:
    return _is(name, "maybe_dates") and not _is(name, "amounts")


def _is(name: Hashable, kind: str) -> bool:
    return any(_matches(_KINDS[kind], quantity(each)) for each in _spellings(name))


def _reason(name: Hashable, table: Mapping[str, str]) -> str | None:
    bare = {_without_prefix(each) for each in _spellings(name)}
    reasons = (why for why, names in table.items() if any(_matches(names, each) for each in bare))
    return next(reasons, None)


def _spellings(name: Hashable) -> set[str]:
    """The name as it is, and with a break wherever a capital starts a word: ``val_KGE``."""
    return {str(name), re.sub(r"(?<=[a-z])(?=[A-Z])", "_", str(name))}


def _without_prefix(name: Hashable) -> str:
    return re.sub(rf"^{_PREFIX}_", "", plain_name(name))


def _matches(pattern: str, text: str) -> bool:
    return re.fullmatch(pattern, text) is not None
