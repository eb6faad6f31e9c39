"""The report's sections on gauges, and the tables that hand the result to a model."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize

from fieldsteps.arrays import Floats, Integers
from fieldsteps.divides.inputs.gauges.scores import EFFICIENCIES, ERRORS
from fieldsteps.divides.regionalization import groups
from fieldsteps.divides.regionalization.basins import Region
from fieldsteps.divides.regionalization.findings import Regionalization
from fieldsteps.divides.regionalization.skill import Lesson
from fieldsteps.divides.regionalization.transfer import Transfer
from fieldsteps.files.writing import csv_bytes
from fieldsteps.report.page import show
from fieldsteps.report.plots import BLUE, COLOURS, GREY, INK, ORANGE, PALE, VERMILION, plot

_METHODS = {
    "hindsight": "With hindsight",
    "kriging": "Kriging",
    "one_for_all": "One for all",
    "cluster_means": "Cluster means",
    "nearest_gauge": "Nearest gauge",
    "gower_1_donor": "Gower, 1 donor",
    "gower_10_donors": "Gower, 10 donors",
}
_MEASURES = {"r2": "linear", "r2_of_logarithms": "logarithm", "r2_of_ranks": "ranks"}
_ACRONYMS = {*EFFICIENCIES, *ERRORS} - {"score", "bias"}
_MOST_DOTS, _MAPS, _NEXT_GAUGES, _TELLING_ATTRIBUTES = 20_000, 4, 10, 5


def hand_off(region: Region, found: Regionalization | None) -> dict[str, bytes]:
    """The tables, by file name. Programs read some of them, and need the ids exactly."""
    for_programs, for_people = {}, {}
    made = found.transfer if found else None
    if found is not None:
        for_people["cluster_gauges.csv"] = _by_cluster(found, with_estimates=True)
        if found.settings.crosswalk is not None:
            for_people["gauges_to_calibrate.csv"] = found.next_gauges
        if made is not None:
            for_people["skill.csv"] = found.skill.round({"skill": 4, "coverage": 4})
            for_programs["pairs.csv"] = groups.donor_pairs(made)
    if found is not None and made is not None and made.choice is not None:
        members, assignment = groups.formulation_groups(made, found.settings.seed)
        for_programs |= {"catchment_groups.csv": members, "formulation_assignment.csv": assignment}
    else:
        for_programs["catchment_groups.csv"] = groups.cluster_groups(region)
    files = {name: csv_bytes(table, for_spreadsheets=False) for name, table in for_programs.items()}
    return files | {name: csv_bytes(table) for name, table in for_people.items()}


def sections(found: Regionalization) -> dict[str, Any]:
    """What ``regionalization.html`` shows."""
    made, count = found.transfer, found.basins.region.clustering.count
    skill = found.skill
    is_choice = skill.target == "formulation"
    lessons = []
    for name, lesson in made.lessons.items() if made else []:
        rows = skill[~is_choice & skill.target.isin(lesson.names)]
        rows = rows[rows.formulation == (name or "")]
        numbers = rows[rows.measure != "accuracy"]
        lessons.append(
            {
                "title": "Signatures" if name is None else f"Parameters{name and ' of '}{name}",
                "donors": len(lesson.gauges),
                "telling": _telling_attributes(lesson) if len(rows) else [],
                "figure": _draw_skill(numbers, "Mean held-out R²", count) if len(numbers) else "",
                "table": _skill_table(rows, count),
            }
        )
    choice = made.choice if made and is_choice.any() else None
    first, *rest = choice.measure.split("_") if choice else [""]
    measure = " ".join([first.title(), *(w.upper() if w in _ACRONYMS else w for w in rest)])
    return {
        "found": found,
        "choice": choice,
        "choice_figure": choice and _draw_skill(skill[is_choice], measure, count),
        "lessons": lessons,
        "maps": _draw_maps(found),
        "by_cluster": _in_percent(_by_cluster(found, with_estimates=False)),
        "next_gauges": None if found.settings.crosswalk is None else _next_gauges(found),
    }


def _by_cluster(found: Regionalization, with_estimates: bool) -> pd.DataFrame:
    """Each cluster's gauges, the shares of its formulations and, if wanted, its usual estimates."""
    clustering, made = found.basins.region.clustering, found.transfer
    usable = np.flatnonzero(clustering.divides.is_usable)
    members = [usable[some] for some in clustering.members]

    def shares(chosen: np.ndarray) -> list[float]:
        return [round(float(chosen[rows].mean()), 3) if len(rows) else np.nan for rows in members]

    table: dict[str, Any] = {
        "cluster": range(1, clustering.count + 1),
        "divides": [len(rows) for rows in members],
        "gauges": found.gauges_by_cluster(),
    }
    if made is None:
        return pd.DataFrame(table)
    table["donors"] = found.gauges_by_cluster(found.donors)
    table["share_unlike_donors"] = shares(made.is_unlike)
    for code, name in enumerate(made.choice.names if made.choice else []):
        if name:
            table[f"share_{name}"] = shares(made.formulations == code)
    for name, variable in (made.parameters | made.signatures).items() if with_estimates else []:
        usual = [_usual(variable.values[0, rows], variable.is_class) for rows in members]
        table[f"{name}_estimate"] = variable.decoded(np.array(usual))
    return pd.DataFrame(table)


