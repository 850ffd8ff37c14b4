"""Continuous fits: the pieces' own crossings are the boundaries, so no margin is needed."""

from itertools import pairwise
from typing import Any

import numpy as np
import pyomo.core as pyo

from pwaopt.core.regression.design import Design
from pwaopt.models.declare import constraint, expression
from pwaopt.models.regression.pieces import dot
from pwaopt.models.regression.regions import SIGNS
from pwaopt.numerics.arrays import Floats


def add_joins(model: Any, design: Design, box: Floats) -> None:
    """convex[c] = 1 says that join c bends upwards."""
    big_m = (2 * abs(design.regressors) @ box).tolist()

    def rise(i: int, k: int, l: int) -> Any:
        return dot(design.regressors[i], model.theta, k, 0) - dot(
            design.regressors[i], model.theta, l, 0
        )

    if design.problem.has_free_knots:
        _add_knots(model, design, rise, big_m)
    else:
        _add_envelope(model, rise, big_m)
    if isinstance(shape := design.problem.continuous, str):
        model.convex.fix(int(shape == "convex"))


def _add_envelope(model: Any, rise: Any, big_m: list[float]) -> None:
    """A row's own piece is the highest of all (convex) or the lowest (concave)."""
    model.convex = pyo.Var([0], domain=pyo.Binary)

    @constraint(model, model.rows, model.modes, model.modes, SIGNS)
    def envelope(m: Any, i: int, k: int, l: int, sign: int) -> Any:
        if k == l:
            return pyo.Constraint.Skip
        other_bend = 1 - m.convex[0] if sign > 0 else m.convex[0]
        return sign * rise(i, k, l) >= -big_m[i] * (1 - m.z[i, k] + other_bend)


def add_order(model: Any, design: Design) -> None:
    """Modes follow one another along the one column. left[i, c] = 1 puts row i before knot c."""
    x = design.terms[:, 0]
    model.knots = pyo.Set(initialize=range(len(model.modes) - 1))
    model.neighbours = pyo.Set(initialize=list(pairwise(np.argsort(x).tolist())), dimen=2)

    @expression(model, model.rows, model.knots)
    def left(m: Any, i: int, c: int) -> Any:
        return sum(m.z[i, k] for k in range(c + 1))

    @constraint(model, model.neighbours, model.knots)
    def in_order(m: Any, i: int, after: int, c: int) -> Any:
        return (
            m.left[i, c] == m.left[after, c]
            if x[i] == x[after]
            else m.left[i, c] >= m.left[after, c]
        )

    @constraint(model, model.knots)
    def no_empty_bridge(m: Any, c: int) -> Any:
        return sum(1 - m.left[i, c] for i in m.rows) <= len(m.rows) * m.size[c]


def _add_knots(model: Any, design: Design, rise: Any, big_m: list[float]) -> None:
    """Neighbouring pieces cross between their rows."""
    add_order(model, design)
    model.convex = pyo.Var(model.knots, domain=pyo.Binary)

    @constraint(model, model.rows, model.knots, SIGNS, SIGNS)
    def crossing(m: Any, i: int, c: int, sign: int, side: int) -> Any:
        other_bend = 1 - m.convex[c] if sign > 0 else m.convex[c]
        other_side = 1 - m.left[i, c] if side > 0 else m.left[i, c]
        return sign * side * rise(i, c, c + 1) >= -big_m[i] * (other_bend + other_side)
