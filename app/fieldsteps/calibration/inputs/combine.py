"""Reading the command's files, and joining them by time."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from fieldsteps.calibration.inputs.columns import USUAL, find_time
from fieldsteps.calibration.settings import CalibrationSettings
from fieldsteps.errors import InputError
from fieldsteps.files.cells import place
from fieldsteps.files.columns import index_as_columns, name_key
from fieldsteps.files.reading import doubtful_numbers, read_table
from fieldsteps.files.times import as_times

_TIME = "time"


def read_inputs(paths: Sequence[Path], settings: CalibrationSettings) -> pd.DataFrame:
    """One file as it is, or several with a row for each time in any of them.

    Files with the same columns are parts of one record. No row is lost: a time that comes twice in
    a record gets two rows.
    """
    if len(paths) == 1:
        return read_table(paths[0])
    records: dict[frozenset[str], list[tuple[Path, pd.DataFrame]]] = {}
    doubtful = set()
    for path in paths:
        table = read_table(path)
        doubtful |= {name.casefold() for name in doubtful_numbers([table])}
        table = _by_time(table, path, settings)
        keys = frozenset(str(name).casefold() for name in table.columns)
        records.setdefault(keys, []).append((path, table))
    time_name = settings.time_column or _TIME
    # Each column that shares a name gets its file's, so that none is preferred without a word.
    uses = Counter(key for keys in records for key in set(map(name_key, keys)))
    uses[name_key(time_name)] += 1
    tables, doubtful_names = [], []
    for parts in records.values():
        path, first = parts[0]
        names = {str(name).casefold(): name for name in first.columns}
        table = pd.concat(
            [
                part.rename(columns=lambda n, names=names: names[str(n).casefold()])
                for _, part in parts
            ]
        )
        is_doubtful = [str(name).casefold() in doubtful for name in table]
        table.columns = [f"{n} ({path.stem})" if uses[name_key(n)] > 1 else n for n in table]
        doubtful_names += list(table.columns[is_doubtful])
        tables.append(table.set_index(table.groupby(level=0).cumcount(), append=True))
    joined = pd.concat(tables, axis=1).sort_index().droplevel(1)
    joined.attrs["doubtful_numbers"] = doubtful_names
    return joined.rename_axis(time_name).reset_index()


def _by_time(table: pd.DataFrame, path: Path, settings: CalibrationSettings) -> pd.DataFrame:
    table = index_as_columns(table)  # Parquet keeps an index
    # The files may call their times different things, and the setting may suit only one.
    chosen = settings.time_column
    is_here = chosen is not None and name_key(chosen) in map(name_key, table.columns)
    column = table[find_time(table, chosen if is_here else None)]
    times = as_times(column, settings.date_order, "local")
    if np.isnat(times).any():
        raise InputError(
            f"{place(column, int(np.isnat(times).argmax()))} has no time, so the row cannot be "
            "joined to the other files. Fill it in or remove the row."
        )
    table = table.drop(columns=column.name).set_axis(pd.DatetimeIndex(times))
    table.attrs = {}
    is_usual = any(name_key(path.stem) in map(name_key, names.split()) for names in USUAL.values())
    if is_usual and [name_key(name) for name in table.columns] == ["value"]:
        table.columns = [path.stem]
    return table
