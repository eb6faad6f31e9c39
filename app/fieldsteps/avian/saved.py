"""``previous.parquet``: writing it for the next run, and reading it or an annotated output.

It is one table, whose column ``kind`` says what each row is. It holds every fix so far, because
only they can tell a late fix from a repeated one. Each kind has its own row groups.
"""

import json
import re
import zlib
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from fieldsteps.avian.daily.previous import Alarm, Checkpoint, Inherited, News, Previous, SavedFixes
from fieldsteps.avian.engine.projection import DEGREES, true_metres
from fieldsteps.avian.engine.tracking import Timeline
from fieldsteps.avian.engine.windows import every_window_end
from fieldsteps.avian.inputs.annotated import read_annotated
from fieldsteps.avian.inputs.behaviour import infer_behaviour
from fieldsteps.avian.inputs.fixes import Fixes, read_fixes
from fieldsteps.avian.inputs.mortality import Signal
from fieldsteps.avian.inputs.times import DAY, ticks_of
from fieldsteps.avian.inputs.tracks import Tracks
from fieldsteps.avian.method import shaping_settings
from fieldsteps.avian.settings import AvianSettings
from fieldsteps.avian.sites.measures import measure_sites
from fieldsteps.avian.sites.naming import SiteRegister
from fieldsteps.avian.sites.places import Sites
from fieldsteps.avian.sites.totals import NOT_SUMS, inherit
from fieldsteps.errors import InputError
from fieldsteps.files.labels import one_label, text_labels
from fieldsteps.files.saved import (
    BLANK_CHECKSUM,
    DAMAGED,
    STAMP,
    History,
    SavedFormat,
    verify_checksum,
    with_checksum,
)
from fieldsteps.files.saved_input import open_saved
from fieldsteps.settings import SavedInMemory

FORMAT = SavedFormat("fieldsteps-avian-previous", 3, "the previous.parquet of an avian run")
_TEXT = pa.dictionary(pa.int32(), pa.string())
_TIME = pa.timestamp("us", "UTC")
_FIX_COLUMNS = ["track_id", "timestamp", "lon", "lat", "clust_id", "number", "behav", "speed"]
_HISTORY_COLUMNS = ["timestamp", "lon", "lat", "number", "fixes"]
#: Format 2 had the last two, and saved no fix that was neither recent nor in its input.
_FIX_KINDS = ["fix", "recent fix", "older fix"]
#: One fix's time and place are much like the last one's, which these make use of.
_ENCODINGS = {"timestamp": "DELTA_BINARY_PACKED"} | dict.fromkeys(
    ["lon", "lat"], "BYTE_STREAM_SPLIT"
)
_ROWS_PER_GROUP = 1_000_000


def previous_bytes(register: SiteRegister, alarms: dict[str, Alarm]) -> History:
    """The content of ``previous.parquet``."""
    fixes, clustering = register.record.fixes, register.clustering
    checkpoint = clustering.checkpoint
    previous = register.record.previous
    inherited = previous and previous.inherited
    stamp = {
        "format": FORMAT.name,
        "version": FORMAT.version,
        "highest": register.highest,
        "start": clustering.start,
        "end": clustering.end,
        "as_of": register.moment,
        "checkpoint": checkpoint._asdict(),
        "settings": shaping_settings(register.settings),
        "is_continued": previous is not None,
        "alarms": alarms,
        "mortality": fixes.mortality,
        "former_names": register.record.former_names,
        "news": register.news,
        "inherited_before": inherited.before if inherited else None,
    }
    totals = register.measures.totals.sort_index()
    sites, history = _site_rows(register, totals), clustering.history()
    longitude, latitude = fixes.space.to_degrees(history.points)
    columns = [pa.array(history.times, _TIME), longitude, latitude, history.numbers]
    parts = [
        ("site", sites),
        ("history", pa.table([*columns, history.weights.astype(np.int64)], _HISTORY_COLUMNS)),
    ]
    if inherited:
        kept = inherited.totals[inherited.totals.index.isin(totals.index)]
        parts.append(
            ("inherited", _site_rows(register, kept.reindex(columns=totals.columns, fill_value=0)))
        )
    no_fixes = _fix_rows(register, np.zeros(0, np.int64))
    schema = pa.unify_schemas([pa.schema({"kind": _TEXT}), no_fixes.schema, sites.schema])

    sink = pa.BufferOutputStream()
    with pyarrow.parquet.ParquetWriter(
        sink,
        schema.with_metadata({STAMP: json.dumps(stamp)}),
        use_dictionary=["kind", "track_id", "clust_id", "number", "behav"],
        column_encoding=_ENCODINGS,
        compression="zstd",
        write_statistics=["kind", "timestamp"],
    ) as writer:
        for kind, rows in parts:
            writer.write_table(_widened(rows, kind, schema))
        for first in range(0, len(fixes.times), _ROWS_PER_GROUP):
            chosen = np.arange(first, min(first + _ROWS_PER_GROUP, len(fixes.times)))
            writer.write_table(_widened(_fix_rows(register, chosen), "fix", schema))
        # Unlike the schema's metadata, this is left behind by a program that rewrites the table.
        writer.add_key_value_metadata({"checksum": BLANK_CHECKSUM})
    content = History(with_checksum(sink.getvalue().to_pybytes()))
    content.covers = partial(_loses_nothing, register)
    return content


