"""A regionalization: running it, and what it found, in columns, figures and words."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fieldsteps.arrays import Integers
from fieldsteps.divides.inputs.gauges.tables import Gauged
from fieldsteps.divides.regionalization.basins import Basins, Region
from fieldsteps.divides.regionalization.learning import Learnt, learn
from fieldsteps.divides.regionalization.next_gauges import rank_gauges
from fieldsteps.divides.regionalization.skill import COLUMNS, FEWEST_TO_TEST, KRIGING
from fieldsteps.divides.regionalization.transfer import Transfer, transfer
from fieldsteps.divides.settings import DivideSettings
from fieldsteps.errors import InputError, counted, listing
from fieldsteps.progress import stage


@dataclass(frozen=True)
class Regionalization:
    """What the gauges say about the divides."""

    basins: Basins
    settings: DivideSettings
    #: The gauges that have scores, parameters or signatures.
    known: Integers
    #: Both are None with a crosswalk alone.
    learnt: Learnt | None
    transfer: Transfer | None
    #: Columns of the gauges' table that are attributes too, and so were not estimated.
    attributes: list[str]
    #: Whether basins came from a crosswalk or a fabric, which show how they nest and may list
    #: gauges that are not calibrated yet.
    lists_other_gauges: bool

    @property
    def donors(self) -> Integers:
        """The gauges that lend their values."""
        return self.known if self.transfer is None else self.transfer.lending

    @cached_property
    def skill(self) -> pd.DataFrame:
        """``skill.csv``"""
        parts = []
        if (learnt := self.learnt) is not None:
            parts = [each.skill(name or "") for name, each in learnt.training_sets.items()]
            parts = [learnt.choice.skill, *parts] if learnt.choice else parts
        parts = [part for part in parts if len(part)]
        table = pd.concat(parts or [pd.DataFrame(columns=COLUMNS)], ignore_index=True)
        return table.astype({"k": "Int64", "skill": float, "coverage": float, "margin": float})

    @cached_property
    def next_gauges(self) -> pd.DataFrame:
        """``gauges_to_calibrate.csv``"""
        candidates = np.setdiff1d(np.arange(len(self.basins.gauges)), self.known)
        return rank_gauges(self.basins, candidates, self.donors, self.settings.seed)

    def held_out_parameters(self) -> pd.DataFrame:
        """``held_out_parameters.csv``"""
        assert self.learnt is not None and self.transfer is not None
        parts = []
        for name, training in self.learnt.training_sets.items():
            if name is None or not training.can_be_tested:
                continue
            others = np.setdiff1d(
                self.known[self.basins.has_attributes[self.known]], training.gauges
            )
            tested, values, km = training.held_out(others)
            part = {
                "gage_id": np.array(self.basins.gauges)[tested],
                "formulation": name,
                "nearest_donor_km": km.round(1) if self.basins.region.is_in_km else np.nan,
            }
            for column, found, given in zip(
                training.names, values.T, training.values.T, strict=True
            ):
                variable = self.transfer.parameters[column]
                part[column] = variable.decoded(variable.tidied(found, given))
            parts.append(pd.DataFrame(part).sort_values("gage_id"))
        return pd.concat(parts or [pd.DataFrame(columns=["gage_id", "formulation"])])

    def gauges_by_cluster(self, gauges: Integers | slice = slice(None)) -> Integers:
        """How many of these gauges' basins lie mainly in each cluster."""
        shares = self.basins.cluster_shares[gauges]
        return np.bincount(shares.argmax(axis=1)[shares.any(axis=1)], minlength=shares.shape[1])

    @cached_property
    def headline(self) -> str:
        if (made := self.transfer) is None or self.learnt is None:
            return f"{counted(len(self.basins.gauges), 'gauge')} ranked for calibration."
        sentences = [made.headline] if made.headline else []
        if (choice := self.learnt.choice) is not None and len(choice.names) > 1:
            gain = f"{choice.gain:.3f} ± {choice.standard_error:.3f} on held-out gauges"
            whom = "ungauged divides" if made.formulations.max() > 0 else "all"
            if choice.training is not None:
                sentences.append(f"Choosing a formulation for each divide gains {gain}.")
            elif np.isnan(choice.gain):
                sentences.append(f"One formulation for {whom}, {choice.names[0]}.")
            else:
                sentences.append(
                    f"One formulation for {whom}, {choice.names[0]}: the gain from choosing is "
                    f"within noise ({gain})."
                )
        return " ".join(sentences)

    @cached_property
    def results(self) -> dict[str, Any]:
        results: dict[str, Any] = {
            "clusters_without_gauge": (np.flatnonzero(self.gauges_by_cluster() == 0) + 1).tolist()
        }
        ours = self.skill[(self.skill.method == KRIGING.name) & self.skill.coverage.notna()]
        if len(ours):
            results |= {
                "held_out_r2": ours.skill.mean(),
                "held_out_r2_margin": ours.margin.mean(),
                "range_coverage": ours.coverage.mean(),
            }
        if self.learnt and (choice := self.learnt.choice) and any(choice.names):
            results["formulation_gain"] = choice.gain
            results["formulation_gain_standard_error"] = choice.standard_error
        return results

    @cached_property
    def warnings(self) -> list[str]:
        return [*self._about_gauges(), *self._about_formulations(), *self._about_the_proof()]

    def _about_gauges(self) -> Iterator[str]:
        if self.attributes:
            yield (
                f"Not estimated, since they are attributes: {listing(self.attributes)}. To "
                "estimate one, name it in exclude."
            )
        if len(lacking := np.flatnonzero(~self.basins.has_attributes)):
            yield f"Not donors, since their basins have no attributes: {self._some(lacking)}."
        if len(bare := self.results["clusters_without_gauge"]):
            yield f"No gauge's basin lies mainly in cluster {listing(bare, 30)}."
        for name, screening in self.learnt.screenings.items() if self.learnt else []:
            start = f"Screened out as donors{name and ' of '}{name}, for"
            if len(screening.failed):
                yield f"{start} a failed score, such as -9999: {self._some(screening.failed)}."
            if len(screening.unscored):
                yield f"{start} having no score while others do: {self._some(screening.unscored)}."
            if len(screening.poor):
                yield (
                    f"{start} a KGE or NSE under {screening.least_score:.2f}: "
                    f"{self._some(screening.poor)}. Set min_score to choose the limit."
                )

    def _about_formulations(self) -> Iterator[str]:
        if (made := self.transfer) is None or not self.learnt or not (choice := self.learnt.choice):
            return
        if choice.training is None and (count := int(np.sum(made.formulations > 0))):
            yield (
                f"{choice.names[0]} has no good calibration at the gauges of "
                f"{counted(count, 'divide')}, so they keep their best formulation."
            )
        if choice.left_out:
            yield f"Not compared, for too few or too poor scores: {listing(choice.left_out)}."
        if len(choice.names) > 1 and np.isnan(choice.gain):
            yield (
                f"The gauges cannot tell {listing(choice.names)} apart. Give each one's score at "
                f"{FEWEST_TO_TEST} gauges or more."
            )
        if made.parameters and (
            bare := [name for name, each in made.donors.sets.items() if not each.names]
        ):
            yield f"No parameters were given for {listing(bare)}, so its divides have none."

    def _about_the_proof(self) -> Iterator[str]:
        if (learnt := self.learnt) is None:
            return
        training_sets = [
            *learnt.training_sets.values(),
            *filter(None, [learnt.choice and learnt.choice.training]),
        ]
        if not all(training.can_be_tested for training in training_sets):
            yield f"Estimates from under {FEWEST_TO_TEST} donors cannot be tested."
        if any(training.is_too_nested for training in training_sets):
            yield (
                "Nearly all basins nest in one another, so they were held out one by one. "
                "Skill at independent basins will be lower than skill.csv says."
            )
        ours = self.skill[(self.skill.method == KRIGING.name) & self.skill.coverage.notna()]
        best = ours.groupby("target", sort=False).skill.max()
        if len(weak := best.index[best <= 0]):
            yield f"On held-out gauges, no better than one value for all: {listing(weak)}."

    def _some(self, gauges: Integers) -> str:
        names = listing((self.basins.gauges[gauge] for gauge in gauges), 3)
        return f"{counted(len(gauges), 'gauge')} ({names})"


def regionalize(region: Region, gauged: Gauged, settings: DivideSettings) -> Regionalization:
    used = {str(attribute.column) for attribute in region.clustering.divides.attributes}
    attributes = [name for name in gauged.signatures.columns if name in used]
    gauged = replace(
        gauged, signatures=gauged.signatures.drop(columns=attributes).dropna(how="all")
    )
    tables = [gauged.scores, gauged.parameters, gauged.signatures]
    known = np.array(sorted({gauge for table in tables for gauge, _ in table.index}), np.int64)
    basins = Basins(region, gauged.crosswalk.gauges, gauged.crosswalk.areas)
    learnt, made = None, None
    if settings.gauges is not None or settings.parameters is not None:
        if not basins.has_attributes[known].any():
            raise InputError(
                "There is nothing to estimate: no gauge with attributes has a score, a parameter "
                "or a signature. A column that is an attribute too must be named in exclude."
            )
        with stage("Learning from the gauges"):
            learnt = learn(gauged, basins, settings)
            made = transfer(learnt.donors, region, learnt.gauged_rows)
    return Regionalization(
        basins, settings, known, learnt, made, attributes, gauged.crosswalk.has_basins
    )
