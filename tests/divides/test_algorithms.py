"""The weighted algorithms and the scores, against scikit-learn, scipy and kneed."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kneed import KneeLocator
from scipy.cluster.hierarchy import fcluster, ward
from scipy.spatial.distance import cdist
from sklearn import metrics
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs
from sklearn.decomposition import PCA
from sklearn.mixture import GaussianMixture

from fieldsteps.divides.engine.birch import BirchTree
from fieldsteps.divides.engine.features import _principal_axes
from fieldsteps.divides.engine.kmeans import Points
from fieldsteps.divides.engine.mixture import fit_mixture
from fieldsteps.divides.engine.scores import agreement, elbow, score_table


@pytest.fixture
def random():
    return np.random.default_rng(0)


@given(st.integers(1, 70), st.integers(1, 40), st.integers(1, 23), st.integers(0))
def test_points_go_to_the_nearest_centre(count, clusters, features, seed):
    drawn = np.random.default_rng(seed).normal(size=(count + clusters, features)).astype("f4")
    found, distances = (
        Points(drawn[:count]).assign(drawn[count:]),
        cdist(drawn[:count], drawn[count:]),
    )
    np.testing.assert_array_equal(found.labels, distances.argmin(axis=1))
    assert found.inertia == pytest.approx((distances.min(axis=1) ** 2).sum(), rel=1e-5)


def test_weighted_kmeans_settles_where_scikit_learn_does(random):
    rows, weights = random.normal(size=(700, 5)).astype("f4"), random.integers(1, 50, 700)
    found = Points(rows, weights).settle(rows[:19], tolerance=0)
    peer = KMeans(19, init=rows[:19], n_init=1, tol=0).fit(rows, sample_weight=weights)
    np.testing.assert_allclose(found.centres, peer.cluster_centers_, atol=1e-4)


def test_an_empty_cluster_is_given_a_point(random):
    rows = random.normal(size=(50, 2)).astype("f4")
    found = Points(rows).settle(np.array([[0, 0], [99, 99], [0, 0]], "f4"))
    assert set(found.labels) == {0, 1, 2}


def test_birch_merges_as_ward_does_on_repeated_points(random):
    # So far apart that each point is a subcluster.
    rows, weights = random.normal(size=(60, 12)).astype("f4"), random.integers(1, 9, 60)
    tree, peer = BirchTree(Points(rows, weights), 60, random), ward(rows.repeat(weights, axis=0))
    for count in [2, 7, 30]:
        labels = tree.labels(count).repeat(weights)
        assert metrics.adjusted_rand_score(labels, fcluster(peer, count, "maxclust")) == 1


def test_the_mixture_is_scikit_learns_on_repeated_points(random):
    rows = make_blobs(
        600, centers=[[0, 0], [4, 0], [0, 7]], cluster_std=[0.4, 2, 1], random_state=0
    )
    points = Points(rows[0].astype("f4"), random.integers(1, 6, 600))
    start = points.settle(points.start(3, random)).labels
    labels, likelihood = fit_mixture(points, start, np.full(2, 1e-6, "f4"))
    repeated = points.rows.repeat(points.weights.astype(int), axis=0)
    peer = GaussianMixture(3, covariance_type="diag", random_state=0).fit(repeated)
    assert likelihood - np.log(2 * np.pi) == pytest.approx(peer.score(repeated), abs=2e-3)
    assert metrics.adjusted_rand_score(labels, peer.predict(points.rows)) > 0.98
    assert metrics.adjusted_rand_score(labels, start) < 0.9


@pytest.mark.parametrize(("count", "clusters"), [(3, 2), (12, 9), (40, 30), (600, 7)])
def test_the_scores_are_scikit_learns(random, count, clusters):
    # Some clusters are empty or have one point, and some points are repeated.
    rows = random.normal(size=(count, 4)).astype("f4")[random.integers(count, size=count)]
    labels, others = random.integers(clusters, size=(2, count), dtype="i4")
    labels[:3] = 0, 0, 1
    scores = score_table(rows, {clusters: labels}, count).iloc[0]
    for name in ["silhouette", "calinski_harabasz", "davies_bouldin"]:
        peer = getattr(metrics, f"{name}_score")(rows.astype(float), labels)
        assert scores[name] == pytest.approx(peer, abs=1e-6)
    for pair in [(labels, others), (labels, labels // 2), (0 * labels, 0 * labels)]:
        assert agreement(pair) == pytest.approx(metrics.adjusted_rand_score(*pair))


@pytest.mark.parametrize("shape", [(300, 12), (12, 300)])
def test_the_principal_axes_are_scikit_learns(random, shape):
    rows = random.gamma(2, size=shape)
    (variances, axes), peer = _principal_axes(rows - rows.mean(axis=0)), PCA(8).fit(rows)
    np.testing.assert_allclose(variances[:8], peer.explained_variance_)
    np.testing.assert_allclose(abs(peer.components_ @ axes[:, :8]), np.eye(8), atol=1e-9)


def test_a_samples_scores_stand_for_all_the_divides(random):
    rows = random.normal(size=(12_000, 4)).astype("f4")
    found = Points(rows).settle(rows[:5])
    scores = score_table(rows[:3000], {5: found.labels[:3000]}, len(rows)).iloc[0]
    assert scores.inertia == pytest.approx(found.inertia, rel=0.03)
    for name in ["calinski_harabasz", "davies_bouldin"]:
        of_all = getattr(metrics, f"{name}_score")(rows, found.labels)
        assert scores[name] == pytest.approx(of_all, rel=0.03)


def test_without_a_corner_the_elbow_is_kneedles_on_log_inertia(random):
    rows = random.normal(size=(900, 3)).astype("f4")
    fits = {k: KMeans(k, n_init=2, random_state=0).fit(rows) for k in range(1, 21)}
    logs = np.log([fit.inertia_ for fit in fits.values()])
    peer = KneeLocator(list(fits), logs, curve="convex", direction="decreasing").elbow
    assert elbow(rows, {k: fit.labels_ for k, fit in fits.items() if k > 1}) == peer
