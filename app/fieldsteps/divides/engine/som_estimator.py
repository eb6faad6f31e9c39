"""The self-organizing map as a scikit-learn estimator. A run does without this slow import."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from fieldsteps.arrays import Codes, Floats, Singles
from fieldsteps.divides.engine.best_match import Matches, match_exactly
from fieldsteps.divides.engine.limits import MOST_EPOCHS, MOST_NEURONS
from fieldsteps.divides.engine.som import fit_map
from fieldsteps.errors import InputError


class SelfOrganizingMap(TransformerMixin, BaseEstimator):
    """A self-organizing map (Kohonen, 2013), as a scikit-learn estimator.

    Distances are Euclidean, so scale the features first.

    Parameters
    ----------
    rows, columns : int
        The size of the grid of neurons.
    seed : int
        Picks the samples that the early epochs use.
    epochs : int, optional
        How long to train. By default, longer for a larger map: 115 epochs for 100 × 100.

    Attributes
    ----------
    codebook_ : array of (rows, columns, features)
        The neurons.
    bmus_ : array of (samples, 2)
        The exact best matching unit of each training sample, as (row, column).
    quantization_error_ : float
        The mean distance from a sample to that unit, in the features' unit.
    topographic_error_ : float
        The share of samples whose two best units do not touch.
    history_ : array of (epochs, 3)
        The epoch and both errors. All but the last are measured on 2,000 samples.

    References
    ----------
    Kohonen, T. (2013). Essentials of the self-organizing map. Neural Networks 37, 52–65.

    Examples
    --------
    >>> import numpy as np
    >>> line = np.linspace(0, 1, 100)[:, None]
    >>> SelfOrganizingMap(1, 3).fit(line).predict([[0.0], [0.5], [1.0]]).tolist()
    [[0, 0], [0, 1], [0, 2]]
    """

    def __init__(
        self, rows: int = 10, columns: int = 10, seed: int = 0, epochs: int | None = None
    ) -> None:
        self.rows, self.columns, self.seed, self.epochs = rows, columns, seed, epochs

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Train on (samples, features). ``y`` is ignored."""
        if min(self.rows, self.columns) < 1 or not 2 <= self.rows * self.columns <= MOST_NEURONS:
            raise InputError(
                f"A map has 2 to {MOST_NEURONS:,} neurons, not {self.rows} × {self.columns}."
            )
        if self.epochs is not None and not 1 <= self.epochs <= MOST_EPOCHS:
            raise InputError(f"A map trains for 1 to {MOST_EPOCHS:,} epochs, not {self.epochs}.")
        samples = self._checked(X, is_training=True)
        shape = (self.rows, self.columns)
        self.codebook_, self.matches_, self.history_ = fit_map(
            samples, shape, self.seed, self.epochs
        )
        self.bmus_ = self.matches_.on_grid()
        self.quantization_error_, self.topographic_error_ = self.matches_.errors()
        return self

    def predict(self, X: ArrayLike) -> Codes:
        """The exact best matching unit of each sample, as (row, column)."""
        return self._match(X).on_grid()

    def transform(self, X: ArrayLike) -> Floats:
        """The same units as two features, for the next step of a pipeline."""
        return self.predict(X).astype(np.float64)

    def score(self, X: ArrayLike, y: object = None) -> float:
        """The quantization error on these samples, negated so that higher is better."""
        return -self._match(X).errors()[0]

    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        """The names of the columns that :meth:`transform` gives."""
        return np.array(["row", "column"], object)

    def _match(self, X: ArrayLike) -> Matches:
        check_is_fitted(self)
        return match_exactly(self._checked(X, is_training=False), self.codebook_)

    def _checked(self, X: ArrayLike, is_training: bool) -> Singles:
        try:
            with np.errstate(over="ignore"):
                samples = validate_data(self, X, reset=is_training, dtype=np.float32)
        except ValueError as error:
            raise InputError(f"X cannot be used. {error}") from None
        if max(-samples.min(), samples.max()) > 1e15:  # squares must fit float32
            raise InputError("X holds a value beyond ±1e15. Scale it.")
        return np.require(samples, requirements=["C", "W", "E"])
