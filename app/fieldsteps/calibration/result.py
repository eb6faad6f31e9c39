"""What a run found: the simulation and its verdict, the forecast, and a headline."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fieldsteps.arrays import Floats
from fieldsteps.calibration.assessment import checks
from fieldsteps.calibration.assessment.causes import summarise_causes
from fieldsteps.calibration.assessment.scores import HeadSet, likelihood_scores, scores
from fieldsteps.calibration.engine.attribution import recharge_ranges
from fieldsteps.calibration.engine.ensemble import FittedModel, Simulation, Verdict
from fieldsteps.calibration.engine.estimates import Estimate
from fieldsteps.calibration.engine.forecast import Forecast
from fieldsteps.calibration.engine.model.structure import structure_name
from fieldsteps.calibration.engine.outlook import CLASSES, class_limits
from fieldsteps.calibration.engine.scenarios import Difference
from fieldsteps.calibration.inputs.bore import BoreRecord
from fieldsteps.calibration.inputs.outliers import Screened
from fieldsteps.calibration.method import Calibration
from fieldsteps.errors import counted, listing
from fieldsteps.threads import one_blas_thread

_PERCENTILES = [5, 25, 50, 75, 95]


class Trigger(NamedTuple):
    #: In metres.
    head: float
    #: As the user gave it, with its unit.
    text: str


@dataclass(frozen=True)
class CalibrationResult:
    record: BoreRecord
    screened: Screened
    model: FittedModel
    simulation: Simulation
    #: ``calibration`` and ``evaluation``, where they have heads.
    head_sets: dict[str, HeadSet]
    #: None when a saved model was run.
    calibration: Calibration | None
    #: Whether the saved model was given a past other than its own.
    is_what_if: bool = False
    #: By scenario. A lone one has no name.
    forecasts: dict[str, Forecast] = field(default_factory=dict)
    differences: dict[str, Difference] = field(default_factory=dict)
    #: Whether the forecasts are set against what is normal for the season.
    has_classes: bool = False
    trigger: Trigger | None = None
    #: The warnings that come neither from the reader nor from a check.
    run_warnings: list[str] = field(default_factory=list)

    @property
    def forecast(self) -> Forecast | None:
        """The first scenario's."""
        return next(iter(self.forecasts.values()), None)

    @cached_property
    def scores(self) -> dict[str, dict[str, float]]:
        # An average of structures counts the parameters of its largest, and the datum's terms.
        size = 0
        if self.calibration:
            size = max(fit.size for fit in self.calibration.fits)
            size += len(self.calibration.task.datum.names)
        found = {
            name: scores(heads, self.simulation, size) for name, heads in self.head_sets.items()
        }
        if self.calibration:
            size -= self.calibration.task.noise_weighted
            heads = self.head_sets["calibration"]
            found["calibration"] |= likelihood_scores(heads, self.simulation, size)
        return found

    @cached_property
    def has_recharge(self) -> bool:
        """Whether the model's recharge is one that its climate could give."""
        model = self.model
        recharge = (self.simulation if self.calibration else model.simulate(model.history)).recharge
        return recharge is not None and bool(recharge.mean() <= model.most_recharge)

    @cached_property
    def checks(self) -> list[checks.Check]:
        found = list(checks.calibration_checks(self.calibration)) if self.calibration else []
        if (new := self.head_sets.get("evaluation")) is not None:
            found[1:1] = checks.evaluation_checks(self.scores["evaluation"], int(np.ptp(new.days)))
        if self.calibration:
            found += checks.unknown_pumps(self.calibration, self.record.rates)
        if self.calibration and not self.has_recharge:
            found.append(checks.NO_WATER_BALANCE)
        assumed = self.record.assumed_pumping
        return found + [
            checks.Check("Assumed pumping", checks.CAUTION, checks.CAUSES, x) for x in assumed
        ]

    @cached_property
    def verdict(self) -> Verdict | None:
        """A saved model keeps its calibration's verdict, unless new heads earn it a worse one."""
        verdicts = [self.model.verdict, checks.verdict(self.checks) if self.checks else None]
        ranks = ["poor", "fair", "good"]
        return min(filter(None, verdicts), key=lambda x: ranks.index(x.word), default=None)

    @property
    def warnings(self) -> list[str]:
        found = [
            check.finding
            for check in self.checks
            if check.result != checks.PASS and check.concerns != checks.VALUES
        ]
        if (saved := self.model.verdict) and saved.word != "good":
            found.insert(0, f"The saved model's verdict was {saved.word}. {saved.sentence}")
        return self.run_warnings + found

    @property
    def structures(self) -> list[str]:
        return [structure_name(member.structure) for member in self.model.members]

    @property
    def counts(self) -> dict[str, int]:
        counts = {
            "rows": len(self.record.source),
            "days_simulated": len(self.simulation.dates),
        }
        counts |= {f"{name}_heads": len(heads.days) for name, heads in self.head_sets.items()}
        counts["outliers"] = len(self.screened.outliers)
        counts["forcing_days_filled"] = self.record.days_filled
        if self.forecast is not None and len(self.forecast.heads) > 1:
            counts["members"] = len(self.forecast.heads)
        if self.differences:
            counts["scenarios"] = len(self.differences) + 1
        return counts

    @cached_property
    def results(self) -> dict[str, Any]:
        results = self._model_results()
        # A lone bore is called "pumping" everywhere in the results.
        for part in ["columns", "units"]:
            pumps = [key for key in results[part] if key.startswith("pumping:")]
            if len(pumps) == 1:
                results[part] = {
                    "pumping" if key in pumps else key: text for key, text in results[part].items()
                }
        if self.forecast is None:
            return results
        table = next(iter(self.forecast_tables.values()))
        results |= {f"forecast_{p}": table[f"head_{p}"].iloc[-1] for p in ["p05", "p50", "p95"]}
        if self.trigger is not None:
            chance, date = self._highest_chance(table)
            results |= {
                "trigger_chance": chance,
                "trigger_side": self.trigger_side,
                "trigger_date": date,
            }
        return results

    def _model_results(self) -> dict[str, Any]:
        results: dict[str, Any] = {"structure": ", ".join(self.structures)}
        if self.verdict:
            results["verdict"] = self.verdict.word
        for name, found in self.scores.items():
            results |= {f"{score}_{name}": found[score] for score in ["nse", "rmse", "coverage"]}
        if (calibration := self.calibration) is not None:
            results |= summarise_causes(calibration, self.has_recharge) | {
                "nse_cross_validated": calibration.forward.nse,
                "objective": float(np.mean([fit.objective for fit in calibration.fits])),
                "evaluations": sum(fit.search.nfev for fit in calibration.fits if fit.search),
                "scheme_gain": calibration.fits[0].scheme_gain,
                "repeats_at_best": calibration.repeats_at_best,
                "repeat_objectives": calibration.repeat_objectives.tolist(),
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
        tried, forward = self.calibration.candidates, self.calibration.forward
        order = np.argsort([fit.objective for fit in tried], kind="stable")
        fits = [tried[number] for number in order]
        names = pd.Series([structure_name(fit.structure) for fit in fits])
        with one_blas_thread():
            linear = [fit.linearised for fit in fits]
        return pd.DataFrame(
            {
                "structure": names,
                "parameters": [fit.size for fit in fits],
                "nse_fitted": [1 - fit.residuals.var() / fit.task.heads.var() for fit in linear],
                "nse_cross_validated": forward.nse_of(forward.structure_errors[order]),
                "weight": names.isin(self.structures) / len(self.structures),
            }
        )

    @cached_property
    def recharge_ranges(self) -> tuple[Estimate, Estimate]:
        """The recharge of each day and of each calendar year, with their 90% ranges."""
        assert self.calibration is not None
        forcing = self.record.forcing
        forcing = replace(self.model.history, series=forcing.series, last=forcing.last)
        starts = np.unique(forcing.dates.astype("datetime64[Y]"), return_index=True)[1]
        with one_blas_thread():
            fits = [x.linearised for x in self.calibration.fits]
            return recharge_ranges(fits, self.calibration.attribution, forcing, starts)

    @cached_property
    def forecast_tables(self) -> dict[str, pd.DataFrame]:
        """Each scenario's rows of ``forecast.csv``."""
        if self.forecast is None:
            return {}
        limits = class_limits(self.model, self.forecast.dates) if self.has_classes else None
        return {name: self._forecast_table(x, limits) for name, x in self.forecasts.items()}

    def _forecast_table(self, forecast: Forecast, limits: Floats | None) -> pd.DataFrame:
        columns = {f"head_p{p:02}": forecast.percentile(p) for p in _PERCENTILES}
        if len(forecast.heads) > 1:
            columns["lowest_member"] = forecast.heads.min(axis=0)
            columns["highest_member"] = forecast.heads.max(axis=0)
        if self.trigger is not None:
            below = forecast.chance_below(self.trigger.head)
            columns |= {"chance_below": below, "chance_above": 1 - below}
            is_past = (forecast.heads < self.trigger.head) == (self.trigger_side == "below")
            columns["members_passed"] = np.logical_or.accumulate(is_past, axis=1).mean(axis=0)
        if limits is not None:
            columns["normal_lower"], columns["normal_upper"] = limits[1:3]
            chances = np.diff(
                [forecast.chance_below(x) for x in limits], axis=0, prepend=0, append=1
            )
            columns |= {f"chance_{name}": x for name, x in zip(CLASSES, chances, strict=True)}
        return pd.DataFrame({"date": forecast.dates} | {n: x.round(4) for n, x in columns.items()})

    @cached_property
    def _newest_head(self) -> tuple[np.datetime64, float] | None:
        """The reading that the forecast starts from, if it is at most a month older."""
        assert self.forecast is not None
        _, dates, heads = self.screened.daily
        if (
            self.is_what_if
            or not len(dates)
            or not 0 < (self.forecast.dates[0] - dates[-1]).astype(int) <= 31
        ):
            return None
        return dates[-1], float(heads[-1])

    @cached_property
    def trigger_side(self) -> str:
        """``below`` or ``above``: the side of the trigger on which the water does not start."""
        assert self.forecast is not None and self.trigger is not None
        start = self._newest_head[1] if self._newest_head else self.forecast.heads[:, 0].mean()
        return "below" if start >= self.trigger.head else "above"

    def _highest_chance(self, table: pd.DataFrame) -> tuple[float, str]:
        row = table.iloc[int(table[f"chance_{self.trigger_side}"].argmax())]
        return float(row[f"chance_{self.trigger_side}"]), f"{row['date']:%Y-%m-%d}"

    @property
    def headline(self) -> str:
        sentences = [self._fit() if self.calibration else self._simulation()]
        sentences += [
            self._drawdown(),
            self._likeliest_class(),
            self._differences(),
            self._trigger(),
        ]
        if self.verdict:
            sentences.append(f"Verdict: {self.verdict.word}. {self.verdict.sentence}")
        return " ".join(filter(None, sentences))

    def _drawdown(self) -> str:
        mean, lower, upper = (self.results.get(f"drawdown{x}") for x in ["", "_lower", "_upper"])
        if mean is None:
            return ""
        return f"The mean drawdown is {mean:.2f} m (90% range {lower:.2f} to {upper:.2f})."

    def _likeliest_class(self) -> str:
        if not self.has_classes or not self.forecasts:
            return ""
        scenario, table = next(iter(self.forecast_tables.items()))
        last = table.iloc[-1]
        name = max(CLASSES, key=lambda name: last[f"chance_{name}"])
        plan = f", with {scenario!r}" if scenario else ""
        return (
            f"On {last['date']:%Y-%m-%d} the water is likeliest to be {name.replace('_', ' ')} for "
            f"the season ({last[f'chance_{name}']:.0%}){plan}."
        )

    def _differences(self) -> str:
        """Each scenario's difference on the last day or, for a what-if, on average."""
        if not self.differences:
            return ""
        found = []
        for name, (dates, metres) in self.differences.items():
            ends = Estimate(*(x.mean() if self.is_what_if else x[-1] for x in metres))
            found.append(f"{checks.describe_range(ends)} with {name!r}")
            when = f"On average from {dates[0]}" if self.is_what_if else f"On {dates[-1]}"
        return f"{when}, the head differs from the first scenario's by {listing(found, 4)}."

    def _trigger(self) -> str:
        """What the forecasts say of the trigger level, if there is one."""
        if self.forecast is None or self.trigger is None:
            return ""
        side, peaks = self.trigger_side, []
        for name, table in self.forecast_tables.items():
            chance, date = self._highest_chance(table)
            peak = "stays under 1%" if chance < 0.01 else f"peaks at {chance:.0%} on {date}"
            peaks.append(f"{peak} with {name!r}" if name else peak)
        start = f"The water starts {'above' if side == 'below' else 'below'} {self.trigger.text}"
        if self._newest_head:
            (day, head), scale = self._newest_head, self.record.heads.scale
            doubt = ", a doubtful jump" if day in self.screened.doubted else ""
            start += f" ({head / scale.metres:.2f} on {day}{doubt})"
        return f"{start}; its chance of being {side} {listing(peaks, 4)}."

    def _fit(self) -> str:
        scores, calibration = self.scores, self.calibration
        assert calibration is not None
        figures = [
            f"NSE {scores['calibration']['nse']:.2f} in calibration",
            f"{calibration.forward.nse:.2f} cross-validated",
        ]
        if np.isfinite(nse := scores.get("evaluation", {}).get("nse", np.nan)):
            figures.append(f"{nse:.2f} in evaluation")
        names = self.structures
        model = (
            f"structure {names[0]}" if len(names) == 1 else f"the mean of {len(names)} structures"
        )
        return f"{', '.join(figures)}, with {model}."

    def _simulation(self) -> str:
        members = self.record.members
        dates = self.forecast.dates if members and self.forecast else self.simulation.dates
        what = f"{len(members):,} members from " if members else ""
        start = f"Simulated {what}{dates[0]} to {dates[-1]} with the saved model"
        if (heads := self.head_sets.get("evaluation")) is None:
            return f"{start}."
        missed = int(heads.outside_band(self.simulation).sum())
        new = counted(len(heads.days), "new monthly mean" if heads.are_means else "new daily head")
        jump = ", and the newest is a doubtful jump" if len(self.screened.doubted) else ""
        return f"{start}; the band misses {missed:,} of {new}{jump}."
