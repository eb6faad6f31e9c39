"""Batches on a scheduler with TLS, which these tests share."""

import json
import re
import shutil
from html import unescape
from urllib.parse import unquote

import dask
import geopandas
import pandas as pd
import pytest
from distributed import Security

from data.simulate_bore import simulate_bore
from fieldsteps.runners.batch import plan, tasks
from fieldsteps.runners.batch.jobs import read_batch
from fieldsteps.runners.batch.ledger import Ledger
from fieldsteps.runners.command import main
from tests.divides.test_ngen import NUMBERS, realization, write_fabric


def alone(project, app, inputs, *flags, output="alone.csv"):
    """The output of the app's own command."""
    paths = [str(project.folder / name) for name in inputs]
    assert main([app, *paths, "-o", str(project.folder / output), *flags]) == 0
    return project.folder / output


def test_a_grid_equals_single_runs(project, run):
    assert run(project.job("{d}.csv", grid={"d": [60, 500]}, settings={"clustercode": "K"})) == 0
    table = project.results()
    for row in table.itertuples():
        single = alone(project, "avian", ["tracks.csv"], "--d", row.grid_d, "--clustercode", "K")
        assert (project.folder / row.output).read_bytes() == single.read_bytes()
        assert int(row.clusters) == pd.read_csv(single)["clust_id"].nunique()
    assert table["clusters"].nunique() == 2


def test_bores_share_forcing_and_forecast_from_their_own_models(project, run):
    folder, bore = project.folder, simulate_bore(years=4)
    heads = bore[["date", "head"]].dropna()
    bores = [heads.assign(bore="007"), heads.assign(bore="B/2", head=heads["head"] + 5)]
    bores.append(heads[:3].assign(bore="short"))
    pd.concat(bores).sort_values("date").to_csv(folder / "heads.csv", index=False)
    bore.drop(columns="head").to_csv(folder / "weather.csv", index=False)
    common = {"inputs": ["heads.csv", "weather.csv"], "app": "calibrate", "group_by": "Bore"}
    again = project.job("again/{group}.csv", settings={"model": "fit/{group}/model.json"}, **common)
    fit = project.job("fit.csv", artifacts="fit", settings={"structure": "linear"}, **common)
    assert run(again, fit) == 1

    table = project.results().set_index(["job", "group"])
    assert table["status"].drop("short", level=1).eq("done").all()
    assert table["status"].xs("short", level=1).to_dict() == {"1": "blocked", "2": "failed"}
    bores[1].to_csv(folder / "one.csv", index=False)
    single = alone(project, "calibrate", ["one.csv", "weather.csv"], "--structure", "linear")
    assert (folder / table["output"]["2", "B/2"]).read_bytes() == single.read_bytes()
    simulated = pd.read_csv(folder / table["output"]["1", "B/2"])["head_sim"]
    assert simulated.tolist() == pytest.approx(pd.read_csv(single)["head_sim"].tolist())


def test_bores_share_a_table_of_pumped_bores_under_the_same_header(project, run):
    folder, bore = project.folder, simulate_bore(years=4)
    pd.concat([bore.assign(bore=name) for name in "AB"]).to_csv(folder / "bores.csv", index=False)
    north = bore[["date"]].assign(bore="north", pumping=bore["date"].dt.month * 50)
    south = bore[["date"]].assign(bore="south", pumping=bore["date"].dt.day * 20)
    pd.concat([north, south]).to_csv(folder / "pumps.csv", index=False)
    settings = {"structure": "soil+hantush", "max_evaluations": 1000}
    inputs = ["pumps.csv", "bores.csv"]
    assert run(project.job("fit.csv", inputs, "calibrate", group_by="bore", settings=settings)) == 0
    table = project.results()
    assert table["group"].tolist() == ["A", "B"]
    assert table[["drawdown_upper", "response_time", "recharge"]].notna().all(axis=None)


def test_a_table_of_pumps_that_names_some_of_the_bores_is_not_split_unasked(project, run):
    folder, bore = project.folder, simulate_bore(years=4)
    pd.concat([bore.assign(bore=name) for name in "AB"]).to_csv(folder / "bores.csv", index=False)
    rates = {"A": bore["date"].dt.month * 50, "south": bore["date"].dt.day * 20}
    pumps = pd.concat(bore[["date"]].assign(bore=name, pumping=rates[name]) for name in rates)
    pumps.to_csv(folder / "pumps.csv", index=False)
    settings = {"structure": "linear+theis", "max_evaluations": 1000}
    job = project.job("fit.csv", ["pumps.csv", "bores.csv"], "calibrate", group_by="bore")
    assert run(job | {"settings": settings}) == 1
    assert 'put pump = "bore"' in project.results()["message"][0]
    (folder / "own.toml").write_text('files = "pumps.csv"\npump = "bore"')
    assert run(job | {"settings": settings | {"format": "own.toml"}}) == 0
    assert project.results()["group"].tolist() == ["A", "B"]
    assert project.results()["drawdown_upper"].notna().all()


