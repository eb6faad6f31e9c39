"""Extremely randomized trees (Geurts, Ernst and Wehenkel, 2006), as plain arrays.

The tests hold them to scikit-learn's, which take longer to import than these do to grow.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from fieldsteps.arrays import Codes, Floats, Integers, Singles
from fieldsteps.compiled import kernel, subroutine

_TREES = 40
#: A node tries this share of the features, and a leaf has at least this many rows.
_TRIED, _LEAF = 0.3, 2
#: This many rows go down a tree side by side, so that none waits for memory.
_ABREAST = 16


class Trees(NamedTuple):
    """The nodes of all the trees, one tree after another."""

    roots: Codes
    #: (nodes, 2): where a row goes if its value is at most the threshold, and where if not.
    #: Both come later than the node, except that a leaf leads to itself.
    children: Codes
    columns: Codes
    thresholds: Floats

    @classmethod
    def grow(cls, rows: Singles, targets: Floats, seed: int) -> Self:
        # A leaf has two rows or more, so a tree has no more nodes than rows.
        most = _TREES * len(rows)
        trees = cls(
            roots=np.empty(_TREES, np.int32),
            children=np.arange(most, dtype=np.int32).repeat(2).reshape(-1, 2),
            columns=np.zeros(most, np.int32),
            thresholds=np.zeros(most),
        )
        work = _Workspace(
            features=np.ascontiguousarray(rows.T),
            targets=np.ascontiguousarray(targets),
            members=np.arange(len(rows)),
            spans=np.empty((most, 2), np.int64),
            untried=np.arange(rows.shape[1]),
            sums=np.empty((2, targets.shape[1])),
            state=np.random.default_rng(seed).integers(2**64, size=1, dtype=np.uint64),
        )
        count = _grow(work, *trees)
        roots, children, columns, thresholds = trees
        return cls(
            roots, children[:count].copy(), columns[:count].copy(), thresholds[:count].copy()
        )

    def are_sound(self, width: int) -> bool:
        """Whether every row of this width reaches a leaf. The kernel trusts that."""
        own = np.arange(count := len(self.children))[:, None]
        leads_on = ((own < self.children) & (self.children < count)).all(axis=1)
        return bool(
            len(self.roots)
            and np.all((self.roots >= 0) & (self.roots < count))
            and np.all(leads_on | (self.children == own).all(axis=1))
            and np.all((self.columns >= 0) & (self.columns < width))
        )

    def leaves(self, rows: Singles) -> sparse.csr_array:
        """(rows, nodes), with a 1 for the row's leaf in each tree."""
        found = np.empty((len(rows), len(self.roots)), np.int32)
        _descend(rows, *self, found)
        starts = np.arange(0, found.size + 1, len(self.roots))
        ones = np.ones(found.size, np.float32)
        return sparse.csr_array((ones, found.ravel(), starts), (len(rows), len(self.children)))


class Forest(NamedTuple):
    trees: Trees
    #: (nodes, targets): the mean of each leaf's gauges, divided by the number of trees.
    votes: Singles

    @classmethod
    def of(cls, trees: Trees, rows: Singles, targets: Floats) -> Self:
        members = trees.leaves(rows).T
        sizes = len(trees.roots) * members.sum(axis=1).clip(1)
        return cls(trees, members @ targets.astype(np.float32) / sizes[:, None])

    def estimate(self, rows: Singles) -> Singles:
        return self.trees.leaves(rows) @ self.votes


class _Workspace(NamedTuple):
    """What trees are grown from, and the arrays that they are grown in."""

    #: (features, rows) and (rows, targets)
    features: Singles
    targets: Floats
    #: The rows, arranged so that each node's lie together, and where those start and end.
    members: Integers
    spans: Integers
    #: The features, of which a node draws some to the front.
    untried: Integers
    #: Each target's sum over a node's rows, and over those below a threshold.
    sums: Floats
    #: Of the random numbers. It is unsigned, because numba assumes that no signed sum overflows.
    state: NDArray[np.uint64]


