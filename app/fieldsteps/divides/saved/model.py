"""A fitted model's file: a NumPy ``.npz`` of plain arrays with a JSON header."""

import io
import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field, ValidationError

from fieldsteps import __version__
from fieldsteps.divides.engine.encodings import Encoding, Saved
from fieldsteps.divides.engine.features import Recipe
from fieldsteps.divides.engine.limits import MOST_CLUSTERS, MOST_FEATURES, MOST_NEURONS
from fieldsteps.divides.engine.scores import COLUMNS
from fieldsteps.divides.engine.sweep import Algorithm, Cut
from fieldsteps.divides.engine.trained_map import SAMPLE_ROWS, TrainedMap
from fieldsteps.divides.method import Model
from fieldsteps.divides.regionalization.donors import Donors
from fieldsteps.divides.saved.arrays import Shape, read_array, read_arrays
from fieldsteps.divides.saved.donors import DonorsHeader, donors_to_save, read_donors
from fieldsteps.errors import InputError
from fieldsteps.files.saved import SavedFormat
from fieldsteps.files.saved_input import open_saved
from fieldsteps.settings import SavedInMemory
from fieldsteps.threads import one_blas_thread

FORMAT = SavedFormat("fieldsteps divides model", 3, "the model.npz of a divides run")
_MOST_BYTES = 2**30
_DAMAGED = "the model is damaged or cut short ({}). Copy it again, or train it anew"

_ARRAYS: dict[str, Shape] = {
    "centre": (np.float64, ("features",)),
    "axes": (np.float64, ("features", "components")),
    "codebook": (np.float32, ("rows", "columns", "components")),
    "hits": (np.int64, ("neurons",)),
    "means": (np.float32, ("neurons", "components")),
    "reach": (np.float32, ("neurons",)),
    "sample": (np.float32, ("sampled", "components")),
    "sample_units": (np.int32, ("sampled",)),
    "history": (np.float64, ("records", 3)),
    "centres": (np.float32, ("clusters", "components")),
    "neuron_labels": (np.int32, ("neurons",)),
    "scores": (np.float64, ("tried", len(COLUMNS))),
}


class _Header(Saved):
    format: str
    format_version: int = Field(ge=1)
    written_by: str
    algorithm: Algorithm
    explained: float
    encodings: list[Encoding] = Field(min_length=1, max_length=MOST_FEATURES)
    #: Format 1 had none.
    donors: DonorsHeader | None = None


def model_bytes(model: Model, donors: Donors | None = None) -> bytes:
    about_donors, of_donors = (None, {}) if donors is None else donors_to_save(donors)
    parts = model.recipe._asdict() | model.map._asdict() | model.cut._asdict()
    parts["scores"] = model.scores[COLUMNS]
    header = _Header(
        format=FORMAT.name,
        format_version=FORMAT.version,
        written_by=f"fieldsteps {__version__}",
        algorithm=parts["algorithm"],
        explained=parts["explained"],
        encodings=parts["encodings"],
        donors=about_donors,
    )
    arrays: dict[str, Any] = {name: np.asarray(parts[name], _ARRAYS[name][0]) for name in _ARRAYS}
    arrays |= of_donors
    content = io.BytesIO()
    np.savez(content, header=np.frombuffer(header.model_dump_json().encode(), np.uint8), **arrays)
    return content.getvalue()


def load_model(saved: Path | SavedInMemory) -> tuple[Model, Donors | None]:
    with open_saved(saved) as file:
        if file.read(2) != b"PK":
            raise FORMAT.foreign()
        try:
            with zipfile.ZipFile(file) as archive:
                header = _read_header(archive)
                model = _read_model(archive, header)
                if header.donors is None:
                    return model, None
                with one_blas_thread():
                    return model, read_donors(
                        archive, header.donors, model.recipe, header.format_version
                    )
        except InputError:
            raise
        except ValidationError as error:
            place = ".".join(map(str, error.errors()[0]["loc"]))
            raise InputError(_DAMAGED.format(f"its header is wrong at {place}")) from None
        except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, RuntimeError) as error:
            raise InputError(_DAMAGED.format(error)) from None


def _read_model(archive: zipfile.ZipFile, header: _Header) -> Model:
    sizes = {"features": sum(encoding.width for encoding in header.encodings)}
    parts: dict[str, Any] = read_arrays(archive, _ARRAYS, sizes)
    _check(parts, sizes)
    parts |= dict(header)
    recipe, trained, cut = ([parts[name] for name in p._fields] for p in (Recipe, TrainedMap, Cut))
    scores = pd.DataFrame(parts["scores"], columns=COLUMNS).astype({"k": int})
    return Model(Recipe(*recipe), TrainedMap(*trained), Cut(*cut), scores)


def _read_header(archive: zipfile.ZipFile) -> _Header:
    if "header.npy" not in archive.namelist():
        raise FORMAT.foreign()
    if sum(member.file_size for member in archive.infolist()) > _MOST_BYTES:
        raise ValueError("it is larger than any model")
    header = json.loads(read_array(archive, "header").tobytes())
    if not isinstance(header, dict):
        raise FORMAT.foreign()
    FORMAT.check(header.get("format"), header.get("format_version"))
    return _Header.model_validate(header)


def _check(arrays: dict[str, np.ndarray], sizes: dict[str, int]) -> None:
    """The kernels trust indices, so a file's are checked here."""
    for name, array in arrays.items():
        if not array.size or (name != "scores" and not (abs(array) < 1e9).all()):
            raise ValueError(f"{name} is empty or holds impossible numbers")
    is_sound = (
        sizes["neurons"] == sizes["rows"] * sizes["columns"] <= MOST_NEURONS
        and 2 <= sizes["clusters"] <= MOST_CLUSTERS
        and sizes["sampled"] <= min(SAMPLE_ROWS, arrays["hits"].sum())
        and sizes["clusters"] in arrays["scores"][:, 0]
        and min(arrays[name].min() for name in ["hits", "sample_units", "neuron_labels"]) >= 0
        and arrays["sample_units"].max() < sizes["neurons"]
        and arrays["neuron_labels"].max() < sizes["clusters"]
    )
    if not is_sound:
        raise ValueError("its arrays do not fit together")
