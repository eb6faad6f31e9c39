"""Grids of months, tables side by side and unusual dates. Each test follows the stop's advice."""

import calendar
import json
import re

import numpy as np
import pandas as pd
import pytest

from fieldsteps import InputError
from fieldsteps.runners.command import main
from tests.calibration.tables import assert_same, read_files, saved, warnings_of

DAYS = pd.date_range("2010-01-01", "2013-12-31")
RANDOM = np.random.default_rng(0)
HEADS = pd.DataFrame({"date": DAYS, "head": (50 + np.sin(np.arange(len(DAYS)) / 60)).round(3)})
DIPS = HEADS[400::14].reset_index(drop=True)
WEATHER = pd.DataFrame({"date": DAYS, "rain": RANDOM.exponential(2.5, len(DAYS)).round(1)})
WEATHER["pet"] = RANDOM.uniform(1, 3, len(DAYS)).round(1)
MONTHS = pd.date_range("2009-07-01", "2014-06-01", freq="MS")
VOLUMES = pd.Series(RANDOM.uniform(5, 30, len(MONTHS)).round(1), MONTHS)
LONG = pd.DataFrame({"date": MONTHS, "pumping (ML)": VOLUMES.to_numpy()})
ENGLISH = calendar.month_abbr[1:]
GERMAN = ["Jan", "Feb", "Mrz", "Apr", "Mai", "Jun", "Jul", "Aug", "Sep", "Okt", "Nov", "Dez"]


@pytest.fixture
def record_of(tmp_path):
    def read(tables, own=None, **settings):
        files = {"heads.csv": DIPS, "weather.csv": WEATHER} | tables
        if own is not None:
            [settings["format"]] = saved(tmp_path, {"own.toml": own})
        files = {name: table for name, table in files.items() if table is not None}
        return read_files(saved(tmp_path, files), **settings)

    return read


def advice(read, *arguments, says, **settings):
    """The part of a stop's message that ``says`` finds."""
    with pytest.raises(InputError, match=says) as stop:
        read(*arguments, **settings)
    return re.search(says, str(stop.value))[0]


def grid(names=ENGLISH, first=1):
    """A row for each year that starts in the month ``first``, with that year's total."""
    years = MONTHS.year - (MONTHS.month < first)
    cells = pd.DataFrame({"Year": years, "month": MONTHS.month, "value": VOLUMES.to_numpy()})
    table = cells.pivot(index="Year", columns="month", values="value")
    table = table[np.roll(range(1, 13), 1 - first)].rename(columns=lambda n: names[n - 1])
    return table.assign(Annual=table.sum(axis=1).round(1)).reset_index()


@pytest.mark.parametrize(
    ("table", "settings"),
    [
        (grid(), {"pumping_unit": "ML"}),
        (LONG.drop(columns="date").assign(year=MONTHS.year, month=MONTHS.strftime("%b")), {}),
        (grid().sort_index(axis=1), {"pumping_unit": "ML", "time_column": "Year"}),
        (grid([f"{name} (ML)" for name in calendar.month_name[1:]]), {}),
        (grid([f"{name.upper()}_ML" for name in ENGLISH]), {}),
        (
            grid(first=7).assign(Year=lambda x: [f"{y}/{y - 1999}" for y in x["Year"]]),
            {"pumping_unit": "ML"},
        ),
    ],
)
def test_a_grid_of_years_by_months(record_of, table, settings):
    assert_same(record_of({"pumping.csv": table}, **settings), record_of({"pumping.csv": LONG}))


def test_a_grid_of_several_bores_whose_file_says_nothing(record_of):
    table = pd.concat([grid().assign(bore="north"), grid().assign(bore="south")])
    table = pd.concat([table, table.drop(columns="Year").sum().to_frame().T.assign(bore="Total")])
    table = table[["bore", *grid()]]
    advice(record_of, {"returns.csv": table}, says=r"bore, Year, Annual, value.*pumping_column")
    record = record_of({"returns.csv": table}, pumping_column="value", pumping_unit="ML")
    expected = record_of({"pumping.csv": LONG}).forcing.series["pumping"]
    np.testing.assert_allclose(
        [record.forcing.series[x] for x in ["north", "south"]], [expected] * 2
    )


