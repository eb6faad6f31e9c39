"""The engine of regionalization, against scikit-learn, finite differences and brute force."""

import warnings

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern

from fieldsteps.divides.engine import kriging
from fieldsteps.divides.engine.estimator import Estimator
from fieldsteps.divides.engine.forest import Forest, Trees
from fieldsteps.divides.engine.inverse import Inverse
from fieldsteps.divides.engine.kriging import Covariance, Kriging, Locations
from fieldsteps.divides.engine.scales import NumberScale


def catchments(count, seed=0, placed=True):
    random = np.random.default_rng(seed)
    features, places = random.normal(size=(count, 6)), random.uniform(0, 900, (count, 3))
    return Locations(features, places if placed else np.nan * places)


def targets_at(gauges, noise=0.1):
    smooth = np.c_[np.sin(gauges.features[:, 0]), np.tanh(gauges.features[:, 0] ** 2 - 1)]
    return smooth + np.random.default_rng(len(smooth)).normal(0, noise, smooth.shape)


def fitted(gauges, targets, families=None):
    families = np.arange(len(targets)) if families is None else families
    return Kriging.fit(gauges, targets, np.arange(6), families)


def estimator(gauges, values, kind="amount"):
    kinds = [kind] * values.shape[1]
    return Estimator(gauges, values, kinds, np.arange(6), np.arange(len(values)), seed=0)


def test_estimates_equal_those_of_scikit_learns_gaussian_process():
    gauges, others = catchments(80, placed=False), catchments(30, seed=1, placed=False)
    fit = fitted(gauges, targets_at(gauges))
    kernel = Matern(1 / fit.covariance.stretch, nu=0.5)
    peer = GaussianProcessRegressor(kernel, alpha=fit.covariance.sill - 1, optimizer=None)
    expected = peer.fit(gauges.features, targets_at(gauges)).predict(others.features)
    found = np.vstack([covariances @ fit.weights for _, covariances, _ in fit.covariances(others)])
    assert found == pytest.approx(expected, abs=1e-3)


def test_the_compiled_covariances_equal_the_plain_ones():
    gauges = catchments(50)
    gauges.places[:2] = np.nan
    fit = fitted(gauges, targets_at(gauges))
    ((_, found, _),) = fit.covariances(gauges)
    is_pair = ~np.eye(50, dtype=bool)
    assert found[is_pair] == pytest.approx(fit.covariance.among(gauges)[is_pair], abs=2e-5)


def test_the_forests_answer_from_scikit_learns_trees_is_scikit_learns():
    gauges, others = catchments(50), np.hstack(catchments(20, seed=1), dtype=np.float32)
    rows, targets = np.hstack(gauges, dtype=np.float32), targets_at(gauges)
    peer = ExtraTreesRegressor(40, max_features=0.3, min_samples_leaf=2, random_state=0)
    answers = []
    for nodes in (tree.tree_ for tree in peer.fit(rows, targets)):
        children = np.column_stack([nodes.children_left, nodes.children_right])
        children = np.where(children < 0, np.arange(len(children))[:, None], children)
        parts = (np.array(each, np.int32) for each in ([0], children, nodes.feature.clip(0)))
        trees = Trees(*parts, nodes.threshold.copy())
        answers.append(Forest.of(trees, rows, targets).estimate(others))
    assert np.mean(answers, axis=0) == pytest.approx(peer.predict(others), abs=1e-5)


def test_many_forests_converge_on_scikit_learns():
    gauges, others = catchments(50), np.hstack(catchments(20, seed=1), dtype=np.float32)
    rows, targets = np.hstack(gauges, dtype=np.float32), targets_at(gauges)
    rows[:, 1], others[:, 1] = rows[:, 1] > 0, others[:, 1] > 0
    peer = ExtraTreesRegressor(1000, max_features=0.3, min_samples_leaf=2, random_state=0)
    answers = np.array([tree.predict(others) for tree in peer.fit(rows, targets)])
    forests = [Forest.of(Trees.grow(rows, targets, seed), rows, targets) for seed in range(200)]
    found = np.mean([forest.estimate(others) for forest in forests], axis=0)
    # The differences, in standard errors of scikit-learn's mean, should be about 1.
    errors = (found - answers.mean(axis=0)) / answers.std(axis=0) * len(answers) ** 0.5
    assert np.sqrt(np.mean(errors**2)) < 1.5


def test_fitting_leaves_the_filters_of_warnings_alone(monkeypatch):
    # Fits run in threads, and the filters belong to the whole process.
    gauges = catchments(20)
    estimator(gauges, targets_at(gauges))
    with monkeypatch.context() as patch:
        patch.delattr(warnings, "catch_warnings")
        estimator(gauges, targets_at(gauges))


