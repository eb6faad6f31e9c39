"""``model.parquet``: a network, with a row for each bore.

A bore's state is its ``model.json``, its forcing and its daily heads. The last two grow with each
update, so that a later run needs only what is new.
"""

import io
import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from fieldsteps import __version__
from fieldsteps.calibration.engine.ensemble import FittedModel
from fieldsteps.calibration.engine.model.forcing import Forcing
from fieldsteps.calibration.inputs.roles import MOST_MODEL_BYTES
from fieldsteps.calibration.inputs.series import Daily
from fieldsteps.calibration.network.locations import Place
from fieldsteps.calibration.network.summary import Summary
from fieldsteps.calibration.result import CalibrationResult
from fieldsteps.calibration.saved import model_bytes, read_model
from fieldsteps.errors import InputError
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

NAME = "model.parquet"
FORMAT = SavedFormat(
    "fieldsteps calibration network", 1, f"a saved network. Use a network's {NAME}"
)
_SCHEMA = pa.schema(
    {"bore": pa.string(), "last_head": pa.date32(), "summary": pa.string(), "state": pa.binary()}
)
_BORES_PER_GROUP = 200
#: Arrays hold the forcing, so a bore's JSON needs only enough of it to be a whole model.
_DAYS_IN_JSON = 30


class State(NamedTuple):
    """All that an update needs of a bore."""

    json: SavedInMemory
    forcing: Forcing
    heads: Daily

    @classmethod
    def json_of(cls, result: CalibrationResult) -> SavedInMemory:
        history = result.model.history
        last_days = {name: x[-_DAYS_IN_JSON:] for name, x in history.series.items()}
        model = replace(result.model, history=replace(history, series=last_days))
        return SavedInMemory("model.json", model_bytes(replace(result, model=model)))

    def packed(self) -> bytes:
        file, sink = io.BytesIO(), pa.BufferOutputStream()
        series = self.forcing.series
        np.savez(
            file,
            json=np.frombuffer(self.json.content, np.uint8),
            names=[*series],
            lengths=[*map(len, series.values())],
            forcing=np.concatenate([*series.values()]),
            last=self.forcing.last,
            dates=self.heads.dates,
            heads=self.heads.values,
        )
        with pa.CompressedOutputStream(sink, "zstd") as stream:
            stream.write(file.getbuffer())
        return bytes(sink.getvalue())


def unpacked(packed: bytes) -> tuple[State, FittedModel]:
    stream = pa.CompressedInputStream(pa.BufferReader(packed), "zstd")
    with np.load(io.BytesIO(stream.read(MOST_MODEL_BYTES))) as arrays:
        text = SavedInMemory("model.json", arrays["json"].tobytes())
        model = read_model(text)
        each = np.split(arrays["forcing"], arrays["lengths"].cumsum()[:-1])
        series = dict(zip(arrays["names"].tolist(), each, strict=True))
        forcing = replace(model.history, series=series, last=arrays["last"][()])
        heads = Daily("The saved head", arrays["dates"], arrays["heads"])
    return State(text, forcing, heads), replace(model, history=forcing)


class SavedBore(NamedTuple):
    summary: Summary
    state: bytes


class SavedNetwork(NamedTuple):
    #: The column that named the bores.
    column: str
    #: The settings that were not the defaults, with which a new bore is fitted too.
    settings: Mapping[str, Any]
    places: Mapping[str, Place]
    bores: Mapping[str, SavedBore]


def network_bytes(network: SavedNetwork) -> History:
    stamp = {"format": FORMAT.name, "version": FORMAT.version, "fieldsteps": __version__}
    stamp |= {name: getattr(network, name) for name in ["column", "settings", "places"]}
    schema = _SCHEMA.with_metadata({STAMP: json.dumps(stamp | {"checksum": BLANK_CHECKSUM})})
    rows = [
        {"bore": name, "last_head": x.day, "summary": x.model_dump_json(), "state": state}
        for name, (x, state) in network.bores.items()
    ]
    sink = pa.BufferOutputStream()
    options = {"use_dictionary": False, "write_statistics": False, "store_schema": False}
    with pyarrow.parquet.ParquetWriter(sink, schema, **options) as writer:
        for first in range(0, len(rows), _BORES_PER_GROUP):
            writer.write_table(pa.Table.from_pylist(rows[first : first + _BORES_PER_GROUP], schema))
        writer.add_key_value_metadata(schema.metadata)
    content = History(with_checksum(sink.getvalue().to_pybytes()))
    content.covers = lambda path: _covers(network, path)
    return content


def _covers(network: SavedNetwork, path: Path) -> bool:
    """Whether this network has every bore of a saved one, and readings as late."""
    try:
        with path.open("rb") as file:
            rows = pyarrow.parquet.ParquetFile(file).read(["bore", "last_head"]).to_pylist()
    except (OSError, pa.ArrowException):
        return False
    days = {name: bore.summary.day for name, bore in network.bores.items()}
    return all(row["bore"] in days and days[row["bore"]] >= row["last_head"] for row in rows)


def is_network(saved: Path | SavedInMemory) -> bool:
    with open_saved(saved) as file:
        return file.read(4) == b"PAR1"


def read_network(saved: Path | SavedInMemory) -> SavedNetwork:
    """Read a saved network. A truncated, foreign or newer file is an ``InputError``."""
    with open_saved(saved) as file:
        content = file.read()
        try:
            parquet = pyarrow.parquet.ParquetFile(pa.BufferReader(content))
            stamp = json.loads((parquet.metadata.metadata or {}).get(STAMP, "{}"))
            FORMAT.check(stamp.get("format"), stamp.get("version"))
            if not verify_checksum(content):
                raise InputError(DAMAGED)
            bores = {
                row["bore"]: SavedBore(Summary.model_validate_json(row["summary"]), row["state"])
                for batch in parquet.iter_batches(_BORES_PER_GROUP)
                for row in batch.to_pylist()
            }
            places = {name: (east, north) for name, (east, north) in stamp["places"].items()}
            return SavedNetwork(stamp["column"], stamp["settings"], places, bores)
        except InputError:
            raise
        except (OSError, KeyError, ValueError, pa.ArrowException):
            raise InputError(DAMAGED) from None
