"""Times in a spelling that the user's format declares."""

import re
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

import pandas as pd

from fieldsteps.errors import InputError, listing
from fieldsteps.files.cells import TEXT, as_arrow_text, tidy
from fieldsteps.files.formats import Terms
from fieldsteps.files.layout import Choice
from fieldsteps.files.names import MONTHS
from fieldsteps.files.source import Source

#: A year of two digits is before this one.
_TOO_LATE = 2045


def in_iso_spelling(source: Source, choice: Choice) -> tuple[Source, Choice]:
    """The table with the time's first column respelt, and the columns that are then to be read.

    A pattern with a time of day describes all the columns, joined by spaces. One without describes
    the first, so that a column of times of day can still go with it.
    """
    first, *others = choice.columns
    is_whole = any(re.search("%[HI]", pattern) for pattern in choice.terms.pattern)
    cells, *more = (
        pd.Series(tidy(as_arrow_text(source.column(name))), dtype=TEXT)
        for name in (choice.columns if is_whole else [first])
    )
    for column in more:
        cells = cells + " " + column
    codes, distinct = pd.factorize(cells)
    readings = [_readings(cell, choice.terms) for cell in distinct]
    for number, found in enumerate(readings):
        if len(found) != 1:
            place = source.place(first, int((codes == number).argmax()))
            raise InputError(f"{place} holds {distinct[number]!r}, {_fault(found, choice.terms)}")
    moments = [found.pop() for found in readings]
    frame = source.table.drop(columns=others if is_whole else [])
    frame[first] = pd.array(moments, TEXT).take(codes, allow_fill=True)
    return replace(source, frame=frame), replace(choice, columns=(first,)) if is_whole else choice


def _fault(readings: set[str], terms: Terms) -> str:
    patterns = f"{listing(map(repr, terms.pattern))} in the setting format"
    if readings:
        return (
            f"which is {' or '.join(sorted(readings))} by the patterns {patterns}. Keep only the "
            "right one, and retype any dates that do not fit it."
        )
    return (
        f"which does not fit the pattern {patterns}. Correct the pattern, or give a list of "
        "patterns. Names of months that are not English go in months, and a cell that means no "
        "time in missing_values."
    )


def _readings(cell: str, terms: Terms) -> set[str]:
    """The cell in ISO spelling, by each pattern that it fits."""
    for own, english in zip(terms.months, MONTHS, strict=False):
        cell, found = re.subn(rf"(?i)(?<![^\W\d_]){re.escape(own)}(?![^\W\d_])", english, cell)
        if found:
            break
    readings = set()
    for pattern in terms.pattern:
        with suppress(ValueError, re.error):
            moment = _parsed(cell, pattern.replace("%B", "%b") if terms.months else pattern)
            if "%y" in pattern and moment.year >= _TOO_LATE:
                moment = moment.replace(year=moment.year - 100)
            readings.add(moment.isoformat())
    return readings


def _parsed(cell: str, pattern: str) -> datetime:
    if not cell.isdecimal():
        return datetime.strptime(cell, pattern)
    # Saved as a number, 01122024 loses its first zero. strptime would read 11 February.
    for digits in (cell, f"0{cell}"):
        with suppress(ValueError):
            if (moment := datetime.strptime(digits, pattern)).strftime(pattern) == digits:
                return moment
    raise ValueError(cell)
