"""Charts as SVG. They hold no user's text: the page writes their legends."""

import io
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00"),
    *("#56b4e9", "#6a3d9a", "#8c564b", "#555555", "#9aa000"),
)
NEAR_ZERO = 1e-7
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "pwaopt",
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


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def chart(lines: Sequence[Series], x_label: str, y_label: str, log: str = "") -> str:
    """`log` names the logarithmic axes, such as "xy". One that comes near zero is linear."""
    with rc_context(_STYLE):
        figure = Figure(figsize=(4.2, 2.9))
        axes = figure.add_axes((0.17, 0.16, 0.79, 0.8))
        for line in lines:
            axes.plot(line.x, line.y, color=colour(line.colour), **_LOOKS[line.look])
            if line.band is not None:
                axes.fill_between(line.x, *line.band, color=colour(line.colour), alpha=0.15, lw=0)
        for name in "xy":
            values = np.concatenate([np.asarray(getattr(line, name), float) for line in lines])
            _scale(axes, name, values, name in log)
        axes.set(xlabel=x_label, ylabel=y_label)
        drawn = io.StringIO()
        figure.savefig(drawn, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Type")))
    # A page holds many charts, and the names of their groups would repeat.
    return re.sub(r'<g id="[^"]*"', "<g", drawn.getvalue()[drawn.getvalue().index("<svg") :])


def _scale(axes: Axes, name: str, values: Any, log: bool) -> None:
    axis = getattr(axes, f"{name}axis")
    whole = bool((values == values.round()).all())
    axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=whole))
    if log and values.min() > NEAR_ZERO * values.max() > 0:
        axes.set(**{f"{name}scale": "log"})
        decades = np.log10(values.max() / values.min())
        if decades < 0.7:
            axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        else:
            axis.set_major_locator(LogLocator(subs=(1, 2, 5) if decades < 2.2 else (1,)))
        axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
