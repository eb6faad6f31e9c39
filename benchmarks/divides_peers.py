"""Independent yardsticks for divide clustering: plain numpy, and scores on real data."""

import numpy as np
import pandas as pd

REGIONS = ["region12_v20pre_attributes.parquet", "region17_v12_attributes.parquet"]


def dense_units(rows, neurons):
    """Every row's best matching unit by float32 matrix products, in blocks that fit the cache."""
    lengths, doubled = (neurons**2).sum(axis=1), np.ascontiguousarray(-2 * neurons.T)
    # With a column of ones, the product adds the lengths too.
    weights = np.vstack([doubled, lengths])
    rows = np.column_stack([rows, np.ones(len(rows), rows.dtype)])
    blocks = range(0, len(rows), 256)
    return np.concatenate([(rows[n : n + 256] @ weights).argmin(axis=1) for n in blocks])


def blas_som(rows, codebook, epochs, first, last):
    """The textbook batch map, with a Gaussian whose σ falls from ``first`` to ``last``."""
    side, _, features = codebook.shape
    steps = np.arange(side) - np.arange(side)[:, None]
    for width in np.geomspace(first, last, epochs):
        units = dense_units(rows, codebook.reshape(-1, features))
        columns = [*rows.T, np.ones(len(rows))]
        sums = np.array([np.bincount(units, column, side**2) for column in columns])
        near = np.exp(-(steps**2) / (2 * width**2))
        sums = (near @ sums.reshape(-1, side, side) @ near).transpose(1, 2, 0)
        codebook = (sums[..., :-1] / sums[..., -1:].clip(1e-300)).astype(np.float32)
    return codebook


def xpysom_som(rows, codebook, epochs, first, last):
    """The same training by XPySom, whose sigma is twice the Gaussian's."""
    from xpysom import XPySom

    # It stops one step short of sigmaN.
    beyond = last * (last / first) ** (1 / (epochs - 1))
    rates = {"learning_rate": 1, "learning_rateN": 1}
    som = XPySom(*codebook.shape, 2 * first, 2 * beyond, **rates, xp=np, n_parallel=500)
    som._weights = codebook.copy()  # it has no other way to take a start
    som.train(rows, epochs)
    return np.asarray(som._weights, np.float32)


def somoclu_som(rows, codebook, epochs, first, last):
    """The same training by somoclu, whose radius is twice the Gaussian's σ."""
    from somoclu import Somoclu

    som = Somoclu(*codebook.shape[1::-1], initialcodebook=codebook.copy(), compactsupport=False)
    som.train(rows, epochs, radius0=2 * first, radiusN=2 * last, radiuscooling="exponential")
    return som.codebook


def map_errors(rows, codebook):
    """Each row's best unit, the quantization error and the topographic error, by brute force."""
    width = codebook.shape[1]
    neurons = codebook.reshape(-1, rows.shape[1]).astype(np.float64)
    lengths, best, second = (neurons**2).sum(axis=1), [], []
    for start in range(0, len(rows), 128):
        squares = lengths - 2 * rows[start : start + 128] @ neurons.T
        best.append(squares.argmin(axis=1))
        squares[np.arange(len(squares)), best[-1]] = np.inf
        second.append(squares.argmin(axis=1))
    best, second = np.concatenate(best), np.concatenate(second)
    apart = abs(np.array(np.divmod(best, width)) - np.divmod(second, width)).max(axis=0)
    return best, np.linalg.norm(rows - neurons[best], axis=1).mean(), (apart > 1).mean()


def real_divides(reference):
    """The 118,336 divides of regions 12 and 17, with the numbers that both have."""
    tables = [pd.read_parquet(reference / "divides" / name) for name in REGIONS]
    return pd.concat(tables, join="inner", ignore_index=True).select_dtypes("number")


def real_components(reference):
    """Those divides as 20 components of clipped z-scores, shuffled."""
    table = real_divides(reference).astype(float)
    table["soil_conductivity"] = np.log(table.soil_conductivity.clip(lower=0.01))
    table = table.fillna(table.median())
    scores = ((table - table.mean()) / table.std()).clip(-5, 5).to_numpy()
    scores = scores - scores.mean(axis=0)
    axes = np.linalg.eigh(scores.T @ scores)[1][:, ::-1][:, :20]
    return np.random.default_rng(0).permutation(scores @ axes).astype(np.float32)


def camels(reference, themes=("clim", "geol", "soil", "topo", "vege")):
    """CAMELS attributes, indexed by gauge."""
    paths = [reference / "divides" / "camels" / f"camels_{theme}.txt" for theme in themes]
    tables = [pd.read_csv(path, sep=";", dtype={"gauge_id": str}) for path in paths]
    return pd.concat([table.set_index("gauge_id") for table in tables], axis=1)


def usefulness(reference, clusters):
    """How well a basin's cluster mates predict the ranks of its 13 flow signatures, as R²."""
    scores = []
    for _, signature in camels(reference, ["hydro"]).rank().items():
        ranks = signature.dropna()
        mates = ranks.groupby(clusters)
        others = (mates.transform("sum") - ranks) / (mates.transform("size") - 1)
        errors = ranks - others.fillna(ranks.mean())
        scores.append(1 - (errors**2).mean() / ranks.var(ddof=0))
    return float(np.mean(scores))
