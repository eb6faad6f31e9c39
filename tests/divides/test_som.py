"""The map and its search, against brute force."""

import os
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.stats import spearmanr
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from sklearn.utils.estimator_checks import check_estimator

from benchmarks import divides_peers as peers
from fieldsteps import InputError
from fieldsteps.divides import SelfOrganizingMap
from fieldsteps.divides.engine.best_match import match_exactly
from fieldsteps.divides.engine.som import grid_shape, principal_plane
from fieldsteps.divides.engine.somoclu import fit_with_somoclu, load_somoclu


@pytest.fixture(scope="module")
def cloud():
    spreads = np.geomspace(3, 0.3, 7)
    return (np.random.default_rng(0).normal(size=(6000, 7)) * spreads).astype(np.float32)


@pytest.fixture
def somoclu():
    try:
        return load_somoclu()
    except InputError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))


@given(
    st.integers(1, 23), st.integers(2, 23), st.integers(1, 25), st.integers(1, 200), st.integers(0)
)
def test_the_search_is_exact_for_any_map_and_any_hints(height, width, features, count, seed):
    random = np.random.default_rng(seed)
    # A random walk is smooth enough for tiles to be skipped, and folded enough to mislead.
    codebook = random.normal(size=(height, width, features)).cumsum(0).cumsum(1).astype("f4")
    neurons = codebook.reshape(-1, features)
    rows = (random.choice(neurons, count) + random.normal(size=(count, features))).astype("f4")
    hints = random.integers(len(neurons), size=count, dtype=np.int32)
    matches = match_exactly(rows, codebook, hints)
    units, *errors = peers.map_errors(rows, codebook)
    np.testing.assert_array_equal(matches.units, units)
    np.testing.assert_allclose(matches.errors(), errors, rtol=1e-5)
    second = np.sort(cdist(rows, neurons))[:, 1]
    np.testing.assert_allclose(matches.second_distances, second, rtol=1e-5)


def test_ties_do_not_depend_on_hints():
    random = np.random.default_rng(1)
    codebook = random.integers(3, size=(20, 20, 2)).astype("f4")
    rows = random.integers(3, size=(500, 2)).astype("f4")
    hints = random.integers(400, size=500, dtype=np.int32)
    units = match_exactly(rows, codebook, hints).units
    np.testing.assert_array_equal(units, match_exactly(rows, codebook).units)


def test_units_and_errors_after_fitting_are_exact(cloud):
    som = SelfOrganizingMap(18, 25).fit(cloud + 1000)
    units, *errors = peers.map_errors(cloud + 1000, som.codebook_)
    assert som.codebook_.shape == (18, 25, 7)
    np.testing.assert_array_equal(som.bmus_ @ [25, 1], units)
    np.testing.assert_array_equal(som.predict(cloud + 1000), som.bmus_)
    np.testing.assert_allclose(som.history_[-1, 1:], errors, rtol=1e-5)


def test_a_map_unfolds_over_a_square():
    points = np.random.default_rng(0).random((5000, 2)) * [1.2, 1]
    som = SelfOrganizingMap(20, 20).fit(points)
    assert som.topographic_error_ < 0.01
    assert abs(spearmanr(points[:, 0], som.bmus_[:, 1]).statistic) > 0.98
    # The mean distance to the centre of a square cell is 0.3826 of its side.
    assert som.quantization_error_ < 1.1 * 0.3826 * (1.2 / 400) ** 0.5


def test_a_chain_follows_a_line():
    som = SelfOrganizingMap(1, 30).fit(np.linspace(0, 1, 500)[:, None])
    assert abs(np.sign(np.diff(som.codebook_.ravel())).sum()) == 29


@pytest.mark.parametrize("epochs", [1, 2, 7, 500])
def test_the_epochs_asked_for_are_run(cloud, epochs):
    som = SelfOrganizingMap(20, 20, epochs=epochs).fit(cloud[:300])
    assert som.history_[:, 0].tolist() == list(range(1, epochs + 1))
    start = peers.map_errors(cloud[:300], principal_plane(cloud[:300], (20, 20)))[1]
    assert som.quantization_error_ < start