@pytest.mark.parametrize("names", [GERMAN, [f"M{n}" for n in range(1, 13)]])
def test_a_grid_with_other_names_for_the_months(record_of, names):
    tables = {"pumping.csv": grid(names)}
    advice(record_of, tables, says=r"time = \{ months = ", pumping_unit="ML")
    own = f'recognised_by = "{names[2]}"\ntime = {{ months = {json.dumps(names)} }}'
    assert_same(record_of(tables, own, pumping_unit="ML"), record_of({"pumping.csv": LONG}))


@pytest.mark.parametrize(("stamp", "later"), [("start", 0), ("end", 1)])
def test_a_grid_of_years_that_start_in_july(record_of, stamp, later):
    tables = {"pumping.csv": grid(first=7).assign(Year=lambda x: x["Year"] + later)}
    advice(record_of, tables, says=r'from Jul .* stamp = "start".* or "end"', pumping_unit="ML")
    own = f'time = {{ stamp = "{stamp}" }}'
    assert_same(record_of(tables, own, pumping_unit="ML"), record_of({"pumping.csv": LONG}))


def test_a_grid_of_days_by_months(record_of):
    cells = WEATHER.assign(Year=DAYS.year, Day=DAYS.day, month=DAYS.strftime("%b"))
    rain = cells.pivot(index=["Year", "Day"], columns="month", values="rain")[ENGLISH]
    tables = {"weather.csv": WEATHER.drop(columns="rain"), "rain.csv": rain.reset_index()}
    assert_same(record_of(tables), record_of({}))


def test_a_bad_cell_in_a_grid_is_found_by_its_row(record_of):
    table = grid().astype(object)
    table.loc[2, "May"] = "lost"
    advice(record_of, {"pumping.csv": table}, says="data row 3, holds 'lost'", pumping_unit="ML")


def test_months_among_the_columns_of_a_dated_table_are_no_grid(record_of):
    flags = {name: (DAYS.strftime("%b") == name).astype(int) for name in ENGLISH}
    assert_same(record_of({"weather.csv": WEATHER.assign(year=DAYS.year, **flags)}), record_of({}))


def beside(*tables):
    return {"heads.csv": None, "weather.csv": None, "book.csv": pd.concat(tables, axis=1)}


@pytest.mark.parametrize("name", ["dipped", "", "date"])
@pytest.mark.parametrize("settings", [{}, {"time_column": "date"}])
def test_tables_side_by_side(record_of, name, settings):
    dips = DIPS.assign(date=DIPS["date"].dt.strftime("%d/%m/%Y")).rename(columns={"date": name})
    tables = beside(WEATHER, dips, LONG)
    own = advice(record_of, tables, says=r"side_by_side = \[.*\]", **settings)
    assert_same(record_of(tables, own, **settings), record_of({"pumping.csv": LONG}))


def test_tables_side_by_side_with_times_of_day_and_one_name(record_of):
    dips = DIPS.assign(time="09:30")[["date", "time", "head"]].rename(columns={"head": "value"})
    tables = beside(dips, WEATHER.rename(columns={"rain": "value"}))
    own = 'head = "value"\nrain = "value (2)"\n'
    own += advice(record_of, tables, own, says=r"side_by_side = \[.*\]")
    assert_same(record_of(tables, own), record_of({}))


def test_a_table_that_is_misspelt_or_not_listed_stops_the_run(record_of):
    own = 'side_by_side = ["date", "date (2)"]'
    advice(record_of, beside(WEATHER, DIPS, LONG), own, says=r"the dates in 'date \(3\)'")
    advice(record_of, beside(WEATHER, DIPS), 'side_by_side = ["date", "dat"]', says="'dat'")


