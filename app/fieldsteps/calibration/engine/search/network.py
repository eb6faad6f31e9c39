"""A small neural network for regression, with the gradient that Hamiltonian jumps need.

scikit-learn's gives no gradient for its inputs, and took several times as long to be as accurate.
"""

from itertools import pairwise

import numpy as np

from fieldsteps.arrays import Singles

# These gave the least error for the time on the posterior of the challenge's German well.
_HIDDEN = [64, 64, 64]
_BATCH, _RATE, _FORGETTING = 256, 0.015, 0.05
#: Errors beyond this count in proportion, not as squares (Huber's loss).
_LARGE_ERROR = 0.5


class Network:
    """Dense layers with the SiLU activation. The last row of a layer holds its biases."""

    def __init__(self, inputs: int, outputs: int, random: np.random.Generator) -> None:
        self._random = random
        self._layers = [
            random.standard_normal((before + 1, after), np.float32) / (before + 1) ** 0.5
            for before, after in pairwise([inputs, *_HIDDEN, outputs])
        ]

    def __call__(self, inputs: Singles) -> Singles:
        """The outputs for each row. The working is kept for ``gradient``."""
        self._values, self._slopes = [inputs], []
        for layer in self._layers[:-1]:
            summed = self._values[-1] @ layer[:-1] + layer[-1]
            gate = 0.5 + 0.5 * np.tanh(0.5 * summed)
            self._values.append(summed * gate)
            self._slopes.append(gate + self._values[-1] * (1 - gate))
        return self._values[-1] @ self._layers[-1][:-1] + self._layers[-1][-1]

    def gradient(self, weights: Singles) -> Singles:
        """The gradient of a weighted sum of the last call's outputs, by its inputs."""
        return self._back(weights)[0] @ self._layers[0][:-1].T

    def train(self, inputs: Singles, targets: Singles, steps: int) -> None:
        """Improve on the present weights, at a rate that rises quickly and then falls to zero."""
        optimisers = [_Soap(layer.shape) for layer in self._layers]
        for step in range(steps):
            rows = self._random.integers(len(inputs), size=_BATCH)
            errors = (self(inputs[rows]) - targets[rows]).clip(-_LARGE_ERROR, _LARGE_ERROR)
            rate = _RATE * min(step / 100, 1 - step / steps)
            parts = zip(self._layers, optimisers, self._values, self._back(errors), strict=True)
            for layer, optimiser, values, slopes in parts:
                gradient = np.vstack([values.T @ slopes, slopes.sum(axis=0)])
                layer -= rate * optimiser.direction(gradient, step)

    def _back(self, weights: Singles) -> list[Singles]:
        """The same gradient by each layer's sums."""
        found = [weights]
        for layer, slopes in zip(self._layers[:0:-1], self._slopes[::-1], strict=True):
            found.append(found[-1] @ layer[:-1].T * slopes)
        return found[::-1]


class _Soap:
    """Adam along the principal axes of a layer's gradients (SOAP; Vyas et al. 2024)."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._mean, self._square = np.zeros((2, *shape), np.float32)
        self._products = [np.zeros((size, size), np.float32) for size in shape]

    def direction(self, gradient: Singles, step: int) -> Singles:
        # The axes change slowly, and cost more than the rest of a step.
        if step % 4 == 0:
            for product, side in zip(self._products, [gradient, gradient.T], strict=True):
                product += _FORGETTING * (side @ side.T - product)
        if step % 40 == 0:
            self._axes = [np.linalg.eigh(product)[1] for product in self._products]
        left, right = self._axes
        self._mean += _FORGETTING * (gradient - self._mean)
        self._square += _FORGETTING * ((left.T @ gradient @ right) ** 2 - self._square)
        return left @ (left.T @ self._mean @ right / (np.sqrt(self._square) + 1e-8)) @ right.T
