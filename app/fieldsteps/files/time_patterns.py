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
    moments = [_iso(cell, choice.terms) for cell in distinct]
    if None in moments:
        wrong = moments.index(None)
        raise InputError(
            f"{source.place(first, int((codes == wrong).argmax()))} holds {distinct[wrong]!r}, "
            f"which does not fit the pattern {listing(map(repr, choice.terms.pattern))} in the "
            "setting format. Correct the pattern, or give a list of patterns. Names of months that "
            "are not English go in months, and a cell that means no time in missing_values."
        )
    frame = source.table.drop(columns=others if is_whole else [])
    frame[first] = pd.array(moments, TEXT).take(codes, allow_fill=True)
    return replace(source, frame=frame), replace(choice, columns=(first,)) if is_whole else choice


def _iso(cell: str, terms: Terms) -> str | None:
    for own, english in zip(terms.months, MONTHS, strict=False):
        cell, found = re.subn(rf"(?i)(?<![^\W\d_]){re.escape(own)}(?![^\W\d_])", english, cell)
        if found:
            break
    for pattern in terms.pattern:
        with suppress(ValueError, re.error):
            spelling = pattern.replace("%B", "%b") if terms.months else pattern
            moment = datetime.strptime(cell, spelling)
            if "%y" in pattern and moment.year >= _TOO_LATE:
                moment = moment.replace(year=moment.year - 100)
            return moment.isoformat()
    return None
