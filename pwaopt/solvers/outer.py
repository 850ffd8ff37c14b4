"""Outer approximation: a convex quadratic objective on a solver that is only linear.

The objective is written as a sum of squares s², and each square as a variable t held above
tangents, t ≥ 2as − a². Every linear program built so is a relaxation, so its bound is valid.
"""

import math
import time
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from pwaopt.core.errors import SolverError
from pwaopt.numerics.arrays import Bools, Floats
from pwaopt.solvers.program import Engine, MatrixProgram
from pwaopt.solvers.session import Answer, Limits, SolverFailure, Termination

# First tangents, in units of the typical |s|.
_GRID = np.array([0.4, 0.9, 1.5, 2.4, 4.0, 8.0, 20.0])
_MAX_ROUNDS = 200


def outer_approximation(
    program: MatrixProgram, limits: Limits, start: Floats | None, linear: Engine
) -> tuple[Answer, Floats | None]:
    search = _OuterApproximation(program, limits, linear, start)
    try:
        termination = search.run(start)
    except KeyboardInterrupt:
        termination = "interrupted"
    found = search.best is not None
    message = search.message if termination == "error" or search.bound == -math.inf else ""
    answer = Answer(termination, found, search.objective, search.bound, search.nodes, message)
    return answer, search.best


