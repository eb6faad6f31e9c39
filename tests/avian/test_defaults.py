"""What a run does where a setting was left empty."""

import json

import numpy as np
import pandas as pd
import pytest

import fieldsteps
from fieldsteps import AvianSettings, InputError, cluster_avian
from fieldsteps.runners.command import main

STALL = "No newer fix since the previous run: the last is from 2024-05-03 03:00 UTC."


def test_a_guild_brings_its_own_values_and_a_setting_wins(visits):
    # Two stays 300 m apart, of which one is labelled as flight.
    fixes = visits(("a", 0, 0), ("a", 1, 300)).assign(behav=["SResting"] * 4 + ["STravelling"] * 4)

    def ids(**settings):
        return cluster_avian(fixes, settings)["clust_id"].fillna("")[[0, 4]].tolist()

    assert ids() == ["A.1", ""]
    assert ids(guild="carnivore") == ["A.1", "A.2"]
    assert ids(guild="carnivore", d=500) == ["A.1", "A.1"]
    assert ids(guild="carnivore", behavsystem=True) == ["A.1", ""]


def test_the_defaults_that_moveapps_sends_leave_the_guild_its_values(repository):
    spec = json.loads((repository / "appspec.json").read_text())["settings"]
    sent = {setting["id"]: setting.get("defaultValue") for setting in spec}
    for guild, expected in {"scavenger": (500, 175, True), "carnivore": (100, 35, False)}.items():
        settings = AvianSettings(**sent | {"guild": guild})
        assert (settings.d, settings.match_thresh, settings.behavsystem) == expected


def test_settings_that_are_given_another_guild_take_its_values(visits):
    outcome = fieldsteps.run("avian", visits(("a", 0, 0)), AvianSettings(d=80), guild="carnivore")
    used = outcome.summary["settings"]
    assert (used["d"], used["match_thresh"], used["motionless_hours"]) == (80, 35, 120)


def test_a_file_without_behaviour_has_it_inferred(tracks):
    raw = tracks.drop(columns="behav").assign(**{"ground-speed": tracks.index % 4})
    inferred = fieldsteps.run("avian", raw, infer_behaviour=True)
    plain = fieldsteps.run("avian", raw)
    pd.testing.assert_frame_equal(plain.frame, inferred.frame)
    assert plain.summary["settings"] == inferred.summary["settings"]
    assert any("no behav column" in warning for warning in plain.warnings)
    assert "behav" not in cluster_avian(raw, {"behavsystem": False})
    for settings in [{"infer_behaviour": False}, {"rules": "r-app"}]:
        with pytest.raises(InputError, match="no behav column"):
            cluster_avian(raw, settings)


def test_fixes_too_sparse_to_infer_from_are_not_silently_left_out(visits):
    nest = visits(*(("a", day, 0) for day in range(0, 20, 2)))[::4].drop(columns="behav")
    with pytest.raises(InputError, match=r"10 of 10 .* too sparse"):
        cluster_avian(nest)
    assert set(cluster_avian(nest, {"behavsystem": False})["clust_id"]) == {"A.1"}
    assert set(cluster_avian(nest, {"infer_behaviour": True})["behav"]) == {"Unknown"}
    assert set(cluster_avian(nest[:1])["behav"]) == {"Unknown"}


def test_inspect_foresees_that_the_fixes_are_too_sparse(visits, tmp_path, capsys):
    nest = visits(*(("a", day, 0) for day in range(0, 20, 2)))[::4].drop(columns="behav")
    nest.to_csv(path := tmp_path / "nest.csv", index=False)
    main(["inspect", "avian", str(path)])
    assert "sparse" in capsys.readouterr().out
    assert main(["inspect", "avian", str(path), "--no-behavsystem"]) == 0
    assert "sparse" not in capsys.readouterr().out


def test_imprecise_positions_of_a_sitting_bird_do_not_pass_for_flight():
    errors = np.random.default_rng(0).normal(0, 0.01, (2, 240))
    times = pd.date_range("2024-03-01", periods=240, freq="h", tz="UTC")
    nest = pd.DataFrame({"bird": "a", "time": times, "lon": 14 + errors[0], "lat": errors[1] - 19})
    with pytest.raises(InputError, match="too imprecise"):
        cluster_avian(nest)
    with pytest.raises(InputError, match="too imprecise"):
        cluster_avian(nest.assign(**{"ground-speed": 0.0}))
    assert cluster_avian(nest, {"behavsystem": False})["clust_id"].notna().mean() > 0.5
    flight = cluster_avian(nest.assign(**{"ground-speed": 10 + errors[0]}))
    assert set(flight["behav"]) == {"STravelling"}


def test_one_file_without_behaviour_among_others_has_it_inferred(visits):
    found = cluster_avian([visits(("a", 0, 0)), visits(("b", 0.4, 0)).drop(columns="behav")])
    assert found["behav"].tolist() == ["SFeeding"] * 4 + ["SResting"] * 4


@pytest.mark.parametrize("asked", [None, True])
def test_runs_go_on_inferring_for_the_saved_fixes_of_a_raw_file(visits, asked):
    flight = visits(("a", 0, 0)).drop(columns="behav").assign(**{"ground-speed": [9, 8, 9, 8]})
    run = fieldsteps.run("avian", flight, infer_behaviour=asked)
    run = fieldsteps.run("avian", flight[:0], previous=run)
    assert run.tables["clusters"].empty
    for day in [1, 2]:
        run = fieldsteps.run("avian", visits(("a", day, 5000)), previous=run)
        assert run.tables["clusters"]["fixes"].tolist() == [4 * day]
        assert not any("changed" in warning for warning in run.warnings)
    stopped = fieldsteps.run("avian", visits(("a", 3, 5000)), previous=run, infer_behaviour=False)
    assert stopped.summary["settings"]["infer_behaviour"] is False


@pytest.mark.parametrize("rows", [0, 8])
def test_a_continued_run_without_a_newer_fix_says_so_first(visits, rows):
    fixes = visits(("a", 0, 0), ("a", 2, 3000)).drop(columns="behav")
    first = fieldsteps.run("avian", fixes)
    second = fieldsteps.run("avian", fixes[:rows], previous=first)
    assert second.headline.startswith(STALL)
    assert second.files()["message.txt"].decode().startswith(STALL)
    assert not any("changed" in warning for warning in second.warnings)
    assert "newer" not in first.headline


def test_a_run_that_has_a_newer_fix_or_was_told_to_ignore_it_says_nothing(visits):
    fixes = visits(("a", 0, 0), ("a", 2, 3000), ("a", 4, 0))
    for limit in [{"clusterend": "2024-05-04"}, {"as_of": "2024-05-04"}]:
        first = fieldsteps.run("avian", fixes, limit)
        assert "newer" not in fieldsteps.run("avian", fixes, limit, previous=first).headline
        assert "newer" not in fieldsteps.run("avian", fixes, previous=first).headline
