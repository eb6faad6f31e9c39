"""The entry function of divide clustering."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from threadpoolctl import threadpool_limits

from fieldsteps.divides.engine.scores import favourites
from fieldsteps.divides.engine.somoclu import load_somoclu
from fieldsteps.divides.inputs.columns import MOSTLY_MISSING
from fieldsteps.divides.inputs.ids import divide_ids, summary_rows
from fieldsteps.divides.inputs.positions import point_maker
from fieldsteps.divides.method import Clustering, apply, train
from fieldsteps.divides.saved import Model, load_model
from fieldsteps.divides.settings import MOST_DIVIDES, DivideSettings
from fieldsteps.errors import InputError, counted, listing
from fieldsteps.files.columns import require_table
from fieldsteps.outcome import ArtifactFolder, Outcome, legacy_outcome

_ALGORITHMS = {"kmeans": "k-means", "birch": "Birch", "gmm": "a Gaussian mixture"}
_FOR_TRAINING = (
    "components", "neurons", "epochs", "som_engine", "features", "exclude", "class_columns"
)  # fmt: skip
_SHAKY = 0.6


def cluster_divides(
    frame: pd.DataFrame,
    settings: DivideSettings | Mapping[str, Any] | None = None,
    artifacts: ArtifactFolder = None,
) -> pd.DataFrame:
    """Group catchments by their attributes, through a self-organizing map.

    ``frame`` has one row for each divide: hydrofabric attributes as published, or any others. The
    result is a copy with these columns added:

    - ``cluster``: 1 to k, largest first; empty if the divide has too few attributes;
    - ``bmu_x``, ``bmu_y``: the column and row of its best matching unit, from 0;
    - ``cluster_note``: why it has no cluster, or what to know about the one it has;
    - ``unfamiliar``, with a saved model: whether it is unlike anything in training.

    The report, the tables and the model are written in the folder ``artifacts``, if given. Bad
    input or settings raise :class:`fieldsteps.InputError`.
    """
    return analyse(frame, DivideSettings.parse(settings)).deliver(artifacts)


def analyse(frame: pd.DataFrame, settings: DivideSettings) -> Outcome:
    require_table(frame)
    if len(frame) > MOST_DIVIDES:
        raise InputError(
            f"There are {len(frame):,} divides, and the limit is {MOST_DIVIDES:,}. Train on a "
            "sample, and label the rest in parts with the saved model."
        )
    saved = None if settings.model is None else load_model(settings.model)
    if saved is None and settings.som_engine == "somoclu":
        load_somoclu()  # fails before any work is done
    settings = _completed(settings, saved)
    id_column, ids = divide_ids(frame, settings.id_column)
    is_summary = summary_rows(frame, ids)
    table, notes = frame, list(frame.attrs.get("notes", ()))
    if is_summary.any():
        table, ids = frame[~is_summary], ids.filter(~is_summary)
        notes.append(f"No cluster for {counted(int(is_summary.sum()), 'row')} of totals or means.")
    # BLAS may round differently with each number of threads.
    with threadpool_limits(1):
        if saved is None:
            clustering = train(table, id_column, ids, settings)
        else:
            clustering = apply(table, ids, saved, settings)

    counts, results = _counts(clustering), _results(clustering)
    how = "" if settings.clusters else " at the elbow"
    if saved is not None:
        how = " on the saved map" if clustering.model is saved else " on the saved map, cut anew"
    return legacy_outcome(
        app="divides",
        settings=settings,
        frame=_annotated(frame, clustering, is_summary),
        headline=f"{counted(counts['labelled'], 'divide')} in {clustering.count} clusters, by "
        f"{_ALGORITHMS[clustering.model.cut.algorithm]}{how}.",
        counts=counts,
        results=results,
        warnings=[*notes, *_warnings(clustering, settings, results)],
        make_artifacts=partial(_artifacts, clustering),
        make_geometry=point_maker(frame),
    )


def _completed(settings: DivideSettings, saved: Model | None) -> DivideSettings:
    """The settings, with a saved model's k and algorithm where none is given."""
    usual: dict[str, Any] = {"algorithm": "kmeans"}
    if saved is not None:
        usual = {"algorithm": saved.cut.algorithm, "clusters": len(saved.cut.centres)}
    return settings.model_copy(update={n: getattr(settings, n) or usual[n] for n in usual})


