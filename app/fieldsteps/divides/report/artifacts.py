"""The artifacts of a run: the report, its tables and the saved model."""

import numpy as np
import pandas as pd
from matplotlib.colors import to_hex

from fieldsteps.divides.method import Clustering
from fieldsteps.divides.regionalization.basins import Region
from fieldsteps.divides.report import figures, regionalization, tables
from fieldsteps.divides.report.maps import draw_maps
from fieldsteps.divides.report.palette import cluster_colours
from fieldsteps.divides.result import DivideResult
from fieldsteps.divides.saved import model_bytes
from fieldsteps.files.writing import csv_bytes
from fieldsteps.outcome import Outcome
from fieldsteps.report.page import render_page

_TRAITS = 4


def make_artifacts(outcome: Outcome[DivideResult]) -> dict[str, bytes]:
    clustering = outcome.result.clustering
    profiles = tables.profile_clusters(clustering)
    typical, columns = tables.typical_table(clustering), tables.column_table(clustering)
    places, regional = outcome.result.places, outcome.result.regional
    labels = clustering.divides.spread(clustering.labels, -1)
    whole_map, small_maps = draw_maps(places, labels, clustering.count) if places else ("", "")
    page = render_page(
        "divides/report/report.html",
        outcome=outcome,
        whole_map=whole_map,
        small_maps=small_maps,
        clusters=_describe_clusters(clustering, profiles, typical),
        outcomes=tables.outcome_tables(clustering),
        figures=_figures(clustering, profiles) if clustering.count > 1 else None,
        regional=regional and regionalization.sections(regional),
        used=tables.used_table(profiles),
        unused=tables.unused_by_reason(clustering),
    )
    artifacts = {
        "report.html": page,
        "profiles.csv": csv_bytes(tables.profile_table(clustering, profiles)),
        "scores.csv": csv_bytes(clustering.model.scores),
        "typical_divides.csv": csv_bytes(typical),
        "columns.csv": csv_bytes(columns),
        **regionalization.hand_off(Region(clustering, places), regional),
    }
    if clustering.count > 1:
        artifacts["model.npz"] = model_bytes(clustering.model)
    return artifacts


def _figures(clustering: Clustering, profiles: list[tables.Profile]) -> dict[str, str]:
    return {
        "contrasts": figures.draw_contrasts(profiles, clustering.count),
        "scores": figures.draw_scores(clustering.model.scores, clustering.count),
        "grid": figures.draw_grid(clustering),
        "errors": figures.draw_errors(clustering.model.map.history),
    }


def _describe_clusters(
    clustering: Clustering, profiles: list[tables.Profile], typical: pd.DataFrame
) -> list[dict[str, object]]:
    contrasts = np.array([profile.contrasts for profile in profiles])
    colours = cluster_colours(clustering.count)
    described = []
    for label, members in enumerate(clustering.members):
        if not len(members):
            continue
        ranked = np.argsort(-abs(contrasts[:, label]))
        leaders: dict[str, tables.Profile] = {}
        for profile in (profiles[n] for n in ranked if profiles[n].stands_out(label)):
            leaders.setdefault(profile.attribute.family or profile.attribute.name, profile)
        traits = [profile.trait(label) for profile in leaders.values()][:_TRAITS]
        described.append(
            {
                "number": label + 1,
                "colour": to_hex(tuple(colours[label])),
                "size": len(members),
                "share": len(members) / len(clustering.labels),
                "traits": traits,
                "typical": typical.divide_id[typical.cluster == label + 1].head(3).tolist(),
            }
        )
    return described
