"""``fieldsteps inspect``: what it shows, and that the format it saves gives the same result."""

import re
import shutil
import tomllib
from pathlib import Path

import pandas as pd
import pytest

from fieldsteps import InputError, run
from fieldsteps.runners import container
from fieldsteps.runners.command import main

QUICK = {"structure": "linear", "max_evaluations": 1000}
SAMPLES = {
    "avian": ("tracks.csv", {}),
    "divides": ("attributes.csv", {}),
    "calibrate": ("bore.csv", QUICK),
}


@pytest.fixture(autouse=True)
def folder(repository, tmp_path, monkeypatch):
    shutil.copytree(repository / "data", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    rows = [(f"cat-{n}", 100 + n % 3 * 400 + n, n % 3 / 4 + n / 500) for n in range(60)]
    pd.DataFrame(rows, columns=["id", "elev", "forest"]).to_csv("attributes.csv", index=False)
    return tmp_path


@pytest.fixture
def inspect(capsys):
    def inspect(arguments, status=0):
        assert main(["inspect", *arguments.split()]) == status
        return re.sub(" {2,}", " | ", "".join(capsys.readouterr()))

    return inspect


def renamed(source, target, **names):
    pd.read_csv(source, dtype=str).rename(columns=names).to_csv(target, index=False)


def edit(name, old, new):
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new))


def test_it_shows_rows_roles_units_and_what_is_left_over(inspect, folder):
    bore = pd.read_csv("bore.csv").rename(columns={"head": "level (ft)", "rain": "wet"})
    bore.assign(observer="AB").to_csv("site.csv", index=False)
    before = sorted(folder.iterdir())
    shown = inspect("calibrate site.csv --rain-column wet")
    assert f"site.csv: {len(bore):,} rows, 5 columns\nFormat: usual names" in shown
    assert f" | {bore['date'][4]} | " in shown
    assert " | head | level (ft) | usual name | ft (header)\n" in shown
    assert " | rain | wet | setting" in shown
    assert "Left over: observer\n" in shown
    assert shown.endswith("Reading finds no fault.\n")
    assert sorted(folder.iterdir()) == before


@pytest.mark.parametrize(
    ("app", "settings"),
    [
        ("avian", {"track_column": "ring"}),
        ("avian", {"time_zone": "Mars"}),
        ("avian", {"format": "tracks.csv"}),
        ("calibrate", {"time_column": "when"}),
        ("calibrate", {"head_unit": "furlong"}),
        ("divides", {"id_column": "code"}),
        ("divides", {"features": "slope"}),
    ],
    ids=str,
)
def test_with_a_wrong_setting_it_shows_the_roles_and_the_runs_message(inspect, app, settings):
    name, _ = SAMPLES[app]
    with pytest.raises(InputError) as stop:
        run(app, name, settings)
    [(setting, value)] = settings.items()
    shown = inspect(f"{app} {name} --{setting} {value}")
    assert f"A run would stop: {stop.value}" in shown
    assert " | usual name" in shown


def test_it_shows_the_roles_of_side_tables(inspect):
    assert re.search(
        r"known_sites.csv:\n.* \| site \| ",
        inspect("avian tracks.csv --known-sites known_sites.csv"),
        re.S,
    )
    assert " | score | kge | " in inspect(
        "divides divides.gpkg --gauges gauges.csv --crosswalk crosswalk.csv"
    )


def test_it_finds_a_stop_that_comes_only_with_the_series(inspect):
    months = pd.date_range("1990-01-01", "2030-01-01", freq="MS")
    pd.DataFrame({"date": months, "pumping": months.month * 900}).to_csv("log.csv", index=False)
    assert re.search("A run would stop: .*pumping_unit", inspect("calibrate bore.csv log.csv"))