def _loses_nothing(register: SiteRegister, path: Path) -> bool:
    """Whether a run carries on every site and fix of a saved file, or could make it again."""
    columns = ["clust_id", "lon", "lat", "fixes", "first_time", "last_time"]
    previous, fixes, own = register.record.previous, register.record.fixes, register.table()
    try:
        content = path.read_bytes()
        if previous and previous.checksum == zlib.crc32(content):
            return True
        parquet = pyarrow.parquet.ParquetFile(pa.BufferReader(content))
        sites = _rows(parquet, ["site"], columns)
        # The IDs of a chain of runs depend on when each fix arrived.
        is_chain = json.loads(parquet.schema_arrow.metadata[STAMP]).get("is_continued", True)
        if is_chain and len(sites) and not _hold(own, sites):
            return False
        saved = _rows(parquet, _FIX_KINDS, ["timestamp", "lon", "lat"])
    except (KeyError, OSError, pa.ArrowException):  # format 1 lists no sites
        return False
    longitude, latitude = fixes.space.to_degrees(fixes.points)
    pairs = saved.assign(ticks=ticks_of(saved["timestamp"]), row=range(len(saved))).merge(
        pd.DataFrame({"ticks": fixes.times, "x": longitude, "y": latitude})
    )
    is_same = np.hypot(pairs["lon"] - pairs["x"], pairs["lat"] - pairs["y"]) < 1e-5
    return pairs["row"][is_same].nunique() == len(saved)


def _hold(sites: pd.DataFrame, earlier: pd.DataFrame) -> bool:
    """Whether each earlier site is among these, with its ID, its place and all its fixes."""
    later = sites.set_index("clust_id").reindex(earlier["clust_id"].tolist())
    later = later.set_axis(earlier.index)
    is_near = np.hypot(later["lon"] - earlier["lon"], later["lat"] - earlier["lat"]) < 0.01
    starts, ends = (later[name] - earlier[name] for name in ["first_time", "last_time"])
    lasts = (starts <= pd.Timedelta(0)) & (ends >= pd.Timedelta(0))
    return bool((is_near & lasts & (later["fixes"] >= earlier["fixes"])).all())


def _text(names: list[str], codes: np.ndarray) -> pa.Array:
    indices = pa.array(codes.astype(np.int32), mask=codes < 0)
    return pa.DictionaryArray.from_arrays(indices, pa.array(names, pa.string()))


def _site_rows(register: SiteRegister, measures: pd.DataFrame) -> pa.Table:
    index = measures.index.to_numpy()
    columns = {"clust_id": _text(register.all_ids, index), "number": register.numbers[index]}
    types = {"first_time": _TIME, "last_time": _TIME, "bird_names": pa.list_(pa.string())}
    return pa.table(columns | {n: pa.array(measures[n], types.get(n)) for n in measures})


def _fix_rows(register: SiteRegister, chosen: np.ndarray) -> pa.Table:
    """Fixes with their behaviour as given: an inferred one may change with the next fix."""
    fixes = register.record.fixes.take(chosen)
    behaviours = fixes.behaviours or one_label(None, len(chosen))
    columns = [
        _text(fixes.tracks.names, fixes.tracks.codes),
        pa.array(fixes.times, _TIME),
        *fixes.space.to_degrees(fixes.points),
        _text(register.all_ids, register.site_of[chosen]),
        register.clustering.numbers_then[chosen],
        _text(behaviours.names, behaviours.codes),
        pa.nulls(len(chosen), pa.float32()) if fixes.speeds is None else fixes.speeds,
    ]
    return pa.table(columns, _FIX_COLUMNS)


