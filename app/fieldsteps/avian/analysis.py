"""The entry function of avian clustering."""

from collections.abc import Mapping
from functools import partial
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from fieldsteps.avian.continuity import make_record
from fieldsteps.avian.inputs.behaviour import infer_behaviour
from fieldsteps.avian.inputs.columns import behaviour_column
from fieldsteps.avian.inputs.fixes import Fixes, read_fixes, row_points, typed_source
from fieldsteps.avian.inputs.known_sites import read_known_sites
from fieldsteps.avian.method import cluster_fixes
from fieldsteps.avian.naming import name_clusters
from fieldsteps.avian.result import AvianResult
from fieldsteps.avian.saved import read_previous
from fieldsteps.avian.settings import AvianSettings
from fieldsteps.files.source import Source
from fieldsteps.outcome import ArtifactFolder, Outcome, run_function


def cluster_avian(
    frame: pd.DataFrame | str | PathLike[str],
    settings: AvianSettings | Mapping[str, Any] | None = None,
    artifacts: ArtifactFolder = None,
) -> pd.DataFrame:
    """Find where tracked birds gather, and which of those sites to visit first.

    Fixes in a rolling window are grouped by complete linkage, so that no two of a group are more
    than ``d`` metres apart. A group continues the cluster whose centre is within ``match_thresh``
    metres.

    Parameters
    ----------
    frame
        A pandas or polars table, or a file's path. Each row is a fix: a bird, a time (UTC unless
        a zone is given) and a position (degrees, unless ``crs`` or a geometry says otherwise).
    settings
        An :class:`AvianSettings` or a mapping of its names. Distances are in metres, periods in
        days and ``travelcut`` in km/h.
    artifacts
        A folder for the report, the ranked sites and the birds' status.

    Returns
    -------
    pandas.DataFrame
        The table with ``clust_id``, which is missing for a fix in no cluster, and with
        ``infer_behaviour`` also ``behav``.

    References
    ----------
    The clustering follows the MoveApps app Avian Cluster Detection, an R app by dmpstats.

    Examples
    --------
    >>> fixes = pd.DataFrame(
    ...     {
    ...         "track_id": "V1",
    ...         "timestamp": pd.date_range("2024-05-01", periods=4, freq="3D"),
    ...         "lon": [16.0, 16.001, 16.0, 16.2],
    ...         "lat": [-19.0, -19.0, -19.001, -19.0],
    ...     }
    ... )
    >>> cluster_avian(fixes, {"behavsystem": False})["clust_id"].fillna("").tolist()
    ['A.1', 'A.1', 'A.1', '']
    """
    return run_function(analyse, frame, AvianSettings.parse(settings), artifacts)


def analyse(source: Source, settings: AvianSettings) -> Outcome[AvianResult]:
    source = typed_source(source, settings)
    if known := read_known_sites(settings):
        source = source.noting(*known.warnings, read=known.read)
    today = read_fixes(source, settings)
    record = make_record(today, read_previous(source, today, settings), settings)
    fixes = infer_behaviour(record.fixes, settings)
    findings = name_clusters(fixes, record, cluster_fixes(fixes, record, settings), settings)

    cluster_of_row = fixes.for_rows(findings.sites.cluster_of, len(source))
    labels = pd.Series([*findings.ids, ""])[:-1].array.take(cluster_of_row, allow_fill=True)
    added = {"clust_id": labels}
    if settings.infer_behaviour:
        added = _behaviour_column(source, fixes, settings) | added
    has_geometry = getattr(source.table, "active_geometry_name", None) is not None
    return Outcome(
        "avian",
        settings,
        source,
        added,
        AvianResult(findings, settings, len(source), known),
        _artifacts,
        None if has_geometry else partial(row_points, source.typed),
        completed=tuple(name for name in added if name != "clust_id"),
    )


def _behaviour_column(source: Source, fixes: Fixes, settings: AvianSettings) -> dict[str, Any]:
    """The user's behaviours, with the gaps filled. A faulty row is Unknown."""
    if fixes.left_out["outside_period"] or fixes.left_out.get("after_as_of"):
        # Those rows took no part, but are sound, and a later run on this output may want them.
        settings = settings.model_copy(update={"as_of": None})
        fixes = infer_behaviour(read_fixes(source, settings), settings)
    assert fixes.behaviours is not None and source.typed is not None
    names = fixes.behaviours.names
    codes = fixes.for_rows(fixes.behaviours.codes, len(source), names.index("Unknown"))
    inferred = pd.Series(names).array.take(codes)
    if "behav" not in source.typed:
        return {"behav": inferred}
    name = behaviour_column(source)
    is_given = source.typed["behav"].notna().to_numpy()
    return {str(name): np.where(is_given, source.table[name].to_numpy(object), inferred)}


def _artifacts(outcome: Outcome[AvianResult]) -> dict[str, bytes]:
    from fieldsteps.avian.report.artifacts import make_artifacts

    return make_artifacts(outcome)
