"""A whole run as the user meets it: the model's findings, the screened heads and the forecast."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fieldsteps.arrays import Flags, Floats
from fieldsteps.calibration.engine.forecast import Forecast
from fieldsteps.calibration.inputs.screen import Screened
from fieldsteps.calibration.result import Findings
from fieldsteps.errors import counted

_PERCENTILES = [5, 25, 50, 75, 95]


class Trigger(NamedTuple):
    #: In metres.
    head: float
    #: As the user gave it, with its unit.
    text: str


@dataclass(frozen=True)
class Run:
    findings: Findings
    screened: Screened
    forecast: Forecast | None
    trigger: Trigger | None
    #: Warnings of the run's own, besides the input's and the model's.
    cautions: list[str]

    @property
    def warnings(self) -> list[str]:
        return self.cautions + self.findings.warnings

    @property
    def counts(self) -> dict[str, int]:
        findings = self.findings
        counts = {
            "rows": len(findings.record.source),
            "days_simulated": len(findings.simulation.dates),
        }
        counts |= {f"{name}_heads": len(heads.days) for name, heads in findings.head_sets.items()}
        counts["outliers"] = len(self.screened.outliers)
        counts["forcing_days_filled"] = findings.record.days_filled
        if findings.record.members:
            counts["members"] = len(findings.record.members)
        return counts

    @cached_property
    def results(self) -> dict[str, Any]:
        results = self.findings.results()
        # A lone bore is called "pumping" everywhere in the results.
        for part in ["columns", "units"]:
            pumps = [key for key in results[part] if key.startswith("pumping:")]
            if len(pumps) == 1:
                results[part] = {
                    "pumping" if key in pumps else key: text for key, text in results[part].items()
                }
        if self.forecast is not None:
            last = self.forecast_table.iloc[-1]
            results |= {f"forecast_{p}": last[f"head_{p}"] for p in ["p05", "p50", "p95"]}
        if self.forecast is not None and self.trigger is not None:
            day = int(self.chance_of_passing.argmax())
            results["trigger_chance"] = round(float(self.chance_of_passing[day]), 4)
            results["trigger_date"] = str(self.forecast.dates[day])
        return results

    @cached_property
    def forecast_table(self) -> pd.DataFrame:
        """The content of ``forecast.csv``."""
        forecast = self.forecast
        assert forecast is not None
        columns = {f"head_p{p:02}": forecast.percentile(p) for p in _PERCENTILES}
        if len(forecast.heads) > 1:
            columns["lowest_member"] = forecast.heads.min(axis=0)
            columns["highest_member"] = forecast.heads.max(axis=0)
        if self.trigger is not None:
            below = forecast.chance_below(self.trigger.head)
            columns |= {"chance_below": below, "chance_above": 1 - below}
            has_passed = np.logical_or.accumulate(self._is_past(forecast.heads), axis=1)
            columns["members_passed"] = has_passed.mean(axis=0)
        return pd.DataFrame({"date": forecast.dates} | {n: x.round(4) for n, x in columns.items()})

    @cached_property
    def starts_above_trigger(self) -> bool:
        assert self.forecast is not None and self.trigger is not None
        return bool(self.forecast.heads[:, 0].mean() >= self.trigger.head)

    @property
    def chance_of_passing(self) -> Floats:
        """Each day's chance of being on the other side of the trigger from the first day."""
        side = "chance_below" if self.starts_above_trigger else "chance_above"
        return self.forecast_table[side].to_numpy()

    def _is_past(self, heads: Floats) -> Flags:
        assert self.trigger is not None
        return (heads < self.trigger.head) == self.starts_above_trigger

    @property
    def headline(self) -> str:
        findings = self.findings
        sentences = [self._fit() if findings.calibration else self._simulation()]
        sentences += [self._drawdown(), self._outlook()]
        if findings.verdict:
            sentences.append(f"Verdict: {findings.verdict.word}. {findings.verdict.sentence}")
        return " ".join(filter(None, sentences))

    def _drawdown(self) -> str:
        mean, lower, upper = (self.results.get(f"drawdown{x}") for x in ["", "_lower", "_upper"])
        if mean is None:
            return ""
        return f"The mean drawdown is {mean:.2f} m (90% range {lower:.2f} to {upper:.2f})."

    def _outlook(self) -> str:
        """What the forecast says of the trigger level, if there is one."""
        if self.forecast is None or self.trigger is None:
            return ""
        chance, date = self.results["trigger_chance"], self.results["trigger_date"]
        start, side = ("above", "below") if self.starts_above_trigger else ("below", "above")
        peak = "stays under 1%" if chance < 0.01 else f"peaks at {chance:.0%} on {date}"
        return f"The water starts {start} {self.trigger.text}; its chance of being {side} {peak}."

    def _fit(self) -> str:
        scores, calibration = self.findings.scores, self.findings.calibration
        assert calibration is not None
        figures = [
            f"NSE {scores['calibration']['nse']:.2f} in calibration",
            f"{calibration.cross_validated_nse:.2f} cross-validated",
        ]
        if np.isfinite(nse := scores.get("evaluation", {}).get("nse", np.nan)):
            figures.append(f"{nse:.2f} in evaluation")
        names = self.findings.structures
        model = (
            f"structure {names[0]}" if len(names) == 1 else f"the mean of {len(names)} structures"
        )
        return f"{', '.join(figures)}, with {model}."

    def _simulation(self) -> str:
        findings = self.findings
        members = findings.record.members
        dates = self.forecast.dates if members and self.forecast else findings.simulation.dates
        what = f"{len(members):,} members from " if members else ""
        start = f"Simulated {what}{dates[0]} to {dates[-1]} with the saved model"
        if (heads := findings.head_sets.get("evaluation")) is None:
            return f"{start}."
        missed = int(heads.outside_band(findings.simulation).sum())
        return f"{start}; the band misses {missed:,} of {counted(len(heads.days), 'daily head')}."
