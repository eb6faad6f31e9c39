"""The artifacts of a network's run."""

from collections.abc import Mapping
from functools import partial

import pandas as pd

from fieldsteps.calibration.network.result import NetworkResult
from fieldsteps.calibration.network.saved import NAME, network_bytes
from fieldsteps.files.writing import json_bytes
from fieldsteps.lazy import lazy_function
from fieldsteps.outcome import Artifacts, Outcome

_drawings = lazy_function("fieldsteps.calibration.network.figures", "drawings")
_make_report = lazy_function("fieldsteps.calibration.network.page", "make_report")


def list_artifacts(outcome: Outcome[NetworkResult]) -> Artifacts:
    result = outcome.result
    tables = {name: partial(_by_bore, each) for name, each in result.tables.items()}
    return Artifacts(
        tables={"bores": result.table, "contributions": result.contributions, **tables},
        files={
            "report.html": partial(_make_report, outcome),
            "bores.geojson": partial(_geojson, result),
            NAME: partial(network_bytes, result.network),
        },
        drawings=partial(_drawings, result),
        saved=NAME,
    )


def _by_bore(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables, names=["bore"]).reset_index("bore")


def _geojson(result: NetworkResult) -> bytes:
    """``bores.csv`` as points. A bore without a position has no geometry."""
    features = [
        {
            "type": "Feature",
            "geometry": bore.place and {"type": "Point", "coordinates": bore.place},
            "properties": bore.row(),
        }
        for bore in result.bores
    ]
    return json_bytes({"type": "FeatureCollection", "features": features}, indent=None)
