"""Saved models: applying one, cutting one anew, and files that are not one."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from data.simulate_divides import in_version_22, simulate_divides
from fieldsteps import InputError, cluster_divides
from fieldsteps.divides import method
from fieldsteps.divides.saved.model import load_model, model_bytes

RESULTS = ["cluster", "bmu_x", "bmu_y"]


@pytest.fixture(scope="module")
def save(tmp_path_factory, clustering_of):
    def save(outcome):
        path = tmp_path_factory.mktemp("saved") / "model.npz"
        path.write_bytes(model_bytes(clustering_of(outcome).model))
        return path

    return save


@pytest.fixture(scope="module")
def region():
    return in_version_22(simulate_divides(1500, seed=5)[0])


@pytest.fixture(scope="module")
def trained(run, region):
    return run(region[:1000], clusters=6)


@pytest.fixture(scope="module")
def model(save, trained):
    return save(trained)


def altered(model, tmp_path, **changes):
    """A copy of a model with other arrays or header fields."""
    arrays = dict(np.load(model))
    header = json.loads(arrays["header"].tobytes())
    for name, value in changes.items():
        (arrays if name in arrays else header)[name] = value
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    np.savez(tmp_path / "altered.npz", **arrays)
    return tmp_path / "altered.npz"


@pytest.mark.parametrize("algorithm", ["kmeans", "birch", "gmm"])
def test_a_model_reproduces_its_own_labels_without_training(
    run, save, table, algorithm, monkeypatch
):
    first = run(table, algorithm=algorithm, clusters=9)
    settings = {"model": save(first)}
    monkeypatch.delattr(method, "train_map")
    for rows in [table, table[::-7], table[:1]]:
        again = cluster_divides(rows, settings)
        pd.testing.assert_frame_equal(again[RESULTS], first.frame.loc[rows.index, RESULTS])
        assert not again.unfamiliar.any()


def test_columns_may_be_reordered_respelt_and_saved_as_text(model, trained, region):
    other = (
        region[:1000]
        .iloc[:, ::-1]
        .astype(str)
        .rename(columns=lambda n: n.replace("=", ".").upper())
    )
    assert cluster_divides(other, {"model": model}).cluster.equals(trained.frame.cluster)


def test_new_divides_join_their_landscapes_cluster(model, region):
    result = cluster_divides(region, {"model": model})
    landscapes = simulate_divides(1500, seed=5)[1]
    usual = result.cluster[:1000].groupby(landscapes[:1000]).agg(lambda c: c.mode()[0])
    assert (result.cluster[1000:] == usual[landscapes[1000:]].array).mean() > 0.95
    assert result.unfamiliar[1000:].mean() < 0.02


def test_divides_unlike_the_training_are_flagged(model, region):
    odd = region[:20].copy()
    odd.loc[0, "mean.elevation"] *= 100
    odd.loc[1, "mode.IVGTYP"] = 24
    # Each of these values was seen, but never together.
    means = region.filter(like="mean.").columns
    odd.loc[2, means] = np.where(
        np.arange(len(means)) % 2, region[means].min(), region[means].max()
    )
    result = cluster_divides(odd, {"model": model})
    assert result.index[result.unfamiliar].tolist() == [0, 1, 2]
    assert result.cluster.notna().all() and result.cluster_note[0] == "unlike training"


@pytest.mark.parametrize("change", [{"clusters": 11}, {"algorithm": "gmm"}, {"algorithm": "birch"}])
def test_cutting_anew_equals_training_anew(run, model, region, change):
    expected = run(region[:1000], **{"clusters": 6} | change).frame[RESULTS]
    for rows in [region[:1000], region[:30]]:
        recut = cluster_divides(rows, {"model": model, "max_clusters": 3} | change)
        pd.testing.assert_frame_equal(recut[RESULTS], expected[: len(rows)])


def test_a_large_map_is_cut_anew_on_all_its_rows(run, save):
    table = simulate_divides(11_000, contrast=0.5)[0]
    first, direct = (run(table, clusters=k, epochs=5, neurons=100) for k in (3, 7))
    recut = run(table, model=save(first), clusters=7, epochs=5)
    assert recut.frame.cluster.equals(direct.frame.cluster)
    assert "had no effect: epochs" in recut.warnings[-1]


def test_a_few_divides_get_a_report_and_the_same_model(model, region, tmp_path, artifact):
    cluster_divides(region[:1], {"model": model}, tmp_path)
    assert sorted(artifact(tmp_path, "profiles.csv").divides) == [0, 0, 0, 0, 0, 1]
    assert (tmp_path / "model.npz").read_bytes() == model.read_bytes()


def test_the_headline_counts_only_the_clusters_that_have_divides(run, model, region):
    headline = run(region[:1], model=model, clusters=None).headline
    assert headline.startswith("1 divide in 1 of the model's 6 clusters")


def test_missing_columns_are_named(model, region):
    with pytest.raises(InputError, match=r"missing 2 columns.*mean.mp, dist_4.twi"):
        cluster_divides(region.drop(columns=["mean.mp", "dist_4.twi"]), {"model": model})
    with pytest.raises(InputError, match="no rows"):
        cluster_divides(region[:0], {"model": model})


@given(st.floats(0.001, 0.9999), st.booleans())
def test_a_cut_or_corrupted_file_is_an_error_or_harmless(model, where, cut):
    content = bytearray(model.read_bytes())
    position = int(where * len(content))
    content[position] ^= 0x55
    path = model.with_name("spoilt.npz")
    path.write_bytes(content[:position] if cut else content)
    try:
        assert model_bytes(*load_model(path)) == model.read_bytes() and not cut
    except InputError as error:
        assert "spoilt.npz" in str(error) and "damaged" in str(error)


def test_foreign_files_are_refused(tmp_path):
    other = io.BytesIO()
    np.savez(other, weights=np.ones(3))
    for content in [b"", b'{"format": "other"}', b"\x80\x04K\x01.", other.getvalue()]:
        (tmp_path / "file").write_bytes(content)
        with pytest.raises(InputError, match=r"not the model\.npz of a divides run"):
            load_model(tmp_path / "file")
    with pytest.raises(InputError, match="no such file"):
        load_model(tmp_path / "absent.npz")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 4, "novelty": 1}, "newer format version 4"),
        ({"format": "something else"}, "not the model.npz of a divides run"),
        ({"encodings": [{"method": "number"}]}, "header is wrong"),
        ({"hits": np.array([{}], object)}, "allow_pickle=False"),
        ({"axes": np.ones((2, 20))}, "axes has the wrong type or shape"),
        ({"neuron_labels": np.full(169, 6, np.int32)}, "do not fit together"),
        ({"reach": np.full(169, np.nan, np.float32)}, "impossible numbers"),
    ],
)
def test_newer_and_unsound_models_are_refused(model, tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        load_model(altered(model, tmp_path, **change))
