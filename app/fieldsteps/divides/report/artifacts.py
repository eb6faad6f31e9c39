"""The artifacts of a run: the report, its tables and the saved model."""

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.colors import to_hex
from matplotlib.ticker import MaxNLocator

from fieldsteps.divides.engine.scores import favourites
from fieldsteps.divides.method import Clustering
from fieldsteps.divides.report import tables
from fieldsteps.divides.report.maps import draw_maps
from fieldsteps.divides.report.palette import cluster_colours, middle_of, tag
from fieldsteps.divides.result import DivideResult
from fieldsteps.divides.saved import model_bytes
from fieldsteps.files.writing import csv_bytes
from fieldsteps.outcome import Outcome
from fieldsteps.report.page import render_page
from fieldsteps.report.plots import BLUE, ORANGE, VERMILION, plot

_TRAITS = 4
_WIDEST_WITH_BORDERS = 40
_MOST_CONTRASTS = 45
_SCORES = {
    "inertia": "Inertia (sum of squares)",
    "silhouette": "Silhouette (high is good)",
    "calinski_harabasz": "Calinski-Harabasz (high is good)",
    "davies_bouldin": "Davies-Bouldin (low is good)",
    "stability": "Stability (1 if seeds agree)",
}


def make_artifacts(outcome: Outcome[DivideResult]) -> dict[str, bytes]:
    clustering = outcome.result.clustering
    profiles = tables.profile_clusters(clustering)
    typical, columns = tables.typical_table(clustering), tables.column_table(clustering)
    places = outcome.result.places
    labels = clustering.divides.spread(clustering.labels, -1)
    whole_map, small_maps = draw_maps(places, labels, clustering.count) if places else ("", "")
    page = render_page(
        "divides/report/report.html",
        outcome=outcome,
        whole_map=whole_map,
        small_maps=small_maps,
        clusters=_describe_clusters(clustering, profiles, typical),
        contrasts=_draw_contrasts(profiles, clustering.count),
        scores=_draw_scores(clustering.model.scores, clustering.count)
        if clustering.count > 1
        else "",
        grid=_draw_grid(clustering),
        errors=_draw_errors(clustering.model.map.history),
        used=columns[columns.used == "yes"][["column", "treatment", "filled_in"]],
        unused=columns[columns.used == "no"][["column", "treatment"]],
    )
    artifacts = {
        "report.html": page,
        "profiles.csv": csv_bytes(tables.profile_table(clustering, profiles)),
        "scores.csv": csv_bytes(clustering.model.scores),
        "typical_divides.csv": csv_bytes(typical),
        "columns.csv": csv_bytes(columns),
        # A program reads this one, and needs the ids exactly.
        "catchment_groups.csv": csv_bytes(tables.group_table(clustering), for_spreadsheets=False),
    }
    if clustering.count > 1:
        artifacts["model.npz"] = model_bytes(clustering.model)
    return artifacts


def _describe_clusters(
    clustering: Clustering, profiles: list[tables.Profile], typical: pd.DataFrame
) -> list[dict[str, object]]:
    contrasts = np.array([profile.contrasts for profile in profiles])
    colours = cluster_colours(clustering.count)
    described = []
    for label, members in enumerate(clustering.members):
        ranked = np.argsort(-abs(contrasts[:, label]))
        leaders: dict[str, tables.Profile] = {}
        for profile in (profiles[n] for n in ranked if profiles[n].stands_out(label)):
            leaders.setdefault(profile.attribute.family or profile.attribute.name, profile)
        traits = [profile.trait(label) for profile in leaders.values()][:_TRAITS]
        described.append(
            {
                "colour": to_hex(tuple(colours[label])),
                "size": len(members),
                "share": len(members) / len(clustering.labels),
                "traits": traits,
                "typical": typical.divide_id[typical.cluster == label + 1].head(3).tolist(),
            }
        )
    return described


