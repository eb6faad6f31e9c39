"""Ways to hold gauges out, so that they are tested as far from their donors as the divides lie.

Random folds leave each gauge its neighbours. If the divides lie further off than that, blocks of
similar gauges are held out, and then their surroundings too. Each test is then weighted by the
share of the divides that lie at its distance. Matching those distances is the idea of Linnenbrink
and others (2024), and flagging what lies beyond them that of Meyer and Pebesma (2021).
"""

from typing import NamedTuple

import numpy as np

from fieldsteps.arrays import Flags, Floats, Integers, Singles

#: With many gauges, five folds are as telling as ten and cost under half.
_MOST_FOR_TEN_FOLDS = 1000
#: Under this many families, a block would leave too few to learn from.
_FEWEST_FOR_BLOCKS = 20
#: In each round of blocks, the share of the other gauges that is kept. The furthest are.
_KEPT = (1.0, 0.5)
#: Distances are compared in bins of at least this many tests.
_BIN, _MOST_BINS = 30, 10


class Split(NamedTuple):
    #: 0 for the random folds. Each later round tests every gauge again, further from its donors.
    round: int
    tested: Integers
    trained_on: Integers
    #: How far each tested gauge lies from the nearest of ``trained_on``.
    distances: Floats


def make_splits(
    apart: Singles, families: Integers, wanted: Floats, is_unlike: Flags, seed: int
) -> list[Split]:
    """``apart`` is the gauges' distances, and ``wanted`` each divide's to its nearest gauge.

    Gauges of one kind of country understate how much it matters, and so how far other kinds lie.
    Blocks are therefore also held out if many divides are unlike every gauge.
    """
    are_unlike = is_unlike.sum() > 0.1 * max(len(is_unlike), _BIN)
    count = 10 if len(families) <= _MOST_FOR_TEN_FOLDS else 5
    splits = _round(0, _random_folds(families, count, seed), 1.0, apart)
    blocks = None
    for number, kept in enumerate(_KEPT if families.max() >= _FEWEST_FOR_BLOCKS - 1 else (), 1):
        reached = np.concatenate([s.distances for s in splits if s.round == number - 1])
        if not (lie_further(wanted, reached) or (are_unlike and number == 1)):
            break
        blocks = _blocks(apart, families, count) if blocks is None else blocks
        if len(np.unique(blocks)) > 1:
            splits += _round(number, blocks, kept, apart)
        else:
            break
    return splits


def lie_further(wanted: Floats, tested: Floats) -> bool:
    """Whether twice as many divides as chance would give lie beyond nine tenths of the tests."""
    return bool(np.sum(wanted > np.quantile(tested, 0.9)) > 0.2 * max(len(wanted), _BIN))


def standard_error(values: Floats, weights: Floats, groups: Integers) -> float:
    """Of the weighted mean, where the tests of one group are not independent."""
    sums = np.bincount(groups, weights * (values - weights @ values))
    return float(np.sqrt(sums @ sums * len(sums) / (len(sums) - 1)))


def matching_weights(tested: Floats, wanted: Floats, gauges: int) -> Floats:
    """Weights, summing to 1, under which the tests' distances are distributed like the divides'."""
    count = int(np.clip(gauges // _BIN, 1, _MOST_BINS) * len(tested) // gauges)
    edges = np.quantile(tested, np.arange(1, count) / count)
    bins = edges.searchsorted(tested)
    # A few divides must not put all the weight on a few tests, so the first round counts too.
    divides = _BIN * np.bincount(bins[:gauges], minlength=count) / gauges
    divides += np.bincount(edges.searchsorted(wanted), minlength=count)
    weights = divides[bins] / np.bincount(bins)[bins]
    return weights / weights.sum()


def _random_folds(families: Integers, count: int, seed: int) -> Integers:
    """Each gauge's fold. The largest family goes first, always to the emptiest fold."""
    sizes, filled = np.bincount(families), np.zeros(count)
    chance = np.random.default_rng(seed).random(len(sizes))
    folds = np.empty(len(sizes), np.int64)
    for family in np.argsort(-sizes - chance):
        folds[family] = filled.argmin()
        filled[folds[family]] += sizes[family]
    return folds[families]


def _blocks(apart: Singles, families: Integers, count: int) -> Integers:
    """Each gauge's block, by Ward's linkage of one gauge from each family."""
    from scipy.cluster.hierarchy import fcluster, linkage  # slow to import
    from scipy.spatial.distance import squareform

    firsts = np.unique(families, return_index=True)[1]
    pairs = np.sqrt(squareform(apart[np.ix_(firsts, firsts)], checks=False))
    return fcluster(linkage(pairs, "ward"), count, "maxclust")[families]


def _round(number: int, folds: Integers, kept: float, apart: Singles) -> list[Split]:
    splits = []
    for fold in np.unique(folds):
        tested, others = np.flatnonzero(folds == fold), np.flatnonzero(folds != fold)
        between = apart[np.ix_(tested, others)]
        nearest = between.min(axis=0)
        is_kept = nearest >= np.quantile(nearest, 1 - kept)
        distances = between[:, is_kept].min(axis=1).astype(float)
        splits.append(Split(number, tested, others[is_kept], distances))
    return splits
