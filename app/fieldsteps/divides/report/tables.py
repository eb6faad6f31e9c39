"""The tables that describe the clusters, in the attributes' own units."""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fieldsteps.arrays import Floats
from fieldsteps.divides.engine.encodings import Attribute, Encoding
from fieldsteps.divides.method import Clustering
from fieldsteps.report.page import show
from fieldsteps.threads import thread_map

_TYPICAL = 5


class Profile(NamedTuple):
    """One attribute in every cluster."""

    attribute: Attribute
    #: The median, the mean direction or the commonest class: in each cluster, and then overall.
    usual: list[Any]
    #: How far each cluster's mean is from the training mean, in standard deviations. It has no
    #: sign for directions and classes.
    contrasts: Floats

    @property
    def has_sign(self) -> bool:
        return self.attribute.kind in {"number", "bins"}

    @property
    def short_name(self) -> str:
        return re.sub(r"(_Time[=.]\d*)?_soil_layers_stag[=.]1$", "", self.attribute.name)

    def stands_out(self, label: int) -> bool:
        return not pd.isna(self.usual[label]) and show(self.usual[label]) != show(self.usual[-1])

    def trait(self, label: int) -> tuple[str, str, str]:
        """A cluster beside the whole: ``↑``, ``elevation_mean``, ``2,310 m (all: 640 m)``."""
        own, overall = self.usual[label], self.usual[-1]
        sign = "•" if not self.has_sign else "↑" if own > overall else "↓"
        unit = self.attribute.unit if self.attribute.unit in "°%" else f" {self.attribute.unit}"
        return sign, self.short_name, f"{show(own)}{unit} (all: {show(overall)}{unit})"


def profile_clusters(clustering: Clustering) -> list[Profile]:
    def profile(parts: tuple[Attribute, Encoding, Floats]) -> Profile:
        attribute, encoding, values = parts
        groups = [values[members] for members in clustering.members]
        contrasts = np.full(len(groups), np.nan)
        for label, group in enumerate(groups):
            if len(group):
                mean = encoding.encode(group[:: len(group) // 20_000 + 1]).mean(axis=1)
                contrasts[label] = mean[0] if len(mean) == 1 else np.linalg.norm(mean)
        return Profile(attribute, [_usual(attribute, g) for g in [*groups, values]], contrasts)

    divides, encodings = clustering.divides, clustering.model.recipe.encodings
    return thread_map(profile, zip(divides.attributes, encodings, divides.columns, strict=True))


def _usual(attribute: Attribute, values: Floats) -> float | str | None:
    known = values[~np.isnan(values)]
    if attribute.kind == "class":
        return attribute.classes[np.bincount(known.astype(int)).argmax()] if len(known) else None
    if not len(known):
        return np.nan
    if attribute.kind == "direction":
        return float(np.angle(np.exp(1j * np.radians(known)).mean(), deg=True) % 360)
    return float(f"{np.median(known):.7g}")


def profile_table(clustering: Clustering, profiles: list[Profile]) -> pd.DataFrame:
    sizes = [len(members) for members in clustering.members]
    counts = pd.DataFrame({"cluster": range(1, len(sizes) + 1), "divides": sizes})
    usual = pd.DataFrame({profile.attribute.name: profile.usual[:-1] for profile in profiles})
    outcomes = {
        outcome.name: [_usual(outcome, group) for group in _by_cluster(clustering, outcome)]
        for outcome in clustering.divides.outcomes
    }
    return pd.concat([counts, usual, pd.DataFrame(outcomes)], axis=1)


def _by_cluster(clustering: Clustering, attribute: Attribute) -> list[Floats]:
    values = attribute.values[clustering.divides.is_usable]
    return [values[members] for members in clustering.members]


def typical_table(clustering: Clustering) -> pd.DataFrame:
    """The divides nearest each cluster's centre, those with nothing filled in first."""
    divides, rows = clustering.divides, clustering.placed.rows
    positions = np.flatnonzero(divides.is_usable)
    table = []
    for label, members in enumerate(clustering.members):
        distances = np.linalg.norm(rows[members] - clustering.model.cut.centres[label], axis=1)
        nearest = np.argsort(distances + 1e6 * (divides.gaps[positions[members]] > 0))[:_TYPICAL]
        table += [
            (label + 1, rank, divides.ids[positions[members[n]]].as_py(), distances[n])
            for rank, n in enumerate(nearest, 1)
        ]
    return pd.DataFrame(table, columns=["cluster", "rank", "divide_id", "distance"])


def group_table(clustering: Clustering) -> pd.DataFrame:
    """nwm-msw-mgr's ``catchment_groups.csv``, whose ``gage_id`` is the key of a group."""
    ids = clustering.divides.ids.filter(clustering.divides.is_usable)
    table = {"gage_id": clustering.labels + 1, "div_id": pd.arrays.ArrowExtensionArray(ids)}
    return pd.DataFrame(table).dropna()


def column_table(clustering: Clustering) -> pd.DataFrame:
    """What was done to each column, and why the others were not used."""
    divides = clustering.divides
    used = [
        (attribute.name, "yes", int(np.isnan(values).sum()), "; ".join(attribute.steps))
        for attribute, values in zip(divides.attributes, divides.columns, strict=True)
    ]
    unused = [(str(name), "no", 0, why) for name, why in divides.unused.items()]
    return pd.DataFrame(used + unused, columns=["column", "used", "filled_in", "treatment"])
