"""A Gaussian mixture on weighted points. scikit-learn's takes no weights."""

import numpy as np

from fieldsteps.arrays import Codes, Singles
from fieldsteps.divides.engine.kmeans import Points

_MOST_EM_STEPS = 100


def fit_mixture(points: Points, start: Codes, scatter: Singles) -> tuple[Codes, float]:
    """Each point's likeliest Gaussian, and the mean log-likelihood, by weighted EM from ``start``.

    Covariances are diagonal. A point stands for divides spread about it with the variances
    ``scatter``, which also keeps a component from collapsing onto one point.
    """
    features = points.rows.shape[1]
    terms = np.vstack([np.ones(len(start)), points.rows.T, points.rows.T**2 + scatter[:, None]])
    weights = points.weights / points.weights.sum()
    count = start.max() + 1
    best = start == np.arange(count)[:, None]
    shares, likelihood = best * weights, -np.inf
    for _ in range(_MOST_EM_STEPS):
        mass, sums, squares = np.split(shares @ terms.T, [1, 1 + features], axis=1)
        means = sums / mass
        variances = squares / mass - means**2
        constant = np.log(mass) - (means**2 / variances + np.log(variances)).sum(1)[:, None] / 2
        logs = np.hstack([constant, means / variances, -0.5 / variances]) @ terms
        top = logs.max(axis=0)
        logs -= top
        if logs.max(axis=1).min() < 0:
            break  # a component would be left with no point of its own
        shares = np.exp(logs.clip(-60), dtype=np.float32)
        totals = shares.sum(axis=0)
        before, likelihood, best = likelihood, float(weights @ (top + np.log(totals))), logs
        shares = shares * (weights / totals)
        if likelihood - before < 1e-3:
            break
    return best.argmax(axis=0).astype(np.int32), likelihood
