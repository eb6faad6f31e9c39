"""The six rules of reading, each tried on every app through every interface.

A case gives a clean input and a troublesome form of it. The second must give the first's answer,
at once or after the settings that its stop asks for.
"""

import json
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import fieldsteps
from data.simulate_bore import simulate_bore
from fieldsteps import InputError
from fieldsteps.runners import command, container, moveapps
from fieldsteps.runners.apps import APPS
from fieldsteps.runners.appspec import TABLES
from tests.batch.conftest import cluster, faulty_workers, wait_until  # noqa: F401

DATA = Path(__file__).parent.parent / "data"
TRACKS = pd.read_csv(DATA / "tracks.csv").query("timestamp < '2024-03-10'")
ONE_BIRD = TRACKS[TRACKS["track_id"] == "sim01"]
LOCAL_TIMES = (pd.to_datetime(TRACKS["timestamp"]) + pd.Timedelta("2h")).dt.tz_localize(None)
BORE = simulate_bore(years=5).assign(pumping=lambda x: 200.0 + 100 * (x["date"].dt.month % 5))
HEADS, WEATHER = BORE[["date", "head"]].dropna(), BORE[["date", "rain", "evaporation"]]
PUMPING, UNPUMPED = BORE[["date", "pumping"]], BORE.drop(columns="pumping")
MONTHLY = PUMPING.resample("MS", on="date").sum().reset_index()
BASINS = pd.DataFrame(
    np.random.default_rng(0).normal(np.arange(60)[:, None] // 20 * 5 + 20, 1, (60, 3)).round(2),
    columns=["rain", "slope", "clay"],
).assign(divide_id=[f"cat-{number}" for number in range(60)])

CLEAN = {"avian": TRACKS, "divides": BASINS, "calibrate": BORE}
USUAL = {
    "avian": {},
    "divides": {"clusters": 3},
    "calibrate": {"structure": "linear+theis", "max_evaluations": 1000},
}
ANSWER = {"avian": "clust_id", "divides": "cluster", "calibrate": "head_sim"}


class Case(NamedTuple):
    app: str
    #: A table or a text for each file's name.
    files: dict
    settings: dict = {}  # noqa: RUF012
    #: What the stop must say, and the settings that this advice leads to.
    stop: str = ""
    advised: dict | None = None
    clean: pd.DataFrame | None = None


def by_function(app, paths, settings, request):
    return fieldsteps.run(app, paths, settings).frame


def by_command(app, paths, settings, request):
    printed = request.getfixturevalue("capsys")
    flags = [f"--{name}={value}" for name, value in settings.items()]
    if command.main([app, *map(str, paths), "-o", "out.csv", *flags]):
        raise InputError(printed.readouterr().err)
    return pd.read_csv("out.csv")


def by_container(app, paths, settings, request):
    patch = request.getfixturevalue("monkeypatch")
    patch.setenv("SOURCE_FILE", str(paths[0]))
    patch.setenv("CONFIGURATION", json.dumps(settings | dict(uploads(paths[1:]))))
    if container.main([app]):
        raise InputError(Path("resources/output/error.txt").read_text("utf-8"))
    return pd.read_parquet("resources/output/output.parquet")


def by_moveapps(app, paths, settings, request):
    if APPS[app].takes_tracks:
        pytest.skip("this step takes no files of tracks")
    files = dict(uploads(paths)) | {name: settings.get(name) for name in ["format", "gauges"]}
    platform = SimpleNamespace(
        get_auxiliary_file_path=files.get, create_artifacts_file=lambda name: f"step/{name}"
    )
    patch = request.getfixturevalue("monkeypatch")
    patch.setattr(moveapps, "is_collection", lambda _: True)
    patch.setattr(moveapps, "labelled", lambda _, text: text)  # keeps the settings' own names
    moveapps.run_step(app, None, settings, platform)
    return pd.read_csv("step/annotated.csv")


def by_batch(app, paths, settings, request):
    job = {"app": app, "inputs": [*map(str, paths)], "output": "out.csv", "settings": settings}
    Path("jobs.json").write_text(json.dumps({"jobs": [job]}))
    if command.main(["batch", "jobs.json", *request.getfixturevalue("cluster")]):
        raise InputError(pd.read_csv("jobs-results/results.csv")["message"][0])
    return pd.read_csv("out.csv")


def uploads(paths):
    return zip(TABLES[: len(paths)], map(str, paths), strict=True)


@pytest.fixture(params=[by_function, by_command, by_container, by_moveapps, by_batch])
def run(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Reports are tested elsewhere, and would take most of the time.
    monkeypatch.setattr(fieldsteps.Outcome, "files", lambda _: {})

    def run(app, files, settings):
        for name, table in files.items():
            text = table if isinstance(table, str) else table.to_csv(index=False)
            (tmp_path / name).write_text(text, "utf-8")
        paths = [tmp_path / name for name in files if name not in settings.values()]
        return request.param(app, paths, USUAL[app] | settings, request)

    return run


@cache
def clean_answer(app):
    return answer(app, fieldsteps.run(app, CLEAN[app], USUAL[app]).frame)


def answer(app, frame):
    column = frame[ANSWER[app]]
    return column.fillna("").tolist() if app == "avian" else column.astype(float).tolist()


def check(run, case):
    app, settings = case.app, case.settings
    if case.stop:
        with pytest.raises(InputError, match=case.stop):
            run(app, case.files, settings)
        settings = settings | case.advised
    expected = clean_answer(app)
    if case.clean is not None:
        expected = answer(app, fieldsteps.run(app, case.clean, USUAL[app]).frame)
    assert len(set(expected)) > 2
    assert answer(app, run(app, case.files, settings)) == pytest.approx(expected, abs=1e-3)


def cases(**named):
    return pytest.mark.parametrize("case", named.values(), ids=named)


def renamed(table, **names):
    return table.rename(columns=names)


def naming_settings():
    lists = {"features", "exclude", "class_columns", "drivers", "pumps"}
    for app in APPS.values():
        for name in app.settings.model_fields:
            if name.endswith("_column") or name in lists:
                yield app.name, name


@pytest.mark.parametrize(("app", "setting"), [*naming_settings()])
def test_1_a_setting_that_names_no_column_stops_the_run(run, app, setting):
    files, settings = {"a.csv": CLEAN[app]}, {"x_column": "lon", "y_column": "lat"}
    settings = (settings if setting in settings else {}) | {setting: "misspelt"}
    if setting == "score_column":
        files["gauges.csv"] = renamed(BASINS[:20], divide_id="gage_id").assign(kge=0.7)
        settings["gauges"] = "gauges.csv"
    with pytest.raises(InputError, match="misspelt"):
        run(app, files, settings)


@cases(
    time_zone=Case(
        "avian",
        {"a.csv": TRACKS.drop(columns="timestamp").assign(**{"time (UTC)": LOCAL_TIMES})},
        {"time_zone": "+02:00"},
    ),
    columns_of_tracks=Case(
        "avian",
        {"a.csv": TRACKS.assign(e=TRACKS["lon"], n=TRACKS["lat"], lon=16, lat=-19)},
        {"x_column": "e", "y_column": "n", "crs": "EPSG:4326"},
    ),
    id_column=Case(
        "divides",
        {"a.csv": renamed(BASINS, divide_id="label").assign(divide_id="cat-1")},
        {"id_column": "label"},
    ),
    units=Case(
        "calibrate",
        {"a.csv": BORE.set_axis(["date", "head (ft)", "rain_in", "pet (cm)", "pump_gpm"], axis=1)},
        {"head_unit": "m", "rain_unit": "mm", "evaporation_unit": "mm", "pumping_unit": "m3/d"},
    ),
    columns_of_a_bore=Case(
        "calibrate",
        {
            "a.csv": BORE.assign(
                day_read=BORE["date"], date="2000-01-01", gauge=BORE["rain"], rain=1
            )
        },
        {"time_column": "day_read", "rain_column": "gauge"},
    ),
)
def test_1_a_setting_overrules_the_file(run, case):
    check(run, case)


@pytest.mark.parametrize("app", CLEAN)
def test_1_a_declaration_for_a_misspelt_file_stops_the_run(run, app):
    own = '[[format]]\nmissing = "-9"\n[[format]]\nfiles = "*.csv"\nmissing = "-7"\n'
    own += '[[format]]\nfiles = "misspelt.csv"\nmissing = "-8"\n'
    with pytest.raises(InputError, match=r"number 3.*fits no input"):
        run(app, {"a.csv": CLEAN[app], "own.toml": own}, {"format": "own.toml"})


@cases(
    a_bird_that_shares_its_places=Case(
        "avian",
        {"a.csv": pd.concat([ONE_BIRD, ONE_BIRD.assign(track_id="twin")])},
        clean=pd.concat([ONE_BIRD, ONE_BIRD.assign(track_id="twin")]),
    ),
    a_divide_as_large_as_the_rest=Case(
        "divides",
        {"a.csv": (large := pd.concat([BASINS, BASINS.sum().to_frame().T.assign(divide_id="x")]))},
        clean=large.astype(BASINS.dtypes),
    ),
    a_file_named_after_a_river=Case(
        "calibrate",
        {
            "swan_river_bore.csv": renamed(HEADS, head="water_level"),
            "b.csv": BORE.drop(columns="head"),
        },
    ),
)
def test_2_values_and_words_of_a_file_name_choose_nothing(run, case):
    check(run, case)


@cases(
    a_file_without_fixes=Case(
        "avian", {"a.csv": TRACKS, "notes.csv": "bird,mass\nsim01,5.4\n"}, stop="notes.csv"
    ),
    a_file_of_other_divides=Case(
        "divides",
        {"a.csv": BASINS, "notes.csv": "remark,author\nchecked,office\nsent,office\n"},
        stop="notes.csv",
    ),
    a_series_without_a_role=Case(
        "calibrate",
        {"a.csv": UNPUMPED, "field.csv": renamed(PUMPING, pumping="Eastfield")},
        {"structure": "auto"},
        "field.csv",
    ),
    a_series_that_the_structure_lacks=Case(
        "calibrate", {"a.csv": UNPUMPED, "b.csv": PUMPING}, {"structure": "linear"}, "b.csv"
    ),
)
def test_3_a_file_that_would_not_be_used_stops_the_run(run, case):
    with pytest.raises(InputError, match=case.stop):
        run(case.app, case.files, case.settings)


GROUPED = BASINS.iloc[:, :3].map(lambda x: f"{40 * x:,.0f}".replace(",", "."))
NAMELESS = ONE_BIRD.drop(columns="track_id")


@cases(
    consecutive_files=Case(
        "avian",
        {"week1.csv": NAMELESS[:40], "week2.csv": NAMELESS[40:]},
        stop="track_column.* to none",
        advised={"track_column": "none"},
        clean=ONE_BIRD,
    ),
    distant_fixes_at_one_time=Case(
        "avian",
        {"a.csv": renamed(TRACKS, track_id="who").assign(timestamp=LOCAL_TIMES.dt.floor("h"))},
        stop="track_column",
        advised={"track_column": "who"},
        clean=TRACKS.assign(timestamp=LOCAL_TIMES.dt.floor("h")),
    ),
    thousands_or_decimals=Case(
        "divides",
        {"a.csv": GROUPED.assign(divide_id=BASINS["divide_id"]).to_csv(sep=";", index=False)},
        stop="decimal_mark",
        advised={"decimal_mark": "comma"},
    ),
    monthly_pumping=Case(
        "calibrate",
        {"a.csv": UNPUMPED, "b.csv": MONTHLY},
        stop="pumping_unit",
        advised={"pumping_unit": "m3"},
    ),
)
def test_4_an_assumption_that_would_change_the_answer_is_a_stop(run, case):
    check(run, case)


@cases(
    no_time=Case(
        "avian",
        {"a.csv": renamed(TRACKS, timestamp="when")},
        stop="time_column",
        advised={"time_column": "when"},
    ),
    a_word_among_numbers=Case(
        "divides",
        {"a.csv": BASINS.assign(clay=["lost", *BASINS["clay"][1:]])},
        stop="'lost'.*missing_values",
        advised={"missing_values": "lost"},
        clean=BASINS.assign(clay=[np.nan, *BASINS["clay"][1:]]),
    ),
    an_unknown_pump=Case(
        "calibrate",
        {"a.csv": UNPUMPED, "field.csv": renamed(PUMPING, pumping="Eastfield")},
        stop="pumping_column",
        advised={"pumping_column": "Eastfield"},
    ),
    no_header=Case(
        "calibrate",
        {
            "a.csv": BORE.to_csv(index=False, header=False),
            "own.toml": f"columns = {json.dumps(list(BORE))}",
        },
        {"format": "own.toml"},
    ),
)
def test_5_following_a_stops_advice_gives_the_right_answer(run, case):
    check(run, case)


def untidy(table):
    """A wordy title, repeated and nameless columns, last cells left off, and a footer."""
    header, *rows = table.to_csv(index=False).splitlines()
    title = ",".join(
        ["Survey", "of", "the", "spring", "season", "by", "our", "team"][: len(table.T) + 3]
    )
    rows = [row + ",fine,wet day,ok" * (number % 9 == 0) for number, row in enumerate(rows)]
    return "\n".join([title, f"{header},Notes,Notes,", *rows, "", "Source: our own field books"])


@cases(**{app: Case(app, {"a.csv": untidy(table)}) for app, table in CLEAN.items()})
def test_6_what_has_no_role_never_stops_a_run(run, case):
    check(run, case)