@pytest.mark.parametrize(
    "samples", [[[1, np.nan]], [[np.inf, 1]], [[1e300, 1]], [1, 2], np.empty((0, 3)), [["a"]]]
)
def test_bad_samples_are_refused(samples):
    with pytest.raises(InputError, match="X "):
        SelfOrganizingMap(3, 3).fit(samples)


def test_it_passes_scikit_learns_checks_of_an_estimator():
    check_estimator(SelfOrganizingMap(3, 4, epochs=5), on_skip=None)


def test_it_can_be_cloned_and_tuned_in_a_pipeline(cloud):
    rows = cloud[:300].astype(float)
    steps = make_pipeline(StandardScaler(), clone(SelfOrganizingMap(4, 5, seed=2)))
    alone = SelfOrganizingMap(4, 5, seed=2).fit(scale(rows))
    np.testing.assert_array_equal(steps.fit_transform(rows), alone.bmus_)
    search = GridSearchCV(steps, {"selforganizingmap__rows": [1, 6]}, cv=2).fit(rows)
    assert search.best_params_ == {"selforganizingmap__rows": 6}


def test_bad_sizes_are_refused(cloud):
    with pytest.raises(InputError, match="40,000 neurons"):
        SelfOrganizingMap(1000, 1000).fit(cloud)
    with pytest.raises(InputError, match=r"X has 3 features.* expecting 7"):
        SelfOrganizingMap(2, 2).fit(cloud[:20]).predict(cloud[:, :3])


@given(st.integers(10, 10_000_000), st.integers(4, 40_000))
def test_grids_are_large_enough_and_near_square(count, neurons):
    assert np.prod(grid_shape(count)) > 5 * count**0.5
    height, width = grid_shape(count, neurons)
    assert neurons <= height * width < neurons + height and width <= 2.5 * height


def test_conus_gets_ten_thousand_neurons():
    assert grid_shape(800_000) == grid_shape(50, 10_000) == (100, 100)


def test_real_divides_are_mapped_as_well_as_by_500_plain_epochs(reference):
    som = SelfOrganizingMap(100, 100).fit(peers.real_components(reference)[:100_000])
    assert som.quantization_error_ < 1.01 * 1.090
    assert som.topographic_error_ < 1.01 * 0.174


@pytest.mark.parametrize("epochs", [2, 3, 9])
def test_the_somoclu_engine_gives_what_somoclu_gives(somoclu, cloud, epochs):
    rows = cloud[:600]
    som = fit_with_somoclu(rows, (8, 11), epochs)
    peer = somoclu.Somoclu(11, 8, initialcodebook=principal_plane(rows, (8, 11)))
    peer.train(rows, epochs, radius0=4)
    np.testing.assert_allclose(som.codebook, peer.codebook, atol=1e-3, equal_nan=False)
    assert som.history[-1, 0] == epochs


def test_somoclu_finds_the_same_clusters(somoclu, run, table):
    other = run(table, som_engine="somoclu")
    assert other.result.results["epochs"] == 20
    assert other.frame.cluster.equals(run(table).frame.cluster)


def test_somoclu_is_not_asked_for_the_one_epoch_that_breaks_it(somoclu, run, table):
    with pytest.raises(InputError, match="at least 2"):
        run(table, som_engine="somoclu", epochs=1)


def test_a_missing_somoclu_says_how_to_install_it(monkeypatch, run, table):
    monkeypatch.setitem(sys.modules, "somoclu", None)
    with pytest.raises(InputError, match=r"not installed.*pip install"):
        run(table, som_engine="somoclu")


def test_a_missing_core_says_how_to_install_it(somoclu, monkeypatch, run, table):
    monkeypatch.delattr(somoclu.train, "wrap_train")
    with pytest.raises(InputError, match=r"compiled core.*pip install"):
        run(table, som_engine="somoclu")
