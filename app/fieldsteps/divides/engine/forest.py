"""Extra trees as plain arrays, so that a saved model answers alike with any scikit-learn."""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from fieldsteps.arrays import Codes, Floats, Singles
from fieldsteps.compiled import kernel

_TREES = 40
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
        # Its ensemble resets the process's filters of warnings when it is fitted in threads.
        from sklearn import config_context
        from sklearn.tree import ExtraTreeRegressor  # slow to import

        random, roots, parts = np.random.RandomState(seed % 2**32), [0], []
        for _ in range(_TREES):
            tree = ExtraTreeRegressor(
                max_features=0.3, min_samples_leaf=2, random_state=random.randint(2**31 - 1)
            )
            with config_context(skip_parameter_validation=True):
                nodes = tree.fit(rows, targets, check_input=False).tree_
            children = np.column_stack([nodes.children_left, nodes.children_right])
            children = np.where(children < 0, np.arange(len(children))[:, None], children)
            parts.append((children + roots[-1], nodes.feature.clip(0), nodes.threshold.copy()))
            roots.append(roots[-1] + len(children))
        children, columns, thresholds = map(np.concatenate, zip(*parts, strict=True))
        starts = np.array(roots[:-1], np.int32)
        return cls(starts, children.astype(np.int32), columns.astype(np.int32), thresholds)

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