def test_groups_of_a_hydrofabric_keep_their_polygons(project, run, repository):
    shutil.copy(repository / "data/divides.gpkg", project.folder)
    whole = geopandas.read_file(project.folder / "divides.gpkg", layer="divides")
    halves = whole[["divide_id"]].assign(half=["east", "west"] * (len(whole) // 2))
    halves.to_csv(project.folder / "halves.csv", index=False)
    inputs = ["divides.gpkg", "halves.csv"]
    assert run(project.job("{half}.gpkg", inputs, "divides", group_by="half")) == 0
    west = geopandas.read_file(project.folder / "west.gpkg")
    assert west.crs == whole.crs
    assert west.geometry.tolist() == whole.geometry[1::2].tolist()
    assert west["cluster"].nunique() > 1


def test_any_group_value_is_kept_and_stays_text(project, run):
    values = ["../up", "B1", "b1", "<script>alert(1)</script>", "=SUM(A1)", "", "007", "NA", "a#?%"]
    tracks = pd.read_csv(project.folder / "tracks.csv")[:90]
    tracks.assign(study=values * 10).to_csv(project.folder / "tracks.csv", index=False)
    assert run(project.job("out/{group}.csv", group_by="study")) == 0

    table = project.results()
    assert table["group"].tolist() == [value.replace("=", "'=") for value in values]
    outputs = [project.folder / output for output in table["output"]]
    assert sorted(outputs) == sorted((project.folder / "out").iterdir())
    for value, output in zip(values, outputs, strict=True):
        assert pd.read_csv(output, dtype=str, na_filter=False)["study"].tolist() == [value] * 10
    page = (project.folder / "jobs-results/index.html").read_text()
    assert "<script" not in page
    assert "&lt;script&gt;alert(1)" in page


def test_groups_can_come_from_other_jobs_and_feed_them(project, run):
    job = project.job
    last = job("last/{group}.csv", "birds/sim02.csv", group_by="behav")
    birds = job("birds/{group}.csv", "birds/all.csv", group_by="track_id")
    assert run(last, birds, job("birds/all.csv")) == 0
    rows = pd.concat(map(pd.read_csv, (project.folder / "last").iterdir()))
    tracks = pd.read_csv(project.folder / "tracks.csv")
    assert sorted(rows["timestamp"]) == sorted(tracks.query("track_id == 'sim02'")["timestamp"])


def test_a_failure_blocks_only_what_depends_on_it(project, run):
    job = project.job
    shutil.copy(project.folder / "tracks.csv", project.folder / "stale.csv")
    jobs = [job("c.csv", "b.csv"), job("b.csv", "stale.csv"), job("stale.csv", "absent.csv")]
    jobs += [job("by/{group}.csv", group_by="bird"), job("d.csv", "by/sim01.csv"), job("bug.csv")]
    assert run(*jobs, job("fine.csv")) == 1
    table = project.results()
    expected = ["blocked", "blocked", "failed", "failed", "blocked", "failed", "done"]
    assert table["status"].tolist() == expected
    words = ["needs b.csv", "needs stale.csv", "absent.csv: there is no such file", "'bird'"]
    words += ["needs by/{group}.csv", "ZeroDivisionError('planted')", "clusters"]
    assert all(word in message for word, message in zip(words, table["message"], strict=True))


def test_a_bad_cell_in_a_group_is_traced_to_the_users_file(project, run):
    tracks = pd.read_csv(project.folder / "tracks.csv", dtype=str)
    tracks.loc[tracks.index[tracks["track_id"] == "sim03"][4], "lon"] = "east"
    tracks.to_csv(project.folder / "tracks.csv", index=False)
    assert run(project.job("out.csv", group_by="track_id")) == 1
    [message] = project.results().query("status == 'failed'")["message"]
    assert "of tracks.csv, data row 1,157," in message
    assert project.results()["status"].eq("done").sum() == 4


def test_a_bad_head_fails_one_bore_and_new_rows_redo_one_bore(project, run):
    folder, bore = project.folder, simulate_bore(years=4)
    bore.drop(columns="head").to_csv(folder / "weather.csv", index=False)
    heads = bore[["date", "head"]].dropna().astype(str)
    rows = [f"{name},{date},{head}\n" for date, head in heads.to_numpy() for name in "ABC"]
    rows[31] = rows[31].rpartition(",")[0] + ",dry\n"

    def statuses(rows, **settings):
        (folder / "heads.csv").write_text("".join(["bore,date,head,note\n", *rows]))
        inputs, settings = ["heads.csv", "weather.csv"], {"structure": "linear", **settings}
        run(project.job("{bore}.csv", inputs, "calibrate", group_by="bore", settings=settings))
        return project.results().set_index("group")["status"].to_dict()

    assert statuses(rows[3:]) == {"A": "done", "B": "failed", "C": "done"}
    assert "of heads.csv, data row 29, holds 'dry'" in project.results()["message"][1]
    assert statuses([rows[2], *rows[3:]]) == {"A": "skipped", "B": "failed", "C": "done"}
    [message] = project.results().query("status == 'failed'")["message"]
    assert "data row 30," in message
    assert "missing_values" in message
    assert set(statuses(rows, missing_values="dry").values()) == {"done"}


def test_a_group_takes_the_order_of_day_and_month_from_its_whole_file(project, run):
    folder, bore = project.folder, simulate_bore(years=8)
    heads = bore[["date", "head"]].dropna()
    bores = [heads.assign(bore="all"), heads[heads["date"].dt.day <= 12].assign(bore="early")]
    pd.concat(bores).to_csv(folder / "heads.csv", index=False, date_format="%d/%m/%Y")
    bores[1].to_csv(folder / "one.csv", index=False)
    for name in ["all", "early"]:
        bore.drop(columns="head").to_csv(folder / f"weather-{name}.csv", index=False)
    inputs = ["heads.csv", "weather-{bore}.csv"]
    settings = {"structure": "linear", "rain_column": "rain"}
    job = project.job("{bore}.csv", inputs, "calibrate", group_by="bore", settings=settings)
    assert run(job) == 0
    single = alone(project, "calibrate", ["one.csv", "weather-all.csv"], "--structure", "linear")
    assert (folder / "early.csv").read_bytes() == single.read_bytes()


def test_a_format_serves_a_batch_though_some_groups_are_not_in_its_file(project, run):
    folder, tracks = project.folder, pd.read_csv(project.folder / "tracks.csv", dtype=str)
    is_odd = tracks["track_id"] == "sim02"
    tracks[~is_odd].to_csv(folder / "usual.csv", index=False)
    tracks[is_odd].to_csv(folder / "odd.txt", index=False, header=False)
    format = 'files = "odd.*"\ncolumns = ["tag", "when", "lon", "lat", "behav"]\n'
    (folder / "odd.toml").write_text(format := format + 'bird = "tag"\ntime = "when"\n')
    inputs, settings = ["usual.csv", "odd.txt"], {"format": "odd.toml"}
    job = project.job("{group}.csv", inputs, group_by="track_id", settings=settings)
    assert run(job) == 0
    assert not project.results()["warnings"].str.contains("format").any()
    for name, fixes in tracks.groupby("track_id"):
        fixes.to_csv(folder / "one.csv", index=False)
        single = pd.read_csv(alone(project, "avian", ["one.csv"]))
        assert pd.read_csv(folder / f"{name}.csv")[single.columns].equals(single)

    assert run(job) == 0
    assert set(project.statuses().values()) == {"skipped"}
    (folder / "odd.toml").write_text(format + 'missing = "none given"\n')
    assert run(job) == 0
    assert set(project.statuses().values()) == {"done"}


def test_a_group_that_clashes_with_another_job_is_refused_before_any_runs(project, run, capsys):
    assert run(project.job("sim02.csv"), project.job("{group}.csv", group_by="track_id")) == 2
    assert "would both write sim02.csv" in capsys.readouterr().err
    assert not list(project.folder.glob("sim*"))


def test_too_many_groups_are_refused(project, run, capsys, monkeypatch):
    monkeypatch.setattr(plan, "MOST_JOBS", 4)
    assert run(project.job("out.csv", group_by="track_id")) == 2
    assert "5 groups of job 1, the batch is over the limit" in capsys.readouterr().err


def test_a_rerun_notices_a_change_in_a_folder_or_beside_a_shapefile(project, run):
    folder = project.folder
    write_fabric(folder / "fabric.gpkg")
    (folder / "calibrated").mkdir()

    def redone(b, name):
        for gauge in NUMBERS:
            (folder / f"calibrated/{gauge}.json").write_text(realization("CFE", CFE={"b": b}))
        points = geopandas.points_from_xy([13.81451], [-19.34302], crs=4326)
        geopandas.GeoDataFrame({"name": [name]}, geometry=points).to_file(folder / "sites.shp")
        divides = project.job("a.csv", "fabric.gpkg", "divides")
        avian = project.job("b.csv", settings={"known_sites": "sites.shp"})
        assert run(divides | {"settings": {"parameters": "calibrated"}}, avian) == 0
        return [*project.statuses().values()]

    assert redone(3.5, "cliff") == ["done", "done"]
    assert redone(3.5, "cliff") == ["skipped", "skipped"]
    assert redone(4.5, "roost") == ["done", "done"]


def test_a_rerun_redoes_only_what_changed(project, run):
    folder, job = project.folder, project.job
    shutil.copy(alone(project, "avian", ["tracks.csv"]), folder / "earlier.csv")
    jobs = [
        job("a.csv", artifacts="a"),
        job("after.csv", settings={"previous": "a/previous.parquet"}),
        job("own.csv", settings={"previous": "earlier.csv"}),
        job("{group}.csv", group_by="track_id"),
    ]

    def redone():
        assert run(*jobs) == 0
        return {output for output, status in project.statuses().items() if status == "done"}

    assert len(redone()) == 8
    first = project.results().drop(columns="status")
    (folder / "tracks.csv").touch()
    assert redone() == set()
    assert project.results().drop(columns="status").equals(first)

    (folder / "a/report.html").unlink()
    (folder / "sim01.csv").write_text("edited")
    alone(project, "avian", ["tracks.csv"], "--d", "60", output="earlier.csv")
    assert redone() == {"a.csv", "sim01.csv", "own.csv"}

    jobs[0]["settings"] = {"d": 60}
    assert redone() == {"a.csv", "after.csv"}

    with (folder / "tracks.csv").open("a") as tracks:
        tracks.write("sim04,2024-04-06T00:00:00Z,13.9,-19.1,SRoosting\n")
    assert redone() == {"a.csv", "after.csv", "own.csv", "sim04.csv"}

    # The page's links lead to the files.
    page = (folder / "jobs-results/index.html").read_text()
    links = [unquote(unescape(link)) for link in re.findall(r'<a href="(.*?)"', page)]
    assert "../a/report.html" in links
    assert all((folder / "jobs-results" / link).is_file() for link in links)


def test_a_job_may_continue_from_its_own_last_result(project, run):
    alone(project, "avian", ["tracks.csv"], output="daily.csv")
    daily = project.job("daily.csv", settings={"previous": "daily.csv", "clusterwindow": 3})
    for status in ["done", "skipped"]:
        assert run(daily) == 0
        assert project.statuses() == {"daily.csv": status}


def test_a_job_about_the_present_is_never_up_to_date(project, run):
    for _ in range(2):
        assert run(project.job("a.csv", settings={"as_of": "now"})) == 0
        assert project.results()["status"].tolist() == ["done"]


def test_another_version_does_not_mix_with_this_one(project, run, monkeypatch):
    assert run(project.job("a.csv")) == 0
    monkeypatch.setattr(tasks, "__version__", "99.0")
    assert run(project.job("a.csv")) == 1
    assert "Install the same version" in project.results()["message"][0]


def test_a_new_version_redoes_the_jobs(project, monkeypatch):
    [job] = read_batch(project.save(project.job("a.csv"))).jobs
    monkeypatch.setenv("FIELDSTEPS_THREADS", "1")  # or this process would be limited for good
    for number, (version, status) in enumerate([("1", "done"), ("1", "skipped"), ("2", "done")]):
        monkeypatch.setattr(tasks, "__version__", version)
        ledger = Ledger(project.folder / "state", run=str(number))
        ledger.prepare()
        assert tasks.run_task(tasks.WorkerTask(job, ledger, None)).status == status


def test_a_job_that_kills_workers_fails_alone(project, run):
    names = ["poison.csv", "unlucky.csv", "a.csv", "b.csv"]
    assert run(*map(project.job, names)) == 1
    assert project.statuses() == dict.fromkeys(names, "done") | {"poison.csv": "failed"}
    assert "worker died 3 times" in project.results()["message"][0]
    assert (project.folder / "poison.csv.deaths").read_text().count("died") == 3
    assert (project.folder / "unlucky.csv.deaths").read_text().count("died") == 1
    assert (project.folder / "unlucky.csv").read_bytes() == (project.folder / "a.csv").read_bytes()
    assert not list(project.folder.rglob(".unfinished-*"))


def test_a_job_has_one_thread(project, run):
    assert run(project.job("threads.csv")) == 0
    assert set(json.loads((project.folder / "threads.csv").read_text())) == {1}


def test_the_scheduler_refuses_another_certificate(project, cluster, capsys):
    stranger = Security.temporary()
    mine = project.folder / "mine.pem"
    mine.write_text(stranger.tls_client_cert + stranger.tls_client_key)
    flags = [*cluster, "--tls-cert", str(mine), "--tls-key", str(mine)]
    with dask.config.set({"distributed.comm.timeouts.connect": "0.5s"}):
        assert main(["batch", str(project.save(project.job("a.csv"))), *flags]) == 2
    assert "Cannot use the scheduler" in capsys.readouterr().err
    assert not (project.folder / "a.csv").exists()