@pytest.mark.parametrize(
    ("pattern", "months"),
    [
        ("%Y年%m月%d日", []),
        ("%Y-%j", []),
        ("day %d of %m/%y, %Hh", []),
        ("%d. %b %Y", GERMAN),
    ],
)
def test_dates_in_a_declared_spelling(record_of, pattern, months):
    cells = DIPS["date"].dt.strftime(pattern)
    cells = cells.replace(dict(zip(ENGLISH, months, strict=False)), regex=True)
    tables = {"heads.csv": DIPS.assign(date=cells)}
    advice(record_of, tables, says=r'time = \{ column = "date", pattern = ')
    terms = f'column = "date", pattern = "{pattern}", months = {json.dumps(months)}'
    own = f'files = "heads.csv"\ntime = {{ {terms} }}'
    assert_same(record_of(tables, own), record_of({}))
    assert_same(record_of(tables, own, time_column="date"), record_of({}))


@pytest.mark.parametrize("pattern", ["%d/%m", "%Y-%M-%d", "%Y-%m-%M", "%Y-W%W", "%Y-%m-%d %I:%M"])
def test_a_pattern_that_lacks_a_part_stops_the_run(record_of, pattern):
    advice(record_of, {}, f'time = {{ column = "date", pattern = "{pattern}" }}', says="needs %")


def test_two_spellings_and_last_centurys_years(record_of):
    dates = DIPS["date"] - pd.DateOffset(years=52)
    weather = {"weather.csv": WEATHER.assign(date=DAYS - pd.DateOffset(years=52))}
    cells = dates.dt.strftime("%d/%m/%y")
    advice(record_of, weather | {"heads.csv": DIPS.assign(date=cells)}, says="century.*pattern")
    cells = cells.mask(cells.index % 3 == 0, dates.dt.strftime("%Y%m%d"))
    own = 'files = "heads.csv"\ntime = { column = "date", pattern = "%d/%m/%y" }'
    tables = weather | {"heads.csv": DIPS.assign(date=cells)}
    advice(record_of, tables, own, says="data row 1, .* a list of patterns")
    record = record_of(tables, own.replace('"%d/%m/%y"', '["%d/%m/%y", "%Y%m%d"]'))
    assert_same(record, record_of(weather | {"heads.csv": DIPS.assign(date=dates)}))


@pytest.mark.parametrize(("meaning", "sign"), [("extraction", 1), ("injection", -1)])
def test_negative_pumping_may_be_taken_out_or_put_in(record_of, meaning, sign):
    tables = {"pumping.csv": LONG.assign(**{"pumping (ML)": -VOLUMES.to_numpy()})}
    own = advice(record_of, tables, says=r"pumping = \{.*\}").replace("extraction", meaning)
    expected = record_of({"pumping.csv": LONG}).forcing.series["pumping"]
    np.testing.assert_allclose(record_of(tables, own).forcing.series["pumping"], sign * expected)


@pytest.mark.parametrize(
    ("tables", "own"),
    [
        (beside(WEATHER, DIPS, LONG), 'side_by_side = ["date", "date (2)", "date (3)"]'),
        (
            {"pumping_ML.csv": grid(GERMAN, first=7)},
            f'time = {{ stamp = "start", months = {json.dumps(GERMAN)} }}',
        ),
        (
            {
                "heads.csv": DIPS.assign(date=DIPS["date"].dt.strftime("%Y年%m月%d日")),
                "pumping.csv": LONG,
            },
            'files = "heads.csv"\ntime = { column = "date", pattern = "%Y年%m月%d日" }',
        ),
    ],
)
def test_inspect_saves_these_declarations_again(record_of, tmp_path, tables, own):
    files = {"heads.csv": DIPS, "weather.csv": WEATHER} | tables
    files = {name: table for name, table in files.items() if table is not None}
    *paths, first = map(str, saved(tmp_path, files | {"first.toml": own}))
    second = tmp_path / "second.toml"
    assert main(["inspect", "calibrate", *paths, "--format", first, "--save", str(second)]) == 0
    assert_same(record_of(tables, second.read_text("utf-8")), record_of({"pumping.csv": LONG}))


@pytest.mark.parametrize(
    "table",
    [
        grid().rename(columns={"Annual": "Extraction (ML)"}),
        grid().assign(**{f"{name} days": [20, 21, 22, 23, 24, 25] for name in ENGLISH}),
    ],
)
def test_a_grids_totals_and_remarks_are_no_pumps(record_of, table):
    record = record_of({"pumping.csv": table}, pumping_unit="ML")
    assert_same(record, record_of({"pumping.csv": LONG}))
    assert "Not taken as pumping in pumping.csv: 'Ext" not in warnings_of(record)


