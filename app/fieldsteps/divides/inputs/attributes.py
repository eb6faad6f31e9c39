"""Reading a column as an attribute: in its proper unit, with NaN for whatever is not data."""

import io
from collections.abc import Hashable, Mapping
from dataclasses import replace
from decimal import Decimal
from functools import cached_property
from numbers import Real

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fieldsteps.arrays import Flags, Floats
from fieldsteps.divides.engine.encodings import Attribute, Kind, class_key
from fieldsteps.divides.inputs import names
from fieldsteps.divides.inputs.terrain import Centimetres, find_centimetres
from fieldsteps.errors import InputError
from fieldsteps.files.cells import TEXT, as_arrow_text, sample, tidy
from fieldsteps.files.missing import MAYBE_NO_DATA, NO_DATA
from fieldsteps.files.numbers import AMOUNT
from fieldsteps.files.source import Source

#: The lowest and the highest value.
Range = tuple[float, float]

_TRUTH = "(?i:true|false)"


class AttributeReader:
    """Reads the columns of one table. Some can be understood only beside the others."""

    def __init__(self, source: Source, seen: Mapping[Hashable, Range] | None = None) -> None:
        """``seen`` has the range of each column in a saved model's training.

        It then says what is plausible, so that no divide's label depends on the others.
        """
        self._source, self._seen = source, seen or {}

    def kind(self, name: Hashable) -> Kind | None:
        """What a column holds, judging by its name and its cells. None if it is of no use."""
        column = self._source.column(name)
        if names.is_class_code(name) or isinstance(column.dtype, pd.CategoricalDtype):
            return "class"
        if column.dtype.kind not in "biuf":
            filled = np.flatnonzero(column.notna())
            known = column.iloc[filled[:: len(filled) // 500 + 1]]
            if not all(isinstance(cell, str | Real | Decimal | np.bool_) for cell in known):
                return None
            cells = tidy(as_arrow_text(known)).drop_null()
            if _share(cells, r"""\[\s*\{.*frequency.*""") > 0.5:
                return "bins"
            # A few stray words among numbers are mistakes, which reading them will point out.
            is_words = _share(cells, AMOUNT) <= 0.5 and _share(cells, _TRUTH) < 1
            if is_words or _share(cells, r"0\d+") > 0.05:
                return None if _share(cells, r"\d+[-/.]\d+[-/.]\d+.*") > 0.5 else "class"
        if names.may_be_class_code(name) and not np.nansum(self._numbers(name).values % 1):
            return "class"
        if not names.is_aspect(name):
            return "number"
        largest = np.fmax.reduce(abs(self._numbers(name).values))
        if 1 < largest < 6.3:
            raise InputError(
                f"Column {name!r} reaches only {largest:.3g}, so it seems to be in radians. "
                "Convert it to degrees."
            )
        return "direction" if largest > 1 else "number"  # else it is a sine or cosine already

    def read(self, name: Hashable, kind: Kind) -> list[Attribute]:
        """A column's attribute, or the two of a column of TWI bins."""
        known = names.meaning(name, in_hydrofabric=self._bexp is not None)
        if kind == "class":
            return [replace(_read_classes(self._source.column(name)), label=known.label)]
        if kind == "bins":
            return _read_bins(self._source.column(name), known.label)
        attribute, seen = self._numbers(name), self._seen.get(name)
        attribute.kind, attribute.unit, attribute.is_logged = kind, known.unit, known.logged
        attribute.label, attribute.family = known.label, names.family(name)
        if kind == "direction" or attribute.family == "twi_q":
            attribute.discard(attribute.values == -1, "× −1")
        if known.soil and self._water is not None:
            attribute.discard(self._water, "over water (bexp is 0)")
        if known.possible:
            _discard_impossible(attribute, *known.possible, seen)
        if names.plain_name(name) in {"mean_elevation", "mean_slope"} and self._terrain:
            attribute.values, attribute.unit, steps = self._terrain.undo(name, attribute.values)
            attribute.steps += steps
        else:  # a saved model's range of those two is in metres and degrees, unlike the cells
            _discard_outlying_codes(attribute, seen)
        return [attribute]

    def _numbers(self, name: Hashable) -> Attribute:
        values = self._source.numbers(name, _respelt(self._source.column(name)))
        attribute = Attribute(name, str(name), "number", values)
        if np.fmin.reduce(values) <= max(NO_DATA) or np.fmax.reduce(values) > 1e30:
            is_code = np.isin(values.clip(-1e10, 0).round(2), NO_DATA)
            attribute.discard(is_code | (abs(values) > 1e30), "no-data or infinite")
        return attribute

    @cached_property
    def _bexp(self) -> Hashable | None:
        """The soil column that every hydrofabric has."""
        return next((name for name in self._source.frame if names.quantity(name) == "bexp"), None)

    @cached_property
    def _water(self) -> Flags | None:
        # A saved model that has seen zeros took them for data.
        if self._bexp is None or self._seen.get(self._bexp, (1, 1))[0] <= 0:
            return None
        return self._source.numbers(self._bexp) == 0

    @cached_property
    def _terrain(self) -> Centimetres | None:
        return find_centimetres(self._source)


def _respelt(column: pd.Series) -> pd.Series:
    """A column with true and false as 1 and 0, and percentages without their sign."""
    if pd.api.types.is_numeric_dtype(column):
        return column
    first = sample(column.iloc[:2000]) or sample(column)
    if _share(first, _TRUTH) > 0.5:
        text = pc.replace_substring_regex(as_arrow_text(column), r"(?i)^\s*true\s*$", "1")
        text = pc.replace_substring_regex(text, r"(?i)^\s*false\s*$", "0")
    elif _share(first, ".*%") == 1:
        text = pc.replace_substring_regex(as_arrow_text(column), r"\s*%\s*$", "")
    else:
        return column
    return pd.Series(text, column.index, TEXT, column.name)


def outlying_codes(values: Floats, seen: Range | None = None) -> Flags:
    """Which are −99 among positive values, or 9999 or the like and far from the others."""
    is_code = np.isin(values.round(2), MAYBE_NO_DATA)
    if not is_code.any() or (is_code.all() and not seen):
        return np.zeros(len(values), bool)
    low, high = seen or (np.fmin.reduce(values[~is_code]), np.fmax.reduce(values[~is_code]))
    # Far means outside the others' range by more than its width.
    return is_code & ((values < (0 if low >= 0 else 2 * low - high)) | (values > 2 * high - low))


def _discard_outlying_codes(attribute: Attribute, seen: Range | None) -> None:
    values = attribute.values
    if np.fmin.reduce(values) <= -99 or np.fmax.reduce(values) >= 999:
        attribute.discard(outlying_codes(values, seen), "no-data")


def _discard_impossible(attribute: Attribute, low: float, high: float, seen: Range | None) -> None:
    """If most values are past a limit, the column has another unit, sign or scale, and it stays."""
    values = attribute.values
    half = np.count_nonzero(~np.isnan(values)) / 2
    is_lower = seen[0] <= low if seen else np.count_nonzero(values < low) > half
    is_higher = seen[1] > high if seen else np.count_nonzero(values > high) > half
    if is_lower or is_higher:
        attribute.unit = ""
    low, high = -np.inf if is_lower else low, np.inf if is_higher else high
    attribute.discard((values <= low) | (values > high), "impossible")


def _share(cells: pa.Array, pattern: str) -> float:
    return pc.mean(pc.match_substring_regex(cells, f"^(?s:{pattern})$")).as_py() or 0.0


def merge_spellings(attribute: Attribute) -> Attribute:
    """Make one class of the spellings of a name, and spell it as most divides do."""
    keys = [class_key(name) for name in attribute.classes]
    if len(set(keys)) == len(keys):
        return attribute
    codes = np.nan_to_num(attribute.values, nan=-1).astype(int)
    sizes = np.bincount(codes[codes >= 0], minlength=len(keys))
    spellings = {keys[n]: attribute.classes[n] for n in np.argsort(sizes)}
    numbers = {key: number for number, key in enumerate(spellings)}
    merged = np.array([*map(numbers.get, keys), np.nan])
    attribute.steps.append("spellings of one class merged")
    return replace(attribute, values=merged[codes], classes=list(spellings.values()))


def _read_classes(column: pd.Series) -> Attribute:
    """Classes are named by text, in which the code 14.0 is ``14``."""
    codes, distinct = pd.factorize(column)
    texts = tidy(as_arrow_text(pd.Series(distinct)))
    texts = pc.replace_substring_regex(texts, r"^(-?\d+)\.0*$", r"\1")
    no_data = pa.array([*map(str, NO_DATA), "inf", "-inf"], texts.type)
    texts = pc.if_else(pc.is_in(texts, no_data), None, texts).dictionary_encode()
    positions = np.append(texts.indices.to_numpy(zero_copy_only=False), np.nan)
    classes = texts.dictionary.to_pylist()
    return Attribute(column.name, str(column.name), "class", positions[codes], classes=classes)


def _read_bins(column: pd.Series, label: str) -> list[Attribute]:
    """The mean and standard deviation of text like ``[{"v": 3.5, "frequency": 0.25}, ...]``."""
    text = as_arrow_text(column)
    steps = []
    try:
        means, spreads = _moments(text)
    except pa.ArrowInvalid:
        number = r"\s*:\s*-?(0|[1-9]\d{0,20})(\.\d+)?([eE][-+]?\d\d?)?\s*"
        value, weight = rf'\s*"v"{number}', rf'\s*"frequency"{number}'
        one = rf"\s*\{{({value},{weight}|{weight},{value})\}}\s*"
        is_sound = pc.match_substring_regex(text, rf"^\s*\[{one}(,{one})*\]\s*$")
        if unreadable := len(tidy(text).filter(pc.invert(is_sound)).drop_null()):
            steps.append(f"{unreadable:,} unreadable treated as missing")
        means, spreads = _moments(
            pc.if_else(is_sound, pc.replace_substring_regex(text, r"\s", ""), None)
        )
    return [
        Attribute(
            column.name,
            f"{column.name} {part}",
            "bins",
            values,
            label=label and f"{label} {part}",
            steps=[f"the bins' {part}", *steps],
        )
        for part, values in [("mean", means), ("spread", spreads)]
    ]


def _moments(text: pa.Array) -> Floats:
    from pyarrow import json

    one_bin = pa.struct([("v", pa.float64()), ("frequency", pa.float64())])
    options = json.ParseOptions(pa.schema([("bins", pa.list_(one_bin))]), False, "ignore")
    opening, closing, nothing = (pa.scalar(part, text.type) for part in ['{"bins":', "}\n", ""])
    moments = []
    for start in range(0, len(text), 50_000):
        cells = text[start : start + 50_000].fill_null("null")
        lines = pc.binary_join_element_wise(opening, cells, closing, nothing)
        content = io.BytesIO(lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()])
        read = json.read_json(content, json.ReadOptions(False, 2**26), options)
        if len(read) != len(cells):
            raise pa.ArrowInvalid("a cell holds more than one list")
        bins = read["bins"].combine_chunks()
        rows = pc.list_parent_indices(bins).to_numpy()
        value, weight = (part.to_numpy(zero_copy_only=False) for part in bins.flatten().flatten())
        with np.errstate(all="ignore"):
            total, first, second = (
                np.bincount(rows, weight * value**n, len(cells)) for n in range(3)
            )
            mean = first / total
            moments.append([mean, np.sqrt((second / total - mean**2).clip(0))])
    return np.nan_to_num(np.hstack(moments), nan=np.nan, posinf=np.nan, neginf=np.nan)
