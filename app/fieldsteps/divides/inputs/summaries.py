"""Finding a spreadsheet's rows of totals and means, which are no divides."""

from collections.abc import Hashable, Iterator
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fieldsteps.arrays import Flags, Floats
from fieldsteps.divides.inputs import names
from fieldsteps.divides.inputs.roles import declaring, holds_shapes
from fieldsteps.errors import InputError
from fieldsteps.files.cells import are_summaries, as_arrow_text
from fieldsteps.files.source import Source
from fieldsteps.files.terms import rows_where
from fieldsteps.files.values import marked_rows

#: Among fewer rows, one can be the sum of the others by chance.
_FEWEST_ROWS = 5
_MOST_COLUMNS = 12
#: A row of means is looked for only this near the end, since a real divide can be average.
_LAST_ROWS = 3


def rows_left_out(source: Source, ids: pa.Array) -> Flags:
    """The rows that are labelled as a summary, or that the user's format leaves out."""
    is_out = _labelled(source.frame, ids)
    for rows in marked_rows(source).values():
        is_out |= rows
    for choice in source.layout.choices:
        is_out |= ~rows_where(source, choice.terms.where)
    return is_out


def check_for_totals(source: Source, ids: pa.Array, is_out: Flags) -> list[str]:
    """Stop at a row without an id that sums or averages the others. Warn of one with an id."""
    if len(source) < _FEWEST_ROWS:
        return []
    filled, sums, means = np.zeros((3, len(source)), np.int8)
    evidence = []
    for number, (name, values) in enumerate(islice(_amounts(source), _MOST_COLUMNS), 1):
        values = np.where(is_out, np.nan, values)
        is_sum, is_mean = _sums_and_means(values)
        filled, sums, means = filled + ~np.isnan(values), sums + is_sum, means + is_mean
        evidence.append((name, is_sum | is_mean))
        if number == 3 and not (sums.any() or means.any()):
            break  # as in nearly every table
    is_enough = (sums >= 2) | (sums + means >= 3)
    warnings = []
    for row in np.flatnonzero(is_enough & (2 * (sums + means) > filled)).tolist():
        name = next(name for name, rows in evidence if rows[row])
        mark = f'leave_out = {{ column = "{name}", values = "{source.table[name].iloc[row]}" }}'
        said = (
            f"{source.place(name, row)} and others in that row hold the "
            f"{'sum' if sums[row] > means[row] else 'mean'} of the other rows. If it is no divide, "
            f"label it Total, or {declaring(source, mark)}."
        )
        if not (ids[row].is_valid or source.layout.is_declined("id")):
            raise InputError(f"{said} If it is one, give it an id, or set id_column to none.")
        warnings.append(f"{said} It is clustered as a divide.")
    return warnings


def _labelled(frame: pd.DataFrame, ids: pa.Array) -> Flags:
    """Rows whose id, or else first cell, is like ``Total``, ``Mean:`` or ``Total (n = 30)``."""
    if ids.null_count and any(map(pd.api.types.is_string_dtype, frame.dtypes.iloc[:1])):
        ids = pc.coalesce(ids, as_arrow_text(frame.iloc[:, 0]))
    is_labelled = are_summaries(ids)
    last = are_summaries(ids[-10:], names.LAST_ROW_LABELS)
    is_labelled[len(ids) - len(last) :] |= np.logical_and.accumulate(last[::-1])[::-1]
    return is_labelled


def _amounts(source: Source) -> Iterator[tuple[Hashable, Floats]]:
    """The attributes that are numbers and that vary."""
    for name in source.table.columns:
        if names.why_not_an_attribute(name) or holds_shapes(source.table[name]):
            continue
        try:
            values = source.numbers(name)
        except InputError:  # it is reported later, if the column is one to cluster on
            continue
        values = np.where(abs(values) < 1e30, values, np.nan)
        if np.fmin.reduce(values) < np.fmax.reduce(values):
            yield name, values


def _sums_and_means(values: Floats) -> tuple[Flags, Flags]:
    """The rows that hold the sum of the other rows, and those that hold their mean."""
    is_sum = (values != 0) & np.isclose(np.nansum(values) - values, values, rtol=1e-3, atol=0)
    is_mean = np.zeros(len(values), bool)
    # Several summaries may follow one another, each of the rows above the first.
    for end in range(len(values) - _LAST_ROWS, len(values)):
        above, below = values[:end][~np.isnan(values[:end])], values[end:]
        if len(above) >= _FEWEST_ROWS - 1:
            is_sum[end:] |= (below != 0) & np.isclose(above.sum(), below, rtol=1e-3, atol=0)
            # A mean may have been rounded, but not so far that real divides would match it.
            rounded = [above.mean().round(decimals) for decimals in range(10)]
            is_close = np.isclose(below[:, None], rounded, rtol=1e-6, atol=0).any(axis=1)
            is_mean[end:] |= is_close & (abs(below - above.mean()) < 0.02 * above.std())
    return is_sum, is_mean & ~is_sum