def test_a_grids_total_cannot_be_chosen(record_of):
    says = "'Annual' has one number for a whole row.* called 'value'"
    advice(record_of, {"returns.csv": grid()}, says=says, pumping_column="Annual")


def test_months_by_their_initials(record_of):
    initials = [*"JFMAMJJASOND"]
    tables = {"pumping_ML.csv": grid().set_axis(["Year", *initials, "Annual"], axis=1)}
    advice(record_of, tables, f"time.months = {json.dumps(initials)}", says=r'"J \(2\)"')
    initials[4:8] = ["M (2)", "J (2)", "J (3)", "A (2)"]
    record = record_of(tables, f"time.months = {json.dumps(initials)}")
    assert_same(record, record_of({"pumping.csv": LONG}))


def test_a_misspelt_month_is_not_taken_for_an_absent_one(record_of):
    tables = {"pumping_ML.csv": grid(GERMAN)}
    own = f"time.months = {json.dumps(GERMAN)}"
    advice(record_of, tables, own.replace("Mrz", "Mar"), says='only 11 are known.*"none"')
    tables = {"pumping_ML.csv": grid(GERMAN).drop(columns="Mrz")}
    advice(record_of, tables, own.replace("Mrz", "none"), says="no value from 2010-03-01")


def test_water_years_whose_months_start_at_january(record_of):
    tables = {"pumping_ML.csv": grid().rename(columns={"Year": "Water year"})}
    own = advice(record_of, tables, says=r'time = \{ stamp = "start" \}')
    assert_same(record_of(tables, own), record_of({"pumping.csv": LONG}))
    tables = {"pumping_ML.csv": grid(first=7).assign(Year=[f"FY{y}" for y in range(2010, 2015)])}
    assert_same(record_of(tables, 'time.stamp = "end"'), record_of({"pumping.csv": LONG}))


def test_a_grid_with_the_date_of_each_return(record_of):
    tables = {"pumping_ML.csv": grid().assign(Date=[f"{y}-02-14" for y in range(2010, 2016)])}
    advice(record_of, tables, says="may have a column for each month")
    record = record_of(tables, f"time.months = {json.dumps(ENGLISH)}")
    assert_same(record, record_of({"pumping.csv": LONG}))


def test_grids_of_other_shapes_say_so(record_of):
    months = grid().drop(columns="Annual")
    turned = months.set_index("Year").T.reset_index(names="Month")
    advice(record_of, {"pumping.csv": turned}, says="seems to be a grid")
    twice = pd.concat([months, months.assign(Year=months["Year"] + 1)], axis=1)
    advice(record_of, {"pumping.csv": twice}, says="each month twice")
    days = LONG[["date"]].assign(**{f"D{day}": day + VOLUMES.to_numpy() for day in range(1, 32)})
    advice(record_of, {"pumping_ML.csv": days}, says="a column for each day")


@pytest.mark.parametrize(
    "dates",
    [
        {"Period": MONTHS.strftime("%Y-%m")},
        {"Period": MONTHS.strftime("%b-%y")},
        {"Year": MONTHS.year, "Month": MONTHS.month},
        {"Start date": (MONTHS - pd.Timestamp("1899-12-30")).days},
    ],
)
def test_monthly_pumping_beside_the_dips_with_the_weather_in_a_file_of_its_own(record_of, dates):
    pumping = pd.DataFrame({**dates, "pumping (ML)": VOLUMES.to_numpy()})
    total = pd.DataFrame({next(iter(dates)): ["Total"], "pumping (ML)": [999]})
    pumping = pd.concat([pumping.astype("string"), total], ignore_index=True)
    tables = {"heads.csv": pd.concat([DIPS, pumping], axis=1)}
    own = advice(record_of, tables, says=r"side_by_side = \[.*\]")
    assert_same(record_of(tables, own), record_of({"pumping.csv": LONG}))


