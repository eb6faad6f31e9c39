"""A daily run's folder survives kills, other runs and people, and loses nothing."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from itertools import count
from pathlib import Path

import pandas as pd
import pytest

from fieldsteps import InputError, cluster_avian, run
from fieldsteps.files.destinations import sole_writer
from fieldsteps.runners.batch.launch import THREAD_LIMITS
from fieldsteps.runners.command import main


def visits(*days, bird="a"):
    """Four fixes on each day, at a site of that day's own."""
    rows = [
        (bird, pd.Timestamp("2024-05-01") + pd.Timedelta(days=day, hours=hour), 16 + day / 20)
        for day in days
        for hour in range(4)
    ]
    fixes = pd.DataFrame(rows, columns=["track_id", "timestamp", "lon"])
    return fixes.assign(lat=-19.0, behav="SFeeding")


def command(out, fixes, continues=True):
    """The arguments of a run into ``out``. Its input is saved beside that folder."""
    table = out.with_name(f"from-{fixes['timestamp'].min():%j}.csv")
    fixes.to_csv(table, index=False)
    previous = ["--previous", out / "a/previous.parquet"] if continues else []
    return list(
        map(str, ["avian", table, "-o", out / "t.csv", "--artifacts", out / "a", *previous])
    )


def files(out):
    return {str(p.relative_to(out)): p.read_bytes() for p in out.rglob("*") if p.is_file()}


def kept(out):
    return {path.name: path.read_bytes() for path in out.glob("a/*.kept-*")}


def warnings(out):
    return " ".join(json.loads((out / "a/summary.json").read_bytes())["warnings"])


def sites(out):
    return pd.read_csv(out / "a/clusters.csv")["clust_id"].sort_values().tolist()


@pytest.fixture
def out(tmp_path):
    """The folder after a first run, on two sites."""
    assert main(command(tmp_path / "out", visits(0, 1), continues=False)) == 0
    return tmp_path / "out"


