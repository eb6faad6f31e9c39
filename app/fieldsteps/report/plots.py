"""The plot style, and figures as text that a page can hold."""

import base64
import io
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib
from markupsafe import Markup
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import FuncFormatter, LogFormatterMathtext, NullFormatter

# Okabe and Ito's colours, which stay distinct under the usual kinds of colour blindness.
BLUE, ORANGE, GREEN, VERMILION = "#0072B2", "#E69F00", "#009E73", "#D55E00"
SKY, PINK, YELLOW = "#56B4E9", "#CC79A7", "#F0E442"
INK, GREY, PALE = "#1c2530", "#6b7683", "#d5dae0"
COLOURS = [BLUE, ORANGE, GREEN, VERMILION, SKY, PINK, YELLOW]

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


@dataclass
class Plot:
    """A figure to draw on and, once the ``plot`` block has ended, its HTML."""

    figure: Figure
    html: str = ""


@contextmanager
def plot(description: str, width: float = 9.0, height: float = 3.4) -> Iterator[Plot]:
    """Draw one figure, sized in inches, in the reports' style.

    It is saved as SVG, so give ``rasterized=True`` to anything with thousands of marks. On a
    narrow screen a figure up to 5 inches wide fits, and a wider one scrolls.
    """
    with _style_lock, matplotlib.rc_context(_STYLE):
        made = Plot(Figure(figsize=(width, height), layout="constrained"))
        yield made
        _plain_log_ticks(made.figure)
        image = io.BytesIO()
        made.figure.savefig(image, format="svg", dpi=150, metadata={"Date": None, "Creator": None})
    made.html = Markup(
        '<div class="plot {}"><img alt="{}" src="data:image/svg+xml;base64,{}"></div>'
    ).format("wide" if width > 5 else "", description, base64.b64encode(image.getvalue()).decode())


def _plain_log_ticks(figure: Figure) -> None:
    """matplotlib labels a logarithmic axis in TeX, which the style shows as typed."""
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        if isinstance(axis.get_major_formatter(), LogFormatterMathtext):
            plain = FuncFormatter(lambda value, _: f"{value:,.10g}")
            low, high = sorted(axis.get_view_interval())
            axis.set_major_formatter(plain)
            axis.set_minor_formatter(plain if high < 5 * low else NullFormatter())