def _in_percent(table: pd.DataFrame) -> pd.DataFrame:
    shares = table.filter(regex="^share_")
    percents = (100 * shares).round().rename(columns=lambda name: f"{name[6:]} (%)")
    percents = percents.rename(columns={"unlike_donors (%)": "unlike donors (%)"})
    return pd.concat([table.drop(columns=shares.columns), percents], axis=1)


def _usual(values: Floats, is_class: bool) -> float:
    if not len(values := values[~np.isnan(values)]):
        return np.nan
    return float(
        np.bincount(values.astype(int)).argmax() if is_class else f"{np.median(values):.6g}"
    )


def _next_gauges(found: Regionalization) -> pd.DataFrame:
    best = found.next_gauges.head(_NEXT_GAUGES)
    return best[["rank", "gage_id", "cluster", "divides"]].assign(
        **{"divides brought closer": best.share_brought_closer.map("{:.0%}".format)}
    )


def _telling_attributes(lesson: Lesson) -> list[str]:
    """The attributes that most decide which gauges count as similar."""
    region, kriging = lesson.trial.basins.region, lesson.estimator.kriging
    variances = kriging.gauges.features.var(axis=0) * kriging.covariance.stretch**2
    order = np.argsort(-np.bincount(region.attributes, variances))
    attributes = [region.clustering.divides.attributes[n] for n in order]
    return list(dict.fromkeys(each.label or each.name for each in attributes))[:_TELLING_ATTRIBUTES]


def _skill_table(rows: pd.DataFrame, count: int) -> pd.DataFrame:
    rows = rows[rows.k.fillna(count) == count]
    ours = rows[rows.method == "kriging"].set_index("target")
    table = {"Name": ours.index, "Scale": ours.measure.map(_MEASURES).fillna("classes")}
    for method, some in rows.groupby("method", sort=False):
        table[_METHODS[str(method)]] = some.set_index("target").skill.round(2)
    table["In range"] = ours.coverage.map("{:.0%}".format, na_action="ignore")
    return pd.DataFrame(table)


def _draw_skill(rows: pd.DataFrame, measure: str, count: int) -> str:
    """Every method's mean skill, and that of the cluster means against k."""
    means = rows[rows.k.fillna(count) == count].groupby("method").skill.mean().sort_values()
    by_k = rows.dropna(subset="k").groupby("k").skill.mean()
    colours = [{"kriging": BLUE, "cluster_means": ORANGE}.get(name, GREY) for name in means.index]
    with plot(f"{measure} of each method", 4.4, 2.7) as methods:
        axes = methods.figure.subplots()
        axes.scatter(means, range(len(means)), 40, colours, zorder=2)
        for line, value in enumerate(means):
            axes.annotate(f"{value:.3f}", (value, line), (6, -3), textcoords="offset points")
        axes.set_yticks(range(len(means)), [_METHODS[name] for name in means.index])
        axes.set_xlabel(measure)
        axes.margins(0.2, 0.1)
        axes.locator_params("x", nbins=5)
        axes.grid(axis="y")
    with plot(f"{measure} against the number of clusters", 4.4, 2.7) as against_k:
        axes = against_k.figure.subplots()
        ks = by_k.index.to_numpy(int)
        axes.axhline(means["kriging"], color=BLUE, label=_METHODS["kriging"])
        axes.plot(np.log2(ks), by_k, ".-", color=ORANGE, label=_METHODS["cluster_means"])
        axes.plot(np.log2(count), by_k[count], "D", color=INK, label=f"k = {count}")
        powers = range(int(np.log2(ks.min())), int(np.log2(ks.max())) + 1)
        axes.set_xticks(powers, [str(2**power) for power in powers])
        axes.set(xlabel="Clusters, k", ylabel=measure, ymargin=0.12)
        against_k.figure.legend(loc="outside upper center", ncols=3, columnspacing=1)
    return methods.html + against_k.html