class _OuterApproximation:
    """Tangent i touches square `terms[i]` at `points[i]`."""

    def __init__(
        self, program: MatrixProgram, limits: Limits, linear: Engine, start: Floats | None
    ) -> None:
        self.program, self.limits, self.linear = program, limits, linear
        self.roots = _square_roots(program)
        self.best: Floats | None = None
        self.objective, self.bound, self.nodes = math.inf, -math.inf, 0
        self.began, self.message = time.perf_counter(), ""
        count = self.roots.shape[0]
        typical = 0.0 if start is None else float(np.sqrt(np.mean((self.roots @ start) ** 2)))
        grid = np.concatenate([-_GRID, _GRID]) * (typical if typical > 1e-3 else 0.2)
        self.terms = np.tile(np.arange(count), len(grid))
        self.points = np.repeat(grid, count)

    def run(self, start: Floats | None) -> Termination:
        if not self.program.integer.any():
            return self._solve_continuous(self.program)
        if start is not None:
            if self.program.admits(start):
                self._record(start)
            if self._solve_continuous(self.program.with_integers_of(start)) == "interrupted":
                return "interrupted"
        for _ in range(_MAX_ROUNDS):
            answer, x = self._relax(self.program, self.best)
            self.bound = max(self.bound, answer.bound)
            if x is not None:
                self._keep(x)
            self._watch(answer.objective, self.bound)
            if x is None or answer.termination != "optimal" or self._within(self.bound, 1.0):
                return answer.termination
            if not self._cut(x, 2e-7):
                return "optimal"
            fixed = self.program.with_integers_of(x[: len(self.program.cost)])
            if self._solve_continuous(fixed) == "interrupted":
                return "interrupted"
            if self._within(self.bound, 1.0):
                return "optimal"
        return "node_limit"

    def _solve_continuous(self, continuous: MatrixProgram) -> Termination:
        """Solve a continuous program by adding tangents; keep only those that bind at the end."""
        known = len(self.terms)
        last: Floats | None = None
        for _ in range(_MAX_ROUNDS):
            answer, x = self._relax(continuous, None)
            if continuous is self.program:
                self.bound = max(self.bound, answer.bound)
            if answer.termination == "unbounded" and np.abs(self.points).max() < 1e6:
                self.terms = np.tile(self.terms, 2)
                self.points = np.concatenate([self.points, 100 * self.points])
                continue
            if x is None or answer.termination != "optimal":
                return answer.termination
            self._record(x[: len(continuous.cost)])
            # A solver that returns the same point again is ignoring cuts within its tolerance.
            is_stuck = last is not None and np.allclose(x, last, rtol=0, atol=1e-12)
            if is_stuck or self._within(answer.bound, 0.05) or not self._cut(x, 2e-9):
                break
            last = x
        else:
            return "node_limit"
        s, t = self._squares(x)
        slack = t[self.terms] - (2 * s[self.terms] - self.points) * self.points
        keep: Bools = (np.arange(len(slack)) < known) | (slack < 1e-8)
        self.terms, self.points = self.terms[keep], self.points[keep]
        return "optimal"

    def _relax(self, program: MatrixProgram, start: Floats | None) -> tuple[Answer, Floats | None]:
        if self.limits.after(self.began).seconds == 0:
            return Answer("time_limit"), None
        count, cuts = self.roots.shape[0], len(self.terms)
        tangents = sparse.diags_array(-2 * self.points) @ self.roots[self.terms]
        heights = sparse.eye_array(count, format="csr")[self.terms]
        relaxed = replace(
            program,
            cost=np.concatenate([program.cost, np.ones(count)]),
            products=[],
            matrix=sparse.block_array([[program.matrix, None], [tangents, heights]], format="csr"),
            row_lower=np.concatenate([program.row_lower, -(self.points**2)]),
            row_upper=np.concatenate([program.row_upper, np.full(cuts, math.inf)]),
            lower=np.concatenate([program.lower, np.zeros(count)]),
            upper=np.concatenate([program.upper, np.full(count, math.inf)]),
            integer=np.concatenate([program.integer, np.zeros(count, dtype=bool)]),
        )
        if start is not None:
            start = np.concatenate([start, (self.roots @ start) ** 2])
        given = self.limits.after(self.began)
        limits = given._replace(
            gap=0.8 * given.gap,
            abs_gap=0.8 * given.abs_gap,
            nodes=None if given.nodes is None else max(given.nodes - self.nodes, 1),
            watch=self._watch if given.watch else None,
            found=self._keep if given.found else None,
        )
        try:
            answer, x = self.linear(relaxed, limits, start)
        except SolverFailure as failure:
            answer, x = Answer("error", message=str(failure)), None
        self.nodes += answer.nodes
        self.message = answer.message or self.message
        return answer, x

    def _keep(self, relaxed: Floats) -> None:
        self._record(relaxed[: len(self.program.cost)])

    def _watch(self, _relaxed_objective: float, bound: float) -> None:
        if self.limits.watch:
            self.limits.watch(self.objective, max(self.bound, bound))

    def _squares(self, x: Floats) -> tuple[Floats, Floats]:
        width = len(self.program.cost)
        return self.roots @ x[:width], x[width:]

    def _cut(self, x: Floats, tolerance: float) -> bool:
        """Add tangents at x. One that cuts off less than the solver's tolerance does nothing."""
        s, t = self._squares(x)
        short = np.flatnonzero(s**2 - t > tolerance * np.maximum(1.0, t))
        self.terms = np.concatenate([self.terms, short])
        self.points = np.concatenate([self.points, s[short]])
        return bool(len(short))

    def _record(self, x: Floats) -> None:
        if (objective := self.program.objective(x)) < self.objective:
            self.best, self.objective = x, objective
            if self.limits.found:
                self.limits.found(x)

    def _within(self, bound: float, share: float) -> bool:
        tolerance = max(self.limits.abs_gap, self.limits.gap * abs(self.objective))
        return self.best is not None and self.objective - bound <= share * tolerance


def _square_roots(program: MatrixProgram) -> sparse.csr_array:
    """The S for which the objective's products sum to |Sx|²."""
    half: Any = program.hessian() / 2
    _, groups = connected_components(half, directed=False)
    used = np.flatnonzero(np.diff(half.indptr))
    alone = used[np.bincount(groups)[groups[used]] == 1]
    identity = sparse.eye_array(half.shape[0], format="csr")
    weights, directions = [half.diagonal()[alone]], [identity[alone]]
    for group in np.unique(groups[np.setdiff1d(used, alone)]):
        members = np.flatnonzero(groups == group)
        values, vectors = np.linalg.eigh(half[members][:, members].toarray())
        kept = np.abs(values) > 1e-13 * np.abs(values).max()
        weights.append(values[kept])
        directions.append(sparse.csr_array(vectors.T[kept]) @ identity[members])
    weight = np.concatenate(weights)
    if (weight < 0).any():
        raise SolverError("the objective is not convex: use solver 'ortools'")
    return sparse.csr_array(sparse.diags_array(np.sqrt(weight)) @ sparse.vstack(directions))
