"""The tables that describe the clusters, in the attributes' own units."""

from collections import Counter
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fieldsteps.arrays import Floats
from fieldsteps.divides.engine.encodings import Attribute, Encoding
from fieldsteps.divides.engine.kmeans import sum_by_group
from fieldsteps.divides.inputs.columns import COPY, GEOMETRY, THE_ID
from fieldsteps.divides.method import Clustering
from fieldsteps.errors import listing
from fieldsteps.report.page import show
from fieldsteps.threads import thread_map

_TYPICAL = 5
#: A cluster's mean is taken on this many of its divides, which is ample for a colour.
_ROWS_TO_CONTRAST = 5000
#: As many columns as fit across a sheet of paper.
_OUTCOMES_PER_TABLE = 5


class Profile(NamedTuple):
    """One attribute in every cluster."""

    attribute: Attribute
    #: Its plain label, unless another attribute has the same.
    title: str
    #: The median, the mean direction or the commonest class: in each cluster, and then overall.
    usual: list[Any]
    #: How far each cluster's mean is from the training mean, in standard deviations. It has no
    #: sign for directions and classes.
    contrasts: Floats

    @property
    def has_sign(self) -> bool:
        return self.attribute.kind in {"number", "bins"}

    def stands_out(self, label: int) -> bool:
        own, overall = self.usual[label], self.usual[-1]
        return not pd.isna(own) and _rounded(own) != _rounded(overall)

    def trait(self, label: int) -> tuple[str, str, str]:
        """A cluster beside the whole: ``↑``, ``elevation``, ``2,310 m (all: 640 m)``."""
        own, overall = self.usual[label], self.usual[-1]
        sign = "•" if not self.has_sign else "↑" if own > overall else "↓"
        unit = self.attribute.unit if self.attribute.unit in "°%" else f"\xa0{self.attribute.unit}"
        return sign, self.title, f"{_rounded(own)}{unit} (all:\xa0{_rounded(overall)}{unit})"


def _rounded(value: float | str | None) -> str:
    """Three digits, however small the number: a permeability of 1e-14 m² is no rounding error."""
    if isinstance(value, float) and abs(value) < 1000:
        return f"{value:.3g}" if abs(value) < 999.5 else "1,000"
    return show(value)


def profile_clusters(clustering: Clustering) -> list[Profile]:
    divides, encodings = clustering.divides, clustering.model.recipe.encodings
    titles = Counter(attribute.title for attribute in divides.attributes)
    samples = [members[:: len(members) // _ROWS_TO_CONTRAST + 1] for members in clustering.members]
    sample = np.concatenate(samples)
    labels, sizes = clustering.labels[sample], np.array([len(rows) or np.nan for rows in samples])

    def profile(parts: tuple[Attribute, Encoding, Floats]) -> Profile:
        attribute, encoding, values = parts
        sums = sum_by_group(encoding.encode(values[sample]).T, labels, clustering.count)
        contrasts = sums[:, 0] if encoding.width == 1 else np.linalg.norm(sums, axis=1)
        groups = [values[members] for members in clustering.members]
        return Profile(
            attribute,
            title=attribute.title if titles[attribute.title] == 1 else attribute.name,
            usual=[_usual(attribute, group) for group in [*groups, values]],
            contrasts=contrasts / sizes,
        )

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


def outcome_tables(clustering: Clustering) -> list[pd.DataFrame]:
    """For the report: each cluster's median score or signature, and how many values it has."""

    def describe(outcome: Attribute, values: Floats) -> str:
        count = np.count_nonzero(~np.isnan(values))
        return f"{_rounded(_usual(outcome, values))} ({count:,})" if count else "–"

    columns = {}
    for outcome in clustering.divides.outcomes:
        groups = _by_cluster(clustering, outcome)
        groups.append(np.concatenate(groups))
        columns[outcome.name] = [describe(outcome, group) for group in groups]
    table = pd.DataFrame(
        columns, pd.Index([*range(1, clustering.count + 1), "all"], name="cluster")
    )
    return [
        table.iloc[:, start : start + _OUTCOMES_PER_TABLE].reset_index()
        for start in range(0, len(columns), _OUTCOMES_PER_TABLE)
    ]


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


def column_table(clustering: Clustering) -> pd.DataFrame:
    """What was done to each column, and why the others were not used."""
    divides = clustering.divides
    used = [
        (attribute.name, "yes", int(np.isnan(values).sum()), "; ".join(attribute.steps))
        for attribute, values in zip(divides.attributes, divides.columns, strict=True)
    ]
    unused = [(str(name), "no", 0, why) for name, why in divides.unused.items()]
    return pd.DataFrame(used + unused, columns=["column", "used", "filled_in", "treatment"])


def used_table(profiles: list[Profile]) -> pd.DataFrame:
    """For the report: each attribute's column, plain label and treatment."""
    attributes = [profile.attribute for profile in profiles]
    table = {
        "attribute": [profile.title for profile in profiles],
        "column": [str(attribute.column) for attribute in attributes],
        "treatment": ["; ".join(attribute.steps) for attribute in attributes],
        "gaps": [np.count_nonzero(np.isnan(attribute.values)) for attribute in attributes],
    }
    if table["attribute"] == table["column"]:
        del table["attribute"]
    return pd.DataFrame(table)


def unused_by_reason(clustering: Clustering) -> dict[str, str]:
    """For the report: the other columns, by the reason that they were not used."""
    columns: dict[str, list[Hashable]] = {}
    for name, why in clustering.divides.unused.items():
        if why not in {THE_ID, GEOMETRY}:
            reason = f"{COPY} another column" if why.startswith(COPY) else why
            columns.setdefault(reason, []).append(name)
    return {reason: listing(names, 13) for reason, names in columns.items()}