def _widened(rows: pa.Table, kind: str, schema: pa.Schema) -> pa.Table:
    """Rows of one kind, with the other kinds' columns empty."""
    given = dict(zip(rows.column_names, rows.columns, strict=True))
    given["kind"] = _text([kind], np.zeros(len(rows), np.int32))
    columns = [given[f.name] if f.name in given else pa.nulls(len(rows), f.type) for f in schema]
    return pa.table(columns, schema=schema)


def read_previous(tracks: Tracks, settings: AvianSettings) -> Previous | None:
    """Read what ``previous`` names, if anything, for today's tracks."""
    path = settings.previous
    if path is None:
        return None
    if isinstance(path, Path | SavedInMemory):
        with open_saved(path) as file:
            content = file.read()
            if content.endswith(b"PAR1") and (saved := _read_own(content, settings)):
                return saved
    return _from_labels(path, tracks, {}, settings)


def _read_own(content: bytes, settings: AvianSettings) -> Previous | None:
    """Read a Parquet file, if it is one that a run saved."""
    has_checksum = verify_checksum(content)
    parquet = pyarrow.parquet.ParquetFile(pa.BufferReader(content))
    text = (parquet.schema_arrow.metadata or {}).get(STAMP)
    if text is None:
        return None
    try:
        stamp = json.loads(text)
        version = FORMAT.check(stamp["format"], stamp["version"])
        stamp |= {name: int(stamp[name]) for name in ["highest", "end"]}
        if version == 1:
            return _from_labels(parquet.read().to_pandas(), None, stamp, settings)
        previous = _read_state(parquet, stamp)
        if not has_checksum:
            _refuse_zeroed_positions(previous)
        if version == 2:
            previous = _from_format_2(previous, stamp, settings)
        else:
            previous = _with_format_3(previous, parquet, stamp)
        return replace(previous, checksum=zlib.crc32(content))
    except (InputError, pa.ArrowException):
        raise
    except (AttributeError, KeyError, TypeError, ValueError):
        raise FORMAT.foreign() from None


def _refuse_zeroed_positions(previous: Previous) -> None:
    """Without a checksum, a zeroed block still shows as a fix at 0° whose site is far from it."""
    in_site = previous.fixes.site_of >= 0
    centres = previous.sites[["lon", "lat"]].to_numpy()[previous.fixes.site_of[in_site]]
    if ((previous.fixes.degrees[in_site] == 0) & (abs(centres) > 1)).any():
        raise InputError(DAMAGED)


def _rows(
    parquet: pyarrow.parquet.ParquetFile, kinds: list[str], columns: list[str]
) -> pd.DataFrame:
    def may_hold(group: int) -> bool:
        known = parquet.metadata.row_group(group).column(0).statistics
        return bool(known and any(known.min <= kind <= known.max for kind in kinds))

    groups = [group for group in range(parquet.num_row_groups) if may_hold(group)]
    table = parquet.read_row_groups(groups, ["kind", *columns])
    is_wanted = table["kind"].to_pandas().isin(kinds).to_numpy()
    return table.filter(is_wanted).to_pandas(ignore_metadata=True)


def _read_sites(parquet: pyarrow.parquet.ParquetFile, kind: str) -> pd.DataFrame:
    others = {"kind", "track_id", "timestamp", "behav", "speed"}
    sites = _rows(parquet, [kind], [n for n in parquet.schema_arrow.names if n not in others])
    sites = sites.drop(columns="kind").astype({"clust_id": object})
    if not set(NOT_SUMS) <= set(sites):
        raise FORMAT.foreign()
    sites["bird_names"] = pd.Series([names.tolist() for names in sites["bird_names"]], dtype=object)
    return sites


def _read_state(parquet: pyarrow.parquet.ParquetFile, stamp: dict[str, Any]) -> Previous:
    """What formats 2 and 3 share."""
    rows, sites = partial(_rows, parquet), _read_sites(parquet, "site")
    old = rows(["history"], _HISTORY_COLUMNS)
    points = np.column_stack([old["lon"], old["lat"], np.zeros(len(old))])
    weights, numbers = old["fixes"].to_numpy(float), old["number"].to_numpy(np.int64)
    history = Timeline(points, ticks_of(old["timestamp"]), weights, numbers)
    checkpoint = Checkpoint(*(int(stamp["checkpoint"][name]) for name in Checkpoint._fields))

    fixes = rows(_FIX_KINDS, _FIX_COLUMNS)
    ids = fixes["clust_id"].cat
    site_of = np.append(pd.Index(sites["clust_id"]).get_indexer(ids.categories), -1)[ids.codes]
    saved = SavedFixes(
        text_labels(fixes["track_id"], frozenset()),
        ticks_of(fixes["timestamp"]),
        fixes[["lon", "lat"]].to_numpy(float),
        text_labels(fixes["behav"]),
        fixes["speed"].to_numpy(np.float32),
        site_of,
        fixes["number"].to_numpy(np.int64),
    )
    return Previous(
        saved,
        sites,
        checkpoint,
        history,
        settings=dict(stamp["settings"]),
        highest=stamp["highest"],
        start=int(stamp["start"]),
        end=stamp["end"],
        moment=int(stamp["as_of"]),
    )


