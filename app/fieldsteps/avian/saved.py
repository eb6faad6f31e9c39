"""What an earlier run found: reading it, and writing ``previous.parquet`` for the next."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from fieldsteps.avian.inputs.fixes import read_fixes
from fieldsteps.avian.inputs.labels import text_labels
from fieldsteps.avian.settings import AvianSettings
from fieldsteps.avian.sites import Sites
from fieldsteps.errors import InputError
from fieldsteps.files.reading import as_source, reading

FORMAT, VERSION = "fieldsteps-avian-previous", 1
_KEY = b"fieldsteps"


@dataclass(frozen=True)
class Previous:
    sites: Sites
    ids: list[str]
    #: The highest number given so far, by this run or any before it.
    highest: int
    #: When its period ended, in microseconds.
    end: int


def read_previous(path: Path, settings: AvianSettings, stated: dict[str, str]) -> Previous:
    """Read ``previous.parquet``, whatever it is now called, or an annotated output.

    ``stated`` has the columns that today's input names as its time and track.
    """
    frame, about = _read_memory(path) if isinstance(path, Path) else (None, {})
    source = as_source(path if frame is None else frame, settings)
    source = replace(source, stated=source.stated or stated)
    column = next(iter(source.named("clust_id")), None)
    if column is None:
        raise InputError(
            f"Setting previous names {path}, which has no clust_id column. Give an earlier "
            "run's previous.parquet or its annotated output."
        )
    settings = AvianSettings() if about else settings
    as_saved = {"behavsystem": False, "infer_behaviour": False, "as_of": None, "rules": "r-app"}
    fixes = read_fixes(source, settings.model_copy(update=as_saved))
    labels = text_labels(source.table[column].iloc[fixes.rows])
    numbers = [re.search(r"(?:^|\.)(\d{1,15})$", name) for name in labels.names]
    if None in numbers:
        raise InputError(
            f"Column clust_id of {path} holds {labels.names[numbers.index(None)]!r}, which is not "
            "a cluster ID like A.12."
        )
    # An annotated output does not say when its period ended, but that was no earlier than this.
    last_labelled = int(fixes.times[labels.codes >= 0].max(initial=0))
    return Previous(
        Sites(fixes, labels.codes.astype(np.int64)),
        labels.names,
        max([about.get("highest", 0), *(int(number[1]) for number in numbers if number)]),
        about.get("end", last_labelled),
    )


def memory_rows(sites: Sites, ids: list[str], chosen: np.ndarray) -> pa.Table:
    """Some clustered fixes, as rows of ``previous.parquet``."""
    fixes = sites.fixes
    longitude, latitude = fixes.space.to_degrees(fixes.points[chosen])
    tracks = pa.array(["", *fixes.tracks.names], pa.string())
    return pa.table(
        {
            "track_id": pa.DictionaryArray.from_arrays(fixes.tracks.codes[chosen] + 1, tracks),
            "timestamp": pa.array(fixes.times[chosen], pa.timestamp("us", "UTC")),
            "lon": longitude.round(7),
            "lat": latitude.round(7),
            "clust_id": pa.DictionaryArray.from_arrays(
                sites.cluster_of[chosen].astype(np.int32), pa.array(ids, pa.string())
            ),
        }
    )


def memory_bytes(rows: list[pa.Table], highest: int, end: int) -> bytes:
    about = {"format": FORMAT, "version": VERSION, "highest": highest, "end": end}
    table = pa.concat_tables(rows).replace_schema_metadata({_KEY: json.dumps(about)})
    sink = pa.BufferOutputStream()
    pyarrow.parquet.write_table(table, sink, use_dictionary=["track_id", "clust_id"])
    return sink.getvalue().to_pybytes()


def _read_memory(path: Path) -> tuple[pd.DataFrame | None, dict[str, int]]:
    with reading(path):
        with path.open("rb") as file:
            if file.read(4) != b"PAR1":
                return None, {}
        stamp = (pyarrow.parquet.read_schema(path).metadata or {}).get(_KEY)
        if stamp is None:
            return None, {}
        numbers = _read_stamp(stamp)
        return pyarrow.parquet.read_table(path).to_pandas(), numbers


def _read_stamp(stamp: bytes) -> dict[str, int]:
    version = VERSION
    with suppress(KeyError, TypeError, ValueError):
        about = json.loads(stamp)
        if about["format"] == FORMAT and (version := int(about["version"])) <= VERSION:
            return {name: int(about[name]) for name in ["highest", "end"]}
    if version > VERSION:
        raise InputError(
            f"its format is version {version}, and this fieldsteps reads up to {VERSION}. "
            "Upgrade fieldsteps"
        )
    raise InputError("it is not the previous.parquet of an avian run")
