"""Which files of pumping are of one bore, and which of different ones."""

import re
from collections import Counter
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd

from fieldsteps.calibration.inputs.layouts import pumped, short_name
from fieldsteps.calibration.inputs.parts import Part, head_times
from fieldsteps.calibration.inputs.series import DAY
from fieldsteps.calibration.settings import CalibrationSettings
from fieldsteps.errors import InputError
from fieldsteps.files.layout import FILE_NAME, OWN_FORMAT
from fieldsteps.files.names import words

#: Parts of one record may overlap by a download's worth of days.
_LONGEST_OVERLAP = 62 * DAY
#: A year in a file's name, with any month and day after it.
_DATES = re.compile(r"(?<!\d)((?:19|20)\d\d)(?:[-_]?(?:0\d|1[0-2])(?:[-_]?[0-3]\d)?)?(?!\d)")
#: Words that a column of pumping may have without naming a bore.
_NO_NAME = {"daily", "weekly", "monthly", "quarterly", "annual", "yearly", "mean", "average"}
_NO_NAME |= {"total", "volume", "rate", "flow", "discharge", "q"}


def with_pumps_apart(parts: list[Part], settings: CalibrationSettings) -> list[Part]:
    """Files that call their pumping the same, and cover one period, are different bores."""
    parts = _with_years_together(parts)
    apart: set[tuple[int, str | None]] = set()
    for (first, one), (second, other) in combinations(enumerate(parts), 2):
        for role, name in one.keys & other.keys:
            rates = _rates(one, other, name) if role == "pumping" and name else []
            if rates and _run_together(one, other, rates):
                apart |= {(first, name), (second, name)}
            elif rates and not (settings.pumps or settings.model or settings.pumping_distance):
                _require_one_bore(one, other, rates, head_times(parts).max())
    for number, name in apart:
        stem = parts[number].source.stem or f"{name} {number + 1}"
        parts[number] = _renamed(parts[number], name, stem)
    return parts


def _with_years_together(parts: list[Part]) -> list[Part]:
    """Pumps that are named after their files get one name, if those differ only in dates."""
    undated = {
        number: _undated(part)
        for number, part in enumerate(parts)
        if any(choice.how == FILE_NAME for choice in part.source.layout.every("pumping"))
    }
    uses = Counter(undated.values())
    return [
        _renamed(part, part.source.stem, undated[n]) if uses[undated.get(n, "")] > 1 else part
        for n, part in enumerate(parts)
    ]


def _undated(part: Part) -> str:
    """A file's name without its dates. A number such as 2001 is a bore's, if no row is so old."""
    years = pd.DatetimeIndex(part.times).year

    def without(date: re.Match[str]) -> str:
        return " " if years.min() - 1 <= int(date[1]) <= years.max() + 1 else date[0]

    return " ".join(words(_DATES.sub(without, part.source.stem)))


def _renamed(part: Part, old: str | None, new: str) -> Part:
    layout = part.source.layout
    choices = [
        c.saying(FILE_NAME, name=new) if (c.role, c.terms.name) == ("pumping", old) else c
        for c in layout.choices
    ]
    return replace(part, source=part.source.laid_out(layout.having(choices)))


def _rates(one: Part, other: Part, name: str) -> list[pd.Series]:
    """Each file's pumping of that name by time, or nothing if the files are known to be of one."""
    rates = []
    for part in (one, other):
        choice = next(c for c in part.source.layout.every("pumping") if c.terms.name == name)
        if choice.said_by.get("name") == OWN_FORMAT or part.members.names or part.scenarios.names:
            return []
        values = pumped(part.source, choice)
        rates.append(pd.Series(values, part.times, name=name).dropna().groupby(level=0).mean())
    return rates


def _run_together(one: Part, other: Part, rates: list[pd.Series]) -> bool:
    first, second = (rate.index for rate in rates)
    overlap = min(first.max(), second.max()) - max(first.min(), second.min())
    shorter = min(first.max() - first.min(), second.max() - second.min())
    if not overlap > min(_LONGEST_OVERLAP, shorter / 2):
        return False
    if _agree(*rates):
        stems = f"{one.source.stem},{other.source.stem}"
        raise InputError(
            f"{one.source.name} and {other.source.name} give the same pumping for one period. If "
            f"they are two bores, set pumps to {stems}. If they are one, leave out a file, or give "
            "both one name in the setting format."
        )
    return True


def _agree(one: pd.Series, other: pd.Series) -> bool:
    shared = one.index.intersection(other.index)
    return len(shared) > 1 and np.allclose(one[shared], other[shared])


def _require_one_bore(
    one: Part, other: Part, rates: list[pd.Series], last_head: pd.Timestamp
) -> None:
    """Consecutive files of pumping alone may be one bore's years, or a bore and its successor."""
    name, stems = str(rates[0].name), [one.source.stem, other.source.stem]
    is_plan = max(rate.index.min() for rate in rates) > last_head
    differ_in_dates = _undated(one) == _undated(other)
    hold_more = len(one.keys | other.keys) > 1
    is_named = short_name(" ".join(word for word in words(name) if word not in _NO_NAME))
    if not (is_named or hold_more or is_plan or differ_in_dates or _agree(*rates)):
        raise InputError(
            f"{one.source.name} and {other.source.name} both give {name!r}, one after the other. "
            f"If they are two bores, set pumps to {','.join(stems)}. If they are one bore's "
            f"record, set pumps to {name}."
        )