@pytest.mark.parametrize(
    "heads",
    [
        HEADS.drop(index=range(1000, 1100)).reset_index(drop=True),
        DIPS.assign(date=DIPS["date"].astype(str).replace("2011-04-16", "mid April")),
    ],
)
def test_a_second_table_whose_dates_part_late_or_have_a_slip(record_of, heads):
    tables = beside(WEATHER, heads.rename(columns={"date": "dipped"}))
    advice(record_of, tables, says=r'side_by_side = \["date", "dipped"\]')


@pytest.mark.parametrize("spelling", ["serial", "%Y-%j", "week %W of %Y"])
def test_a_shorter_table_is_found_however_its_dates_are_spelt(record_of, spelling):
    serial = (DIPS["date"] - pd.Timestamp("1899-12-30")).dt.days.astype("Int64")
    dipped = serial if spelling == "serial" else DIPS["date"].dt.strftime(spelling)
    heads = pd.DataFrame({"dipped": dipped, "head": DIPS["head"]})
    advice(record_of, beside(WEATHER, heads[["head", "dipped"]]), says="move each table's dates")
    own = advice(record_of, beside(WEATHER, heads), says=r'side_by_side = \["date", "dipped"\]')
    if spelling == "serial":
        assert_same(record_of(beside(WEATHER, heads), own), record_of({}))


def test_dates_that_follow_their_series_are_not_given_to_the_next(record_of):
    def backwards(table, name):
        serial = (table["date"] - pd.Timestamp("1899-12-30")).dt.days.astype("Int64")
        return table.drop(columns="date").assign(**{name: serial})

    heads, pumping = backwards(DIPS, "dipped"), backwards(LONG, "metered")
    advice(record_of, beside(WEATHER, heads, pumping), says="move each table's dates")
    tables = beside(WEATHER[["date"]], heads, WEATHER[["rain", "pet"]])
    advice(record_of, tables, says="move each table's dates")


def test_a_first_table_with_its_dates_to_the_right_is_not_split_there(record_of):
    dips = pd.concat([DIPS[:5], DIPS[4:]], ignore_index=True).rename(columns={"date": "dipped"})
    tables = [WEATHER, dips, LONG.rename(columns={"date": "metered"})]
    backwards = [table.iloc[:, ::-1] for table in tables]
    advice(record_of, beside(*backwards), says="move each table's dates")
    own = advice(record_of, beside(*tables), says=r"side_by_side = \[.*\]")
    assert_same(record_of(beside(*tables), own), record_of({"pumping.csv": LONG}))


@pytest.mark.parametrize(
    "rows", [DIPS.index + 12, DIPS.index * 3, DIPS.index + 100 * (DIPS.index > 40)]
)
def test_a_second_table_may_start_lower_or_have_empty_rows(record_of, rows):
    heads = DIPS.rename(columns={"date": "dipped"}).set_axis(rows)
    advice(record_of, beside(WEATHER, heads[["head", "dipped"]]), says="move each table's dates")
    heads["dipped"] = (heads["dipped"] - pd.Timestamp("1899-12-30")).dt.days.astype("Int64")
    own = advice(record_of, beside(WEATHER, heads), says=r"side_by_side = \[.*\]")
    assert_same(record_of(beside(WEATHER, heads), own), record_of({}))


@pytest.mark.parametrize(
    "dips",
    [
        pd.concat([DIPS[:5], DIPS[4:]], ignore_index=True),
        DIPS.assign(head=DIPS["head"][:-1]),
        DIPS.assign(head=DIPS["head"][:-6]),
        DIPS.assign(date=DIPS["date"][:-1]),
        DIPS.assign(head=DIPS["head"].where(DIPS["date"].dt.month.between(5, 9))),
        pd.concat([DIPS, DIPS]).sort_index(ignore_index=True),
        DIPS.set_axis(WEATHER.index[-len(DIPS) :]),
        DIPS.assign(date=DIPS["date"][:-3]),
        pd.concat([DIPS] * 6).sort_index(ignore_index=True),
        pd.concat([DIPS] * 2).sort_index().set_axis(range(15, 15 + 2 * len(DIPS))),
        DIPS.assign(date=DIPS["date"].dt.strftime("%d%m%Y")),
    ],
    ids=[
        *["dipped twice", "dry at last", "dry for long", "last date forgotten"],
        *["mostly dry", "always dipped twice", "ending with the weather"],
        *["three dates forgotten", "six readings a visit", "twice and lower", "packed"],
    ],
)
def test_untidy_heads_never_take_the_dates_to_their_left(record_of, dips):
    heads = dips.rename(columns={"date": "dipped"})[["head", "dipped"]]
    advice(record_of, beside(WEATHER, heads), says="move each table's dates")