@kernel
def _grow(
    work: _Workspace, roots: Codes, children: Codes, columns: Codes, thresholds: Floats
) -> int:
    """Split nodes, which all start as leaves, in the order they were made. Give their number."""
    members, spans, count = work.members, work.spans, 0
    for tree in range(len(roots)):
        roots[tree] = node = count
        spans[node, 0], spans[node, 1], count = 0, len(members), count + 1
        while node < count:
            start, end = spans[node, 0], spans[node, 1]
            column, threshold = _best_split(work, start, end)
            if column >= 0:
                middle = start
                for n in range(start, end):
                    if work.features[column, members[n]] <= threshold:
                        members[middle], members[n] = members[n], members[middle]
                        middle += 1
                columns[node], thresholds[node] = column, threshold
                children[node, 0], children[node, 1] = count, count + 1
                spans[count, 0], spans[count, 1] = start, middle
                spans[count + 1, 0], spans[count + 1, 1] = middle, end
                count += 2
            node += 1
    return count


@subroutine
def _best_split(work: _Workspace, start: int, end: int) -> tuple[int, float]:
    """Of some features with a random threshold each, the one that explains most; or else −1."""
    features, targets, members, _, untried, sums, state = work
    size, best_column, best_threshold, best_gain = end - start, -1, 0.0, 1e-12
    if size < 2 * _LEAF:
        return best_column, best_threshold
    _sum_below(work, start, end, np.int64(0), np.inf, np.int64(0))
    has_varied = False
    for tried in range(len(untried)):
        if has_varied and tried >= int(_TRIED * len(untried)):
            break
        drawn = tried + int(_uniform(state) * (len(untried) - tried))
        column = untried[drawn]
        untried[drawn], untried[tried] = untried[tried], column
        lowest = highest = features[column, members[start]]
        for n in range(start, end):
            value = features[column, members[n]]
            lowest, highest = min(lowest, value), max(highest, value)
        has_varied |= highest > lowest
        threshold = lowest + _uniform(state) * (highest - lowest)
        below = _sum_below(work, start, end, column, threshold, np.int64(1))
        if _LEAF <= below <= size - _LEAF:
            gain = 0.0
            for target in range(targets.shape[1]):
                excess = sums[1, target] - sums[0, target] * below / size
                gain += excess * excess * size / (below * (size - below))
            # The margin keeps rounding from choosing between features that split the rows alike.
            if gain > best_gain * (1 + 1e-9):
                best_column, best_threshold, best_gain = column, threshold, gain
    return best_column, best_threshold


@subroutine
def _sum_below(
    work: _Workspace, start: int, end: int, column: int, threshold: float, line: int
) -> int:
    """Count a node's rows that are at most the threshold, and sum them in this line of ``sums``."""
    targets, sums, count = work.targets, work.sums, 0
    for target in range(targets.shape[1]):
        sums[line, target] = 0
    for n in range(start, end):
        row = work.members[n]
        if work.features[column, row] <= threshold:
            count += 1
            for target in range(targets.shape[1]):
                sums[line, target] += targets[row, target]
    return count


@subroutine
def _uniform(state: NDArray[np.uint64]) -> float:
    """From 0 to under 1, by Knuth's linear congruential generator."""
    state[0] = state[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return (state[0] >> np.uint64(32)) / 2**32


@kernel
def _descend(
    rows: Singles, roots: Codes, children: Codes, columns: Codes, thresholds: Floats, found: Codes
) -> None:
    nodes = np.empty(_ABREAST, np.uint32)
    for tree in range(len(roots)):
        for start in range(0, len(rows), _ABREAST):
            count, moves = min(_ABREAST, len(rows) - start), 1
            nodes[:] = roots[tree]
            while moves:
                moves = 0
                for n in range(count):
                    node = nodes[n]
                    is_above = (
                        rows[np.uint64(start + n), np.uint32(columns[node])] > thresholds[node]
                    )
                    nodes[n] = children[node, np.uint32(is_above)]
                    moves += nodes[n] != node
            for n in range(count):
                found[start + n, tree] = nodes[n]
