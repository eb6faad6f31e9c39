"""The clusters' colours and number tags, which every figure shares."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

from fieldsteps.arrays import Flags, Floats
from fieldsteps.report.plots import COLOURS, INK

# After Okabe and Ito's seven come colours from Paul Tol's schemes. No palette keeps so many apart
# for every eye, so clusters also carry their numbers, and each has a map to itself.
_MORE = ["#332288", "#882255", "#BBBBBB", "#117733", "#EE8866", "#99DDFF", "#666633", "#AA4499"]
_MORE += ["#44BB99", "#663333", "#FFAABB", "#BBCC33", "#225555", "#EEDD88", "#555555"]


def cluster_colours(count: int) -> Floats:
    """(count, 3) as red, green and blue."""
    return np.resize(np.array([to_rgb(colour) for colour in COLOURS + _MORE]), (count, 3))


def tag(axes: Axes, x: float, y: float, label: int) -> None:
    box = {"boxstyle": "round,pad=0.18", "facecolor": "white", "edgecolor": INK, "linewidth": 0.4}
    axes.text(x, y, str(label + 1), ha="center", va="center", fontsize=9, bbox=box)


def middle_of(cells: Flags) -> tuple[int, int]:
    """The row and column of a cell that lies well inside the largest patch of these."""
    from scipy import ndimage

    density = ndimage.gaussian_filter(cells * 1.0, max(cells.shape) / 40 + 0.5, mode="constant")
    return divmod(int((density * cells).argmax()), cells.shape[1])