@pytest.mark.parametrize("start", [[0, 1, 2, 2, 3], [0, 1, 3, 2], [3, 2, 1, 0]])
def test_a_second_table_may_have_untidy_serial_dates(record_of, start):
    dips = DIPS.iloc[[*start, *range(4, len(DIPS))]].reset_index(drop=True)
    serials = (dips["date"] - pd.Timestamp("1899-12-30")).dt.days.astype("Int64")
    table = beside(WEATHER, dips.assign(date=serials).rename(columns={"date": "dipped"}))
    own = advice(record_of, table, says=r"side_by_side = \[.*\]")
    assert_same(record_of(table, own), record_of({"heads.csv": dips}))


def test_weather_that_ends_early_is_not_taken_for_the_second_table(record_of):
    heads = HEADS[200:].reset_index(drop=True).rename(columns={"date": "dipped"})
    weather = WEATHER.assign(pet=WEATHER["pet"][:-5])
    advice(record_of, beside(weather, heads), says=r"'head' may belong.*side_by_side = \[.*\]")


def test_joined_heads_may_bring_a_month_first_copy_of_their_dates(record_of):
    heads = HEADS[HEADS["date"].dt.day == 1][12:]
    joined = WEATHER.merge(heads.assign(dipped=heads["date"].dt.strftime("%m/%d/%Y")), how="left")
    assert_same(record_of(beside(joined)), record_of({"heads.csv": heads}))


@pytest.mark.parametrize(
    "cell",
    [
        lambda row: f"{9 + row % 8:02}:{row % 59:02}",
        lambda row: f"{600 + row % 701 / 10}" if row else "ERR",
        lambda row: f"11,{row * 37 % 1999:04}",
        lambda row: (DAYS[row] + pd.offsets.YearBegin(-1, month=10)).date(),
    ],
    ids=["clock", "conductivity", "decimal comma", "water year"],
)
def test_a_column_that_ends_with_the_heads_need_not_be_their_dates(record_of, cell):
    plain = WEATHER.assign(head=HEADS["head"][:-60])
    extra = pd.Series([str(cell(row)) for row in plain.index[:-60]])
    assert_same(record_of(beside(plain.assign(extra=extra))), record_of(beside(plain)))


def test_a_water_year_between_the_series_is_no_second_table(record_of):
    years = DAYS.year - (DAYS.month < 10) - 7
    weather = WEATHER.assign(water_year=[f"{year}/{(year + 1) % 100:02}" for year in years])
    found = record_of(beside(weather.merge(HEADS)))
    assert_same(found, record_of(beside(WEATHER.merge(HEADS))))


def test_a_logger_with_a_gap_keeps_its_dates_beside_weather_that_ends_early(record_of):
    heads = HEADS[200:].reset_index(drop=True).rename(columns={"date": "dipped"})
    heads.loc[300:500, "head"] = np.nan
    weather = WEATHER.assign(pet=WEATHER["pet"][:-5])
    advice(record_of, beside(weather, heads), says=r"'head' may belong.*side_by_side = \[.*\]")


def test_seasonal_dips_that_mostly_predate_the_weather_keep_their_dates(record_of):
    months = pd.date_range("1990-01-01", "2013-12-01", freq="MS")
    heads = pd.DataFrame({"head": 50 + months.month / 10, "dipped": months})
    heads["head"] = heads["head"].where(heads["dipped"].dt.month.between(5, 9))
    advice(record_of, beside(WEATHER, heads), says="move each table's dates")


def test_a_meter_that_ends_before_the_heads_is_not_their_dates(record_of):
    table = WEATHER.assign(head=HEADS["head"][:-3])
    metered = table.assign(meter=pd.Series(1000 + 3 * table.index[:-200]))
    assert_same(record_of(beside(metered)), record_of(beside(table)))


