import json
import subprocess
import time

import pandas as pd

from fieldsteps.runners.command import main

GRIDS = {
    "avian": ("tracks.csv", {}, {"d": [200, 300, 400, 500]}),
    "divides": ("divides.gpkg", {}, {"clusters": [3, 4, 5, 6]}),
    "calibrate": ("bore.csv", {"structure": "soil"}, {"seed": [1, 2, 3, 4]}),
}


def docker(*arguments):
    return subprocess.check_output(["docker", *arguments], text=True)


def marks(results):
    """The jobs that are running now."""
    for path in results.glob(".state/running/*"):
        try:
            yield json.loads(path.read_text())
        except (OSError, ValueError):  # it has just ended, or is just starting
            continue


def kill_a_busy_worker(driver, results):
    """Once some jobs are finished, kill a container that is in the middle of another."""
    deadline = time.monotonic() + 240
    while driver.poll() is None and time.monotonic() < deadline:
        time.sleep(0.05)
        if len(list(results.glob(".state/finished/*"))) < 2:
            continue
        for mark in marks(results):
            docker("pause", mark["host"])  # a container's host name is its id
            if mark in marks(results):
                docker("kill", mark["host"])
                return mark
            docker("unpause", mark["host"])
    driver.kill()
    raise AssertionError(f"No worker was caught at work:\n{driver.communicate()[0]}")


def test_a_mixed_batch_survives_the_loss_of_a_worker(compose, finish, project, tmp_path):
    jobs, names = [], {}
    for app, (sample, settings, grid) in GRIDS.items():
        [(setting, values)] = grid.items()
        name = f"../out/mixed/{app}-{{{setting}}}"
        job = {"app": app, "inputs": [f"../data/{sample}"], "settings": settings, "grid": grid}
        jobs.append(job | {"output": f"{name}.parquet", "artifacts": name})
        names |= {f"{app}-{value}": (app, sample, settings | {setting: value}) for value in values}
    batch = {"results": "../out/results", "jobs": jobs}
    (project / "settings" / "mixed.json").write_text(json.dumps(batch))

    driver = compose("run", "--rm", "batch", "settings/mixed.json")
    lost = kill_a_busy_worker(driver, project / "out" / "results")
    finish(driver)

    assert docker("inspect", "--format", "{{.State.ExitCode}}", lost["host"]).strip() == "137"
    table = pd.read_csv(project / "out" / "results" / "results.csv")
    assert table["status"].tolist() == ["done"] * len(names)
    assert table["output"].is_unique
    out = project / "out" / "mixed"
    assert {path.name for path in out.iterdir()} == {*names, *(f"{n}.parquet" for n in names)}
    assert not list(out.rglob(".*"))
    for name, (app, sample, settings) in names.items():
        flags = [f"--{setting}={value}" for setting, value in settings.items()]
        alone = tmp_path / f"{name}.parquet"
        assert main([app, str(project / "data" / sample), "-o", str(alone), *flags]) == 0
        pd.testing.assert_frame_equal(
            pd.read_parquet(out / f"{name}.parquet"), pd.read_parquet(alone), atol=0.005
        )
        assert (out / name / "report.html").stat().st_uid == project.stat().st_uid


def test_the_sample_batch_runs_on_a_closed_network(
    compose, finish, project, docker_compose_project_name
):
    finish(compose("run", "--rm", "batch"))
    assert set(pd.read_csv(project / "out" / "batch" / "results.csv")["status"]) == {"done"}
    [network] = json.loads(docker("network", "inspect", f"{docker_compose_project_name}_cluster"))
    assert network["Internal"]
    members = json.loads(docker("inspect", *network["Containers"]))
    services = [member["Config"]["Labels"]["com.docker.compose.service"] for member in members]
    assert sorted(services) == ["scheduler", "worker", "worker"]
    for member in members:
        assert not member["HostConfig"]["PortBindings"]
        assert list(member["NetworkSettings"]["Networks"]) == [network["Name"]]
