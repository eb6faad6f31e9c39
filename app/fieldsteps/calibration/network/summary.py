"""What the network's table and report say of one bore. It is saved, for a month without news."""

from datetime import date

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict

from fieldsteps.arrays import Floats, Times
from fieldsteps.calibration.assessment.causes import contributions, summarise_causes
from fieldsteps.calibration.assessment.checks import Check
from fieldsteps.calibration.assessment.scores import HeadSet
from fieldsteps.calibration.engine.outlook import CLASSES
from fieldsteps.calibration.inputs.outliers import positions
from fieldsteps.calibration.inputs.series import Daily, completed
from fieldsteps.calibration.network.status import NAMES, Rank, rank_newest
from fieldsteps.calibration.report.tables import parameters
from fieldsteps.calibration.result import CalibrationResult

CAUSE_COLUMNS = [
    f"{x}{end}" for x in ["drawdown", "unexplained_change"] for end in ["", "_lower", "_upper"]
]
#: The chart has the means of these last weeks, and before them of 30 days at a time.
_CHART_WEEKS = 104
_CHART_STEPS = 1000


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Cause(_Part):
    """A row of ``contributions.csv``, with a pump's distance in metres."""

    driver: str
    mean: float | None
    mean_lower: float | None
    mean_upper: float | None
    change: float | None
    change_lower: float | None
    change_upper: float | None
    determined: bool
    distance: float | None = None


class Fitted(_Part):
    """What the calibration found. An update leaves it as it is."""

    first_head: date
    last_head: date
    headline: str
    figures: dict[str, float | None]
    causes: list[Cause]
    checks: list[Check]
    #: The best structure, with the names, values and units of the parameters that were not fixed.
    structure: str = ""
    parameters: list[tuple[str, float, str]] = []


class Outlook(_Part):
    """The last day of the forecast. Levels are as the bore's readings are."""

    day: date
    likeliest: str
    chance: float
    chance_low: float
    level: float
    lower: float
    upper: float


class Chart(_Part):
    """Series for ``report.js``, as whole steps from ``low`` to ``high``, on days since 1970."""

    low: float
    high: float
    #: The last simulated day. So many last values are a week's means, and the others 30 days'.
    end: int
    weeks: int
    past: dict[str, list[int | None]]
    days_ahead: list[int]
    ahead: dict[str, list[int | None]]
    newest: tuple[int, int | None]


class Summary(_Part):
    fitted: Fitted
    verdict: str
    verdict_sentence: str
    #: The newest reading, as it was given.
    day: date
    level: float
    unit: str
    is_depth: bool
    rank: Rank | None
    #: Where that reading is against the band: above, below, or nothing if inside or untested.
    outside: str
    is_dry: bool
    is_jump: bool
    forcing_end: date
    outlook: Outlook | None
    chart: Chart
    notes: list[str]


def what_was_fitted(result: CalibrationResult) -> Fitted:
    assert result.calibration is not None
    figures = summarise_causes(result.calibration, result.has_recharge)
    pumps = result.model.history.pumps
    rows = contributions(result.calibration).astype(object)
    causes = [
        Cause(**row, distance=pumps.get(row["driver"]))
        for row in rows.where(rows.notna(), None).to_dict("records")
    ]
    scores = result.scores["calibration"]["nse"], result.calibration.forward.nse
    every = parameters(result.calibration)
    free = every[(every["structure"] == result.structures[0]) & (every["status"] != "fixed")]
    return Fitted(
        first_head=pd.Timestamp(result.model.datum.first).date(),
        last_head=pd.Timestamp(result.model.datum.last).date(),
        headline="NSE {:.2f} in calibration, and {:.2f} cross-validated.".format(*scores),
        figures={name: figures.get(name) for name in CAUSE_COLUMNS},
        causes=causes,
        checks=result.checks,
        structure=result.structures[0],
        parameters=[*free[["parameter", "value", "unit"]].itertuples(index=False)],
    )


