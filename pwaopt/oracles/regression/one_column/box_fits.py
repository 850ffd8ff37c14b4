"""The best pieces in a box of knot positions, and the function that they make."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from pwaopt.core.effects import Effects, group_means, within
from pwaopt.core.function import PWAFunction
from pwaopt.core.regression.problem import ERMProblem
from pwaopt.numerics.arrays import Floats, Ints
from pwaopt.numerics.constrained_fits import Fitting
from pwaopt.numerics.givens import equivalent_rows, factors_of
from pwaopt.oracles import work_prices
from pwaopt.oracles.regression.context import Context
from pwaopt.oracles.regression.one_column.box_bounds import bound_stretches
from pwaopt.oracles.regression.one_column.boxes import FIRST, LAST, PINNED, STATE, Sites
from pwaopt.oracles.regression.one_column.search import intervals, segment_tree
from pwaopt.oracles.regression.subproblems.active_sets import Layout
from pwaopt.oracles.regression.subproblems.groups import group_rows

# Of the pieces that fit equally well, this ridge picks gentle ones, whose knots round safely.
_TIE_BREAK = 1e-9


class BoxFits:
    """Bounds and solutions from the rows whose mode a box settles. In a leaf, that is all rows."""

    def __init__(self, context: Context) -> None:
        self.context, self.problem, self.run = context, context.problem, context.run
        self.design, self.space = context.design, context.pieces.space
        self.sites = Sites(self.design, self.space)
        self.is_quick = context.pieces.is_quick and self.problem.absorb is None

    def bounds(self, boxes: Ints, enough: float) -> Floats:
        """A lower bound for each box, in the user's units. It is 0 once the run must stop."""
        if not self.is_quick:
            return np.array([0.0 if self.run.exhausted() else self.fit(box)[0] for box in boxes])
        (tree, floor, leaves_before), space, unit = self._tree, self.space, self.design.unit
        modes = boxes.shape[2] + 1
        stretches = np.zeros((len(boxes), modes, 2), dtype=np.int64)
        stretches[:, 1:, 0] = leaves_before[boxes[:, LAST] + 1]
        stretches[:, :-1, 1] = leaves_before[boxes[:, FIRST] + 1]
        stretches[:, -1, 1] = leaves_before[-1]
        equal, at_least = self.sites.constraints(boxes)
        shared = self._shared_limits(modes)
        at_least = np.concatenate([at_least, np.tile(shared, (len(boxes), 1, 1))], axis=1)
        layout = Layout(space.unknown[:modes], space.shift, space.lower, space.upper, space.ridge)
        equal, at_least = np.ascontiguousarray(equal), np.ascontiguousarray(at_least)
        found = np.empty(len(boxes))
        bound_stretches(layout, tree, stretches, equal, at_least, enough / unit - floor, found)
        self.run.spend(work_prices.SEGMENT_BOXES(len(boxes) * (equal.shape[2] + 3) ** 3))
        return unit * (found + floor)

    def fit(self, box: Ints, clearance: float = 0.0) -> tuple[float, Floats]:
        """The least objective on the box's settled rows, and its pieces on the design's table."""
        fitting, constant = self._fitting(box, clearance)
        if clearance and self.problem.loss_function.is_least_squares:
            fitting = fitting._replace(ridge=fitting.ridge + _TIE_BREAK)
        least, theta = self.problem.loss_function.fit(fitting)
        pieces = theta[self.space.unknown[: box.shape[1] + 1]][:, None]
        pieces = pieces.clip(self.space.lower, self.space.upper)
        return self.design.unit * (least + constant), self.space.to_design(pieces)

    def offer(self, leaf: Ints) -> float:
        """Offer the best fit of a box with one gap for each knot. Returns the leaf's bound."""
        bound, pieces = self.fit(leaf)
        if bound >= self.run.objective:
            return bound
        if self.run.offer(function_in_leaf(self.sites, leaf, pieces)) < math.inf:
            return bound
        if not _is_feasible(self._fitting(leaf, 0.0)[0]):
            return math.inf
        # A row on a crossing goes to either piece, which can leave the other one too small.
        self.run.offer(function_in_leaf(self.sites, leaf, self.fit(leaf, 1e-7)[1]))
        return bound

    def _fitting(self, box: Ints, clearance: float) -> tuple[Fitting, float]:
        """The fit's data, and a loss that no choice of pieces changes."""
        design, sites, problem = self.design, self.sites, self.problem
        labels, modes = sites.modes(box[None], sites.of_row)[0], box.shape[1] + 1
        constant = 0.0
        if is_summed := problem.loss_function.is_least_squares and problem.absorb is None:
            factors = factors_of(design.table, design.weights, labels, modes, design.width)
            rows, floors = equivalent_rows(factors)
            blocks, constant = [(block, np.ones(design.width)) for block in rows], floors.sum()
        else:
            members = [np.flatnonzero(labels == k) for k in range(modes)]
            blocks = [(design.table[own], design.weights[own]) for own in members]
        price = work_prices.FIT_FROM_FACTORS if is_summed else work_prices.FIT_FROM_ROWS
        self.run.spend(2 * price(len(labels)))
        fitting = self.context.pieces._fitting(blocks, 0, self.space.linear[:modes, 0], None)
        if problem.absorb is not None:
            fitting = _absorbed(fitting, problem.groups[1][np.concatenate(members)])
        equal, at_least = sites.constraints(box[None], clearance)
        limits = np.vstack([equal[0], -equal[0], at_least[0]])
        limits = limits[limits.any(axis=1)]
        normals = np.vstack([fitting.normals, limits[:, :-1]])
        floors = np.append(fitting.floors, limits[:, -1])
        return fitting._replace(normals=normals, floors=floors), float(constant)

    def _shared_limits(self, modes: int) -> Floats:
        """The limits that all pieces have, as rows (normal, floor)."""
        blocks = [(self.design.table[:0], np.empty(0))] * modes
        fitting = self.context.pieces._fitting(blocks, 0, self.space.linear[:modes, 0], None)
        return np.column_stack([fitting.normals, fitting.floors])

    @cached_property
    def _tree(self) -> tuple[Floats, float, Ints]:
        """A segment tree over the sites with rows, its constant, and the leaves before a site."""
        groups = group_rows(self.design, shuffle=False)
        leaves_before = np.append(0, (np.diff(self.sites.rows_before) > 0).cumsum())
        return segment_tree(groups, self.design.width, 1).factors, groups.floor, leaves_before


