"""Regions that are the boxes of a tree. The cuts are binaries, so no margin or big-M is needed.

Every row starts in mode 0. Split s, from 1 up, cuts one earlier mode and makes mode s of the rows
above its threshold.
"""

from typing import Any

import numpy as np
import pyomo.core as pyo

from pwaopt.core.regression.problem import ERMProblem
from pwaopt.core.tree import TreePartition, threshold_between
from pwaopt.models.declare import constraint, expression
from pwaopt.models.regression.columns import add_selection


def add_tree(model: Any, problem: ERMProblem) -> None:
    model.splits = pyo.Set(initialize=range(1, problem.n_modes))
    _add_cuts(model, problem)
    _add_moves(model)


def _add_cuts(model: Any, problem: ERMProblem) -> None:
    """passed[s, j, r] = 1 if split s is on column j, with its threshold below the r-th value.

    No threshold is below the lowest value, r = 0. A split on no column moves no row.
    """
    ranks = {j: np.unique(problem.X[:, j], return_inverse=True)[1] for j in problem.split_columns}
    top = {j: int(own.max()) for j, own in ranks.items() if own.any()}
    model.levels = pyo.Set(initialize=[(j, r + 1) for j in top for r in range(top[j])], dimen=2)
    model.passed = pyo.Var(model.splits, model.levels, domain=pyo.Binary)

    @constraint(model, model.splits, model.levels)
    def one_threshold(m: Any, s: int, j: int, r: int) -> Any:
        return m.passed[s, j, r - 1] <= m.passed[s, j, r] if r > 1 else pyo.Constraint.Skip

    @constraint(model, model.splits)
    def one_column(m: Any, s: int) -> Any:
        return sum(m.passed[s, j, top[j]] for j in top) <= 1 if top else pyo.Constraint.Skip

    @expression(model, model.rows, model.splits)
    def above(m: Any, i: int, s: int) -> Any:
        return sum(m.passed[s, j, int(ranks[j][i])] for j in top if ranks[j][i])

    if problem.chooses_columns:
        add_selection(model, problem)

        @constraint(model, model.splits, list(top))
        def cut_if_selected(m: Any, s: int, j: int) -> Any:
            return m.passed[s, j, top[j]] <= m.selected[j]


def _add_moves(model: Any) -> None:
    """moved[i, k, s] = inside[i, k, s] · parent[k, s] · above[i, s]: row i goes from k to s."""
    model.links = pyo.Set(initialize=[(k, s) for s in model.splits for k in range(s)], dimen=2)
    model.parent = pyo.Var(model.links, domain=pyo.Binary)
    model.moved = pyo.Var(model.rows, model.links, bounds=(0, 1))

    def inside(m: Any, i: int, k: int, s: int) -> Any:
        """Whether row i is in mode k just before split s."""
        entered = sum(m.moved[i, l, k] for l in range(k)) if k else 1
        return entered - sum(m.moved[i, k, t] for t in range(k + 1, s))

    @constraint(model, model.splits)
    def one_parent(m: Any, s: int) -> Any:
        return sum(m.parent[k, s] for k in range(s)) == 1

    @constraint(model, model.rows, model.links, range(3))
    def moved_only_if(m: Any, i: int, k: int, s: int, factor: int) -> Any:
        return m.moved[i, k, s] <= (inside(m, i, k, s), m.parent[k, s], m.above[i, s])[factor]

    @constraint(model, model.rows, model.links)
    def moved_if(m: Any, i: int, k: int, s: int) -> Any:
        return m.moved[i, k, s] >= inside(m, i, k, s) + m.parent[k, s] + m.above[i, s] - 2

    @constraint(model, model.rows, model.modes)
    def box(m: Any, i: int, k: int) -> Any:
        return m.z[i, k] == inside(m, i, k, len(m.modes))


def tree_in(model: Any, problem: ERMProblem) -> tuple[TreePartition, list[int]]:
    """The tree of a solved model, and the model's number for each of its modes."""
    cuts = {}
    for (s, j, r), passed in model.passed.items():
        if s not in cuts and round(passed.value or 0):
            cuts[s] = j, threshold_between(*np.unique(problem.X[:, j])[r - 1 : r + 1])
    modes, splits = [0], []
    for (k, s), parent in model.parent.items():
        if round(parent.value or 0) and s in cuts and k in modes:
            splits.append((modes.index(k), *cuts[s], len(modes)))
            modes.append(s)
    return TreePartition(splits), modes