def _draw_maps(found: Regionalization) -> list[str]:
    """The gauges, the formulations, and the estimates with the most skill."""
    region, made = found.basins.region, found.transfer
    if region.positions is None:
        return []
    rows = np.flatnonzero(~np.isnan(region.places[:, 0]) & ~region.clustering.divides.is_summary)
    rows = np.random.default_rng(0).permutation(rows)[:_MOST_DOTS]
    if not len(rows):
        return []
    x, y, stretch = region.positions.x, region.positions.y, 1.0
    if region.positions.unit == "degree":
        stretch = 1 / max(np.cos(np.radians(np.median(y[rows]))), 0.1)
        x = x % 360 if np.ptp(x[rows] % 360) < np.ptp(x[rows]) - 90 else x
    tallness = stretch * np.ptp(y[rows]) / (np.ptp(x[rows]) or 1)
    height = float(np.clip(4.2 * tallness, 1.8, 3.8)) + 0.9
    size = float(np.clip(12_000 / len(rows), 0.8, 30))

    def dots(axes: Axes, chosen: Integers, **looks: Any) -> Any:
        axes.set(aspect=stretch)
        axes.set_axis_off()
        return axes.scatter(x[chosen], y[chosen], size, linewidths=0, rasterized=True, **looks)

    def classes(title: str, kinds: list[tuple[str, str, np.ndarray]]) -> str:
        with plot(f"Map: {title}", 4.4, height) as drawn:
            axes = drawn.figure.subplots()
            for label, colour, chosen in kinds:
                if chosen[rows].any():
                    dots(axes, rows[chosen[rows]], color=colour, label=label[:40])
            drawn.figure.suptitle(title, fontsize=10)
            across = 2 if max(len(kind[0]) for kind in kinds) < 22 else 1
            drawn.figure.legend(loc="outside lower center", ncols=across, markerscale=6 / size**0.5)
        return drawn.html

    is_gauged = found.basins.areas.sum(axis=0) > 0
    kinds = [("No gauge", PALE, ~is_gauged), ("In a gauged basin", INK, is_gauged)]
    if made is None:
        return [classes("Gauges", kinds)]
    kinds = [
        ("Estimated", PALE, made.own < 0),
        ("In a donor's basin", INK, made.own >= 0),
        ("Unlike any donor", VERMILION, made.is_unlike),
    ]
    maps = [classes("Donors", kinds)]
    if made.choice is not None and made.choice.lesson is not None:
        names = enumerate(made.choice.names)
        kinds = [(name, COLOURS[n % len(COLOURS)], made.formulations == n) for n, name in names]
        maps.append(classes("Formulation", kinds))
    for name, values, is_logged in _best_estimates(found, made)[: _MAPS - len(maps)]:
        if len(shown := rows[~np.isnan(values[rows])]):
            low, high = np.quantile(values[shown], [0.02, 0.98])
            norm = (LogNorm if is_logged and low > 0 else Normalize)(low, high)
            with plot(f"Map: the estimate of {name}", 4.4, height) as drawn:
                axes = drawn.figure.subplots()
                dots(axes, rows, color=PALE)
                image = dots(axes, shown, c=values[shown], norm=norm)
                drawn.figure.suptitle(f"Estimate of {name[:40]}", fontsize=10)
                bar = drawn.figure.colorbar(image, location="bottom", shrink=0.7, aspect=30)
                ticks = [float(f"{norm.inverse(share):.3g}") for share in (0.05, 0.5, 0.95)]
                bar.set_ticks(ticks, labels=[show(tick) for tick in ticks])
                bar.minorticks_off()
            maps.append(drawn.html)
    return maps


def _best_estimates(found: Regionalization, made: Transfer) -> list[tuple[str, Floats, bool]]:
    """Each number's name, its estimates and whether they go by logarithms, most skilful first."""
    ours = found.skill[found.skill.coverage.notna()].sort_values("skill", ascending=False)
    variables = made.parameters | made.signatures
    return [
        (row.target, variables[row.target].values[0], row.measure == "r2_of_logarithms")
        for _, row in ours.drop_duplicates("target").iterrows()
    ]