def test_a_file_that_cannot_be_opened_shows_its_lines_beside_the_others(inspect):
    Path("bad.csv").write_text(
        "date,head\n" + "2020-01-01,1\n" * 3 + "2020-01-02,1,5\n2020-01-03,1\n"
    )
    shown = inspect("calibrate bad.csv bore.csv absent.csv", status=2)
    assert " | 5 | 2020-01-02,1,5\n" in shown
    assert " | rain | rain | usual name" in shown
    assert "has 3 cells" in shown
    assert "absent.csv: there is no such file" in shown
    edit("bad.csv", "date,head\n", "")
    assert " | 4 | 2020-01-02,1,5\n" in inspect("calibrate bad.csv", status=2)


@pytest.mark.parametrize(
    ("app", "inputs", "reading", "others"),
    [
        ("avian", "tracks.csv", {}, {"known_sites": "known_sites.csv"}),
        ("avian", "own.csv", {"time_column": "when", "track_column": "ring"}, {}),
        ("avian", "local.csv", {"time_zone": "+02:00", "missing_values": "Unknown"}, {}),
        ("avian", "sim01.csv sim02.csv", {"track_column": "file"}, {}),
        ("avian", "grid.csv", {"x_column": "e", "y_column": "n", "crs": "EPSG:3857"}, {}),
        ("calibrate", "wl.csv", {"head_column": "stick", "head_unit": "ft"}, QUICK),
        ("calibrate", "pumped_bore.csv pumping.csv", {}, QUICK | {"structure": "linear+hantush"}),
        ("divides", "coded.csv", {"id_column": "ref"}, {}),
        ("divides", "divides.gpkg", {}, {}),
        ("divides", "divides.gpkg", {}, {"gauges": "gauges.csv", "crosswalk": "crosswalk.csv"}),
    ],
    ids=str,
)
def test_a_saved_format_takes_the_place_of_the_settings(inspect, app, inputs, reading, others):
    tracks = pd.read_csv("tracks.csv")
    renamed("tracks.csv", "own.csv", timestamp="when", track_id="ring")
    renamed("bore.csv", "wl.csv", head="stick")
    renamed("attributes.csv", "coded.csv", id="ref")
    tracks.assign(timestamp=tracks["timestamp"].str[:-1]).to_csv("local.csv", index=False)
    grid = tracks.assign(e=tracks["lon"] * 111_319, n=tracks["lat"] * 113_000)
    grid.drop(columns=["lon", "lat"]).to_csv("grid.csv", index=False)
    for name, fixes in tracks.groupby("track_id"):
        fixes.drop(columns="track_id").to_csv(f"{name}.csv", index=False)

    flags = " ".join(f"--{name} {value}" for name, value in (reading | others).items())
    assert "no fault" in inspect(f"{app} {inputs} {flags} --save saved.toml")
    expected = run(app, inputs.split(), reading | others)
    declared = run(app, inputs.split(), others, format="saved.toml")
    assert declared.frame.equals(expected.frame)
    for name in declared.tables.keys() - {"columns"}:  # which says why each column was left out
        assert declared.tables[name].equals(expected.tables[name]), name
    read = [entry for entry in declared.summary["read"] if entry["file"] in inputs.split()]
    assert {entry["chosen_by"] for entry in read} == {"your format"}


@pytest.mark.parametrize("app", SAMPLES)
def test_a_table_without_a_header_is_no_dead_end(inspect, app):
    name, settings = SAMPLES[app]
    header, rows = Path(name).read_text().split("\n", 1)
    Path("bare.txt").write_text(rows)
    shown = inspect(f"{app} bare.txt --save bare.toml")
    assert " | column 1 | column 2 | " in shown
    assert "A run would stop: Cannot read bare.txt: it has no header" in shown
    for number, column in enumerate(header.split(","), 1):
        edit("bare.toml", f'"column {number}"', f'"{column}"')
    assert "no fault" in inspect(f"{app} bare.txt --format bare.toml --save again.toml")
    expected = run(app, name, settings).frame
    for format in ["bare.toml", "again.toml"]:
        assert run(app, "bare.txt", settings, format=format).frame.equals(expected)


