"""Long jumps for a least-squares posterior, steered by an emulator of the model.

The posterior of 20 or more parameters is a thin, curved sheet, which a random walk needs thousands
of steps to cross. Hamiltonian dynamics (Neal 2011) crosses it in a few, but needs many gradients.
A network that has learnt the model's residuals gives them cheaply (after Rasmussen 2003). The model
still accepts or refuses each jump, so a poor network slows the chains but does not bias them.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtr

from fieldsteps.arrays import Floats, Singles
from fieldsteps.calibration.engine.search.network import Network

# These were chosen on the challenge's wells, for effective samples a second.
_PATTERNS, _PATTERN_POINTS = 32, 256
_MOST_EXAMPLES, _TRAINING_PER_PARAMETER = 100_000, 80
#: Points this far below the typical log-likelihood are not worth learning.
_HOPELESS = 20
#: The longest path, in standard deviations of the posterior, and the most steps in one.
_PATH, _MOST_STEPS = 2.5, 60
#: The share of paths that would be accepted if the emulator were exact.
_WANTED_ACCEPTANCE = 0.8


class EmulatorGuide:
    """A posterior in normal scores, whose prior is a standard normal, and a guide through it.

    ``residuals`` gives a row for each point, which is worth ``readings`` independent ones. The
    network learns the weights of the rows' main patterns, and what those leave of the sum of
    squares. Each of these varies gently, as the sum itself does not.
    """

    share, follows_ridges = 0.8, True
    wait = 200.0

    def __init__(
        self, residuals: Callable[[Floats], Floats], readings: float, random: np.random.Generator
    ) -> None:
        self._residuals, self._readings, self._random = residuals, readings, random
        self._network: Network | None = None
        self._examples: list[Singles] = []

    def cost(self, scores: Floats) -> Floats:
        """Minus the true log posterior, up to a constant. The points are kept to learn from."""
        rows = self._residuals(scores)
        squares = np.maximum(np.einsum("ij,ij->i", rows, rows), 1e-300)
        if self._network:
            weights = rows @ self._patterns - self._usual_weights
            excess = squares / self._variance - self._readings
            rest = (excess - (weights**2).sum(axis=1)) / 2
            wanted = excess < self._readings * np.expm1(2 * _HOPELESS / self._readings)
            example = np.column_stack([self._inputs(scores), weights, rest])
            self._examples.append(example[wanted].astype(np.float32))
        return (self._readings * np.log(squares) + (scores**2).sum(axis=1)) / 2

    def learn(self, archive: Floats) -> bool:
        size = archive.shape[1]
        if not self._network:
            self._set_scales(self._random.choice(archive, _PATTERN_POINTS))
            self._network = Network(size, self._patterns.shape[1] + 1, self._random)
            return False
        # The network is trained ever more rarely, so each training has more new examples.
        steps = max(_TRAINING_PER_PARAMETER * size, sum(map(len, self._examples[1:])) // 3)
        examples = np.concatenate(self._examples)[-_MOST_EXAMPLES:]
        self._examples = [examples]
        if not len(examples):
            return False
        self._network.train(examples[:, :size], examples[:, size:], steps)
        self._root = np.linalg.cholesky(np.cov(archive.T) + 1e-14 * np.eye(size))
        starts, self._step = self._random.choice(archive, 64), 0.7
        while self._step > 0.01 and self._emulated_acceptance(starts) < _WANTED_ACCEPTANCE:
            self._step *= 0.75
        return True

    def propose(self, points: Floats) -> tuple[Floats, Floats]:
        """Leapfrog from a random momentum. Returns the ends, and the kinetic energy lost."""
        random = self._random
        momentum = random.standard_normal(points.shape)
        energy = (momentum**2).sum(axis=1) / 2
        # Varied steps let a chain move where the posterior is narrower than usual.
        step = self._step * random.uniform(0.2, 1.3, (len(points), 1))
        points = points - step / 2 * momentum @ self._root.T
        for _ in range(min(int(_PATH / self._step), _MOST_STEPS)):
            points += step * momentum @ self._root.T
            momentum -= step * self._emulate(points)[1] @ self._root
        points += step / 2 * momentum @ self._root.T
        return points, energy - (momentum**2).sum(axis=1) / 2

    def _set_scales(self, scores: Floats) -> None:
        """Make the network's inputs, and its outputs, about 1 in size near these points."""
        self._centre, self._spread = ndtr(scores).mean(axis=0), 2 * ndtr(scores).std(axis=0) + 1e-12
        rows = self._residuals(scores)
        self._variance = max(np.median((rows**2).sum(axis=1)), 1e-300) / self._readings
        axes = np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False)[2]
        self._patterns = axes[:_PATTERNS].T / np.sqrt(self._variance)
        self._usual_weights = rows.mean(axis=0) @ self._patterns

    def _inputs(self, scores: Floats) -> Singles:
        return ((ndtr(scores) - self._centre) / self._spread).astype(np.float32)

    def _emulate(self, scores: Floats) -> tuple[Floats, Floats]:
        """The network's version of ``cost``, and its gradient."""
        assert self._network
        outputs = self._network(self._inputs(scores))
        excess = (outputs[:, :-1] ** 2).sum(axis=1) + 2 * outputs[:, -1]
        ratio = np.maximum(1 + excess / self._readings, 0.1)
        outputs[:, -1] = 1
        density = np.exp(-(scores**2) / 2) / np.sqrt(2 * np.pi)
        slopes = self._network.gradient(outputs / ratio[:, None]) * density / self._spread
        return (self._readings * np.log(ratio) + (scores**2).sum(axis=1)) / 2, slopes + scores

    def _emulated_acceptance(self, starts: Floats) -> float:
        ends, log_ratio = self.propose(starts)
        gain = log_ratio + self._emulate(starts)[0] - self._emulate(ends)[0]
        return float(np.exp(np.minimum(gain, 0)).mean())