@pytest.fixture(scope="module")
def run_killed(tmp_path_factory):
    """Run the command in a process that is killed at a step, and say whether it came to that."""
    if not hasattr(os, "fork"):
        pytest.skip("needs fork")
    first = command(tmp_path_factory.mktemp("killable") / "out", visits(0), continues=False)
    with subprocess.Popen(
        [sys.executable, Path(__file__).with_name("killable.py"), *first],
        env=os.environ | dict.fromkeys(THREAD_LIMITS, "1"),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as server:

        def run(out, step, arguments):
            print(json.dumps([str(out), step, arguments]), file=server.stdin, flush=True)
            status = int(server.stdout.readline())
            assert status in (0, -signal.SIGKILL)
            return status != 0

        yield run


def restore(out, content):
    shutil.rmtree(out)
    for name, data in content.items():
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        (out / name).write_bytes(data)


@pytest.mark.parametrize("case", ["first run", "daily run", "edited file", "forgotten previous"])
def test_a_run_that_is_killed_at_any_step_can_be_repeated(out, run_killed, case):
    if case == "edited file":
        (out / "a/clusters.csv").write_text("my notes")
    before = {} if case == "first run" else files(out)
    today = command(out, visits(40), continues=case in ["daily run", "edited file"])
    restore(out, before)
    assert main(today) == 0
    once = files(out)
    assert main(today) == 0
    twice = files(out)

    for step in count(1):
        restore(out, before)
        if not run_killed(out, step, today):
            break
        left = files(out)
        assert all(left.get(name) in (before.get(name), once[name]) for name in once)
        assert main(today) == 0
        if left.get("a/previous.parquet") != once["a/previous.parquet"]:
            assert files(out) == once
        else:  # the killed run had written everything, and may not have told of the kept file
            unsaid = {"a/summary.json": b""}
            assert files(out) | unsaid == twice | unsaid
            assert all(left[name] == once[name] for name in once)
            assert files(out)["a/clusters.csv"] == once["a/clusters.csv"]
            # The repeat brings no newer fix, and says so before the same news.
            message = re.sub(rb"^No newer fix.*\s*", b"", files(out)["a/message.txt"])
            assert message == once["a/message.txt"]
    assert step > 2 * len(once)


def test_a_run_that_follows_a_kill_can_be_killed_at_any_step_too(out, run_killed):
    (out / "a/birds.csv").write_text("my notes")
    before, second, third = files(out), command(out, visits(2)), command(out, visits(3))
    for step in count(1):  # until some artifacts are new, and some old
        restore(out, before)
        assert run_killed(out, step, second)
        if (mixed := files(out))["a/birds.csv"] != b"my notes":
            break
    assert mixed["a/summary.json"] == before["a/summary.json"]

    for step in count(1):
        restore(out, mixed)
        if not run_killed(out, step, third):
            break
        is_told = not (out / "a/.fieldsteps-pending.json").exists()
        assert main(command(out, visits(3, 4))) == 0
        assert sites(out) == ["A.1", "A.2", "A.3", "A.4"]
        assert files(out).keys() == {*before, "a/birds.kept-1.csv"}
        assert kept(out) == {"birds.kept-1.csv": b"my notes"}
        assert is_told or "birds.kept-1.csv" in warnings(out)
    assert step > 2 * len(before)


def test_runs_at_once_wait_and_continue_each_other(out):
    commands = [command(out, visits(day, bird=bird)) for day, bird in [(2, "b"), (3, "c")]]
    with sole_writer(None, out / "a"):
        runs = [
            subprocess.Popen(
                [sys.executable, "-m", "fieldsteps", *arguments], stderr=subprocess.PIPE, text=True
            )
            for arguments in commands
        ]
        first_words = [run.stderr.readline() for run in runs]
    assert [run.communicate() and run.returncode for run in runs] == [0, 0]
    assert all("Waiting for it to finish" in words for words in first_words)
    assert sites(out) == ["A.1", "A.2", "A.3", "A.4"]
    assert not kept(out)
    assert not list(out.rglob(".*"))


def test_a_kept_file_is_named_on_the_terminal_and_in_the_summary_and_the_log(out, capsys, caplog):
    (out / "a/clusters.csv").write_text("my notes")
    assert main(command(out, visits(2))) == 0
    assert "kept as clusters.kept-1.csv" in capsys.readouterr().err
    assert "kept as clusters.kept-1.csv" in warnings(out)

    (out / "a/clusters.csv").write_text("more notes")
    cluster_avian(visits(3), {"previous": out / "a/previous.parquet"}, out / "a")
    assert "kept as clusters.kept-2.csv" in caplog.text
    assert "kept-1" not in warnings(out)
    assert kept(out) == {"clusters.kept-1.csv": b"my notes", "clusters.kept-2.csv": b"more notes"}


@pytest.mark.parametrize("summary", [None, b"", b"\0" * 512, b"[]", b'{"artifacts": [1]}'])
def test_a_folder_without_a_sound_summary_carries_on(out, summary):
    (out / "a/summary.json").unlink()
    if summary is not None:
        (out / "a/summary.json").write_bytes(summary)
    before = files(out / "a")
    assert main(command(out, visits(2))) == 0
    assert set(before.values()) <= set(files(out).values())
    once = kept(out)
    assert main(command(out, visits(3))) == 0
    assert sites(out) == ["A.1", "A.2", "A.3", "A.4"]
    assert kept(out) == once


OTHER_HISTORIES = {
    "later days": visits(2),
    "a day too few": visits(1, 2),
    "the first day": visits(0),
    "fewer fixes": visits(0, 1).drop([1, 5]),
    "another place": visits(0, 1).eval("lon = lon + 10"),
}


@pytest.mark.parametrize("fixes", OTHER_HISTORIES.values(), ids=OTHER_HISTORIES)
def test_history_that_a_run_does_not_have_is_kept(out, fixes):
    history = (out / "a/previous.parquet").read_bytes()
    assert main(command(out, fixes, continues=False)) == 0
    assert kept(out) == {"previous.kept-1.parquet": history}
    assert "history that this run does not have" in warnings(out)


def test_the_output_cannot_take_the_place_of_the_history(out):
    history = out / "a/previous.parquet"
    before = history.read_bytes()
    with pytest.raises(InputError, match="earlier runs' history"):
        run("avian", visits(2), previous=history, output=history)
    assert history.read_bytes() == before


@pytest.mark.parametrize("is_on_disk", [True, False])
def test_a_forecast_keeps_the_model_that_its_folder_had(tmp_path, repository, is_on_disk):
    bore, quick = repository / "data/bore.csv", {"max_evaluations": 1000}
    run("calibrate", bore, quick, structure="linear", artifacts=tmp_path / "a")
    fitted = (tmp_path / "a/model.json").read_bytes()
    other = run("calibrate", bore, quick, structure="soil", artifacts=tmp_path / "b")
    model = tmp_path / "b/model.json" if is_on_disk else other
    for _ in range(2):
        run("calibrate", bore, model=model, artifacts=tmp_path / "a")
        assert kept(tmp_path) == {"model.kept-1.json": fitted}


def test_a_chain_of_runs_is_kept_if_the_whole_archive_gives_other_ids(out):
    assert main(command(out, visits(3))) == 0
    history = (out / "a/previous.parquet").read_bytes()
    assert main(command(out, visits(0, 1, 2, 3), continues=False)) == 0
    assert kept(out) == {"previous.kept-1.parquet": history}


def test_history_since_an_outdated_previous_is_kept(out, tmp_path):
    outdated = shutil.copy(out / "a/previous.parquet", tmp_path)
    assert main(command(out, visits(2))) == 0
    history = (out / "a/previous.parquet").read_bytes()
    cluster_avian(visits(3), {"previous": outdated}, out / "a")
    assert kept(out) == {"previous.kept-1.parquet": history}


def test_the_history_of_fixes_without_a_bird_is_judged_too(tmp_path):
    for days, copies in [([0, 1], 0), ([0, 1], 0), ([2], 1)]:
        nameless = visits(*days).drop(columns="track_id")
        cluster_avian(nameless, {"behavsystem": False}, tmp_path / "a")
        assert len(kept(tmp_path)) == copies


def test_runs_that_have_the_whole_history_keep_no_copies(out, tmp_path):
    cluster_avian(visits(0, 1), {}, out / "a")
    cluster_avian(visits(0, 1, 2), {"d": 100, "clustercode": "B"}, out / "a")
    for day in [3, 3, 60, 120]:
        copy = shutil.copy(out / "a/previous.parquet", tmp_path)
        for previous in [out / "a/previous.parquet", copy]:
            settings = {"d": 100, "clustercode": "B", "previous": previous}
            cluster_avian(visits(day), settings, out / "a")
    assert len(sites(out)) == 6
    assert not kept(out)