def _annotated(frame: pd.DataFrame, clustering: Clustering, is_summary: np.ndarray) -> pd.DataFrame:
    divides = clustering.divides
    is_labelled = ~is_summary
    is_labelled[~is_summary] = divides.is_usable

    def for_all(values: np.ndarray) -> np.ndarray:
        everywhere = np.zeros(len(frame), values.dtype)
        everywhere[is_labelled] = values
        return everywhere

    y, x = np.divmod(clustering.placed.units, clustering.model.map.codebook.shape[1])
    added: dict[str, Any] = {
        name: pd.arrays.IntegerArray(for_all(values.astype(np.int64)), ~is_labelled)
        for name, values in [("cluster", clustering.labels + 1), ("bmu_x", x), ("bmu_y", y)]
    }
    is_unfamiliar = np.zeros(len(frame), bool)
    if clustering.is_unfamiliar is not None:
        is_unfamiliar = for_all(clustering.is_unfamiliar)
    notes = np.full((len(divides.attributes) + 1, 2), None)
    usable_gaps = divides.gaps[divides.is_usable].max()
    for gaps in range(len(notes)):
        lacking = f"{gaps} of {len(divides.attributes)} attributes"
        note = f"{lacking} filled in" if gaps <= usable_gaps else f"no cluster: {lacking} missing"
        notes[gaps] = (note, f"unlike training; {note}") if gaps else (None, "unlike training")
    choices = np.full(len(frame), notes.size)
    choices[~is_summary] = 2 * divides.gaps + is_unfamiliar[~is_summary]
    text = pa.array([*notes.ravel(), "no cluster: a summary row"], pa.large_string()).take(choices)
    added["cluster_note"] = pd.StringDtype("pyarrow").__from_arrow__(text)
    if clustering.is_unfamiliar is not None or "unfamiliar" in frame:
        added["unfamiliar"] = is_unfamiliar
    return frame.assign(**added)


def _counts(clustering: Clustering) -> dict[str, int]:
    divides = clustering.divides
    counts = {
        "divides": len(divides.ids),
        "labelled": len(clustering.labels),
        "unlabelled": len(divides.ids) - len(clustering.labels),
        "with_gaps_filled": int(np.count_nonzero(divides.gaps[divides.is_usable])),
        "attributes": len(divides.attributes),
        "columns_not_used": len(divides.unused),
    }
    if clustering.is_unfamiliar is not None:
        counts["unfamiliar"] = int(clustering.is_unfamiliar.sum())
    return counts


def _results(clustering: Clustering) -> dict[str, Any]:
    recipe, trained, cut, scores = clustering.model
    return {
        "clusters": clustering.count,
        "algorithm": cut.algorithm,
        "components": recipe.axes.shape[1],
        "explained_variance": recipe.explained,
        "neurons": len(trained.hits),
        "grid": list(trained.codebook.shape[:2]),
        "epochs": int(trained.history[-1, 0]),
        "quantization_error": float(trained.history[-1, 1]),
        "topographic_error": float(trained.history[-1, 2]),
        **scores.set_index("k").loc[clustering.count].to_dict(),
        "best_k": favourites(scores),
        "cluster_sizes": [len(members) for members in clustering.members],
        "features": [attribute.name for attribute in clustering.divides.attributes],
    }


def _warnings(
    clustering: Clustering, settings: DivideSettings, results: Mapping[str, Any]
) -> Iterator[str]:
    divides = clustering.divides

    def some(rows: np.ndarray) -> str:
        return f"{counted(len(rows), 'divide')} ({listing(divides.ids.take(rows[:3]))}" + (
            ", …)" if len(rows) > 3 else ")"
        )

    if len(rows := np.flatnonzero(~divides.is_usable)):
        yield f"No cluster for {some(rows)}: all or most attributes are missing."
    if len(rows := np.flatnonzero(divides.is_usable & (divides.gaps > 0))):
        pairs = zip(divides.attributes, divides.columns, strict=True)
        names = [attribute.name for attribute, values in pairs if np.isnan(values).any()]
        yield (
            f"Missing or impossible values were filled in for {some(rows)}, in "
            f"{listing(names, 5)}. See the column cluster_note."
        )
    if nameless := divides.ids.filter(divides.is_usable).null_count:
        yield f"No id for {counted(nameless, 'row')}: clustered, but not in catchment_groups.csv."
    if names := [str(name) for name, why in divides.unused.items() if why == MOSTLY_MISSING]:
        yield f"Left out because most divides have no value: {listing(names)}."
    if clustering.is_unfamiliar is not None:
        if len(rows := np.flatnonzero(divides.is_usable)[clustering.is_unfamiliar]):
            yield f"Unlike anything in training: {some(rows)}. See the column unfamiliar."
        fields = DivideSettings.model_fields
        if names := [n for n in _FOR_TRAINING if getattr(settings, n) != fields[n].default]:
            yield f"A saved model is not trained again, so these had no effect: {listing(names)}."
    best = results["best_k"]
    if settings.clusters is None and set(best.values()) != {clustering.count}:
        yield (
            f"The scores disagree on k: the elbow picks {clustering.count}, silhouette "
            f"{best['silhouette']}, Calinski-Harabasz {best['calinski_harabasz']} and "
            f"Davies-Bouldin {best['davies_bouldin']}. Set clusters to choose another."
        )
    if results["stability"] < _SHAKY:
        yield (
            f"Other seeds give quite different clusters (stability {results['stability']:.2f}). "
            "The report shows which k are steadier."
        )


def _artifacts(clustering: Clustering, outcome: Outcome) -> dict[str, bytes]:
    from fieldsteps.divides.report.artifacts import make_artifacts  # matplotlib is slow to import

    return make_artifacts(clustering, outcome)
