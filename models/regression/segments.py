"""Constraints on the segments of one column: slopes, known knots and given points.

The modes follow one another along the column, and left[i, c] = 1 puts row i before knot c.
"""

from itertools import pairwise
from typing import Any

import numpy as np
import pyomo.core as pyo

from pwaopt.core.regression.design import Design
from pwaopt.models.declare import constraint, expression
from pwaopt.models.regression.pieces import dot
from pwaopt.models.regression.regions import SIGNS
from pwaopt.numerics.arrays import Floats


def add_segments(model: Any, design: Design, box: Floats) -> None:
    problem = design.problem
    if problem.segments.slopes:
        _add_piece_slopes(model, design)
    _add_sites(model, design)
    _add_through(model, design, box)
    _add_known_knots(model, design, box)


def _add_piece_slopes(model: Any, design: Design) -> None:
    """Every piece has rows, and low[k] ≤ its slope in the split column ≤ high[k]."""
    problem = design.problem
    j = problem.regress_columns.index(problem.split_columns[0])
    ends = np.multiply(
        problem.segments.slope_box(problem.n_modes), design.spread[j] / design.height
    )

    @constraint(model, model.modes)
    def piece_exists(m: Any, k: int) -> Any:
        return m.size[k] >= 1

    @constraint(model, model.modes)
    def piece_slope(m: Any, k: int) -> Any:
        if np.isinf(ends[:, k]).all():
            return pyo.Constraint.Skip
        return float(ends[0, k]), m.theta[k, 0, j], float(ends[1, k])


def _site_values(design: Design) -> Floats:
    """The column's value at each site: the rows, and then the given points."""
    problem = design.problem
    return np.vstack([design.X, problem.segments.points])[:, problem.split_columns[0]]


def _add_sites(model: Any, design: Design) -> None:
    """point_mode[p, k] = 1 puts point p in mode k, in order with the rows around it."""
    x, n = _site_values(design), design.n_rows
    model.points = pyo.Set(initialize=range(n, len(x)))
    model.point_mode = pyo.Var(model.points, model.modes, domain=pyo.Binary)
    pairs = [pair for pair in pairwise(np.argsort(x).tolist()) if max(pair) >= n]
    model.point_neighbours = pyo.Set(initialize=pairs, dimen=2)

    @constraint(model, model.points)
    def point_in_one_mode(m: Any, p: int) -> Any:
        return sum(m.point_mode[p, :]) == 1

    @expression(model, range(len(x)), model.knots)
    def site_left(m: Any, i: int, c: int) -> Any:
        return m.left[i, c] if i < n else sum(m.point_mode[i, k] for k in range(c + 1))

    @constraint(model, model.point_neighbours, model.knots)
    def point_in_order(m: Any, i: int, after: int, c: int) -> Any:
        step = m.site_left[i, c] - m.site_left[after, c]
        return step == 0 if x[i] == x[after] else step >= 0

    @constraint(model, model.points, model.modes)
    def point_among_rows(m: Any, p: int, k: int) -> Any:
        return m.point_mode[p, k] <= m.size[k]


def _add_through(model: Any, design: Design, box: Floats) -> None:
    """point_mode[p, k] = 1  ⇒  θ[k] · x̄[p] = y[p]. Pieces cross on the right side of a point."""
    table, n = design.point_table, design.n_rows
    reach = (abs(table[:, :-1]) @ box).tolist()

    def value(m: Any, p: int, k: int) -> Any:
        return dot(table[p - n, :-1], m.theta, k, 0)

    @constraint(model, model.points, model.modes, SIGNS)
    def through(m: Any, p: int, k: int, sign: int) -> Any:
        y = float(table[p - n, -1])
        return sign * (value(m, p, k) - y) <= (reach[p - n] + abs(y)) * (1 - m.point_mode[p, k])

    if design.problem.continuous:

        @constraint(model, model.points, model.knots, SIGNS, SIGNS)
        def point_crossing(m: Any, p: int, c: int, sign: int, side: int) -> Any:
            other_bend = 1 - m.convex[c] if sign > 0 else m.convex[c]
            other_side = 1 - m.site_left[p, c] if side > 0 else m.site_left[p, c]
            rise = value(m, p, c) - value(m, p, c + 1)
            return sign * side * rise >= -2 * reach[p - n] * (other_bend + other_side)


def _add_known_knots(model: Any, design: Design, box: Floats) -> None:
    """is_known[t, c] = 1 puts knot c at the known value t. If continuous, its pieces meet there."""
    problem, x = design.problem, _site_values(design)
    known = problem.segments.knots
    model.known = pyo.Set(initialize=range(len(known)))
    model.is_known = pyo.Var(model.known, model.knots, domain=pyo.Binary)

    @constraint(model, model.known)
    def known_knot(m: Any, t: int) -> Any:
        return sum(m.is_known[t, :]) == 1

    @constraint(model, model.known, model.knots)
    def known_gap(m: Any, t: int, c: int) -> Any:
        before = int(np.where(x <= known[t], x, -np.inf).argmax())
        after = int(np.where(x > known[t], x, np.inf).argmin())
        return m.is_known[t, c] <= m.site_left[before, c] - m.site_left[after, c]

    if problem.continuous:
        j = problem.regress_columns.index(problem.split_columns[0])

        @constraint(model, model.known, model.knots, SIGNS)
        def known_join(m: Any, t: int, c: int, sign: int) -> Any:
            row = np.eye(design.width)[-1]
            row[j] = (known[t] - design.origin[j]) / design.spread[j]
            rise = dot(row, m.theta, c, 0) - dot(row, m.theta, c + 1, 0)
            return sign * rise <= 2 * float(abs(row) @ box) * (1 - m.is_known[t, c])
