"""Pumping as it is recorded: by bore, by month, by meter reading and by switch."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fieldsteps import InputError
from tests.calibration.tables import read, read_files, saved, unused_of, warnings_of


@pytest.fixture
def rate(bore):
    """In m³/d: constant within each month, and changing slowly from one to the next."""
    months = bore["date"].dt.year * 12 + bore["date"].dt.month
    return pd.Series((900 + 60 * np.sin(months / 5)).round().to_numpy(), bore["date"])


def pumped(bore, table, **settings):
    """The daily pumping that a table gives, by date."""
    forcing = read(pd.concat([bore, table]), **settings).forcing
    series = forcing.series["pumping"]
    return pd.Series(series, pd.date_range(end=forcing.last, periods=len(series)))


def table_of(series, name):
    return series.rename(name).rename_axis("date").reset_index()


@pytest.mark.parametrize(
    ("name", "cubic_metres"),
    [
        ("pumping (ML)", 1000),
        ("pumping (gpm)", 5.450992969),
        ("pumping (cfs)", 2446.575546),
        ("abstraction_L_s", 86.4),
        ("pumping_cumecs", 86_400),
        ("pumping_igpm", 6.5463696),
        ("pumping (m3/month)", 12 / 365.25),
    ],
)
def test_daily_rates_in_other_units(bore, rate, name, cubic_metres):
    np.testing.assert_allclose(pumped(bore, table_of(rate / cubic_metres, name)), rate)


@pytest.mark.parametrize("name", ["pumping (m3/month)", "pumping (m3)"])
@pytest.mark.parametrize("stamp", ["first day", "last day", "middle"])
def test_monthly_totals_are_spread_over_their_own_month(bore, rate, name, stamp):
    totals = rate.resample("MS").sum()
    totals.index += {
        "first day": pd.Timedelta(0),
        "last day": pd.offsets.MonthEnd(),
        "middle": pd.Timedelta(days=14),
    }[stamp]
    np.testing.assert_allclose(pumped(bore, table_of(totals, name)), rate)


@pytest.mark.parametrize("unit", ["m3", "m3/month", "m3/d"])
def test_months_that_are_dated_on_the_day_after_stop_the_run(bore, rate, unit):
    totals = rate.resample("MS").sum() + 7
    means = totals / totals.index.days_in_month
    expected, given = means.reindex(rate.index).ffill(), means if unit == "m3/d" else totals
    on_time, late = (table_of(x, f"pumping ({unit})") for x in [given, given.shift(freq="MS")])
    np.testing.assert_allclose(pumped(bore, on_time), expected)
    with pytest.raises(InputError, match="Set pumping_stamp to end"):
        pumped(bore, late)
    np.testing.assert_allclose(pumped(bore, late, pumping_stamp="end"), expected)


def test_a_setting_overrules_the_stamps(bore, rate):
    totals = table_of(rate.resample("MS").sum(), "pumping")
    daily = pumped(bore, totals, pumping_unit="m3", pumping_stamp="end")
    assert daily["2011-12"].sum() == pytest.approx(rate["2012-01"].sum())


def test_a_few_halved_rates_do_not_make_the_dates_doubtful(bore, rate):
    rates = pd.Series(801.0, rate.resample("MS").mean().index)
    rates[["2016-04-01", "2016-07-01", "2016-10-01"]] /= 2
    daily = pumped(bore, table_of(rates, "pumping (m3/d)"))
    np.testing.assert_allclose(daily, rates.reindex(rate.index).ffill())


def test_irregular_totals_end_at_their_readings(bore):
    days = np.unique([0, *np.random.default_rng(0).choice(len(bore), 40), len(bore) - 1])
    volumes = pd.Series(np.diff(days, prepend=-30) * (500.0 + days % 300), bore["date"][days])
    daily = pumped(bore, table_of(volumes, "pumping (m3)"))
    np.testing.assert_allclose(np.diff(daily.cumsum()[volumes.index]), volumes[1:])


@pytest.mark.parametrize("dated", ["MS", "ME"])
def test_a_missing_month_is_named_alone_and_can_be_filled(bore, rate, dated):
    totals = rate.resample(dated).sum()
    table = table_of(totals.drop(totals["2015-06":"2015-06"].index), "pumping (m3/month)")
    with pytest.raises(InputError, match=r"from 2015-06-01 to 2015-06-30\..*fill_gaps to 30"):
        pumped(bore, table)
    daily = pumped(bore, table, fill_gaps=30)
    june = daily["2015-06"].index
    np.testing.assert_allclose(daily.drop(june), rate.drop(june))
    assert daily[june].mean() == pytest.approx((rate["2015-05-31"] + rate["2015-07-01"]) / 2)


def test_idle_days_that_were_left_out_are_not_filled(bore, rate):
    with pytest.raises(InputError, match="if only 0"):
        pumped(bore, table_of(rate[rate.index.day_of_week < 5], "pumping"))


def test_a_meters_running_total_gives_the_volumes_between_its_readings(bore, rate):
    meter = table_of(5000 + rate.cumsum()[::30], "pumping (m3)")
    with pytest.raises(InputError, match="set pumping_stamp to meter"):
        pumped(bore, meter)
    daily = pumped(bore, meter, pumping_stamp="meter")
    between = daily.groupby(np.arange(len(daily)) // 30).sum()
    np.testing.assert_allclose(between, np.diff(meter["pumping (m3)"]))


@pytest.mark.parametrize("name", ["pumping (m3/year)", "pumping (m3)"])
def test_yearly_totals_may_grow(bore, name):
    totals = pd.Series(np.arange(1, 21) ** 2 * 1e3, pd.date_range("1998", periods=20, freq="YS"))
    np.testing.assert_allclose(pumped(bore, table_of(totals, name)).resample("YS").sum(), totals)


@given(hours=st.lists(st.integers(0, 24 * 40), min_size=4, max_size=30, unique=True))
def test_an_on_off_log_is_weighted_by_time(hours):
    hours = sorted(hours)[: len(hours) // 2 * 2]
    start, running = pd.Timestamp("2020-01-01 00:30"), np.zeros(24 * 42)
    for on, off in zip(hours[::2], hours[1::2], strict=True):
        running[on] += 0.5
        running[on + 1 : off] += 1
        running[off] += 0.5
    times = start + pd.to_timedelta(hours, unit="h")
    log = pd.DataFrame({"date": times, "pumping (m3/h)": np.resize([10, 0], len(hours))})
    days = pd.DataFrame({"date": pd.date_range("2020-01-01", periods=42)})
    bore = days.assign(head=1.0, rain=2.0, evaporation=1.0)
    np.testing.assert_allclose(
        pumped(bore, log), 10 * running.reshape(-1, 24).sum(axis=1), atol=1e-5
    )


def test_rows_may_state_their_periods(bore, tmp_path):
    log = "start,end,pumping (m3/h)\n2014-03-01 18:00,2014-03-03 06:00,10\n"
    log += "2016-01-01 00:00,2016-01-01 12:00,20\n"
    daily = read_files(saved(tmp_path, {"bore.csv": bore, "log.csv": log})).forcing.series[
        "pumping"
    ]
    assert len(daily) == len(bore)
    running = dict(zip(bore["date"][daily > 0].astype(str), daily[daily > 0], strict=True))
    assert running == {"2014-03-01": 60, "2014-03-02": 240, "2014-03-03": 60, "2016-01-01": 240}


def test_a_diary_may_give_each_days_hours(bore, tmp_path):
    log = "date,on,off,pumping (m3/h)\n2014-03-01,22:00,04:00,10\n2016-01-01,06:00,07:30,20\n"
    daily = read_files(saved(tmp_path, {"b.csv": bore, "log.csv": log})).forcing.series["pumping"]
    assert list(daily[daily > 0]) == [20, 40, 30]


def test_grouped_or_marked_numbers_never_hide_a_series(bore, rate):
    grouped = [f"{x:,.1f}".replace(",", "\N{NO-BREAK SPACE}") for x in 10 * rate]
    np.testing.assert_allclose(
        read(bore.assign(pumping=grouped)).forcing.series["pumping"], 10 * rate
    )
    with pytest.raises(InputError, match=r"'pumping'.*not a number"):
        read(bore.assign(pumping=[f"{x} m3" for x in rate]))


def test_a_log_of_on_and_off_gives_the_share_of_each_day(bore, tmp_path):
    log = "time,status\n2014-03-01 18:00,ON\n2014-03-02 12:00,off\n2015-01-01 06:00,on\n"
    record = read_files(saved(tmp_path, {"b.csv": bore, "pump.csv": log + "2015-01-01 12:00,off"}))
    assert [share for share in record.forcing.series["pumping"] if share] == [0.25, 0.5, 0.25]
    assert "no true transmissivity" in warnings_of(record)


LAYOUTS = {
    "columns": lambda a, b: {"p.csv": pd.DataFrame({"north": a, "south": b}).reset_index()},
    "files": lambda a, b: {
        "north.csv": table_of(a, "pumping"),
        "south.csv": table_of(b, "pumping"),
    },
    "long": lambda a, b: {
        "p.csv": pd.concat({"north": a, "south": b}, names=["field"])
        .rename("pumping")
        .reset_index()
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_several_bores_stay_apart(bore, rate, tmp_path, layout):
    paths = saved(tmp_path, {"bore.csv": bore} | LAYOUTS[layout](rate, 2000 - rate))
    forcing = read_files(paths, pumps="north=300, south").forcing
    assert forcing.pumps == {"north": 300, "south": None}
    np.testing.assert_allclose([forcing.series[n] for n in forcing.pumps], [rate, 2000 - rate])
    if layout != "columns":
        assert list(read_files(paths).forcing.pumps) == ["north", "south"]
    with pytest.raises(InputError, match=r"no pumping for 'nort'.*Did you mean north"):
        read_files(paths, pumps="nort, south")


def test_yearly_totals_may_have_only_their_year(bore):
    years = pd.DataFrame({"year": range(2012, 2018), "pumping (ML)": [3, 5, 2, 7, 4, 6]})
    daily = pd.Series(read_files([bore, years]).forcing.series["pumping"], bore["date"])
    np.testing.assert_allclose(daily.resample("YS").sum(), 1000 * years["pumping (ML)"])
    with pytest.raises(InputError, match="time_column"):
        read_files([bore, years.assign(read_on=[f"{year}-06-30" for year in years["year"]])])


def test_a_decimal_comma_for_one_file_spares_a_comma_separated_one(bore, rate, tmp_path):
    totals = table_of(rate.resample("MS").sum(), "pumping (m3)")
    grouped = totals.to_csv(sep=";", index=False, float_format=lambda x: f"{x / 1000:.3f}")
    heads = bore[["date", "head"]].to_csv(index=False, float_format="%.3f")
    paths = saved(tmp_path, {"a.csv": heads, "b.csv": bore.drop(columns="head"), "c.csv": grouped})
    with pytest.raises(InputError, match="decimal_mark"):
        read_files(paths)
    record = read_files(paths, decimal_mark="comma")
    np.testing.assert_allclose(record.heads.readings.values, bore["head"].dropna(), atol=1e-3)
    np.testing.assert_allclose(record.forcing.series["pumping"], rate)


def test_a_bores_name_may_change_case(bore, rate):
    long = table_of(rate, "pumping").assign(bore=np.where(rate.index < "2015", "North", "NORTH"))
    np.testing.assert_allclose(read_files([bore, long]).forcing.series["pumping"], rate)


def test_a_bore_that_pumps_does_not_list_is_named(bore, rate):
    record = read(
        bore.assign(pump_a=rate.to_numpy(), pump_b=1900 - rate.to_numpy()), pumps="pump_b=50"
    )
    assert record.forcing.pumps == {"pumping": 50}
    assert unused_of(record) == ("pump_a",)


def test_a_column_that_adds_up_the_bores_may_be_their_total_or_a_bore(bore, rate):
    frame = bore.assign(pump_a=rate.to_numpy(), pump_b=bore.index % 90)
    frame = frame.eval("pump_c = pump_a + pump_b")
    with pytest.raises(InputError, match=r"to pump_a,pump_b\..*to pump_a,pump_b,pump_c"):
        read(frame)
    for pumps in ["pump_a,pump_b", "pump_a,pump_b,pump_c"]:
        assert list(read(frame, pumps=pumps).forcing.pumps) == pumps.split(",")
    named = read(frame.rename(columns={"pump_c": "pumping_total"}))
    assert list(named.forcing.pumps) == ["pump_a", "pump_b"]


def test_a_few_changes_of_rate_hold_until_the_next(bore):
    changes = pd.Series([500, 800, 0], pd.to_datetime(["2014-03-05", "2015-07-01", "2016-02-01"]))
    daily = pumped(bore, table_of(changes, "pumping (m3/d)"))
    np.testing.assert_allclose(daily, changes.reindex(bore["date"]).ffill().fillna(0))


@pytest.mark.parametrize(
    "weeks", [{"rule": "W"}, {"rule": "W-MON", "closed": "left", "label": "left"}]
)
def test_weekly_totals_end_on_sunday_or_start_on_monday(bore, rate, weeks):
    daily = pumped(bore, table_of(rate.resample(**weeks).sum(), "pumping (m3/week)"))
    np.testing.assert_allclose(daily.resample("W").sum(), rate.resample("W").sum())


def test_one_bores_years_may_come_in_separate_files(bore, rate, tmp_path):
    parts = {
        "early.csv": table_of(rate[:999], "pumping"),
        "late.csv": table_of(rate[990:], "pumping"),
    }
    forcing = read_files(saved(tmp_path, {"bore.csv": bore} | parts)).forcing
    np.testing.assert_allclose(forcing.series["pumping"], rate)


@pytest.mark.parametrize("names", [("north", "south"), ("pump_1", "pump_2")])
def test_consecutive_files_may_be_one_bore_or_two(bore, rate, tmp_path, names):
    old, new = rate[:1000].where(np.arange(1000) < 999, 0), rate[1000:]
    parts = {f"{n}.csv": table_of(x, "pumping") for n, x in zip(names, [old, new], strict=True)}
    paths = saved(tmp_path, {"bore.csv": bore} | parts)
    with pytest.raises(InputError, match=f"two bores, set pumps to {','.join(names)}.*to pumping"):
        read_files(paths)
    one = read_files(paths, pumps="pumping").forcing
    np.testing.assert_allclose(one.series["pumping"], pd.concat([old, new]))
    two = read_files(paths, pumps=",".join(names), late_pumps="idle").forcing
    for name, own in zip(names, [old, new], strict=True):
        np.testing.assert_allclose(two.series[name], own.reindex(rate.index, fill_value=0))


@pytest.mark.parametrize("column", ["pumping", "value"])
def test_files_whose_names_differ_in_dates_are_one_bore(bore, rate, tmp_path, column):
    years = {f"pumping_{y}.csv": table_of(x, column) for y, x in rate.groupby(rate.index.year)}
    forcing = read_files(saved(tmp_path, {"bore.csv": bore} | years)).forcing
    np.testing.assert_allclose(forcing.series["pumping"], rate)


def test_pumping_after_the_last_head_continues_the_bore(bore, rate, tmp_path):
    heads = bore.assign(head=bore["head"].where(bore.index < len(bore) - 100))
    parts = {"metered.csv": rate[:-100], "plan.csv": rate[-100:]}
    files = {"bore.csv": heads} | {name: table_of(x, "pumping") for name, x in parts.items()}
    np.testing.assert_allclose(read_files(saved(tmp_path, files)).forcing.series["pumping"], rate)


def test_a_new_bore_is_idle_until_its_record_starts(bore, rate):
    new = rate.where(rate.index >= "2016").to_numpy()
    record = read(bore.assign(pump_old=rate.to_numpy(), pump_new=new), late_pumps="idle")
    np.testing.assert_allclose(record.forcing.series["pump_new"], np.nan_to_num(new))
    assert "starts on 2016-01-01, and is taken as 0 until then" in warnings_of(record)


def test_a_real_well_field_loads_from_its_files(reference):
    folder = reference / "calibration/wellfield"
    paths, settings = sorted(folder.glob("*.csv")), {"drivers": "Air Pressure"}
    for name, value in [("pumping_unit", "m3/d"), ("pumping_stamp", "end"), ("late_pumps", "idle")]:
        with pytest.raises(InputError, match=f"Set {name}"):
            read_files(paths, **settings)
        settings[name] = value
    record = read_files(paths, **settings)
    forcing = record.forcing
    assert list(forcing.pumps) == [f"Extraction {n}" for n in range(1, 5)]
    assert forcing.drivers == ("Air Pressure",)
    # Its source says that each rate is stamped at the end of its month.
    stamped = pd.read_csv(folder / "Extraction 2.csv", index_col=0).iloc[:, 0]
    february = forcing.until(np.datetime64("2001-02-28")).series["Extraction 2"][-28:]
    np.testing.assert_allclose(february, stamped["2001-03-01"])
