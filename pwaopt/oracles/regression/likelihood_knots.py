"""Free knots under logistic or Poisson loss: branch and bound over the rows that hold each knot.

Suppose that a knot lies between two points a and b of the column, and bends upwards. Then the fit
is a line plus Σ β[j] · max(x − x[j], 0) over the points from a to b, with every β[j] ≥ 0 and only
two neighbours nonzero. Without that last condition the fit is a convex program, and so a lower
bound that leaves out no row. Few β[j] are nonzero at its minimum, so hinges enter one at a time.
"""

import heapq
import math
from itertools import count, product
from typing import NamedTuple

import numpy as np

from pwaopt.core.continuity import bend_of
from pwaopt.core.losses.likelihood import LikelihoodLoss
from pwaopt.core.regression.problem import ERMProblem
from pwaopt.numerics.arrays import Bools, Floats, Ints
from pwaopt.numerics.constrained_fits import Fitting
from pwaopt.oracles import work_prices
from pwaopt.oracles.regression.context import Context
from pwaopt.oracles.regression.continuous.joins import knot_joins, offer_joined
from pwaopt.oracles.regression.scope import has_only_common_options
from pwaopt.oracles.regression.subproblems.groups import group_rows

# Each pattern of bends is a root of the search.
_MOST_KNOTS = 6
_ROUNDS = 40
# A likelihood is flat near its best knot, so the search goes on to this share of the allowed gap.
_PRECISION = 1e-3


def has_likelihood_knots(problem: ERMProblem) -> bool:
    is_small = problem.n_modes - 1 <= _MOST_KNOTS and has_only_common_options(problem, "shrinkage")
    return problem.loss_function.has_link and problem.has_free_knots and is_small


class _Box(NamedTuple):
    """Knot c lies between the distinct points `low[c]` and `high[c]`, and bends by `signs[c]`.

    `hinges` are the (knot, point) pairs that its parent's bound used.
    """

    low: Ints
    high: Ints
    signs: Ints
    hinges: tuple[tuple[int, int], ...] = ()


