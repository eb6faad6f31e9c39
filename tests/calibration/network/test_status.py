"""Status, attention and drawdown, against ranks worked out with pandas and a planted truth."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import fieldsteps
from data.simulate_network import simulate_network
from fieldsteps.calibration.network.status import rank_newest
from tests.calibration.network.conftest import QUICK

DATES = np.arange("2000-01-01", "2020-01-01", dtype="datetime64[D]")
JULYS = np.array([f"{year}-07-10" for year in range(2000, 2020)], "datetime64[D]")


def test_the_index_is_the_normal_score_of_the_months_rank(april, field):
    bores = april.tables["bores"].set_index("bore")
    for name in ["B01", "B02", "B04"]:
        heads = field.heads.query("bore == @name and date < '2024-05'").set_index("date")["head"]
        means = heads[heads.index.month == 4].groupby(lambda day: day.year).mean()
        share = (means.rank().iloc[-1] - 0.5) / len(means)
        assert bores.loc[name, "percentile"] == pytest.approx(100 * share, abs=0.05)
        assert bores.loc[name, "sgi"] == pytest.approx(stats.norm.ppf(share), abs=0.005)
        assert bores.loc[name, ["date", "level"]].tolist() == [heads.index[-1], heads.iloc[-1]]


@pytest.mark.parametrize(
    ("newest", "status"),
    [
        (0.5, "well below"),
        (1.5, "below"),
        (4.5, ""),
        (13.5, ""),
        (14.5, "above"),
        (17.5, "well above"),
    ],
)
def test_the_classes_part_at_a_tenth_and_a_quarter(newest, status):
    rank = rank_newest(JULYS, np.append(np.arange(19.0), newest), DATES, np.zeros(len(DATES)))
    assert (rank.status, rank.years, rank.borrowed_years) == (f"{status} normal".strip(), 19, 0)


@pytest.mark.parametrize("every", [1, 7, 31])
@pytest.mark.parametrize("first", ["2000", "2017"], ids=["measured", "borrowed"])
def test_a_part_month_is_ranked_among_the_same_part_of_other_years(every, first):
    """The water rises by 3 m in each May, and stands 2 cm higher every year."""
    days = pd.DatetimeIndex(DATES)
    heads = np.where(days.month == 5, 0.1 * days.day, 0) + 0.02 * days.year.to_numpy()
    is_read = (days >= first) & (days <= "2019-05-01") & ((days.day - 1) % every == 0)
    rank = rank_newest(DATES[is_read], heads[is_read], DATES, heads)
    assert rank.percentile == pytest.approx(100 * (rank.years + 0.5) / (rank.years + 1))


def test_monthly_means_stay_means_in_an_update():
    daily, weather, _ = simulate_network(bores=1, every=1)
    means = daily.groupby(["bore", pd.Grouper(key="date", freq="MS")]).mean().reset_index()
    old, new = ([x.query(f"date {y} '2024-06'") for x in [means, weather]] for y in ["<", ">="])
    fit = fieldsteps.run("calibrate", old, QUICK, bore_column="bore", head_is_mean=True)
    june = fieldsteps.run("calibrate", new, model=fit)
    (bore,), junes = june.result.bores, means.query("date.dt.month == 6")["head"]
    assert bore.rank.percentile == pytest.approx(100 * (junes.rank().iloc[-1] - 0.5) / len(junes))
    row = june.frame.iloc[0]
    for past_the_band, outside in [(-0.002, ""), (0.002, "above")]:
        new[0] = new[0].assign(head=row["head_upper"] + past_the_band)
        (bore,) = fieldsteps.run("calibrate", new, model=fit).result.bores
        assert bore.summary.outside == outside


def test_loggers_may_stand_beside_monthly_means():
    daily, weather, _ = simulate_network(bores=1, every=1)
    means = daily.groupby(pd.Grouper(key="date", freq="MS"))[["head"]].mean().reset_index()
    heads = pd.concat([daily.assign(bore="logger"), means.assign(bore="means")])
    both = fieldsteps.run(
        "calibrate", [heads, weather], QUICK, bore_column="bore", head_is_mean=True
    )
    for name, own in heads.groupby("bore"):
        alone = fieldsteps.calibrate([own, weather], QUICK | {"head_is_mean": name == "means"})
        found = both.frame[both.frame["bore"] == name]
        np.testing.assert_allclose(found["head_sim"], alone["head_sim"])


def test_a_status_across_a_step_says_so(field):
    heads = field.heads.query("bore <= 'B02'")
    surveyed = heads["head"] - 2 * heads.eval("bore == 'B02' and date >= '2020-01-01'")
    inputs = [heads.assign(head=surveyed), field.weather]
    bores = fieldsteps.run("calibrate", inputs, bore_column="bore", max_evaluations=1000)
    assert ["have a step" in notes for notes in bores.tables["bores"]["notes"]] == [False, True]


def test_a_short_record_borrows_years_from_the_model():
    falling = np.linspace(20, 0, len(DATES))
    rank = rank_newest(JULYS[-3:], falling[np.isin(DATES, JULYS[-3:])], DATES, falling)
    assert (rank.status, rank.years, rank.borrowed_years) == ("well below normal", 18, 16)
    assert rank_newest(JULYS[-3:], np.ones(3), DATES[-1500:], np.ones(1500)) is None


def test_an_old_reading_gives_no_status(april):
    bore = april.tables["bores"].set_index("bore").loc["B03"]
    assert (bore["status"], bore["date"].year) == ("no recent reading", 2022)
    assert bore[["percentile", "sgi"]].isna().all()
    assert bore["attention"] == "not to be trusted"


def test_the_drawdown_is_the_planted_one(april, field):
    bores = april.tables["bores"].set_index("bore")
    np.testing.assert_allclose(bores["drawdown"][:3], field.drawdown[:3], atol=0.15)
    truth = field.drawdown.to_numpy()
    assert ((bores["drawdown_lower"] < truth) & (truth < bores["drawdown_upper"])).all()
    assert (bores["unexplained_change_lower"] < bores["unexplained_change_upper"]).all()
    (dots,) = april.figure("drawdown").axes[0].lines
    assert set(dots.get_xdata()) <= set(field.locations["pumping_distance"])
    assert sum(len(x.get_offsets()) for x in april.figure("map").axes[0].collections) == 4


def test_the_outlook_is_that_of_the_bore_alone(april, field):
    heads = field.heads.query("bore == 'B01' and date < '2024-05'").drop(columns="bore")
    inputs = [heads, field.weather.query("date < '2024-05'")]
    alone = fieldsteps.run("calibrate", inputs, QUICK, outlook=3, pumping_distance=150)
    last, bore = alone.tables["forecast"].iloc[-1], april.tables["bores"].iloc[0]
    assert bore["outlook_date"] == last["date"]
    assert bore["outlook_level"] == pytest.approx(last["head_p50"], abs=1e-3)
    assert bore["outlook_chance"] == last[f"chance_{bore['outlook'].replace(' ', '_')}"]


def test_a_great_depth_is_a_low_level_and_a_short_record_says_so(field):
    heads = field.heads.query("bore == 'B01' or (bore == 'B02' and date > '2020')")
    heads = heads.assign(head=50 - heads["head"] + 3 * (heads["date"] > "2024-06"))
    result = fieldsteps.run(
        "calibrate", [heads, field.weather], QUICK, bore_column="bore", head_is_depth=True
    )
    bores = result.tables["bores"]
    assert set(bores["status"]) == {"well below normal"}
    assert set(bores["unit"]) == {"m deep"}
    np.testing.assert_allclose(bores["level"], heads.groupby("bore")["head"].last())
    assert (bores["outlook_lower"] < bores["outlook_level"]).all()
    assert (bores["borrowed_years"] > 0).tolist() == [False, True]
    assert "borrows" in bores["notes"][1]


def test_too_little_weather_costs_only_the_outlook(field):
    inputs = [
        field.heads.query("bore == 'B01' and date > '2021'"),
        field.weather.query("date > '2020'"),
    ]
    bore = fieldsteps.run("calibrate", inputs, QUICK, bore_column="bore").tables["bores"].iloc[0]
    assert bore["status"] == "too few years"
    assert pd.isna(bore["outlook"]) and "no outlook" in bore["notes"]
    assert bore["drawdown_upper"] > 0
