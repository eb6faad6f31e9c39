"""Models saved by earlier releases, which every later release must open.

Never make the files in ``saved/`` again: a new format gets a new pair beside them. The table holds
simulated divides and the labels that the model gave them. Format 1 was trained on the first 40.
"""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fieldsteps import InputError, cluster_divides
from fieldsteps.divides.engine.forest import Trees
from fieldsteps.divides.saved.model import load_model, model_bytes

SAVED = Path(__file__).parent / "saved"
RESULTS = ["cluster", "bmu_x", "bmu_y", "unfamiliar"]


def test_format_1_gives_the_labels_that_it_gave():
    expected = pd.read_csv(SAVED / "simulated_divides_1.csv")
    result = cluster_divides(expected.drop(columns=RESULTS), {"model": SAVED / "model_1.npz"})
    assert result[RESULTS].to_dict("list") == expected[RESULTS].to_dict("list")


def test_format_1_can_be_cut_anew_and_reported(tmp_path):
    expected = pd.read_csv(SAVED / "simulated_divides_1.csv")
    result = cluster_divides(expected, {"model": SAVED / "model_1.npz", "clusters": 6}, tmp_path)
    assert result.cluster.nunique() == 6
    assert result.bmu_x.tolist() == expected.bmu_x.tolist()
    assert "cut anew" in (tmp_path / "report.html").read_text(encoding="utf-8")


# Format 2 has no trees, and they are now grown from other random numbers.
@pytest.mark.parametrize(("version", "tolerance"), [(2, 0.03), (3, 1e-4)])
def test_donors_give_the_estimates_that_they_gave(version, tolerance):
    expected = pd.read_csv(SAVED / f"simulated_divides_{version}.csv", dtype={"donor": str})
    given = expected.loc[:, :"cluster"].drop(columns="cluster")
    found = cluster_divides(given, {"model": SAVED / f"model_{version}.npz"})
    for name in ["cluster", "donor", "formulation", "is_aet_rootzone_estimate"]:
        assert found[name].dropna().tolist() == expected[name].dropna().tolist()
    for name in ["MFSNO_estimate", "MFSNO_upper"]:
        assert found[name].tolist() == pytest.approx(expected[name], rel=tolerance)


def test_saved_trees_are_not_grown_again(monkeypatch):
    monkeypatch.delattr(Trees, "grow")
    saved = SAVED / "model_3.npz"
    again = np.load(io.BytesIO(model_bytes(*load_model(saved))))
    assert np.array_equal(again["set_0/thresholds"], np.load(saved)["set_0/thresholds"])


@pytest.mark.parametrize(("name", "value"), [("children", 0), ("columns", 999), ("roots", -1)])
def test_trees_that_lead_nowhere_are_refused(tmp_path, name, value):
    arrays = dict(np.load(SAVED / "model_3.npz"))
    arrays[f"set_0/{name}"][1] = value
    np.savez(tmp_path / "model.npz", **arrays)
    with pytest.raises(InputError, match="donors do not fit together"):
        load_model(tmp_path / "model.npz")
