"""The geometric branch and bound: steer the compiled search, and finish what it hands back."""

import math
from collections.abc import Callable

import numpy as np

from pwaopt.numerics.arrays import Ints
from pwaopt.oracles import work_prices
from pwaopt.oracles.regression.context import Context
from pwaopt.oracles.regression.continuous.joins import envelope_joins, offer_joined
from pwaopt.oracles.regression.geometric import tree
from pwaopt.oracles.regression.geometric.state import Walk
from pwaopt.oracles.regression.heuristics.local import LocalSearch
from pwaopt.oracles.run import WORK_LIMIT

_SLICE = 0.02
# Most problems are proven by one dive of this much work.
_FIRST_DIVE = 0.4
_FIRST_SHARE = 1e-4
# Without a time limit, a search that expects to need this much work ends at once.
_HOPELESS = 10 * WORK_LIMIT


class Search:
    """`record` is told each new bound. With `convex`, the fit is continuous and bends that way."""

    def __init__(
        self, context: Context, record: Callable[[float], None], convex: bool | None = None
    ) -> None:
        self.context, self.record, self.convex = context, record, convex
        self.problem, self.design, self.run = context.problem, context.design, context.run
        self.local = LocalSearch(context)
        squared = self.problem.loss_function.is_least_squares
        self.is_plain = context.pieces.free and context.has_plain_boundaries and convex is None
        pause = not (squared and self.is_plain)
        rules = tree.Rules(squared, pause, self.problem.interchangeable, self.problem.min_rows)
        self.walk = Walk(self.design, rules)
        self.floor, self.is_quick = context.floor, context.pieces.is_quick
        # The least bound among leaves, which leave the tree whether or not they were attained.
        self.leaves = math.inf
        self.counted, self.spent = 0, 0.0

    def prove(self) -> None:
        try:
            if self._pass(math.inf, _FIRST_DIVE) or self.run.exhausted():
                return
            self._pass(-math.inf)
            if self.convex is None:
                self.local.search(patience=30)
            self._rising_passes()
        finally:
            self._report()

    def _rising_passes(self) -> None:
        """Raise the threshold so that each pass triples the work.

        Work grows as a power of the odds of the threshold's share of the cutoff.
        """
        walk, run = self.walk, self.run
        odds, ratio, began, last = _FIRST_SHARE, 4.0, walk.work, 0.0
        is_patient, needed = run.options.time_limit is not None, self._odds_needed()
        while walk.least_bound < self._scaled(run.cutoff):
            share = odds / (1 + odds)
            threshold = share * self._scaled(run.cutoff) if odds < max(3 * needed, 50) else math.inf
            # The bound grows no faster than the work, so a slow start shows a hopeless proof.
            patience = math.inf if is_patient else max(_FIRST_DIVE, 3 * WORK_LIMIT * share)
            if not self._pass(threshold, began + patience - walk.work):
                break
            work = walk.work - began + 1e-2
            steepness = math.log(work / last) / math.log(ratio) if last else 0.0
            expected = work * (needed / odds) ** min(steepness, self.problem.n_terms)
            if not is_patient and work > _FIRST_DIVE and expected > _HOPELESS:
                break
            ratio = min(3 ** (1 / max(steepness, 0.8)), 4.0)
            odds, last = odds * ratio, work
        if walk.least_bound < self._scaled(run.cutoff) and not run.exhausted():
            run.stop = "work_limit"

    def _odds_needed(self) -> float:
        """If two modes of the best fit could nearly be one, nearly all rows must be settled."""
        best, rows = self.run.solution, self.local.argmax_rows
        if best is None or best.partition.kind != "argmax" or self.problem.perturbation:
            return 0.0
        fit = rows.fit(self.design.gate_weights(best.partition))
        gain = rows.cheapest_merge(fit)[0] if len(fit.scores) > 1 else 0.0
        return fit.loss / max(gain, 20 * fit.loss / len(rows), 1e-300)

    def _pass(self, threshold: float, work: float = math.inf) -> bool:
        """Search below `threshold`. False if the work or the run's budget ends first."""
        walk = self.walk
        end = walk.work + work
        while walk.work < end and not self.run.exhausted():
            until = min(end, walk.work + _SLICE)
            while (
                reason := walk.advance(threshold, self._scaled(self.run.cutoff), until)
            ) > tree.OUT_OF_WORK:
                (self._leaf if reason == tree.AT_LEAF else self._node)()
            self._report()
            if reason == tree.PASS_DONE:
                return True
        return False

    def _node(self) -> None:
        walk = self.walk
        if self.is_plain and self.problem.loss_function.is_piecewise_linear:
            walk.bound = max(walk.bound, walk.deviations_bound())
        else:
            walk.bound = max(walk.bound, self._scaled(self._bound(None, effort=150)))

    def _leaf(self) -> None:
        walk = self.walk
        if (self.is_plain and not walk.rules.squared) or (self.is_quick and not self.is_plain):
            self._node()
            if walk.bound >= self._scaled(self.run.cutoff):
                return
        labels = walk.labels_from(0)
        bound = max(self._bound(labels, effort=3000), self.floor + self.design.unit * walk.bound)
        if bound < self.run.cutoff and labels.min(initial=0) >= 0:
            self._offer(labels)
        self.leaves, walk.bound = min(self.leaves, bound), math.inf

    def _offer(self, labels: Ints) -> None:
        context, best = self.context, self.run.objective
        self.walk.charge(work_prices.LEAF(len(labels)))
        if self.convex is not None:
            offer_joined(context, labels, np.array([self.convex]))
            return
        partition = context.boundaries.partition(*self._decided())
        if context.offer(partition) < best and partition and context.has_plain_boundaries:
            self.local.improve(self.design.gate_weights(partition), rounds=3)
            self.walk.charge(work_prices.POLISH(len(labels)))

    def _bound(self, labels: Ints | None, effort: int) -> float:
        """The settled rows' bound, with all that the compiled search leaves out.

        Without `labels` it may be the quick one.
        """
        context, walk = self.context, self.walk
        joins = None
        if self.convex is not None:
            rows, chosen = walk.chosen
            joins = envelope_joins(rows, chosen, chosen.max() + 1, self.convex)
        merged = self.design.unit * walk.groups.floor * walk.rules.squared
        if labels is None and self.is_quick:
            enough = self.run.cutoff - merged if context.has_plain_boundaries else math.inf
            anchored = walk.labels_from(self.design.n_rows)
            bound = merged + context.pieces.quick_bound(walk.factors, anchored, joins, enough)[0]
            walk.charge(work_prices.ACTIVE_SET_BOUND(context.pieces.space.unknown.size**3))
        else:
            labels = walk.labels_from(0) if labels is None else labels
            bound = merged + context.pieces.fit(labels, walk.factors, joins)[0]
            price = (
                work_prices.FIT_FROM_FACTORS if walk.rules.squared else work_prices.FIT_FROM_ROWS
            )
            walk.charge(price(len(labels)))
        if context.has_plain_boundaries:
            return bound
        boundaries = context.boundaries
        if (least := bound - abs(boundaries.cost).sum()) >= self.run.cutoff:
            return float(least)
        before = boundaries.sphere.programs
        bound += boundaries.bound(*self._decided(), effort)
        walk.charge(work_prices.BOUNDARY_PROGRAMS(boundaries.sphere.programs - before))
        return bound

    def _decided(self) -> tuple[Ints, Ints]:
        """The choices that boundaries must make. Only a margin needs more than the path's."""
        if not self.problem.margin:
            return self.walk.chosen
        labels = self.walk.labels_from(0)
        return np.flatnonzero(labels >= 0), labels[labels >= 0]

    def _scaled(self, objective: float) -> float:
        return (objective - self.floor) / self.design.unit

    def _report(self) -> None:
        self.run.spend(self.walk.work - self.spent)
        self.run.nodes += self.walk.nodes - self.counted
        self.counted, self.spent = self.walk.nodes, self.walk.work
        self.record(min(self.leaves, self.floor + self.design.unit * self.walk.least_bound))
