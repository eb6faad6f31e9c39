"""Moving times from the clock that they were written in to UTC, or to another zone."""

from datetime import UTC, tzinfo

import numpy as np
import pandas as pd

from fieldsteps.arrays import Flags, Times
from fieldsteps.errors import InputError, counted
from fieldsteps.files.cells import CellError
from fieldsteps.files.times import Clock, duration


def on_clock(
    written: Clock, column: pd.Series, header: tzinfo | str | None, given: tzinfo | None, clock: str
) -> tuple[Times, str, list[str]]:
    """The times on the wanted ``clock``, a name for the zone that they were in, and warnings.

    A time's own offset counts first, then the zone of the ``header``, then the one ``given`` in
    the settings.
    """
    shown, offset = written
    known = ~np.isnat(shown)
    has_offset = ~np.isnan(offset) & known
    is_bare = known & ~has_offset
    zone = header if isinstance(header, tzinfo) else given
    if is_bare.any() or not known.any():
        name = str(zone or ("UTC, assumed" if clock == "utc" else "local"))
    else:
        name = "offsets as written" if np.any(np.nan_to_num(offset)) else "UTC"
    if clock == "local":
        # A date is a day of the place's own calendar, and belongs to no zone.
        are_dates = (shown[known].astype("datetime64[D]") == shown[known]).all()
        if given is None or are_dates or (zone is given and not has_offset.any()):
            return shown, name, []
    elif zone is None and is_bare.any():
        if header is not None:
            raise InputError(
                f"The header hints that column {column.name!r} is not in UTC, and does not settle "
                "its zone. Set time_zone to UTC, an offset such as +02:00, or a name such as "
                "Africa/Windhoek."
            )
        if np.any(np.nan_to_num(offset)):
            raise CellError(
                column,
                int(is_bare.argmax()),
                "has no time zone, but other rows have an offset. Give every time its offset, "
                "or set time_zone for those that have none.",
            )
    utc = shown - duration(np.nan_to_num(offset)) if np.any(np.nan_to_num(offset)) else shown
    warnings: list[str] = []
    if zone not in (None, UTC) and is_bare.any():
        assert zone is not None
        utc = np.where(is_bare, _from_zone(shown, is_bare, zone, column, warnings), utc)
    if clock == "utc":
        return utc, name, warnings
    return pd.DatetimeIndex(utc, tz=UTC).tz_convert(given).tz_localize(None).to_numpy(), name, []


def _from_zone(
    shown: Times, chosen: Flags, zone: tzinfo, column: pd.Series, warnings: list[str]
) -> Times:
    def utc(is_summer: bool) -> Times:
        flags = np.full(len(shown), is_summer)
        zoned = pd.DatetimeIndex(shown).tz_localize(zone, ambiguous=flags, nonexistent="NaT")
        return zoned.tz_convert(None).as_unit("us").to_numpy()

    first, second = utc(True), utc(False)
    if (skipped := chosen & np.isnat(first)).any():
        row = int(skipped.argmax())
        raise CellError(
            column,
            row,
            f"gives {pd.Timestamp(shown[row])}, which the clocks of {zone} skipped. If the logger "
            "keeps one offset all year, set time_zone to that offset, such as +01:00.",
        )
    twice = np.flatnonzero(chosen & (first != second))
    # Where the clocks go back, the second pass starts at the row whose time does not go on.
    is_second = np.zeros(len(shown), bool)
    for row in twice[1:][np.diff(twice) == 1]:
        step = shown[row] - shown[row - 1]
        is_same_night = abs(step) < np.timedelta64(1, "h")
        is_second[row] = is_same_night and (is_second[row - 1] or step <= np.timedelta64(0, "s"))
    if len(twice):
        warnings.append(
            f"Column {column.name!r} has {counted(len(twice), 'time')} in the hour that {zone} "
            "repeats when its clocks go back. The order of the rows decided which pass each is in."
        )
    return np.where(is_second, second, first)