class LikelihoodKnots:
    def __init__(self, context: Context) -> None:
        self.context, self.run, self.design = context, context.run, context.design
        problem, loss = context.problem, context.problem.loss_function
        assert isinstance(loss, LikelihoodLoss)
        self.loss = loss
        groups = group_rows(self.design, shuffle=False)
        self.leaders, self.point_of = groups.leaders, groups.of_row
        self.x = self.design.regressors[:, problem.regress_columns.index(problem.split_columns[0])]
        self.points = self.x[self.leaders]
        self.rows_before = np.append(0, groups.counts.cumsum())
        self.has_one_knot = problem.n_modes == 2
        is_boxed = np.isfinite([problem.lower, problem.upper]).any()
        self.is_constrained = is_boxed or problem.is_penalised or problem.shared

    def prove(self) -> None:
        """Best first. Every fit lies in a box that is closed or queued."""
        run, problem, order = self.run, self.context.problem, count()
        closed = self.context.pieces.fit(np.zeros(self.design.n_rows, dtype=np.int64))[0]
        bends = [bend] if (bend := bend_of(problem.continuous)) else [1, -1]
        patterns = (signs for n in range(1, problem.n_modes) for signs in product(bends, repeat=n))
        last = len(self.points) - 1
        roots = (_Box(0 * s, 0 * s + last, s) for s in map(np.array, patterns))
        queue = [(0.0, next(order), box) for box in map(self._narrowed, roots) if box]
        while queue and queue[0][0] < self._cutoff and not run.exhausted():
            inherited, _, box = heapq.heappop(queue)
            bound, children = self._evaluate(box)
            bound = max(bound, inherited)
            if bound >= self._cutoff or children is None:
                closed = min(closed, bound)
            else:
                for child in filter(None, map(self._narrowed, children)):
                    heapq.heappush(queue, (bound, next(order), child))
            run.nodes += 1
            run.prove(min(closed, queue[0][0] if queue else math.inf))
        run.prove(min(closed, queue[0][0] if queue else math.inf))

    @property
    def _cutoff(self) -> float:
        return self.run.objective - _PRECISION * self.run.tolerance

    def _narrowed(self, box: _Box) -> _Box | None:
        """The part of a box in which the knots are in order and each mode has its least size."""
        before, least = self.rows_before, max(self.context.problem.min_rows, 1)
        low, high, first, end = box.low.copy(), box.high.copy(), 0, len(self.points)
        for c in range(len(low)):
            low[c] = max(low[c], before.searchsorted(before[first] + least) - 1)
            high[-1 - c] = min(high[-1 - c], before.searchsorted(before[end] - least, "right") - 1)
            first, end = min(low[c] + 1, len(self.points)), max(high[-1 - c], 0)
        return box._replace(low=low, high=high) if (low < high).all() else None

    def _evaluate(self, box: _Box) -> tuple[float, list[_Box] | None]:
        """A bound and the box's two parts, or None at a leaf, whose fit is offered."""
        widths = box.high - box.low
        if (widths == 1).all():
            bound = self._outside_bound(box)
            if bound < self._cutoff:
                offer_joined(self.context, box.low.searchsorted(self.point_of), box.signs > 0)
            return bound, None
        bound, sizes = self._relaxation(box)
        if bound < self._cutoff and self.is_constrained:
            bound = max(bound, self._outside_bound(box))
        spreads, middles = np.zeros(len(widths)), (box.low + box.high) // 2
        for c in np.flatnonzero(widths > 1):
            own = {point: size for (knot, point), size in sizes.items() if knot == c}
            if own:
                places, weights = np.array(list(own)), np.array(list(own.values()))
                middles[c] = round(np.average(places, weights=weights))
                spreads[c] = weights @ (places - middles[c]) ** 2
        knot = int((spreads if spreads.any() else widths).argmax())
        # A cut near the end of a range would make the tree deep.
        edge = max(widths[knot] // 8, 1)
        cut = np.clip(middles[knot], box.low[knot] + edge, box.high[knot] - edge)
        is_cut = np.arange(len(widths)) == knot
        box = box._replace(hinges=tuple(sizes))
        return bound, [
            box._replace(high=np.where(is_cut, cut, box.high)),
            box._replace(low=np.where(is_cut, cut, box.low)),
        ]

    def _outside_bound(self, box: _Box) -> float:
        """The constrained fit to the rows whose modes are known. At a leaf that is all of them."""
        passed = box.high.searchsorted(self.point_of, "right")
        labels = np.where(passed == box.low.searchsorted(self.point_of), passed, -1)
        ends = self.leaders[box.low], self.leaders[box.high]
        joins = knot_joins(np.arange(len(box.signs)), *ends, box.signs > 0)
        return self.context.pieces.fit(labels, joins=joins)[0]

    def _relaxation(self, box: _Box) -> tuple[float, dict[tuple[int, int], float]]:
        """The convex program's bound, or 0 if it was not reached; and the nonzero β[j]."""
        design, is_kept = self.design, self._outside_overlaps(box)
        weights, y = design.weights * is_kept[self.point_of], design.targets[:, 0]
        inherited = ((c, min(max(j, box.low[c]), box.high[c])) for c, j in box.hinges)
        hinges = list(dict.fromkeys((c, int(j)) for c, j in inherited if is_kept[j]))
        theta, sizes = None, {}
        for _ in range(_ROUNDS):
            bends = [box.signs[c] * np.maximum(self.x - self.points[j], 0) for c, j in hinges]
            rows = np.vstack([design.regressors.T, *bends]).T
            zeros, normals = np.zeros(rows.shape[1]), np.eye(rows.shape[1])[design.width :]
            fitting = Fitting(rows, y, weights, zeros, zeros, normals, zeros[: len(bends)], zeros)
            bound, theta = self.loss.fit(fitting, theta)
            self.run.spend(work_prices.LIKELIHOOD_FIT(len(y)))
            values, betas = rows @ theta, theta[design.width :]
            sizes = {hinge: beta for hinge, beta in zip(hinges, betas, strict=True) if beta > 1e-8}
            # With one knot the root's bound is close, so it is enough to see that a box stays open.
            stays_open = box.hinges and self.has_one_knot and design.unit * bound < self._cutoff
            if bound <= 0 or stays_open or self.run.exhausted():
                break
            if not (wanted := self._best_hinges(box, is_kept, values, weights, hinges)):
                return design.unit * bound, sizes
            hinges, theta = hinges + wanted, np.append(theta, np.zeros(len(wanted)))
        return 0.0, sizes

    def _outside_overlaps(self, box: _Box) -> Bools:
        """Where knots of opposite bends may both lie, hinges fit anything: leave those rows out."""
        is_kept = np.ones(len(self.points), dtype=bool)
        for c, d in zip(*np.nonzero(np.triu(box.signs[:, None] != box.signs)), strict=True):
            is_kept[box.low[d] + 1 : box.high[c]] = False
        return is_kept

    def _best_hinges(
        self,
        box: _Box,
        is_kept: Bools,
        values: Floats,
        weights: Floats,
        present: list[tuple[int, int]],
    ) -> list[tuple[int, int]]:
        """For each knot, the hinge along which the loss falls fastest, if it falls along any."""
        gradient = weights * self.loss.gradient(values, self.design.targets[:, 0])
        slopes, noise = (self._times_hinges(terms) for terms in (gradient, abs(gradient)))
        wanted = []
        for c, sign in enumerate(box.signs.tolist()):
            is_open = np.zeros(len(self.points), dtype=bool)
            is_open[box.low[c] : box.high[c] + 1] = is_kept[box.low[c] : box.high[c] + 1]
            is_open[[j for knot, j in present if knot == c]] = False
            falls = np.where(is_open, -sign * slopes - 1e-13 * noise, 0.0)
            if falls.max() > 0:
                wanted.append((c, int(falls.argmax())))
        return wanted

    def _times_hinges(self, terms: Floats) -> Floats:
        """Σ terms[i] · max(x[i] − x[j], 0), for each point j."""
        above = np.bincount(self.point_of, terms)[::-1].cumsum()[::-1]
        return np.append((above[1:] * np.diff(self.points))[::-1].cumsum()[::-1], 0.0)
