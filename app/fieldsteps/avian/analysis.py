"""Avian clustering, from what was read to the outcome."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fieldsteps.avian.daily.joining import TrackRecord, make_record
from fieldsteps.avian.inputs.behaviour import infer_behaviour, require_enough_stops
from fieldsteps.avian.inputs.field_notes import FieldNotes, read_field_notes
from fieldsteps.avian.inputs.fixes import Fixes, read_fixes
from fieldsteps.avian.inputs.tracks import Tracks
from fieldsteps.avian.method import cluster_fixes
from fieldsteps.avian.report.artifacts import list_artifacts
from fieldsteps.avian.result import AvianResult
from fieldsteps.avian.saved import read_previous
from fieldsteps.avian.settings import AvianSettings
from fieldsteps.avian.sites.naming import name_clusters
from fieldsteps.files.resolver import require_format_used
from fieldsteps.files.source import Source
from fieldsteps.outcome import Outcome


class _Prepared(NamedTuple):
    source: Source
    record: TrackRecord
    #: The record's fixes, with any inferred behaviour.
    fixes: Fixes
    notes: FieldNotes
    #: With ``infer_behaviour`` as the input has decided it.
    settings: AvianSettings


def analyse(tracks: Tracks, settings: AvianSettings) -> Outcome[AvianResult]:
    source, record, fixes, notes, settings = _prepare(tracks, settings)
    register = name_clusters(fixes, record, cluster_fixes(fixes, record, settings), settings)

    cluster_of_row = fixes.for_rows(register.sites.cluster_of, len(source))
    labels = pd.Series([*register.ids, ""])[:-1].array.take(cluster_of_row, allow_fill=True)
    result = AvianResult(register, settings, len(source), notes)
    ranks = pd.array(result.ranked["rank"], "Int64").take(cluster_of_row, allow_fill=True)
    added = {"clust_id": labels, "site_rank": ranks, "bird_status": _status_column(tracks, result)}
    if settings.infer_behaviour:
        added = _behaviour_column(tracks, fixes, settings) | added
    has_geometry = getattr(source.table, "active_geometry_name", None) is not None
    return Outcome(
        "avian",
        settings,
        source,
        added,
        result,
        list_artifacts,
        None if has_geometry else tracks.points,
        completed=tuple(added)[:1] if settings.infer_behaviour else (),
    )


def read_series(tracks: Tracks, settings: AvianSettings) -> Source:
    """The table as a run would read it, with the layouts and warnings of all its files."""
    source, record, *_ = _prepare(tracks, settings)
    return source.noting(*record.fixes.warnings)


def _prepare(tracks: Tracks, settings: AvianSettings) -> _Prepared:
    source, notes = tracks.source, read_field_notes(settings, tracks)
    for side in notes.sources:
        source = source.noting(*side.warnings, layouts=side.layouts)
    source = source.noting(*require_format_used(settings, source.layouts))
    is_unasked = tracks.infers and settings.infer_behaviour is None
    if is_unasked:
        source = source.noting(
            "Where there was no behav column, stops were told from flight by the birds' speed."
        )
    today, previous = read_fixes(tracks, settings), read_previous(tracks, settings)
    # Inferred behaviour is not saved, so the earlier run's fixes need it again.
    has_inferred = bool(previous and previous.settings.get("infer_behaviour"))
    settings = settings.inferring(tracks.infers or settings.infers(has_behav=not has_inferred))
    record = make_record(today, previous, settings)
    fixes = infer_behaviour(record.fixes, settings)
    # A daily run goes on regardless, since its alarms need no behaviour.
    if is_unasked and record.previous is None:
        require_enough_stops(record.fixes, fixes, settings)
    return _Prepared(source, record, fixes, notes, settings)


def _status_column(tracks: Tracks, result: AvianResult) -> Any:
    """The status that each row's bird has now."""
    names = [result.present_names.get(name, name) for name in [*tracks.birds.names, ""]]
    statuses = result.birds.set_index("bird")["status"].reindex(names)
    return statuses.astype("str").where(statuses.notna()).array.take(tracks.birds.codes)


def _behaviour_column(tracks: Tracks, fixes: Fixes, settings: AvianSettings) -> dict[str, Any]:
    """The user's behaviours, with the gaps filled. A faulty row is Unknown."""
    if fixes.left_out["outside_period"] or fixes.left_out.get("after_as_of"):
        # Those rows took no part, but are sound, and a later run on this output may want them.
        settings = settings.model_copy(update={"as_of": None})
        fixes = infer_behaviour(read_fixes(tracks, settings), settings)
    assert fixes.behaviours is not None
    source, names = tracks.source, fixes.behaviours.names
    codes = fixes.for_rows(fixes.behaviours.codes, len(source), names.index("Unknown"))
    inferred = pd.Series(names).array.take(codes)
    if tracks.behaviours is None:
        return {"behav": inferred}
    chosen = [layout.column("behaviour") for layout in source.layouts]
    name = [*filter(None, chosen), *source.named("behav")][0]
    is_given = tracks.behaviours.codes >= 0
    return {str(name): np.where(is_given, source.table[name].to_numpy(object), inferred)}
