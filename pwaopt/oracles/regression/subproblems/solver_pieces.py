"""The best pieces for given modes under a user's constraints or convex loss, from the solver.

The solver gets the constraints on the pieces, and tangents in place of the loss. Tangents lie below
a convex loss, so each of its bounds is valid. Its point is feasible, and gives the next tangents.
"""

import math
from typing import NamedTuple

import numpy as np

from pwaopt.core.function import PWAFunction
from pwaopt.numerics.arrays import Floats, Ints
from pwaopt.oracles import work_prices
from pwaopt.oracles.regression.subproblems.pieces import Joins, Pieces
from pwaopt.oracles.regression.subproblems.tangents import ConvexLoss, SettledLoss
from pwaopt.oracles.run import ROUNDING, Run
from pwaopt.oracles.solver_calls import record_stop
from pwaopt.solvers.cutting import Cuts, CuttingSession
from pwaopt.solvers.session import Answer, Limits

_ROUNDS, _STALLS, _KNOWN_POINTS = 150, 6, 12
# The objective is scaled to about this, so that the solver's absolute tolerances are small.
_OBJECTIVE = 100.0
# Tangents are taken at these shares of the way from the best point to the solver's.
_SHARES = np.array([1.0, 0.5, 0.2, 0.05])
_LIMITS = Limits(gap=1e-8, nodes=2000)


class _Best(NamedTuple):
    loss: float
    point: Floats