def _with_format_3(
    previous: Previous, parquet: pyarrow.parquet.ParquetFile, stamp: dict[str, Any]
) -> Previous:
    inherited = None
    if len(totals := _read_sites(parquet, "inherited")):
        rows = pd.Index(previous.sites["clust_id"]).get_indexer(totals["clust_id"])
        totals = totals.drop(columns=["clust_id", "number"]).set_axis(rows)
        inherited = Inherited(totals, int(stamp["inherited_before"]))
    return replace(
        previous,
        alarms={bird: Alarm(*alarm) for bird, alarm in stamp["alarms"].items()},
        mortality={bird: Signal(*signal) for bird, signal in stamp["mortality"].items()},
        former_names={old: (new, end) for old, (new, end) in stamp.get("former_names", {}).items()},
        news=News(*stamp["news"]),
        inherited=inherited,
    )


def _from_format_2(previous: Previous, stamp: dict[str, Any], settings: AvianSettings) -> Previous:
    saved = previous.fixes
    order = np.lexsort((saved.times, saved.tracks.codes))
    space, points = true_metres(saved.degrees[:, 0], saved.degrees[:, 1], DEGREES)
    fixes = Fixes(order, saved.times, points, space, saved.tracks, saved.behaviours, saved.speeds)
    # Its totals were measured with the behaviour that it inferred then.
    fixes = infer_behaviour(fixes.take(order), settings.model_copy(update=previous.settings))
    totals = previous.sites.drop(columns=["clust_id", "number"])
    return replace(
        previous,
        alarms={
            bird: Alarm("motionless", int(since), False, grounds={"motionless": 1})
            for bird, since in stamp["motionless"].items()
        },
        inherited=inherit(totals, fixes, saved.site_of[order], previous.checkpoint.horizon),
    )


def _from_labels(
    saved_table: object, today: Tracks | None, stamp: dict[str, Any], settings: AvianSettings
) -> Previous:
    """Rebuild a run from its labelled fixes: an annotated output, or a file of format 1."""
    lenient = {"behavsystem": False, "infer_behaviour": False, "as_of": None}
    plain = (AvianSettings() if stamp else settings).model_copy(update=lenient)
    try:
        tracks = read_annotated(saved_table, today, plain)
    except InputError as error:
        raise InputError(
            f"Setting previous takes an earlier run's previous.parquet, or its annotated output "
            f"if that can be read like today's input. {error}"
        ) from None
    fixes, table = read_fixes(tracks, plain), tracks.source
    column = table.named("clust_id")[0]
    given = text_labels(table.table[column]).names
    labels = text_labels(table.table[column].iloc[fixes.rows])
    serials = [re.search(r"(?:^|\.)(\d{1,15})$", name) for name in given]
    if None in serials:
        raise InputError(
            f"Column clust_id of {table.name} holds {given[serials.index(None)]!r}, which "
            "is not a cluster ID like A.12."
        )
    # An annotated output does not say when its period ended, but that was no earlier than this.
    end = int(fixes.times[labels.codes >= 0].max(initial=stamp.get("end", 0)))
    is_inside = fixes.times <= end
    fixes, site_of = fixes.take(is_inside), labels.codes[is_inside].astype(np.int64)
    count, start = len(site_of), int(fixes.times.min(initial=end))

    window, step = settings.clusterwindow * DAY, settings.clusterstep * DAY
    in_step = start + window + (len(every_window_end(start + window, end, step)) - 2) * step
    saved = SavedFixes(
        fixes.tracks,
        fixes.times,
        np.column_stack(fixes.space.to_degrees(fixes.points)),
        fixes.behaviours or one_label(None, count),
        np.full(count, np.nan, np.float32),
        site_of,
        site_of + 1,
    )
    sites = measure_sites(Sites(fixes, site_of)).totals
    return Previous(
        saved,
        sites.assign(clust_id=labels.names, number=np.arange(len(sites)) + 1),
        Checkpoint(in_step, in_step + step - window, start, len(sites)),
        Timeline.empty(),
        settings={},
        highest=max([stamp.get("highest", 0), *(int(serial[1]) for serial in serials if serial)]),
        start=start,
        end=end,
        moment=end,
    )
