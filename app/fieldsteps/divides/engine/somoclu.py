"""The second engine: somoclu, which compares every row with every neuron in every epoch."""

import io
from contextlib import redirect_stdout
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from fieldsteps.arrays import Singles
from fieldsteps.divides.engine.best_match import match_exactly
from fieldsteps.divides.engine.som import FittedMap, principal_plane
from fieldsteps.errors import InputError
from fieldsteps.progress import stage
from fieldsteps.threads import thread_count

_USUAL_EPOCHS = 20
_MOST_STOPS = 20
_HOW_TO_INSTALL = (
    "It needs a C++ compiler with OpenMP. Run: pip install numpy setuptools wheel && "
    "CUDAHOME=/nonexistent pip install --force-reinstall --no-deps --no-build-isolation "
    "--no-cache-dir somoclu==1.7.6 . Or set som_engine to native."
)


def fit_with_somoclu(samples: Singles, shape: tuple[int, int], epochs: int | None) -> FittedMap:
    """Train with a radius that falls evenly from half the map to one."""
    epochs = epochs or _USUAL_EPOCHS
    if epochs < 2:  # its cooling divides by epochs − 1, and every neuron turns to NaN
        raise InputError("Setting epochs is 1, but somoclu needs at least 2.")
    start = principal_plane(samples, shape)
    engine = load_somoclu().Somoclu(shape[1], shape[0], initialcodebook=start)
    radii = np.linspace(1, max(1, min(shape) / 2), epochs)[::-1]
    # somoclu reports no errors, so it is stopped now and then to measure them.
    stops = min(_MOST_STOPS, epochs // 2)
    history: list[tuple[float, ...]] = []
    hints = None
    with (
        stage("Training the map", epochs) as advance,
        ThreadpoolController().select(user_api="openmp").limit(limits=thread_count()),
    ):
        for run in np.array_split(np.arange(epochs), stops):
            engine.train(samples, len(run), radius0=radii[run[0]], radiusN=radii[run[-1]])
            matches = match_exactly(samples, engine.codebook, hints)
            hints = matches.units
            history.append((run[-1] + 1, *matches.errors()))
            advance(len(run))
    return FittedMap.of(samples, engine.codebook, history, hints)


def load_somoclu() -> Any:
    """The somoclu module, or an error that says how to get a working one."""
    try:
        with redirect_stdout(io.StringIO()):  # it prints a warning when its core is missing
            import somoclu
            import somoclu.train
    except ImportError:
        raise InputError(f"somoclu is not installed. {_HOW_TO_INSTALL}") from None
    if not hasattr(somoclu.train, "wrap_train"):
        raise InputError(f"somoclu was installed without its compiled core. {_HOW_TO_INSTALL}")
    return somoclu
