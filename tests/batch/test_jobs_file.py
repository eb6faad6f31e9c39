"""What is decided before any cluster starts."""

import re
import unicodedata

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from fieldsteps import InputError
from fieldsteps.runners.batch import command
from fieldsteps.runners.batch.jobs import read_batch
from fieldsteps.runners.batch.names import file_names
from fieldsteps.runners.batch.plan import Plan
from fieldsteps.runners.command import main


def plan_of(project, *jobs):
    return Plan(read_batch(project.save(*jobs)))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"app": "avain"}, "no app 'avain'. Did you mean avian"),
        ({"groupby": "bird"}, "Did you mean group_by"),
        ({"inputs": []}, '"inputs" is []'),
        ({"output": None}, '"output" is missing'),
        ({"output": "a.xlsx"}, "end its name in .csv"),
        ({"output": "a\0.csv"}, "must be a name"),
        ({"output": "jobs-results/results.csv"}, "the batch's own"),
        ({"output": "tracks.csv"}, "cycle"),
        ({"settings": {"clusterwindoww": 3}}, "Did you mean clusterwindow"),
        ({"settings": [1]}, "must be an object"),
        ({"settings": "absent.json"}, "Cannot read"),
        ({"grid": {"d": 250}}, "a list of values"),
        ({"grid": {"d": [250, 250]}}, "same value twice"),
        ({"grid": {"d": [250, -1]}}, "Setting d is -1"),
        ({"grid": {"clusterwindow": [7, 2], "clusterstep": [1, 3]}}, "larger than clusterwindow"),
        ({"grid": {"d": [1]}, "output": "{dd}.csv"}, "no placeholder 'dd'"),
        ({"group_by": "bird", "inputs": "{group}.csv"}, "one must list the groups"),
        (
            {"grid": {name: list(range(1, 1001)) for name in ["d", "match_thresh", "clusterstep"]}},
            "1,000 × 1,000 × 1,000, the batch is over the limit of 100,000",
        ),
    ],
)
def test_a_mistake_is_refused_with_its_job(project, changes, words):
    with pytest.raises(InputError, match=re.escape(words)) as refusal:
        plan_of(project, project.job("fine.csv"), project.job("a.csv") | changes)
    assert "job 2" in str(refusal.value).lower()


def test_every_entry_is_checked_before_any_job_starts(project, capsys):
    wrong = [project.job(f"{n}.csv", settings={"d": -n}) for n in [1, 2]]
    assert main(["batch", str(project.save(project.job("fine.csv"), *wrong))]) == 2
    assert re.findall(r"Job \d", capsys.readouterr().err) == ["Job 2", "Job 3"]
    assert sorted(path.name for path in project.folder.iterdir()) == ["jobs.json", "tracks.csv"]


def test_two_jobs_may_not_share_an_output_or_artifacts(project):
    (project.folder / "out").mkdir()
    (project.folder / "link").symlink_to("out")
    job = project.job
    for pair in [
        [job("out/a.csv"), job("link/../link/a.csv")],
        [job("a.csv", artifacts="out"), job("b.csv", artifacts="out/")],
        [job("{d}.csv", grid={"d": [1, 2]}), job("2.csv")],
    ]:
        with pytest.raises(InputError, match="Jobs 1 and 2 would both write"):
            plan_of(project, *pair)


def test_a_cycle_is_refused_even_through_a_setting(project):
    first = project.job("a.csv", settings={"previous": "b/previous.parquet"})
    with pytest.raises(InputError, match=r"cycle.*job 1 \(a.csv\) → job 2 \(b.csv\)"):
        plan_of(project, first, project.job("b.csv", "a.csv", artifacts="b"))


def test_paths_get_whatever_varies(project):
    grid = {"d": [250, 500], "rules": ["r-app"]}
    plan = plan_of(project, project.job("out/{rules}.csv.gz", artifacts="art", grid=grid))
    assert [(plan.batch.label(j.output), plan.batch.label(j.artifacts)) for j in plan.jobs] == [
        ("out/r-app-d=250.csv.gz", "art/d=250-rules=r-app"),
        ("out/r-app-d=500.csv.gz", "art/d=500-rules=r-app"),
    ]


def test_files_in_a_settings_file_are_relative_to_it(project):
    (project.folder / "saved").mkdir()
    (project.folder / "saved/avian.json").write_text('{"d": 300, "previous": "last.csv"}')
    [job] = plan_of(project, project.job("a.csv", settings="saved/avian.json")).jobs
    assert job.settings == {"d": 300}
    assert job.files == {"previous": str(project.folder.resolve() / "saved/last.csv")}


@given(st.lists(st.text() | st.text("aAé/\\._ "), unique=True))
@example(["B1", "b1", "B/1", "B_1", "", ".", "..", "CON", "nul.txt", "𝐁" * 300, "é", "e\u0301"])
def test_any_values_get_safe_and_distinct_file_names(values):
    names = file_names(values)
    assert len({unicodedata.normalize("NFD", name).casefold() for name in names}) == len(values)
    for name in names:
        assert not re.search(r'[\x00-\x20<>:"/\\|?*]|^\.|\.$|^$', name)
        assert name.split(".")[0].upper() not in {"CON", "NUL"}
        assert len(name.encode()) < 200


def test_a_name_does_not_depend_on_its_neighbours():
    assert file_names(["B/1", "B_1", "B 1"]) == [*file_names(["B/1"]), "B_1", *file_names(["B 1"])]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--workers", "0"], "between 1 and"),
        (["--tls-cert", "me.pem"], "are for --scheduler"),
        (["--scheduler", "tcp://127.0.0.1:0", "--tls-cert", "me.pem"], "is not encrypted"),
        (["--scheduler", "tls://127.0.0.1:0"], "TLS needs --tls-ca-file"),
    ],
)
def test_flags_that_cannot_work_are_refused(project, capsys, flags, words):
    assert main(["batch", str(project.save(project.job("a.csv"))), *flags]) == 2
    assert words in capsys.readouterr().err


def test_without_dask_it_says_what_to_install(project, capsys, monkeypatch):
    monkeypatch.setattr(command, "find_spec", lambda name: None)
    assert main(["batch", str(project.save(project.job("a.csv")))]) == 2
    assert 'pip install "fieldsteps[batch]"' in capsys.readouterr().err
