"""Names for the kinds of array that the package passes around."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Integers = NDArray[np.int64]
#: Small whole numbers that stand for a class, a neuron or a name.
Codes = NDArray[np.int32]
Flags = NDArray[np.bool_]
Times = NDArray[np.datetime64]