def summarise(
    result: CalibrationResult, fitted: Fitted, forecast: pd.DataFrame | None, notes: list[str]
) -> Summary:
    simulation, screened, scale = result.simulation, result.screened, result.record.heads.scale
    heads = completed(screened.daily, screened.dry)
    day, head = heads.dates[-1], heads.values[-1]
    (at,), (is_covered,) = positions(heads.dates[-1:], simulation.dates)
    newest = HeadSet(np.array([at]), heads.values[-1:], result.record.heads.are_means)
    _, lower, upper = newest.simulated(simulation)[:, 0]
    outside = "below" if head < lower else "above" if head > upper else ""
    is_dry = day in screened.dry.dates
    is_tested = is_covered and not result.is_what_if and not (is_dry and outside == "above")
    assert result.verdict is not None
    return Summary(
        fitted=fitted,
        verdict=result.verdict.word,
        verdict_sentence=result.verdict.sentence,
        day=day.item(),
        level=round(head / scale.metres, 4),
        unit=scale.unit,
        is_depth=scale.is_depth,
        rank=rank_newest(
            heads.dates, heads.values, simulation.dates, simulation.head, newest.are_means
        ),
        outside=outside if is_tested else "",
        is_dry=is_dry,
        is_jump=day in screened.doubted,
        forcing_end=simulation.dates[-1].item(),
        outlook=None if forecast is None else _outlook(forecast.iloc[-1], scale.metres),
        chart=_chart(result, heads, forecast),
        notes=notes,
    )


def _outlook(last: pd.Series, metres: float) -> Outlook:
    chances = [last[f"chance_{name}"] for name in CLASSES]
    lower, level, upper = sorted(round(last[f"head_p{p:02}"] / metres, 3) for p in [5, 50, 95])
    return Outlook(
        day=last["date"].date(),
        likeliest=NAMES[int(np.argmax(chances))],
        chance=max(chances),
        chance_low=round(chances[0] + chances[1], 4),
        level=level,
        lower=lower,
        upper=upper,
    )


def _chart(result: CalibrationResult, heads: Daily, forecast: pd.DataFrame | None) -> Chart:
    simulation = result.simulation
    end, start = simulation.dates[-1], max(heads.dates[0], simulation.dates[0])

    def period(dates: Times) -> np.ndarray:
        ago = (end - dates).astype(int)
        return np.where(
            ago < 7 * _CHART_WEEKS, ago // 7, _CHART_WEEKS + (ago - 7 * _CHART_WEEKS) // 30
        )

    count = int(period(np.array([start]))[0]) + 1

    def means(dates: Times, values: Floats) -> Floats:
        shown = (dates >= start) & (dates <= end)
        sums, counts = (np.bincount(period(dates[shown]), x, count) for x in [values[shown], None])
        return (sums / np.where(counts, counts, np.nan))[::-1]

    past = {x: means(simulation.dates, getattr(simulation, x)) for x in ["head", "lower", "upper"]}
    past["read"] = means(heads.dates, heads.values)
    names = ["head_p05", "head_p50", "head_p95", "normal_lower", "normal_upper"]
    ahead = {} if forecast is None else {name: forecast[name].to_numpy() for name in names}
    every = np.concatenate([*past.values(), *ahead.values(), heads.values[-1:]])
    low, high, metres = np.nanmin(every), np.nanmax(every), result.record.heads.scale.metres

    def steps(values: Floats) -> list[int | None]:
        scaled = (_CHART_STEPS * (values - low) / (high - low)).round()
        return [None if x != x else int(x) for x in scaled.tolist()]

    days = (
        [] if forecast is None else forecast["date"].to_numpy("datetime64[D]").astype(int).tolist()
    )
    return Chart(
        low=round(low / metres, 4),
        high=round(high / metres, 4),
        end=int(end.astype(int)),
        weeks=min(count, _CHART_WEEKS),
        past={name: steps(values) for name, values in past.items()},
        days_ahead=days,
        ahead={name: steps(values) for name, values in ahead.items()},
        newest=(int(heads.dates[-1].astype(int)), steps(heads.values[-1:])[0]),
    )
