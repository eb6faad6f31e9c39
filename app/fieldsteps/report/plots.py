"""The plot style, and figures for a notebook or a page."""

import base64
import io
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import FuncFormatter, LogFormatterMathtext, NullFormatter

from fieldsteps.arrays import Floats

# Okabe and Ito's colours, which stay distinct under the usual kinds of colour blindness.
BLUE, ORANGE, GREEN, VERMILION = "#0072B2", "#E69F00", "#009E73", "#D55E00"
SKY, PINK, YELLOW = "#56B4E9", "#CC79A7", "#F0E442"
INK, GREY, PALE = "#1c2530", "#6b7683", "#d5dae0"
COLOURS = [BLUE, ORANGE, GREEN, VERMILION, SKY, PINK, YELLOW]
#: The function that draws each figure, by the figure's name.
Drawings = dict[str, Callable[[], Figure]]

_STYLE: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.edgecolor": GREY,
    "axes.formatter.useoffset": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "date.converter": "concise",
    "font.family": "sans-serif",
    "font.size": 9,
    "grid.color": "#e8ebee",
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "svg.fonttype": "none",
    "svg.hashsalt": "fieldsteps",
    "text.parse_math": False,  # users' names may hold dollar signs
    "text.usetex": False,
}
#: matplotlib's style is global, so two threads must not change and restore it at once.
_style_lock = threading.RLock()


class Plot(Figure):
    """A figure that a notebook shows by itself, which a plain one does only after pyplot's use."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        with _styled():
            self.savefig(image, format="png", dpi=110)
        return image.getvalue()


@contextmanager
def plot(description: str, width: float = 9.0, height: float = 3.4) -> Iterator[Figure]:
    """Draw one figure, sized in inches, in the reports' style.

    A page holds it as SVG, so give ``rasterized=True`` to anything with thousands of marks. On a
    narrow screen a figure up to 5 inches wide fits, and a wider one scrolls.
    """
    with _styled():
        figure = Plot(figsize=(width, height), layout="constrained", label=description)
        yield figure
        _plain_log_ticks(figure)


def embedded(drawings: Drawings) -> dict[str, Markup]:
    """Draw each figure, and give its HTML."""
    return {name: _as_html(draw()) for name, draw in drawings.items()}


def _as_html(figure: Figure) -> Markup:
    image = io.BytesIO()
    figure.set_dpi(150)
    with _styled():  # savefig would draw everything twice
        FigureCanvasSVG(figure).print_svg(image, metadata={"Date": None, "Creator": None})
    size = "wide" if figure.get_figwidth() > 5 else ""
    return Markup(
        '<div class="plot {}"><img alt="{}" src="data:image/svg+xml;base64,{}"></div>'
    ).format(size, figure.get_label(), base64.b64encode(image.getvalue()).decode())


def stretch_at(latitudes: Floats) -> float:
    """The aspect that keeps shapes true on a map in degrees."""
    return 1 / max(np.cos(np.radians(np.median(latitudes))), 0.1)


@contextmanager
def _styled() -> Iterator[None]:
    with _style_lock, matplotlib.rc_context(_STYLE):
        yield


def _plain_log_ticks(figure: Figure) -> None:
    """matplotlib labels a logarithmic axis in TeX, which the style shows as typed."""
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        if isinstance(axis.get_major_formatter(), LogFormatterMathtext):
            plain = FuncFormatter(lambda value, _: f"{value:,.10g}")
            low, high = sorted(axis.get_view_interval())
            axis.set_major_formatter(plain)
            axis.set_minor_formatter(plain if high < 5 * low else NullFormatter())
