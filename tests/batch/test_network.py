"""A network's bores are shared among the workers, and end in the network's own report."""

import json
import re

import pandas as pd
import pytest

import fieldsteps
from data.simulate_network import simulate_network
from fieldsteps import InputError
from fieldsteps.runners.batch.parts import Parcel

QUICK = {"structure": "linear+theis", "max_evaluations": 1000}
INPUTS = ["heads.csv", "weather.csv"]


@pytest.fixture
def network(project, monkeypatch):
    heads, weather, locations = simulate_network(bores=3, years=8)
    heads = heads.astype({"head": object})
    heads.loc[len(heads) - 1, "head"] = "oops"
    monkeypatch.chdir(project.folder)
    for stem, table in {"heads": heads, "weather": weather, "locations": locations}.items():
        table.to_csv(f"{stem}.csv", index=False)
    return QUICK | {"bore_column": "bore", "locations": "locations.csv"}


def test_a_batch_gives_the_commands_network_and_can_update_it(project, run, network):
    fit = project.job("fit.csv", INPUTS, "calibrate", settings=network, artifacts="fit")
    later = project.job("later.csv", INPUTS, "calibrate", settings={"model": "fit/model.parquet"})
    assert run(fit, later) == 0
    fieldsteps.run("calibrate", INPUTS, network, output="own.csv", artifacts="own")
    for name in ["{}.csv", "{}/bores.csv", "{}/bores.geojson", "{}/model.parquet"]:
        made, own = (project.folder / name.format(x) for x in ["fit", "own"])
        assert made.read_bytes() == own.read_bytes(), name
    assert "oops" in pd.read_csv("fit/bores.csv")["reason"][2]
    headline = json.loads((project.folder / "own/summary.json").read_text())["headline"]
    assert headline in (project.folder / "fit/report.html").read_text()
    assert project.results()["message"].tolist() == [headline] * 2
    assert run(fit, later) == 0
    assert set(project.statuses().values()) == {"skipped"}


def test_the_index_shows_each_jobs_verdict_with_the_poor_ones_first(project, run, network):
    heads = pd.read_csv("heads.csv").query("bore != 'B03'")
    is_mixed = heads["bore"] == "B02"
    heads.loc[is_mixed, "head"] = heads["head"][is_mixed].sample(frac=1, random_state=0).to_numpy()
    heads.to_csv("heads.csv", index=False)
    settings = QUICK | {"head_is_depth": False}
    assert (
        run(project.job("{bore}.csv", INPUTS, "calibrate", settings=settings, group_by="bore")) == 0
    )
    page = (project.folder / "jobs-results/index.html").read_text()
    poor, other = re.findall(r'class="tag verdict (\w+)">(\w+)<', page)
    assert poor == ("alert", "poor") != other
    assert page.count("cross-validated") >= 2


def test_a_parcel_that_was_replaced_is_not_unpickled(tmp_path):
    parcel, other = (Parcel.of(value, tmp_path) for value in "ab")
    assert parcel.open() == "a"
    other.path.replace(parcel.path)
    with pytest.raises(InputError, match="was changed"):
        parcel.open()