def test_a_second_table_may_end_in_a_column_of_sample_numbers(record_of):
    heads = DIPS.rename(columns={"date": "dipped"}).assign(sample=5000 + DIPS.index)
    own = advice(record_of, beside(WEATHER, heads), says=r"side_by_side = \[.*\]")
    assert_same(record_of(beside(WEATHER, heads), own), record_of({}))


@pytest.mark.parametrize("heads", [HEADS[:1400:14], HEADS[400:1400]])
def test_heads_joined_by_date_may_bring_their_serial_numbers(record_of, heads):
    numbered = heads.assign(record=5000 + np.arange(len(heads)))
    found = record_of(beside(WEATHER.merge(numbered, how="left")))
    assert_same(found, record_of({"heads.csv": heads}))


@pytest.mark.parametrize("period", ["D", "M", "Y"])
def test_joined_heads_may_bring_dates_that_repeat_or_are_their_rows_own(record_of, period):
    dips = DIPS[:-3].assign(visit=DIPS["date"].dt.to_period(period).dt.start_time)
    dips["surveyed"] = DIPS["date"][3]
    joined = WEATHER.merge(dips, how="left")
    plain = joined.drop(columns=["visit", "surveyed"])
    assert_same(record_of(beside(joined)), record_of(beside(plain)))


@pytest.mark.parametrize("rows", [1200, len(HEADS)])
@pytest.mark.parametrize("cell", [lambda x: [x, 2.0], lambda x: {"a": x}, np.float64.tobytes])
def test_lists_and_bytes_beside_the_heads_are_passed_over(tmp_path, rows, cell):
    plain = WEATHER.merge(HEADS[:rows], how="left")
    raw = pd.Series([cell(x) for x in np.random.default_rng(1).random(rows)])
    plain.assign(raw=raw).to_parquet(tmp_path / "bore.parquet")
    for table in (tmp_path / "bore.parquet", plain.assign(raw=raw)):
        assert_same(read_files([table]), read_files([plain]))


def test_categories_of_bytes_beside_the_heads_are_passed_over(tmp_path):
    plain = WEATHER.merge(HEADS)
    flags = pd.Categorical([[b"A1", b"\xff"][row % 2] for row in plain.index])
    plain.assign(flags=flags).to_parquet(tmp_path / "bore.parquet")
    assert_same(read_files([tmp_path / "bore.parquet"]), read_files([plain]))


@pytest.mark.parametrize("names", [[b"A1", b"B2"], [b"\xff", b"\xfe"], [["A1"], ["B2"]]])
def test_bores_that_are_named_by_bytes_or_lists_are_not_merged(tmp_path, names):
    which = DIPS.index % 2
    two = DIPS.assign(head=DIPS["head"] + 5 * which, bore=[names[n] for n in which])
    two.to_parquet(tmp_path / "heads.parquet")
    for table in (tmp_path / "heads.parquet", two):
        advice(read_files, [table, WEATHER], says="names several bores")


def test_rows_that_are_marked_by_bytes_are_picked_as_advised(tmp_path):
    which = DIPS.index % 2
    two = DIPS.assign(head=DIPS["head"] + 5 * which, kind=[[b"A1", b"B2"][n] for n in which])
    own = advice(read_files, [two, WEATHER], says=r"head = \{.*\}")
    [path] = saved(tmp_path, {"own.toml": own})
    assert_same(read_files([two, WEATHER], format=path), read_files([DIPS[::2], WEATHER]))


@pytest.mark.parametrize("column", ["copy", "volts", "count"])
def test_a_loggers_own_columns_may_end_with_its_heads(record_of, column):
    heads = HEADS[:1200]
    own = {"copy": heads["date"], "volts": 3.6 - heads.index / 10_000, "count": heads.index}
    found = record_of(beside(WEATHER, heads[["head"]].assign(spare=own[column])))
    assert_same(found, record_of(beside(WEATHER, heads[["head"]])))