def test_the_names_for_one_file_leave_another_file_alone(inspect):
    bore = pd.read_csv("bore.csv")
    bore[["date", "head"]].dropna().to_csv("logger.txt", index=False, header=False)
    bore.drop(columns="head").to_csv("weather.csv", index=False)
    inspect("calibrate logger.txt --save logger.toml")
    edit("logger.toml", '["column 1", "column 2"]', '["date", "head"]')
    fit = run("calibrate", ["logger.txt", "weather.csv"], QUICK, format="logger.toml")
    assert fit.frame["head_sim"].equals(run("calibrate", "bore.csv", QUICK).frame["head_sim"])


def test_pumps_that_share_a_column_of_a_long_table_stay_apart(inspect, repository):
    page = (repository / "docs/formats.md").read_text("utf-8")
    Path("long.toml").write_text(re.search(r"(?s)### Several series.*?```toml\n(.*?)```", page)[1])
    bore = pd.read_csv("bore.csv")
    bore.drop(columns="head").to_csv("weather.csv", index=False)
    series = {"level": bore["head"], "flow north": bore.index % 17, "flow south": bore.index % 23}
    long = pd.DataFrame(series).assign(read_at=bore["date"])
    long.melt("read_at", var_name="parameter", value_name="reading").to_csv("long.csv", index=False)
    shown = inspect("calibrate long.csv weather.csv --format long.toml")
    for name in ["north", "south"]:
        assert f" | pumping {name} | reading, where parameter is flow {name} | " in shown


def test_a_hint_becomes_the_missing_time(inspect):
    renamed("tracks.csv", "own.csv", timestamp="when")
    shown = inspect("avian own.csv --save own.toml")
    assert " | time | none | unsettled\n | longitude | lon | usual name\n" in shown
    assert "Left over: when\n" in shown
    edit("own.toml", '# time = { column = "..." }', 'time = { column = "when" }')
    clusters = run("avian", "own.csv", format="own.toml").frame["clust_id"]
    assert clusters.equals(run("avian", "tracks.csv").frame["clust_id"])


def test_a_saved_format_settles_no_doubt_that_stopped_the_reader(inspect):
    tracks = pd.read_csv("tracks.csv")
    tracks.assign(datetime=tracks["timestamp"].to_numpy()[::-1]).to_csv("two.csv", index=False)
    inspect("avian two.csv --save two.toml")
    with pytest.raises(InputError, match="could each be the time"):
        run("avian", "two.csv", format="two.toml")


def test_several_files_get_a_format_for_each_kind(inspect):
    shutil.copy("pumping.csv", "copy.csv")
    inspect("calibrate pumped_bore.csv pumping.csv copy.csv --save all.toml")
    formats = tomllib.loads(Path("all.toml").read_text())["format"]
    assert [each["files"] for each in formats] == ["pumped_bore.csv", ["pumping.csv", "copy.csv"]]


@pytest.mark.parametrize("name", ["mine.toml", "input.toml", "link.toml", "tracks.csv"])
def test_saving_replaces_nothing(inspect, folder, name):
    Path("mine.toml").write_text("# mine")
    shutil.copy("tracks.csv", "input.toml")
    Path("link.toml").symlink_to("elsewhere.toml")
    before = {path: path.read_bytes() for path in folder.iterdir() if path.is_file()}
    assert "--save" in inspect(f"avian input.toml --save {name}", status=2)
    assert {path: path.read_bytes() for path in folder.iterdir() if path.is_file()} == before


def test_control_characters_do_not_reach_the_terminal(inspect):
    pd.read_csv("tracks.csv").assign(**{"note\x1b[2J": "\x1b[31m"}).to_csv("own.csv", index=False)
    shown = inspect("avian own.csv")
    assert "[31m" in shown
    assert "\x1b" not in shown


def test_the_app_comes_first(inspect):
    assert "Did you mean calibrate?" in inspect("calibration bore.csv", status=2)


@pytest.mark.parametrize("start", [["inspect"], ["inspect", "avian"]])
def test_a_container_inspects_for_its_own_app(start, capsys):
    assert container.main(["avian", *start, "tracks.csv", "--time-zone", "UTC"]) == 0
    assert "Reading finds no fault." in capsys.readouterr().out
