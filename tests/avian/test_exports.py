"""Simulated exports in ``exports/``. The expected values are those that each was made with."""

import re
from pathlib import Path

import pandas as pd
import pytest

from fieldsteps import InputError, run
from fieldsteps.runners.command import main

EXPORTS = Path(__file__).with_name("exports")
INFER = {"infer_behaviour": True}


def first_site(outcome):
    site = outcome.tables["clusters"].sort_values(["first_time", "lon"]).iloc[0]
    time = f"{site['first_time']:%Y-%m-%d %H:%M}"
    return site["bird_names"], site["fixes"], time, round(site["lon"], 2), round(site["lat"], 2)


@pytest.mark.parametrize(
    ("name", "birds", "site"),
    [
        ("animals_id.csv", 3, ("1", 72, "2024-06-01 00:00", 14.91, -18.92)),
        ("ctt.csv", 2, ("AB01", 18, "2024-06-01 00:00", 15, -19)),
        ("degree_signs.csv", 1, ("Ada", 12, "2024-05-10 06:00", 16, -19)),
        ("earthranger_march.csv", 2, ("C1; C2", 20, "2024-03-03 21:00", 16, -19)),
        ("ecotone.csv", 2, ("AB01", 18, "2024-06-01 00:00", 15, -19)),
        ("fastgps.csv", 1, ("SIM01", 10, "2024-03-14 00:00", 16, -19)),
        ("gps_plus.csv", 1, ("", 10, "2024-03-14 00:00", 16, -19)),
        ("hemispheres.csv", 1, ("Ada", 12, "2024-05-10 06:00", 16, -19)),
        ("lotek.csv", 1, ("", 10, "2024-03-14 00:00", 16, -19)),
        ("microwave_argos.txt", 1, ("", 16, "2024-06-01 00:00", 15, -19)),
        ("microwave_gsm.txt", 1, ("", 18, "2024-06-01 00:00", 15, -19)),
        ("raw_argos.csv", 1, ("100001", 10, "2024-03-14 01:00", 16, -19)),
        ("telonics.csv", 1, ("", 10, "2024-03-16 12:00", 16, -18.94)),
        ("zone_column.csv", 1, ("Ada", 12, "2024-05-10 04:00", 16, -19)),
    ],
)
def test_an_export_needs_no_settings(name, birds, site):
    outcome = run("avian", EXPORTS / name, INFER)
    assert (len(outcome.tables["birds"]), first_site(outcome)) == (birds, site)


@pytest.mark.parametrize(
    ("name", "reason", "rows"),
    [("telonics.csv", "not_deployed", 30), ("microwave_argos.txt", "without_position", 3)],
)
def test_rows_that_the_maker_marks_are_counted(name, reason, rows):
    assert run("avian", EXPORTS / name, INFER).summary["counts"][reason] == rows


def test_summer_time_under_one_offset_stops_only_where_it_could_matter():
    path = EXPORTS / "earthranger_summer_time.csv"
    with pytest.raises(InputError, match=r"Set time_zone .* Europe/Madrid, or to UTC.02:00"):
        run("avian", path, INFER)
    fixed = run("avian", path, INFER | {"time_zone": "UTC+02:00"})
    assert first_site(fixed)[2] == "2024-03-27 23:00"
    table = pd.read_csv(path)
    in_zambia = table.assign(lon=table["lon"] + 31, lat=table["lat"] - 55)
    assert first_site(run("avian", in_zambia, INFER))[2] == "2024-03-27 23:00"
    in_summer = table.replace({"^03/": "07/", "^04/": "08/"}, regex=True)
    assert first_site(run("avian", in_summer, INFER))[2] == "2024-07-27 23:00"


def test_a_named_zone_overrules_the_offset_in_a_header():
    settings = INFER | {"time_zone": "Europe/Madrid"}
    sites = run("avian", EXPORTS / "earthranger_summer_time.csv", settings).tables["clusters"]
    starts = sorted(sites["first_time"].dt.strftime("%m-%d %H"))
    assert starts == ["03-28 00", "03-29 00", "03-30 00", "03-31 00", "04-01 00"]


@pytest.mark.parametrize(
    ("pattern", "advice", "settings", "statuses", "site"),
    [
        (
            "two_longitudes.csv",
            "'longitude', 'lon' could each be the longitude, and they disagree. Set x_column and",
            {"x_column": "lon", "y_column": "lat"},
            ["moving"],
            ("v0", 7, "2024-06-01 00:00", 15, -19),
        ),
        (
            "ada_week*.csv",
            "Set track_column to none if all the files are of one bird",
            {"track_column": "none"},
            ["motionless"],
            ("", 4, "2024-05-01 06:00", 16, -19),
        ),
    ],
)
def test_following_a_stops_advice_gives_the_answer(pattern, advice, settings, statuses, site):
    paths = sorted(EXPORTS.glob(pattern))
    with pytest.raises(InputError, match=re.escape(advice)):
        run("avian", paths, INFER)
    outcome = run("avian", paths, INFER | settings)
    assert (outcome.tables["birds"]["status"].tolist(), first_site(outcome)) == (statuses, site)


def test_birds_in_a_column_of_unknown_name_are_not_lumped(tmp_path, capsys):
    path = tmp_path / "in.csv"
    path.write_text((EXPORTS / "animals_id.csv").read_text().replace("animals_id", "vogel"))
    with pytest.raises(InputError, match="Set track_column to the column that tells the birds"):
        run("avian", path, INFER)
    assert main(["inspect", "avian", str(path), "--infer-behaviour"]) == 0
    assert "one bird would be in two places" in capsys.readouterr().out
    birds = run("avian", path, INFER | {"track_column": "vogel"}).tables["birds"]
    assert birds["status"].tolist() == ["motionless", "moving", "moving"]


def test_swapped_known_sites_stop_the_run_until_a_format_turns_them(tracks, tmp_path):
    settings = {"known_sites": EXPORTS / "swapped_sites.csv"}
    with pytest.raises(InputError, match=r"swapped\..*give x and y in the setting format"):
        run("avian", tracks, settings)
    (tmp_path / "format.toml").write_text('files = "swapped_sites.csv"\nx = "lat"\ny = "lon"')
    sites = run("avian", tracks, settings | {"format": tmp_path / "format.toml"}).tables["clusters"]
    assert {"Main cliff", "River roost"} <= set(sites["known_site"])