def test_the_likelihoods_slopes_match_finite_differences():
    gauges = catchments(40)
    targets = targets_at(gauges)
    targets[:3, 0] = np.nan
    apart = cdist(gauges.places, gauges.places) / 900
    blocks = [kriging._Block(gauges.features, apart, targets, kriging.gap_patterns(targets))]

    def misfit(logs):
        local, joint, noise, decay = np.exp(logs[6:])
        noise += kriging._LEAST_NOISE
        return kriging._misfit(Covariance(np.exp(logs[:6] / 2), decay, local, joint, noise), blocks)

    logs = np.random.default_rng(0).normal(-1, 0.5, 10)
    expected = approx_fprime(logs, lambda logs: misfit(logs)[0], 1e-6)
    assert np.concatenate(misfit(logs)[1:]) == pytest.approx(expected, abs=1e-3)


def test_leaving_out_a_family_in_closed_form_equals_solving_without_it():
    gauges, families = catchments(30), np.arange(30) // 3
    targets = targets_at(gauges)
    targets[[0, 7], 1] = np.nan
    fit = fitted(gauges, targets, families)
    matrix = fit.covariance.among(gauges)
    for gauge in [1, 8, 20]:
        rest = (families != families[gauge]) & ~np.isnan(targets[:, 1])
        expected = matrix[gauge, rest] @ np.linalg.solve(matrix[rest][:, rest], targets[rest, 1])
        assert fit.left_out[gauge, 1] == pytest.approx(expected)


@pytest.mark.parametrize("count", [120, 700])
def test_the_one_attribute_that_matters_is_found(count):
    stretch = fitted(catchments(count), targets_at(catchments(count))).covariance.stretch
    assert stretch[0] > 5 * stretch[1:].max()


def test_place_is_used_where_attributes_say_nothing():
    gauges, others = catchments(150), catchments(200, seed=1)
    found = estimator(gauges, np.sin(gauges.places[:, :1] / 200)).estimate(others)
    assert np.corrcoef(found.values[:, 0], np.sin(others.places[:, 0] / 200))[0, 1] > 0.95


@pytest.mark.parametrize("kind", ["amount", "rank"])
def test_ranges_hold_nine_in_ten_new_values(kind):
    gauges, others = catchments(300), catchments(2000, seed=1)
    found = estimator(gauges, targets_at(gauges, 0.3), kind).estimate(others)
    truth = targets_at(others, 0.3)
    assert 0.85 < ((found.lower <= truth) & (truth <= found.upper)).mean() < 0.95


def test_estimates_stay_within_the_donors_range_far_from_them():
    gauges = catchments(60)
    values = np.exp(2 * gauges.features[:, :1])
    found = estimator(gauges, values).estimate(Locations(9 * gauges.features, gauges.places))
    assert values.min() <= found.lower.min() <= found.upper.max() <= values.max()


def test_a_donor_within_reach_beats_a_more_similar_one_beyond_it():
    gauges = catchments(40)
    gauges.places[0] = 5000
    twin = Locations(gauges.features[:1], gauges.places[1:2] + 400)
    fit = estimator(gauges, gauges.features.sum(axis=1, keepdims=True))
    assert fit.estimate(twin).donors[0, 0] == 0
    assert 0 not in fit.estimate(twin, reach=1500).donors


def test_an_amount_that_spans_decades_goes_by_its_logarithm():
    even = np.linspace(1, 6, 50)
    assert NumberScale.fit(10**-even, "amount").name == "logarithm"
    assert NumberScale.fit(even, "amount").name == "linear"


def test_a_signature_goes_by_rank_unless_it_is_evenly_spread():
    even = np.linspace(1, 6, 50)
    assert NumberScale.fit(even**3, "rank").name == "ranks"
    assert NumberScale.fit(even, "rank").name == "linear"


def test_streams_that_never_run_dry_are_estimated_at_exactly_zero():
    gauges, others = catchments(200), catchments(200, seed=1)
    dry_days = gauges.features[:, :1].clip(0) ** 2
    found = estimator(gauges, dry_days, "rank").estimate(others).values[:, 0]
    assert (found[others.features[:, 0] < -0.5] == 0).all()
    assert (found[others.features[:, 0] > 0.7] > 0).all()


def test_the_inverse_for_part_of_the_gauges_is_that_of_their_own_matrix():
    random = np.random.default_rng(0)
    points, values = random.normal(size=(300, 3)), random.normal(size=(300, 2))
    matrix = np.exp(-cdist(points, points)) + 0.1 * np.eye(300)
    inverse = Inverse.of(matrix)
    for count in [300, 240, 200]:
        kept = np.sort(random.choice(len(matrix), count, replace=False))
        inverse, matrix, values = inverse.among(kept), matrix[np.ix_(kept, kept)], values[kept]
        expected = np.linalg.inv(matrix)
        np.testing.assert_allclose(inverse.block(np.arange(count)), expected, atol=1e-9)
        np.testing.assert_allclose(inverse.diagonal(), expected.diagonal())
        np.testing.assert_allclose(inverse.times(values), expected @ values, atol=1e-9)
        assert inverse.log_determinant == pytest.approx(np.linalg.slogdet(matrix)[1])
