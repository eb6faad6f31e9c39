"""Finding a column by the name that a user gave, or by a usual one."""

from collections.abc import Hashable, Sequence

import pandas as pd

from fieldsteps.errors import InputError, listing
from fieldsteps.files.names import name_key
from fieldsteps.files.source import index_as_columns  # noqa: F401

#: In CSV, this column gives the system of projected points that are written as text.
CRS_COLUMN = "geometry_crs"


def find_column(
    frame: pd.DataFrame, usual: Sequence[str], chosen: str | None = None, setting: str = ""
) -> Hashable | None:
    """The column that the user chose by ``setting``, or else the first of the usual names.

    Names are compared by :func:`name_key`. None means that no usual name is there; a chosen name
    that is not there is an error. Where a file states the column for a setting, as move2 files do,
    that comes before the usual names.
    """
    stated = frame.attrs.get("stated", {}).get(setting)
    if chosen is None and stated in frame.columns:
        return stated
    for wanted in usual if chosen is None else [chosen]:
        key = name_key(wanted)
        found = [name for name in frame.columns if name == wanted] or [
            name for name in frame.columns if key and name_key(name) == key
        ]
        if len(found) > 1:
            advice = f"Set {setting} to one of them, or rename one." if setting else "Rename one."
            raise InputError(
                f"Columns {listing(map(repr, found))} could each be {wanted}. {advice}"
            )
        if found:
            return found[0]
    if chosen is not None:
        raise InputError(f"Setting {setting} is {chosen!r}, but {columns_of(frame)}.")
    return None


def require_column(
    frame: pd.DataFrame, usual: Sequence[str], chosen: str | None, setting: str
) -> Hashable:
    """Like :func:`find_column`, for a column that the app cannot do without."""
    found = find_column(frame, usual, chosen, setting)
    if found is None:
        raise InputError(
            f"No column is named {listing(usual[:4])} or the like: {columns_of(frame)}. "
            f"Set {setting} to the one to use."
        )
    return found


def columns_of(frame: pd.DataFrame) -> str:
    """``a.csv has the columns x, y``, for a message."""
    source = listing(name for name, _ in frame.attrs.get("sources", ())) or "the table"
    return f"{source} has the columns {listing(frame.columns, 20) or '(none)'}"


def require_table(frame: object) -> None:
    """Refuse what is not a table with one column to a name."""
    if not isinstance(frame, pd.DataFrame):
        raise InputError(
            f"The input must be a pandas DataFrame, not {type(frame).__name__}. "
            "fieldsteps.read_table reads one from a file."
        )
    if frame.columns.has_duplicates:
        repeated = listing(map(repr, frame.columns[frame.columns.duplicated()].unique()))
        raise InputError(f"More than one column is named {repeated}. Rename or remove one.")
