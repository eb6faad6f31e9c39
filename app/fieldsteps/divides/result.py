"""What a run found, in figures and in words."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fieldsteps.arrays import Flags
from fieldsteps.divides.engine.scores import favourites
from fieldsteps.divides.inputs.columns import MOSTLY_MISSING
from fieldsteps.divides.method import Clustering
from fieldsteps.divides.settings import DivideSettings
from fieldsteps.errors import counted, listing

_ALGORITHMS = {"kmeans": "k-means", "birch": "Birch", "gmm": "a Gaussian mixture"}
_FOR_TRAINING = "components neurons epochs som_engine features exclude class_columns"
#: Below this the run warns. Real divides in 18 clusters give over 0.9 (benchmarks.divides quality).
_LEAST_STABILITY = 0.6


@dataclass(frozen=True)
class DivideResult:
    """The clusters, and the settings that gave them."""

    clustering: Clustering
    settings: DivideSettings

    @property
    def headline(self) -> str:
        clustering = self.clustering
        how = "" if self.settings.clusters else " at the elbow"
        if self.settings.model:
            how = " on the saved map, cut anew" if clustering.is_cut_anew else " on the saved map"
        return (
            f"{counted(len(clustering.labels), 'divide')} in {clustering.count} clusters, by "
            f"{_ALGORITHMS[clustering.model.cut.algorithm]}{how}."
        )

    @cached_property
    def counts(self) -> dict[str, int]:
        clustering, divides = self.clustering, self.clustering.divides
        total = int(np.count_nonzero(~divides.is_summary))
        counts = {
            "divides": total,
            "labelled": len(clustering.labels),
            "unlabelled": total - len(clustering.labels),
            "with_gaps_filled": int(np.count_nonzero(divides.gaps[divides.is_usable])),
            "attributes": len(divides.attributes),
            "columns_not_used": len(divides.unused),
        }
        if clustering.is_unfamiliar is not None:
            counts["unfamiliar"] = int(clustering.is_unfamiliar.sum())
        return counts

    @cached_property
    def results(self) -> dict[str, Any]:
        clustering = self.clustering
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

    @cached_property
    def warnings(self) -> list[str]:
        return [*self._about_the_table(), *self._about_the_saved_model(), *self._about_k()]

    def _about_the_table(self) -> Iterator[str]:
        divides = self.clustering.divides
        if count := int(divides.is_summary.sum()):
            yield f"No cluster for {counted(count, 'row')} of totals or means."
        if some := self._some(~divides.is_usable & ~divides.is_summary):
            yield f"No cluster for {some}: all or most attributes are missing."
        if some := self._some(divides.is_usable & (divides.gaps > 0)):
            pairs = zip(divides.attributes, divides.columns, strict=True)
            names = [attribute.name for attribute, values in pairs if np.isnan(values).any()]
            yield (
                f"Missing or impossible values were filled in for {some}, in "
                f"{listing(names, 5)}. See the column cluster_note."
            )
        if count := divides.ids.filter(divides.is_usable).null_count:
            yield f"No id for {counted(count, 'row')}: clustered, but not in catchment_groups.csv."
        if names := [str(name) for name, why in divides.unused.items() if why == MOSTLY_MISSING]:
            yield f"Left out because most divides have no value: {listing(names)}."

    def _about_the_saved_model(self) -> Iterator[str]:
        is_unfamiliar = self.clustering.is_unfamiliar
        if is_unfamiliar is None:
            return
        if some := self._some(self.clustering.divides.spread(is_unfamiliar, False)):
            yield f"Unlike anything in training: {some}. See the column unfamiliar."
        changed = self.settings.model_dump(include={*_FOR_TRAINING.split()}, exclude_defaults=True)
        if changed:
            yield f"A saved model is not trained again, so these had no effect: {listing(changed)}."

    def _about_k(self) -> Iterator[str]:
        count, best = self.clustering.count, self.results["best_k"]
        if self.settings.clusters is None and set(best.values()) != {count}:
            yield (
                f"The scores disagree on k: the elbow picks {count}, silhouette "
                f"{best['silhouette']}, Calinski-Harabasz {best['calinski_harabasz']} and "
                f"Davies-Bouldin {best['davies_bouldin']}. Set clusters to choose another."
            )
        if (stability := self.results["stability"]) < _LEAST_STABILITY:
            yield (
                f"Other seeds give quite different clusters (stability {stability:.2f}). "
                "The report shows which k are steadier."
            )

    def _some(self, chosen: Flags) -> str:
        """``4 divides (cat-1, cat-2, cat-3, …)``, or nothing if none is chosen."""
        rows = np.flatnonzero(chosen)
        if not len(rows):
            return ""
        names = listing(self.clustering.divides.ids.take(rows[:3]))
        return f"{counted(len(rows), 'divide')} ({names}{', …' if len(rows) > 3 else ''})"