class SolverPieces(Pieces):
    """While `goal` is set, `fit` only decides whether its bound can reach that objective."""

    def __init__(self, convex: ConvexLoss, session: CuttingSession, run: Run[PWAFunction]) -> None:
        super().__init__(convex.design)
        self.convex, self.session, self.run = convex, session, run
        self.free = self.is_quick = False
        self.goal: float | None = None
        # A fit ends this near to its bound, relative to the objective.
        self.precision = 0.1 * max(run.options.gap, ROUNDING)
        # A final fit goes on past the cutoff.
        self.is_final = False
        # Feasible points, the latest to be useful first.
        self.points: list[Floats] = []
        self._last = (b"", 0.0, self.precision, np.empty(0))

    @property
    def floor(self) -> float:
        return float(self.design.unit * self.design.weights @ self.convex.floors.sum(axis=1))

    def find_point(self) -> bool:
        """Look for any pieces that meet the constraints. If there are none, that is proven."""
        answer = self.run.call(self.session, _LIMITS)
        if answer.has_solution:
            self.points.append(self.session.point)
        elif answer.termination in ("infeasible", "unbounded"):  # the objective is zero
            self.run.prove(math.inf)
        else:
            record_stop(self.run, answer)
        return answer.has_solution

    def fit(
        self, labels: Ints, factors: Floats | None = None, joins: Joins | None = None
    ) -> tuple[float, Floats]:
        """It stops once the bound reaches the run's cutoff. `points[0]` has the pieces."""
        design, key = self.design, labels.tobytes()
        if factors is None and (key, self.precision) == (self._last[0], self._last[2]):
            bound, point = self._last[1], self._last[3]
        else:
            bound, point = self._minimise(SettledLoss(self.convex, labels, factors))
            if factors is None and self.goal is None:
                self._last = (key, bound, self.precision, point)
        others = (other for other in self.points if other is not point)
        self.points = [point, *others][:_KNOWN_POINTS]
        pieces = self.session.theta(point).reshape(self.problem.parameter_shapes[0])
        return self.floor + design.unit * bound, pieces

    def _minimise(self, loss: SettledLoss) -> tuple[float, Floats]:
        """Kelley's method, with more tangents around the best point so that it closes in fast."""
        session, unit, floor = self.session, self.design.unit, self.floor
        enough = ((self.run.cutoff if self.goal is None else self.goal) - floor) / unit
        values = self._values(loss, np.array(self.points))
        best, bound = _Best(values.min(), self.points[values.argmin()]), loss.constant
        cuts, stalls, gap = None, 0, math.inf
        for _ in range(_ROUNDS if loss.blocks else 0):
            is_decided = (bound >= enough and not self.is_final) or (
                self.goal is not None and best.loss < enough
            )
            is_near = best.loss - bound <= self.precision * abs(floor / unit + best.loss)
            if is_decided or is_near or stalls == _STALLS or self.run.exhausted():
                break
            centre = session.theta(best.point)
            if cuts is None:
                around = [_around(loss, centre, r * session.unit) for r in (0.005, 0.05, 0.5)]
                cuts = loss.cuts(np.vstack([centre, *around]))
            scale = self._scale(best.loss - loss.constant)
            answer = self._solve(cuts, scale)
            if answer.termination != "infeasible" and not loss.is_faint:
                bound = max(bound, loss.constant + scale * answer.bound)
            if not answer.has_solution:
                self.run.message = answer.message or self.run.message
                break
            trials = best.point + _SHARES[:, None] * (session.point - best.point)
            trials[0] = session.point
            values = self._values(loss, trials if session.is_convex else trials[:1])
            if values.min() < best.loss:
                best = _Best(values.min(), trials[values.argmin()])
            thetas = session.theta(trials)
            radius = 0.3 * _distance(loss, thetas[0] - centre)
            around = [_around(loss, session.theta(best.point), radius)]
            cuts = _merged(cuts, loss.cuts(np.vstack([thetas, *around])), thetas[0])
            stalls, gap = (stalls + 1) * (best.loss - bound > 0.99 * gap), best.loss - bound
        return min(bound, best.loss), best.point

    def _values(self, loss: SettledLoss, points: Floats) -> Floats:
        rows = sum(len(block.rows) for block in loss.blocks)
        self.run.spend(work_prices.CUT_EVALUATION(rows * len(points)))
        return loss.values(self.session.theta(points))

    def _scale(self, loss: float) -> float:
        """The unit of the solver's objective. A loss that is all but zero does not shrink it."""
        return max(loss, 1e-8 * self.problem.constant_loss / self.design.unit, 1e-200) / _OBJECTIVE

    def _solve(self, cuts: Cuts, scale: float) -> Answer:
        terms, heights, slopes = cuts.terms, cuts.heights / scale, cuts.slopes / scale
        # A tangent far steeper than the loss near its minimum would only spoil the arithmetic.
        sizes = abs(slopes).max(axis=1) * self.session.unit
        kept = (sizes < 1e9) & (sizes > 1e-7) & np.isfinite(heights)
        kept[0], slopes[0], heights[0] = True, slopes[0] * kept[0], heights[0] * kept[0]
        self.session.cuts = Cuts(terms[kept], heights[kept], slopes[kept])
        self.run.spend(work_prices.CUT_PROGRAM(kept.sum()))
        return self.run.call(self.session, _LIMITS)


def _around(loss: SettledLoss, theta: Floats, radius: float) -> Floats:
    return np.asarray(theta + radius * np.vstack([loss.axes, -loss.axes]))


def _distance(loss: SettledLoss, step: Floats) -> float:
    """The largest move of a piece along one of its axes."""
    moves = [0.0]
    for block in loss.blocks:
        axes = loss.axes[:, block.columns]
        lengths = np.square(axes).sum(axis=1).clip(1e-300)
        moves.append(abs(axes @ step[block.columns] / lengths).max())
    return float(max(moves))


def _merged(old: Cuts, new: Cuts, theta: Floats) -> Cuts:
    """The new cuts, and for each term the old ones that are highest at θ."""
    order = np.lexsort((-(old.heights + old.slopes @ theta), old.terms))
    ranks = np.arange(len(order)) - old.terms[order].searchsorted(old.terms[order])
    kept = order[ranks < 2 * np.count_nonzero(new.terms == 0)]
    return Cuts._make(np.concatenate([a[kept], b]) for a, b in zip(old, new, strict=True))
