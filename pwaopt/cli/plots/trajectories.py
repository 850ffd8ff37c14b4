"""Trajectories, coloured by the mode of each step."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from pwaopt.cli.plots import mode_colour
from pwaopt.estimators.identification.lags import column_names
from pwaopt.numerics.arrays import Floats, Ints

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_SCENARIOS, MOST_PANELS = 60, 8


def draw_trajectories(figure: Figure, states: Floats, inputs: Floats, modes: Ints) -> None:
    """Each state and input against time, beside the plane of the first two states.

    The arrays are those of `PlanProblem.replay`, or of one closed-loop run.
    """
    from matplotlib.lines import Line2D
    from matplotlib.ticker import MaxNLocator

    if modes.ndim == 1:
        states, inputs, modes = states[None], inputs[None], modes[None]
    shown = slice(MOST_SCENARIOS)
    states, inputs, modes = states[shown], inputs[shown], modes[shown]
    steps = np.broadcast_to(np.arange(states.shape[1]), states.shape[:2])
    x_names, u_names = (
        column_names(None, states.shape[2], "x"),
        column_names(None, inputs.shape[2], "u"),
    )
    on_states = zip(x_names[:MOST_PANELS], states.transpose(2, 0, 1), strict=False)
    on_inputs = zip(u_names[:MOST_PANELS], inputs.transpose(2, 0, 1), strict=False)
    series = [(name, x[:, :-1], x[:, 1:]) for name, x in on_states]
    series += [(name, u, u) for name, u in on_inputs]
    has_plane = states.shape[-1] > 1
    figure.set_size_inches(9, max(4.0, 1.2 * len(series)))
    grid = figure.add_gridspec(len(series), 1 + has_plane)
    for row, (name, before, after) in enumerate(series):
        axes = figure.add_subplot(grid[row, 0], ylabel=name)
        ends = np.stack([steps[:, :-1], before], -1), np.stack([steps[:, 1:], after], -1)
        _segments(axes, *ends, modes)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set_xlabel("step")
    if has_plane:
        axes = figure.add_subplot(grid[:, 1], xlabel=x_names[0], ylabel=x_names[1])
        axes.plot(*states[:, 0, :2].T, "k.")
        _segments(axes, states[:, :-1, :2], states[:, 1:, :2], modes)
    keys = [Line2D([], [], color=mode_colour(k), label=f"mode {k}") for k in np.unique(modes)]
    figure.legend(handles=keys, loc="outside upper center", ncols=8, frameon=False)


def _segments(axes: Axes, starts: Floats, ends: Floats, modes: Ints) -> None:
    from matplotlib.collections import LineCollection

    lines = np.stack([starts, ends], axis=-2)
    for mode in np.unique(modes):
        style = {"color": mode_colour(mode), "alpha": max(len(modes) ** -0.3, 0.3)}
        axes.add_collection(LineCollection(list(lines[modes == mode]), **style))
    axes.autoscale_view()