@pytest.mark.parametrize(
    "between",
    [
        {"Period": MONTHS.strftime("%Y-%m")},
        {"Year": MONTHS.year, "Month": MONTHS.month},
        {"Year to date": 10_000 + 1000 * np.arange(len(MONTHS))},
        {"Sample": [f"AB-12-{n}" for n in range(len(MONTHS))]},
    ],
)
def test_a_rows_own_month_starts_no_table(record_of, between):
    table = pd.DataFrame(
        {"date": MONTHS + pd.Timedelta(days=14), "head": 50 + VOLUMES.to_numpy() / 99}
    )
    pumping = {"pumping (ML)": VOLUMES.to_numpy()}
    record = record_of({"heads.csv": table.assign(**between, **pumping)})
    assert_same(record, record_of({"heads.csv": table.assign(**pumping)}))


def test_two_pumps_of_one_name_side_by_side(record_of):
    later = LONG[6:].reset_index(drop=True)
    later["pumping (ML)"] *= 2
    tables = {"pumping.csv": pd.concat([LONG, later], axis=1)}
    own = advice(record_of, tables, says=r"side_by_side = \[.*\]")
    pumps = advice(record_of, tables, own, says=r"(?<=set pumps to ).*(?=\.)").split(",")
    series = record_of(tables, own, pumps=pumps).forcing.series
    one, other = (series[name][-1000:] for name in series if name.startswith("pumping"))
    np.testing.assert_allclose(2 * one, other, atol=1e-5)


def test_a_table_pasted_below_is_named_as_the_cause(record_of):
    text = DIPS.to_csv(index=False) + "\nPumping\n" + LONG.to_csv(index=False)
    advice(record_of, {"heads.csv": text}, says="a second table .* a file of its own")


@pytest.mark.parametrize("pattern", ["%d%m%Y", "%m%d%y"])
def test_packed_dates_that_lost_their_first_zero(record_of, pattern):
    tables = {"heads.csv": DIPS.assign(date=DIPS["date"].dt.strftime(pattern).astype(int))}
    own = f'files = "heads.csv"\ntime = {{ column = "date", pattern = "{pattern}" }}'
    assert_same(record_of(tables, own), record_of({}))


def test_patterns_that_disagree_stop_the_run(record_of):
    tables = {"heads.csv": DIPS.assign(date=DIPS["date"].dt.strftime("%m/%d/%Y"))}
    own = 'files = "heads.csv"\ntime = { column = "date", pattern = ["%d/%m/%Y", "%m/%d/%Y"] }'
    advice(record_of, tables, own, says="2011-02-05.* or 2011-05-02")


def test_the_sign_of_one_file_is_not_forced_on_another(record_of):
    north, south = (LONG.assign(**{"pumping (ML)": k * VOLUMES.to_numpy()}) for k in (-1, 1))
    south.loc[20, "pumping (ML)"] = -2
    tables = {"pumping_north.csv": north, "pumping_south.csv": south}
    own = 'pumping = { negative = "extraction" }'
    advice(record_of, tables, own, says="pumping_south.csv. is mostly positive.* with files")
    series = record_of(tables, f'files = "*north.csv"\n{own}').forcing.series
    assert series["pumping_north"].mean() > 0 < series["pumping_south"].mean()
    own = 'pumping = { column = "pumping (ML)", negative = "extraction" }'
    series = record_of(tables, own).forcing.series
    assert series["pumping_north"].mean() > 0 > series["pumping_south"].mean()


def test_the_columns_of_dates_may_be_listed_in_any_case(record_of):
    own = 'side_by_side = ["Date", "DATE (2)"]'
    assert_same(record_of(beside(WEATHER, DIPS), own), record_of({}))


@pytest.mark.parametrize("start", [0, 400])
def test_a_row_of_units_over_a_column_that_is_mostly_empty(record_of, start):
    dips = HEADS[start::14]
    header, rows = WEATHER.merge(dips, how="left").to_csv(index=False).split("\n", 1)
    tables = {"heads.csv": None, "weather.csv": f"{header}\n,mm,mm,ft\n{rows}"}
    expected = record_of({"heads.csv": dips.rename(columns={"head": "head (ft)"})})
    assert_same(record_of(tables), expected)
