import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

from fieldsteps.runners.command import main

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="session")
def faulty_workers():
    """Variables that make workers misbehave on jobs with certain outputs; see faults.py."""
    faults = Path(__file__).with_name("faults.py")
    return {"DASK_DISTRIBUTED__WORKER__PRELOAD": json.dumps([str(faults)])}


@pytest.fixture(scope="session")
def wait_until():
    def wait(condition):
        deadline = time.monotonic() + 120
        while not (value := condition()):
            assert time.monotonic() < deadline, "waited too long"
            time.sleep(0.02)
        return value

    return wait


@pytest.fixture(scope="session")
def cluster(tmp_path_factory, faulty_workers, wait_until):
    """The flags for a scheduler with TLS and one worker, started with Dask's own commands."""
    folder = tmp_path_factory.mktemp("cluster")
    keys = distributed.Security.temporary()
    (folder / "cert.pem").write_text(keys.tls_client_cert)
    (folder / "key.pem").write_text(keys.tls_client_key)
    tls = ["--tls-ca-file", "cert.pem", "--tls-cert", "cert.pem", "--tls-key", "key.pem"]
    tls = [word if word[0] == "-" else str(folder / word) for word in tls]
    found = folder / "scheduler.json"
    common = [*tls, "--protocol", "tls", "--scheduler-file", found, "--host", "127.0.0.1"]
    common += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    environment = os.environ | faulty_workers
    environment.pop("FIELDSTEPS_THREADS", None)
    environment["DASK_DISTRIBUTED__WORKER__MULTIPROCESSING_METHOD"] = "forkserver"  # quick restarts
    with (folder / "log").open("w") as log:
        processes = [
            subprocess.Popen(
                [sys.executable, "-m", "dask", *role, *common], env=environment, stderr=log
            )
            for role in [["scheduler", "--port", "0"], ["worker", "--nthreads", "1"]]
        ]
    try:
        wait_until(lambda: found.exists() and found.read_text().endswith("}"))
        yield ["--scheduler", json.loads(found.read_text())["address"], *tls]
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.fixture
def project(tmp_path, repository):
    """A folder with tracks.csv in it, and ways to write its jobs and read their results."""
    shutil.copy(repository / "data/tracks.csv", tmp_path)

    def job(output, inputs="tracks.csv", app="avian", **rest):
        return {"app": app, "inputs": inputs, "output": output, **rest}

    def save(*jobs):
        (tmp_path / "jobs.json").write_text(json.dumps({"jobs": jobs}))
        return tmp_path / "jobs.json"

    def results():
        return pd.read_csv(tmp_path / "jobs-results/results.csv", dtype=str, keep_default_na=False)

    def statuses():
        return dict(results()[["output", "status"]].to_numpy())

    return SimpleNamespace(folder=tmp_path, job=job, save=save, results=results, statuses=statuses)


@pytest.fixture
def run(project, cluster):
    """Run jobs on the shared cluster, and give the exit status."""
    return lambda *jobs: main(["batch", str(project.save(*jobs)), *cluster])
