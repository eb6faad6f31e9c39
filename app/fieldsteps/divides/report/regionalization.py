"""The tables on gauges: those that hand the result to a model, and those of the report."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from fieldsteps.arrays import Floats
from fieldsteps.divides.regionalization import groups
from fieldsteps.divides.regionalization.basins import Region
from fieldsteps.divides.regionalization.regionalize import Regionalization
from fieldsteps.divides.regionalization.skill import TrainingSet
from fieldsteps.divides.result import DivideResult

METHODS = {
    "hindsight": "With hindsight",
    "kriging": "Kriging",
    "one_for_all": "One for all",
    "cluster_means": "Cluster means",
    "nearest_gauge": "Nearest gauge",
    "gower_1_donor": "Gower, 1 donor",
    "gower_10_donors": "Gower, 10 donors",
}
_MEASURES = {"r2": "linear", "r2_of_logarithms": "logarithm", "r2_of_ranks": "ranks"}
_NEXT_GAUGES, _TELLING_ATTRIBUTES = 10, 5
#: Programs read these tables, and need their ids exactly.
FOR_PROGRAMS = ("catchment_groups", "formulation_assignment", "pairs")


def table_makers(result: DivideResult) -> dict[str, Callable[[], pd.DataFrame]]:
    """The function that makes each table, by the table's name."""
    region, found = Region(result.clustering, result.places), result.regional
    tables: dict[str, Callable[[], pd.DataFrame]] = {
        "catchment_groups": partial(groups.cluster_groups, region)
    }
    if result.hand_off is not None:
        tables["catchment_groups"] = result.hand_off.catchment_groups
        tables["formulation_assignment"] = result.hand_off.formulation_assignment
    if result.transfer is not None:
        tables["pairs"] = partial(groups.donor_pairs, result.transfer)
    if found is None:
        return tables
    if found.transfer is not None:
        tables["skill"] = lambda: found.skill.drop(columns="margin").round(4)
        if found.transfer.parameters:
            tables["held_out_parameters"] = found.held_out_parameters
    tables["cluster_gauges"] = partial(_by_cluster, found, with_estimates=True)
    if found.lists_other_gauges:
        tables["gauges_to_calibrate"] = lambda: found.next_gauges
    return tables


def sections(found: Regionalization) -> dict[str, Any]:
    """What ``regionalization.html`` shows, besides figures."""
    learnt, count = found.learnt, found.basins.region.clustering.count
    training_sets = []
    for name, training in learnt.training_sets.items() if learnt else []:
        rows = skill_of_estimates(found, name)
        training_sets.append(
            {
                "title": "Signatures" if name is None else f"Parameters{name and ' of '}{name}",
                "subject": subject(name),
                "donors": len(training.gauges),
                "is_far": len(rows) > 0 and training.are_divides_far,
                "in_blocks": len(rows) > 0 and training.tests.rounds.max() > 0,
                "mean": rows.dropna(subset="margin")[["skill", "margin"]].mean().dropna().to_dict(),
                "telling": _telling_attributes(training) if len(rows) else [],
                "table": _skill_table(rows, count),
            }
        )
    return {
        "found": found,
        "choice": learnt.choice if learnt and len(skill_of_choice(found)) else None,
        "training_sets": training_sets,
        "by_cluster": _in_percent(_by_cluster(found, with_estimates=False)),
        "next_gauges": _next_gauges(found) if found.lists_other_gauges else None,
    }


def subject(formulation: str | None) -> str:
    """What a formulation's parameters are called in a figure's name. None is the signatures."""
    return "signatures" if formulation is None else f"{formulation}{formulation and '_'}parameters"


def skill_of_choice(found: Regionalization) -> pd.DataFrame:
    return found.skill[found.skill.target == "formulation"]


def skill_of_estimates(found: Regionalization, formulation: str | None) -> pd.DataFrame:
    """The rows of ``skill.csv`` for a formulation's parameters, or with None the signatures."""
    assert found.learnt is not None
    skill, names = found.skill, found.learnt.training_sets[formulation].names
    rows = skill[(skill.target != "formulation") & skill.target.isin(names)]
    return rows[rows.formulation == (formulation or "")]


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
    for code, name in enumerate(made.donors.formulations):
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


def _telling_attributes(training: TrainingSet) -> list[str]:
    """The attributes that most decide which gauges count as similar."""
    region, kriging = training.validation.basins.region, training.estimator.kriging
    variances = kriging.gauges.features.var(axis=0) * kriging.covariance.stretch**2
    order = np.argsort(-np.bincount(region.attributes, variances))
    attributes = [region.clustering.divides.attributes[n] for n in order]
    return list(dict.fromkeys(each.label or each.name for each in attributes))[:_TELLING_ATTRIBUTES]


def _skill_table(rows: pd.DataFrame, count: int) -> pd.DataFrame:
    rows = rows[rows.k.fillna(count) == count]
    ours = rows[rows.method == "kriging"].set_index("target")
    table = {"Name": ours.index, "Scale": ours.measure.map(_MEASURES).fillna("classes")}
    for method, some in rows.groupby("method", sort=False):
        table[METHODS[str(method)]] = some.set_index("target").skill.round(2)
    table["In range"] = ours.coverage.map("{:.0%}".format, na_action="ignore")
    return pd.DataFrame(table)
