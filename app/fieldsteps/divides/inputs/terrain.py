"""Hydrofabric 2.2 has elevation in centimetres, and slopes worked out from that surface.

Alaska is in metres, and users may have converted a column themselves. No file says so, so the
region and the values have to.
"""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fieldsteps.arrays import Flags
from fieldsteps.divides.inputs import names
from fieldsteps.files.cells import as_arrow_text, tidy
from fieldsteps.files.source import Source

_HIGHEST_LAND_IN_METRES = 9000
_STEEPEST_USUAL_DEGREES = 60


class Centimetres(NamedTuple):
    """The rows whose elevation, and whose slope, came from a surface in centimetres."""

    elevation: Flags
    slope: Flags

    def undo(self, name: Hashable, values: NDArray) -> tuple[NDArray, str, list[str]]:
        """The true values of one of those two columns, their unit, and what was done."""
        if names.plain_name(name) == "mean_elevation":
            rows, true, unit, step = self.elevation, values / 100, "m", "converted from cm to m"
        else:
            rows, true, unit = self.slope, np.degrees(np.arctan(_gradient(values))), "°"
            step = "corrected for a surface in cm, as atan(tan(slope) / 100)"
        return np.where(rows, true, values), unit, [step] if rows.any() else []


def find_centimetres(source: Source) -> Centimetres | None:
    """None unless the table has the layout of version 2.2."""
    columns = {str(name).strip().lower(): name for name in source.frame.columns}
    # Other tables may have a mean_elevation, but only this layout has it with a dot.
    if not columns.keys() & {"mean.elevation", "mean.slope"} or not any(
        names.meaning(name).soil or name in {"vpuid", "divide_id"} for name in columns
    ):
        return None
    nothing = np.full(len(source), np.nan)
    heights, slopes = (
        source.numbers(columns[name]) if name in columns else nothing
        for name in ["mean.elevation", "mean.slope"]
    )
    vpus = source.column(columns["vpuid"]) if "vpuid" in columns else pd.Series(nothing)
    regions = pc.utf8_lower(tidy(as_arrow_text(vpus)))

    def is_in(*names: str) -> Flags:
        return np.asarray(pc.is_in(regions, pa.array(names, regions.type)))

    # Outside CONUS the coordinates are X and Y.
    in_metres = is_in("ak", "19") | (~is_in("hi", "prvi", "20", "21") & ("x" in columns))
    # A user may have converted the elevation already. Read as centimetres, the divides would then
    # be hilly (over 5%) and yet lower than their own slope rises in 300 m, which real ones are not.
    gradients = _gradient(slopes)
    if np.mean((gradients > 0.05) & (heights / 100 < 300 * gradients)) > 0.5:
        in_metres[:] = True
    # No land is this high in metres. Values over a million are no-data codes.
    if (in_metres & (heights > _HIGHEST_LAND_IN_METRES) & (heights < 1e6)).any():
        in_metres[:] = False
    # Converting the elevation leaves the slopes near 90°, so they are judged on their own.
    too_steep = 2 * np.sum(slopes[in_metres] > _STEEPEST_USUAL_DEGREES) > in_metres.sum()
    return Centimetres(~in_metres, ~in_metres | too_steep)


def _gradient(degrees: NDArray) -> NDArray:
    return np.tan(np.radians(degrees.clip(0, 90))) / 100
