"""The scan: every threshold's cost is that of its two sides, plus that of its boundary vectors."""

import math
from dataclasses import fields

import numpy as np

from pwaopt.core.partition import Partition
from pwaopt.core.perturbations import Linear
from pwaopt.core.regression.problem import ERMProblem
from pwaopt.numerics.arrays import Floats, Ints
from pwaopt.oracles import work_prices
from pwaopt.oracles.regression.context import Context
from pwaopt.oracles.regression.threshold import sides, unit_vectors

_ALWAYS_KNOWN = {"X", "y", "n_modes", "loss", "perturbation", "feature_names"}
_KNOWN = {
    *("partition", "split_on", "regress_on", "min_size"),
    *("coef_bound", "slope_bounds", "separation", "sample_weight"),
}
_PARTITIONS = ("argmax", "tournament")
_MOST_REGRESSORS = 12
_MOST_FITS = 40
# A threshold this many times further out than any row stands for one at infinity.
FAR = 1e13
# The cheapest vectors tie a row. They move these shares of the way to their span's middle.
_NUDGES = (1e-11, 1e-9, 1e-7, 1e-5, 1e-3, 0.1, 1.0)
# The sign of the slope of mode 0's lead: mode 0 is on the left, and then on the right.
_DIRECTIONS = (-1.0, 1.0)


def has_only(problem: ERMProblem, options: set[str]) -> bool:
    """Whether all other options have their defaults, so that one added later is never ignored."""
    return all(
        (value := getattr(problem, field.name)) is field.default
        or field.name in options
        or field.name in _ALWAYS_KNOWN
        or (np.isscalar(value) and value == field.default)
        for field in fields(problem)
    )


def is_threshold(problem: ERMProblem) -> bool:
    """Whether the scan covers the problem. Plain least squares is left to `one_column`."""
    if problem.n_modes != 2 or problem.n_terms != 1 or problem.partition not in _PARTITIONS:
        return False
    if not has_only(problem, _KNOWN):
        return False
    loss = problem.loss_function
    is_plain = problem.interchangeable and not (problem.perturbation or problem.separation)
    is_boxed = problem.coef_bound is not None and len(problem.regress_columns) <= _MOST_REGRESSORS
    return loss.predicts_signs or (loss.is_least_squares and is_boxed and not is_plain)