def function_in_leaf(sites: Sites, leaf: Ints, pieces: Floats) -> PWAFunction:
    """The function with these pieces, whose knots lie in the leaf's gaps."""
    design, problem, gaps = sites.design, sites.problem, leaf[FIRST]
    origin = design.split_origin[0]
    low, high, knots = sites.x[gaps], sites.x[gaps + 1], sites.positions[gaps] - origin
    function = design.function(intervals(design, knots), pieces)
    if sites.slope:
        slopes, heights = function.pieces[:, 0, sites.slope[0]], function.pieces[:, 0, -1]
        # The fit keeps a limit only up to rounding, and a flat piece must print as flat.
        lower, upper = problem.segments.slope_box(len(slopes))
        is_shared = sites.slope[0] in problem.shared_slopes
        slopes[:] = slopes.clip(*((lower.max(), upper.min()) if is_shared else (lower, upper)))
    if problem.continuous:
        with np.errstate(divide="ignore", invalid="ignore"):
            crossings = -np.diff(heights) / np.diff(slopes)
        knots = np.where((leaf[STATE] != PINNED) & np.isfinite(crossings), crossings, knots)
    # Scores are sums of knots, so with several their rounding could move a row across.
    rounding = 4e-16 * (len(gaps) ** 2 - 1) * abs(knots).max(initial=0)
    inside = np.where(leaf[STATE] == PINNED, 0.0, 1e-10 * (high - low)) + rounding
    knots = knots.clip(low - origin + inside, high - origin - inside)
    function = replace(function, partition=intervals(design, knots))
    return function if problem.absorb is None else _with_effects(problem, function)


def _with_effects(problem: ERMProblem, function: PWAFunction) -> PWAFunction:
    """The effects are the groups' mean residuals. Their own mean goes into the intercepts."""
    codes, groups = problem.groups
    left = problem.targets - function.values(problem.X, function.partition.modes(problem.X))
    level = np.average(left[:, 0], weights=problem.weights)
    function.pieces[..., -1] += level
    values = group_means(left - level, problem.weights, groups)[:, 0]
    return replace(function, effects=Effects(problem.absorbed[0], codes, values))


def _absorbed(fitting: Fitting, groups: Ints) -> Fitting:
    """The same least squares with a free constant for each group, in a few rows.

    The groups' means are taken of the modes' own columns, so they are computed anew for each box.
    """
    table = np.column_stack([fitting.rows, fitting.targets])
    if len(table):
        table = within(table, fitting.weights, groups) * np.sqrt(fitting.weights)[:, None]
        table = np.asarray(np.linalg.qr(table, mode="r"))
    return fitting._replace(rows=table[:, :-1], targets=table[:, -1], weights=np.ones(len(table)))


def _is_feasible(fitting: Fitting) -> bool:
    from scipy.optimize import linprog

    cost = np.zeros(len(fitting.linear))
    return linprog(cost, -fitting.normals, -fitting.floors, bounds=(None, None)).status != 2