def _draw_contrasts(profiles: list[tables.Profile], count: int) -> str:
    shown = sorted(profiles, key=lambda profile: -np.nanmean(profile.contrasts**2))[
        :_MOST_CONTRASTS
    ]
    names = [p.short_name[:48] + ("" if p.has_sign else " (no sign)") for p in shown]
    with plot("Each attribute's mean in each cluster", 9, max(2, 0.9 + 0.17 * len(shown))) as made:
        axes = made.figure.subplots()
        image = axes.imshow(
            [profile.contrasts for profile in shown],
            "RdBu_r",
            vmin=-2.5,
            vmax=2.5,
            aspect="auto",
            extent=(0.5, count + 0.5, len(shown) - 0.5, -0.5),
            interpolation="none",
        )
        axes.set_yticks(range(len(shown)), names, fontsize=8)
        axes.set_xticks(range(1, count + 1, count // 31 + 1))
        axes.set_xlabel("Cluster")
        made.figure.colorbar(image, label="Standard deviations", extend="both", aspect=30)
    return made.html


def _draw_scores(scores: pd.DataFrame, count: int) -> str:
    best, by_k = favourites(scores), scores.set_index("k")
    with plot("The scores against the number of clusters", 9, 4.6) as made:
        *panels, spare = made.figure.subplots(2, 3).ravel()
        for axes, (name, title) in zip(panels, _SCORES.items(), strict=True):
            used = axes.axvline(count, color=ORANGE, label=f"k used: {count}")
            axes.plot(by_k[name], ".-", color=BLUE)
            axes.set(xlabel="Clusters, k", ylabel=title.split(" (")[0], title=title)
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
            if name in best:
                style = {"color": VERMILION, "label": "The score's best k"}
                (liked,) = axes.plot(best[name], by_k[name][best[name]], "D", **style)
        panels[-1].set_ylim(min(0, scores.stability.min()), 1.05)
        spare.legend(handles=[used, liked], loc="center")
        spare.set_axis_off()
    return made.html


def _draw_grid(clustering: Clustering) -> str:
    height, width, _ = clustering.model.map.codebook.shape
    labels = clustering.model.cut.neuron_labels.reshape(height, width)
    hits = np.bincount(clustering.placed.units, minlength=labels.size).reshape(labels.shape)
    borders = [[(x + 0.5, y - 0.5), (x + 0.5, y + 0.5)] for y, x in np.argwhere(np.diff(labels))]
    borders += [
        [(x - 0.5, y + 0.5), (x + 0.5, y + 0.5)] for y, x in np.argwhere(np.diff(labels, axis=0))
    ]
    with plot("Clusters and hits on the neuron grid", 9, 4.3) as made:
        left, right = made.figure.subplots(1, 2)
        left.imshow(cluster_colours(clustering.count)[labels], origin="lower", interpolation="none")
        for label in np.unique(labels):
            row, column = middle_of(labels == label)
            tag(left, column, row, label)
        most = max(2, np.quantile(hits[hits > 0], 0.99))
        image = right.imshow(hits, "Blues", vmin=0, vmax=most, origin="lower", interpolation="none")
        if width <= _WIDEST_WITH_BORDERS:
            right.add_collection(LineCollection(borders, colors=ORANGE, linewidths=1.2))
        made.figure.colorbar(
            image,
            label="Divides on the neuron",
            extend="max",
            shrink=0.8,
            ticks=MaxNLocator(6, integer=True),
        )
        for axes, title in [(left, "Clusters"), (right, "Hits")]:
            axes.set(xlabel="bmu_x (neurons)", ylabel="bmu_y (neurons)", title=title)
            axes.locator_params(integer=True)
    return made.html


def _draw_errors(history: np.ndarray) -> str:
    names = ["Quantization error\n(standard deviations)", "Topographic error\n(share of divides)"]
    with plot("The map's errors during training", 9, 2.6) as made:
        for axes, name, errors in zip(
            made.figure.subplots(1, 2), names, history.T[1:], strict=True
        ):
            axes.plot(history[:, 0], errors, color=BLUE, marker="o", markevery=[-1])
            axes.set(xlabel="Epoch", ylabel=name, ylim=(0, 1.1 * errors.max() or 1))
            axes.locator_params("x", integer=True)
    return made.html