class ThresholdScan:
    """Arrays with a first axis of 2 have an entry for each of `_DIRECTIONS`.

    A span is an interval of thresholds with no row or anchor inside it. Its cut is the number of
    rows and anchors on its left.
    """

    def __init__(self, context: Context) -> None:
        self.context, self.design, self.problem = context, context.design, context.problem
        column = self.design.X[:, self.problem.split_columns[0]]
        self.order = np.argsort(column)
        self.x = column[self.order]
        is_argmax = self.problem.partition == "argmax"
        self.separation = float(self.problem.separation or 0.0) if is_argmax else -1.0

    def solve(self) -> None:
        """Offer the spans in the order of their bounds, until no other can be better."""
        run, (spans, cuts) = self.context.run, self._spans()
        choices, (losses, fits) = self._choices(spans), self._sides()
        bounds = np.take_along_axis(losses, cuts, axis=1) + choices[..., 0]
        run.spend(work_prices.THRESHOLD_SCAN(self.design.table.size * self.design.width))
        least = math.inf
        for _ in range(_MOST_FITS):
            side, span = divmod(int(bounds.argmin()), len(spans))
            if (bound := bounds[side, span]) >= run.cutoff:
                break
            cut, choice = cuts[side, span], choices[side, span]
            partition = self._partition(side, cut, spans[span], choice)
            pieces = np.array([[output[cut] for output in mode] for mode in fits[side]])
            run.offer(self.design.function(partition, self.context.pieces.space.to_design(pieces)))
            if bound < run.cutoff:  # running sums lose digits on columns with a large offset
                labels = np.full(len(self.x), 1 - side)
                labels[self.order[:cut]] = side
                loss, pieces = self.context.pieces.fit(labels)
                run.offer(self.design.function(partition, pieces))
                run.spend(work_prices.FIT_FROM_ROWS(len(labels)))
                bound = max(bound, loss + choice[0])
            least, bounds[side, span] = min(least, bound), math.inf
            if run.exhausted():
                break
        run.prove(min(least, bounds.min()))

    def _spans(self) -> tuple[Floats, Ints]:
        """Each span as (low, high, sign), and its cuts."""
        x, is_unit = self.x, self.problem.unit_boundaries
        reach = FAR * max(1.0, abs(x).max(initial=0))
        if self.separation > 0:
            reach = 2 / self.separation
        # `marks` split the spans where the cost of unit vectors bends, and limit their reach.
        marks = np.array([-reach, -1.0, 0.0, 1.0, reach] if is_unit else [-reach, reach])
        inside = x[x.searchsorted(-reach) : x.searchsorted(reach)]
        points = np.insert(inside, inside.searchsorted(marks), marks)
        distinct = np.flatnonzero(points[1:] > points[:-1])
        low, high = points[distinct], points[distinct + 1]
        spans = np.column_stack([low, high, np.where(low < 0, -1.0, 1.0)])
        cuts = np.tile(x.searchsorted(low, side="right"), (2, 1))
        if not is_unit:
            return spans, cuts
        # At these points, a row that ties gives mode 0 vectors that no span beside it has.
        ties = np.array([[-reach, -reach, -1], [0, 0, -1], [0, 0, 1], [reach, reach, 1]])
        tied = [x.searchsorted(ties[:, 0], side="right"), x.searchsorted(ties[:, 0])]
        spans, cuts = np.vstack([spans, ties]), np.hstack([cuts, tied])
        if self.problem.separates_used_modes:  # one mode alone needs no threshold within reach
            spans = np.vstack([spans, [math.inf, math.inf, 1]])
            cuts = np.column_stack([cuts, [len(x), len(x)]])
        return spans, cuts

    def _choices(self, spans: Floats) -> Floats:
        """What `unit_vectors.cheapest` gives. Without a cost, any vectors of a span will do."""
        if not isinstance(term := self.problem.perturbation, Linear):
            return np.zeros((2, len(spans), 4))
        cost = np.append(term.boundaries, [0.0, 0.0])
        return np.array(
            [unit_vectors.cheapest(spans, way, cost, self.separation) for way in _DIRECTIONS]
        )

    def _sides(self) -> tuple[Floats, list[list[list[Floats]]]]:
        """For each cut, a bound on both sides' cost, and fits[direction][mode][output][cut]."""
        design, space = self.design, self.context.pieces.space
        table = space.table(design.table.take(self.order, axis=0))
        weights, box = design.weights[self.order], np.array([space.lower, space.upper])
        prices = np.zeros((len(table), *space.anchors.shape[1:]))
        is_anchor = self.order >= design.n_rows
        prices[is_anchor] = space.anchors[self.order[is_anchor] - design.n_rows]

        def running(mode: int, way: int) -> tuple[Floats, list[Floats]]:
            total, fits = np.zeros(len(table) + 1), []
            for k, first in enumerate(space.linear[mode]):
                y, w, priced = table[::way, design.width + k], weights[::way], prices[::way, k]
                if self.problem.loss_function.predicts_signs:
                    bounds, fit = sides.sign_fits(y, w, priced[:, 0], first[0])
                else:
                    given = table[::way, : design.width], y, w, priced, first, box
                    bounds, fit = sides.square_fits(*(part.copy() for part in given))
                total += bounds[::way]
                fits.append(fit[::way])
            return total, fits

        left = [running(0, 1), running(1, -1)]
        right = [running(0, -1), running(1, 1)] if self.problem.counts_every_mode else left[::-1]
        losses = design.unit * np.array([first[0] + second[0] for first, second in (left, right)])
        if self.problem.min_rows > 1:
            before = np.append(0, np.cumsum(~is_anchor))
            for size in (before, design.n_rows - before):
                losses[:, (size > 0) & (size < self.problem.min_rows)] = math.inf
        return losses, [[fits for _, fits in modes] for modes in (left, right)]

    def _partition(self, side: int, cut: int, span: Floats, choice: Floats) -> Partition:
        problem, direction = self.problem, _DIRECTIONS[side]
        low, high, sign = span.tolist()
        count = problem.parameter_shapes[1][0]
        is_whole = cut in (0, len(self.x)) and not problem.counts_every_mode
        if is_whole and (not problem.unit_boundaries or problem.separates_used_modes):
            lead = direction if cut == 0 else -direction
            return self.design.partition(np.array([[0.0, lead], [0.0, -lead]])[:count])
        middle = low / 2 + high / 2
        if not problem.unit_boundaries:
            # Measured from the threshold, scores have exact signs. A tie goes to mode 0.
            origin = middle if low < middle < high else (low, high)[side]
            weights = np.array([[direction, 0.0], [-direction, 0.0]])[:count]
            return Partition(weights, problem.split_columns, np.array([origin]), problem.partition)

        def weights_at(t: float, length: float) -> Floats:
            given = t, sign, direction, int(choice[2]), length, self.separation
            return np.reshape(unit_vectors.vectors(*given), (2, 2))[:count].clip(-1, 1)

        inside = weights_at(middle, 0.5)
        best = weights_at(choice[1], choice[3]) if problem.counts_every_mode else inside
        for nudge in _NUDGES:
            if self._is_clear(weights := best + nudge * (inside - best), direction, cut):
                return self.design.partition(weights)
        return self.design.partition(best)

    def _is_clear(self, weights: Floats, direction: float, cut: int) -> bool:
        """Whether the rows on either side of the cut lead by more than rounding."""
        slope, level = (weights[0] - weights[1:].sum(axis=0)).tolist()
        beside = [(self.x[cut - 1], -direction)] if cut else []
        beside += [(self.x[cut], direction)] if cut < len(self.x) else []
        return all(way * (slope * x + level) > 1e-15 * (1 + abs(x)) for x, way in beside)
