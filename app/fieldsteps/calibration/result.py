"""What a run found, as results for the summary and as tables."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fieldsteps.calibration import checks
from fieldsteps.calibration.engine.ensemble import FittedModel, Simulation
from fieldsteps.calibration.engine.model.parameters import PARAMETERS
from fieldsteps.calibration.engine.model.structure import structure_name
from fieldsteps.calibration.engine.objective import storativity
from fieldsteps.calibration.inputs.record import Record
from fieldsteps.calibration.method import Calibration
from fieldsteps.calibration.scores import HeadSet, likelihood_scores, scores

_PERCENTILES = {"p05": 5, "median": 50, "p95": 95}


@dataclass(frozen=True)
class Findings:
    record: Record
    model: FittedModel
    simulation: Simulation
    #: ``calibration`` and ``evaluation``, where they have heads.
    head_sets: dict[str, HeadSet]
    #: None when a saved model was run.
    calibration: Calibration | None

    @cached_property
    def scores(self) -> dict[str, dict[str, float]]:
        # An average is charged for its largest structure, and the datum counts too.
        size = (
            max(len(f.point) + len(f.held) for f in self.calibration.fits) + 1
            if self.calibration
            else 0
        )
        found = {
            name: scores(heads, self.simulation, size) for name, heads in self.head_sets.items()
        }
        if self.calibration:
            size -= self.calibration.task.noise_weighted
            heads = self.head_sets["calibration"]
            found["calibration"] |= likelihood_scores(heads, self.simulation, size)
        return found

    @cached_property
    def checks(self) -> list[checks.Check]:
        found = list(checks.calibration_checks(self.calibration)) if self.calibration else []
        if "evaluation" in self.scores:
            found[1:1] = checks.evaluation_checks(self.scores["evaluation"])
        return found

    @property
    def structures(self) -> list[str]:
        return [structure_name(member.structure) for member in self.model.members]

    def results(self) -> dict[str, Any]:
        results: dict[str, Any] = {"structure": ", ".join(self.structures)}
        if self.checks:
            results["verdict"] = checks.verdict(self.checks)[0]
        for name, found in self.scores.items():
            results |= {f"{score}_{name}": found[score] for score in ["nse", "rmse", "coverage"]}
        if (calibration := self.calibration) is not None:
            results |= {
                "nse_cross_validated": calibration.cross_validated_nse,
                "objective": float(np.mean([fit.objective for fit in calibration.fits])),
                "evaluations": sum(fit.search.nfev for fit in calibration.fits if fit.search),
                "repeats_at_best": calibration.repeats_at_best,
                "repeat_objectives": calibration.objectives.mean(axis=0).tolist(),
                "candidates": self.candidates().to_dict("records"),
            }
            if (posterior := calibration.fits[0].posterior) is not None:
                results |= {
                    "dream_verdict": posterior.verdict,
                    "dream_samples": len(posterior.samples),
                    "largest_r_hat": float(posterior.r_hat.max()),
                    "least_effective_size": float(posterior.effective_size.min()),
                }
        return results | {
            "statistics": self.scores,
            "checks": [check._asdict() for check in self.checks],
            "columns": self.record.columns,
            "units": self.record.units,
        }

    def candidates(self) -> pd.DataFrame:
        """Every structure that was tried, best first."""
        assert self.calibration is not None
        trials = sorted(self.calibration.trials, key=lambda trial: trial.score)
        names = pd.Series([structure_name(trial.structure) for trial in trials])
        squares = np.array([(trial.fitted_square, trial.mean_square) for trial in trials])
        fitted, unseen = 1 - squares.T / self.calibration.variance
        return pd.DataFrame(
            {
                "structure": names,
                "parameters": [trial.size for trial in trials],
                "nse_fitted": fitted,
                "nse_cross_validated": unseen,
                "weight": names.isin(self.structures) / len(self.structures),
            }
        )

    def parameters(self) -> pd.DataFrame:
        """Each structure's best values, with the posterior's ranges after DREAM."""
        assert self.calibration is not None
        rows, task = [], self.calibration.task
        for fit, member in zip(self.calibration.fits, self.model.members, strict=True):
            space, stuck = fit.space, checks.on_bounds(fit)
            values = space.values(fit.point[None])
            bounds = dict(zip(space.names, space.natural(space.physical.T).T, strict=True))
            own: dict[str, dict[str, Any]] = {}
            for name in filter(values.__contains__, PARAMETERS):
                status = "on a bound" if name in stuck else "calibrated"
                own[name] = {
                    "value": values[name][0],
                    "unit": PARAMETERS[name].unit,
                    "status": status if name in bounds else "held" if name in fit.held else "fixed",
                    **dict(zip(["lower_bound", "upper_bound"], bounds.get(name, ()), strict=False)),
                    "meaning": PARAMETERS[name].meaning,
                }
            datum = np.median(member.anchors["datum"])
            own["datum"] = _derived(datum, "m", "Offset that makes the mean residual zero")
            if task.pumping_distance and "transmissivity" in values:
                stored = storativity(values, task.pumping_distance)[0]
                own["storativity"] = _derived(stored, "", "Storativity of the pumped aquifer")
            if (posterior := fit.posterior) is not None:
                ranges = np.percentile(space.natural(posterior.samples), [5, 50, 95], axis=0)
                columns = dict(zip(_PERCENTILES, ranges, strict=True))
                columns |= {"r_hat": posterior.r_hat, "effective_size": posterior.effective_size}
                for number, name in enumerate(space.names):
                    own[name] |= {title: column[number] for title, column in columns.items()}
            structure = structure_name(fit.structure)
            rows += [{"structure": structure, "parameter": name} | row for name, row in own.items()]
        table = pd.DataFrame(rows)
        # Logarithms leave bounds like 4999.999999999999.
        table = table.map(lambda x: float(f"{x:.9g}") if isinstance(x, float) else x)
        return table[[*table.columns.drop("meaning"), "meaning"]]

    def daily(self) -> pd.DataFrame:
        """The simulation and each driver's contribution, in metres."""
        simulation = self.simulation
        columns = {"head_sim": simulation.head, "head_lower": simulation.lower}
        columns["head_upper"] = simulation.upper
        if simulation.percentiles is not None:
            columns["head_p05"], columns["head_p95"] = simulation.percentiles
        columns |= {f"from_{name}": part for name, part in simulation.contributions.items()}
        return pd.DataFrame(
            {"date": simulation.dates} | {n: x.round(5) for n, x in columns.items()}
        )


def _derived(value: float, unit: str, meaning: str) -> dict[str, Any]:
    return {"value": value, "unit": unit, "status": "derived", "meaning": meaning}
