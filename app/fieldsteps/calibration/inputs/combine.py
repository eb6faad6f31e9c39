"""Joining a bore's files by their times."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fieldsteps.arrays import Times
from fieldsteps.calibration.inputs.file_pumps import with_pumps_apart
from fieldsteps.calibration.inputs.layouts import lay_out
from fieldsteps.calibration.inputs.parts import Part, read_part
from fieldsteps.calibration.inputs.roles import BORES
from fieldsteps.calibration.inputs.side_by_side import tables_within
from fieldsteps.calibration.settings import CalibrationSettings
from fieldsteps.files.labels import Labels, stacked_labels
from fieldsteps.files.names import name_key
from fieldsteps.files.source import Source, concatenated, joined, nullable

__all__ = ["READER", "BoreTable", "Part", "lay_out", "read"]

READER = BORES


@dataclass(frozen=True)
class BoreTable:
    """A bore's files as one table. Their series are read only when the model asks for them."""

    source: Source
    parts: list[Part]
    #: Each row's time, and its member of an ensemble and its scenario.
    times: Times
    members: Labels
    scenarios: Labels


def read(inputs: Sequence[object], settings: CalibrationSettings) -> BoreTable:
    """One file as it is, or several with a row for each time in any of them.

    Files that hold the same series are parts of one record, and go one under another. No row is
    lost: a time that comes twice in a record gets two rows.
    """
    tables = tables_within(lay_out(inputs, settings), settings)
    parts = with_pumps_apart([read_part(table) for table in tables], settings)
    if len(parts) == 1 and parts[0].copies == 1:
        only = parts[0]
        return BoreTable(only.source, parts, only.times, only.members, only.scenarios)
    records: list[list[int]] = []
    for number, part in enumerate(parts):
        sharing = [record for record in records if any(part.keys & parts[n].keys for n in record)]
        records = [record for record in records if record not in sharing]
        records.append([*sorted(n for record in sharing for n in record), number])
    return _joined_by_time(parts, sorted(records), settings.time_column or "time")


def _joined_by_time(parts: list[Part], records: list[list[int]], time_name: str) -> BoreTable:
    order = [number for record in records for number in record]
    labels = {
        "scenario": stacked_labels([parts[number].scenarios for number in order]),
        "member": stacked_labels([parts[number].members for number in order]),
    }
    times = np.concatenate([parts[number].times for number in order])
    sizes = [sum(len(parts[number].times) for number in record) for record in records]
    # Shared rows come first, and then the scenarios and members in the order of the files.
    place = [*(np.where(x.codes < 0, -1, pd.factorize(x.codes)[0]) for x in labels.values()), times]
    keys = pd.Series(times)
    repeat = keys.groupby([np.repeat(range(len(records)), sizes), *place], dropna=False).cumcount()
    rows = keys.groupby([*place, repeat.to_numpy()], dropna=False).ngroup().to_numpy()
    firsts = np.unique(rows, return_index=True)[1]
    ends = np.cumsum([len(parts[number].times) for number in order])
    for number, own in zip(order, np.split(rows, ends[:-1]), strict=True):
        parts[number] = replace(parts[number], rows=own)
    times, labels = times[firsts], {role: x.take(firsts) for role, x in labels.items()}

    cells = [pd.Series(times, name=time_name)]
    for role, named in labels.items():
        if named.names:
            column = next(filter(None, (part.source.layout.column(role) for part in parts)), role)
            cells.append(pd.Series(named.categorical(), name=column).astype("string"))
    frames = [concatenated([_cells(parts[number]) for number in record]) for record in records]
    # A name that different records share gets each one's file, so that no column is lost.
    uses = Counter(key for frame in frames for key in set(map(name_key, frame.columns)))
    uses[name_key(time_name)] += 1
    for record, frame in zip(records, frames, strict=True):
        stem = parts[record[0]].source.stem or record[0] + 1
        frame.columns = [f"{n} ({stem})" if uses[name_key(n)] > 1 else n for n in frame]
        frame = frame.astype({name: nullable(kind) for name, kind in frame.dtypes.items()})
        frame.index = np.concatenate([parts[number].rows for number in record])
        cells.append(frame.reindex(range(len(times))))
    source = joined(pd.concat(cells, axis=1), [part.source for part in parts])
    return BoreTable(source, parts, times, labels["member"], labels["scenario"])


def _cells(part: Part) -> pd.DataFrame:
    """A file's cells, without the time, member and scenario, for which the join has columns."""
    table, layout = part.source.table.reset_index(drop=True), part.source.layout
    wide = [choice for choice in layout.choices if choice.terms.members]
    keys = [
        name
        for choice in [*layout.every("time", "member", "scenario"), *wide]
        for name in choice.columns
    ]
    shared = table.drop(columns=keys)
    return concatenated(
        [shared.assign(**{c.role: table[c.columns[n]] for c in wide}) for n in range(part.copies)]
    )


def group_tables(inputs: Sequence[object], settings: CalibrationSettings, _: str) -> list[Source]:
    """Bores have their dates in common, so a batch splits each file before they are joined."""
    return [BORES.open(given, settings) for given in inputs]
