"""Charts, as SVG for the page and as PDF. The SVG holds no user's text: the page has its legend."""

import io
import re
import textwrap
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00"),
    *("#56b4e9", "#6a3d9a", "#8c564b", "#555555", "#9aa000"),
)
# Figures below this share of the largest are rounding, which a log axis must not stretch.
NEAR_ZERO = 1e-7
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "pwaopt",
    "pdf.fonttype": 42,
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e8e8e8",
}
_LOOKS: dict[str, dict[str, Any]] = {
    "line": {},
    "marked": {"marker": "o", "markersize": 4},
    "points": {"marker": "o", "markersize": 4, "linestyle": "none"},
    "dashed": {"linestyle": "--", "linewidth": 1},
    "steps": {"drawstyle": "steps-post"},
}


class Series(NamedTuple):
    """`band` is a low and a high value for each x."""

    x: Any
    y: Any
    colour: int
    look: str = "line"
    band: tuple[Any, Any] | None = None


class Chart(NamedTuple):
    """`log` names the logarithmic axes, such as "xy". Infinite points are left out."""

    lines: Sequence[Series]
    x_label: str
    y_label: str
    log: str = ""


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def svg(chart: Chart) -> str:
    with rc_context(_STYLE):
        figure = Figure(figsize=(4.2, 2.9))
        _draw(figure.add_axes((0.17, 0.16, 0.79, 0.8)), chart)
        drawn = io.StringIO()
        figure.savefig(drawn, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Type")))
    # A page holds many charts, and the names of their groups would repeat.
    return re.sub(r'<g id="[^"]*"', "<g", drawn.getvalue()[drawn.getvalue().index("<svg") :])


def pdf(charts: Sequence[Chart], title: str, legend: Sequence[str]) -> bytes:
    """The charts side by side, between the title and the legend. Sizes are in inches."""
    count, columns = len(charts), 64 * len(charts)
    names = [textwrap.fill(name, columns) for name in legend]
    title = textwrap.fill(title, columns)
    below = 0.6 + 0.2 * sum(name.count("\n") + 1 for name in names)
    height = below + 2.7 + 0.2 * (title.count("\n") + 1.5)
    with rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a name in a script that the font lacks
        figure = Figure(figsize=(4.8 * count, height))
        for place, chart in enumerate(charts):
            box = (place + 0.16) / count, below / height, 0.79 / count, 2.7 / height
            _draw(figure.add_axes(box), chart)
        figure.suptitle(title, y=1 - 0.08 / height, size=9)
        handles = [Line2D([], [], color=colour(index)) for index in range(len(names))]
        figure.legend(handles, names, loc="lower center", frameon=False)
        drawn = io.BytesIO()
        figure.savefig(drawn, format="pdf", metadata={"CreationDate": None})
    return drawn.getvalue()


def _draw(axes: Axes, chart: Chart) -> None:
    shown: dict[str, list[float]] = {"x": [], "y": []}
    bands = []
    for line in chart.lines:
        x, y = np.asarray(line.x, float), np.asarray(line.y, float)
        kept = np.isfinite(x + y) & ((x > 0) | ("x" not in chart.log))
        kept &= (y != 0) | ("y" not in chart.log)
        axes.plot(x[kept], y[kept], color=colour(line.colour), **_LOOKS[line.look])
        if line.band is not None:
            bands.append((x[kept], np.asarray(line.band)[:, kept], colour(line.colour)))
        shown["x"] += x[kept].tolist()
        shown["y"] += y[kept].tolist()
    for name, values in shown.items():
        if values:
            _scale(axes, name, np.array(values), name in chart.log)
    # Bands keep to the limits of the lines, as an end may be infinite or, on a log axis, negative.
    axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim(), xlabel=chart.x_label, ylabel=chart.y_label)
    for x, ends, tint in bands:
        axes.fill_between(x, *ends.clip(*axes.get_ylim()), color=tint, alpha=0.15, lw=0)


def _scale(axes: Axes, name: str, values: Any, log: bool) -> None:
    axis, largest = getattr(axes, f"{name}axis"), abs(values).max()
    whole = bool((values == values.round()).all())
    axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=whole))
    if log and values.min() <= NEAR_ZERO * largest:
        # Logarithmic on both sides of a linear stretch around zero.
        linear = 10 ** np.ceil(np.log10(largest) - 3.5)
        getattr(axes, f"set_{name}scale")("symlog", linthresh=linear)
    elif log:
        axes.set(**{f"{name}scale": "log"})
        decades = np.log10(largest / values.min())
        if decades < 0.7:
            axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        else:
            axis.set_major_locator(LogLocator(subs=(1, 2, 5) if decades < 2.2 else (1,)))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
