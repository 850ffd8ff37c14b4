"""The local search: find regions by least squares, then adapt them to the problem as stated."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from itertools import islice, permutations

import numpy as np

from pwaopt.core.function import PWAFunction
from pwaopt.core.partition import matches
from pwaopt.numerics.arrays import Floats
from pwaopt.oracles.regression.context import Context
from pwaopt.oracles.regression.heuristics.annealing import Annealing
from pwaopt.oracles.regression.heuristics.moves import RegionFit, ScaledRows
from pwaopt.oracles.regression.heuristics.split_merge import SplitMerge
from pwaopt.oracles.regression.one_column.search import midway
from pwaopt.oracles.regression.subproblems.choices import winners

_ROUNDS = 8
_RELABELLINGS = 6
# Regions are in doubt if a merge adds less than the first multiple of their loss, and beyond doubt
# from the second on. In between, that depends on whether their residuals look like noise.
_FAINT, _CLEAR = 0.3, 5.0
_CALLER_RESTARTS = ContextVar("caller_restarts", default=False)


@contextmanager
def caller_restarts() -> Iterator[None]:
    """Inside this block, a warm start is never followed by a cold search.

    It is for a caller that solves a sequence of problems and schedules cold starts of its own,
    which would otherwise pay for both.
    """
    token = _CALLER_RESTARTS.set(True)
    try:
        yield
    finally:
        _CALLER_RESTARTS.reset(token)


class LocalSearch:
    """Offers good solutions to the context's run, and proves nothing."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.problem, self.design, self.run = context.problem, context.design, context.run
        self.argmax_rows = self.rows = ScaledRows.of(self.design, self.run.spend)
        # Then the moves' own loss is the problem's.
        self.is_least_squares = context.pieces.free and self.problem.loss_function.is_least_squares
        self.is_tournament = self.problem.partition == "tournament" and self.problem.n_modes > 1
        if self.is_tournament:
            self.rows = replace(self.rows, winners=winners(self.problem))

    def search(
        self, warm: PWAFunction | None = None, patience: int = 0, *, doubt_warm: bool = False
    ) -> None:
        """With `doubt_warm`, a warm start that may be stuck is followed by a cold search."""
        doubt_warm = doubt_warm and not _CALLER_RESTARTS.get()
        patience = patience or (6 if self.design.n_rows < 400 else 12)
        problem, rows = self.problem, self.argmax_rows
        can_split = problem.n_modes > 1 and rows.gates.shape[1] > 1 and self.design.n_rows > 1
        if can_split:
            rng = self.context.rng
            unused = rng.bit_generator.state
            if warm is None or (not self._resume(warm, doubt_warm) and not self.run.exhausted()):
                # The same draws as without a warm start, so that the answer is no worse.
                rng.bit_generator.state = unused
                self._adapt(
                    SplitMerge(rows, problem.n_modes, rng, self.run.exhausted).cold(patience)
                )
        if self.run.solution is None or not (can_split and self.context.has_plain_boundaries):
            self.offer(self._in_class(np.eye(rows.gates.shape[1])[-1:]))
        if self.run.solution is None and problem.unit_boundaries:
            nothing = np.empty(0, dtype=np.int64)
            self.context.offer(self.context.boundaries.partition(nothing, nothing))

    def anneal(self, work: float) -> bool:
        """Spend about this much more on the best regions so far. False if they are not in doubt."""
        if (fit := self.doubtful_fit()) is not None:
            annealing = Annealing(
                self.argmax_rows, self.problem.n_modes, self.context.rng, self.run
            )
            self._adapt(annealing.run_from(fit, work))
        return fit is not None

    def doubtful_fit(self) -> RegionFit | None:
        """The best regions so far, unless they stand out from the noise."""
        best, rows = self.run.solution, self.argmax_rows
        if best is None or not self._can_anneal or self.run.exhausted():
            return None
        fit = rows.fit(self.design.gate_weights(best.partition))
        if rows.is_exact(fit):
            return None
        gain = rows.cheapest_merge(fit)[0] / fit.loss if len(fit.scores) > 1 else 0.0
        if not _FAINT <= gain < _CLEAR:
            return fit if gain < _FAINT else None
        moves = SplitMerge(rows, self.problem.n_modes, self.context.rng, self.run.exhausted)
        return None if moves.needs_no_restart(fit) else fit

    @property
    def _can_anneal(self) -> bool:
        """Annealing hunts for small gains in the moves' own loss, so that must be the problem's."""
        problem = self.problem
        is_plain = self.is_least_squares and self.context.has_plain_boundaries
        is_argmax = problem.interchangeable and problem.partition == "argmax"
        is_plain &= not (problem.continuous or problem.is_segmented or problem.chooses_columns)
        return is_plain and is_argmax and problem.n_modes > 1 and self.rows.gates.shape[1] > 1

    def _resume(self, warm: PWAFunction, doubt: bool) -> bool:
        """Search from a warm start. False if it is doubted, and may be stuck."""
        scores, problem = self.design.gate_weights(warm.partition), self.problem
        if warm.partition.kind != "argmax":
            self.improve(scores)
            return not doubt or (not problem.perturbation and self.run.objective == 0)
        start = SplitMerge(self.argmax_rows, problem.n_modes, self.context.rng, self.run.exhausted)
        self._adapt(fit := start.warm(scores))
        return not doubt or start.needs_no_restart(fit)

    def improve(self, scores: Floats, rounds: int = _ROUNDS) -> None:
        """Polish regions of the problem's own class on its own loss, and offer them."""
        rows, pieces, rng = self.rows, self.context.pieces, self.context.rng
        fit, best, least = rows.fit(scores), scores, np.inf
        for _ in range(rounds if len(fit.sizes) > 1 else 0):
            if self.is_least_squares:
                costs, value = None, fit.loss
            elif (fitted := self.context.fit(fit.labels)) is not None:
                costs = pieces.costs(fitted[: len(fit.sizes)], np.arange(len(rows)))
                value = costs[np.arange(len(rows)), fit.labels].sum()
            else:
                break
            value += rows.size_penalty(fit)
            if value < least:
                best = fit.scores
            if value > least - 1e-4 * abs(value) or self.run.exhausted():
                break
            fit, least = rows.polish(fit, rng, 4, costs), value
        self.offer(best)

    def _adapt(self, fit: RegionFit) -> None:
        """Offer least-squares argmax regions, adapted to the problem's class, loss and sizes."""
        rows = self.argmax_rows
        while len(fit.scores) > 1 and fit.sizes.min() < rows.min_rows:
            fit = rows.without(fit, int(fit.sizes.argmin()))
        if self.problem.interchangeable and self.is_least_squares:
            self.offer(fit.scores, fit)
        else:
            labellings = 1 if self.problem.interchangeable else _RELABELLINGS
            for order in islice(permutations(range(self.problem.n_modes)), labellings):
                if self.run.solution is None or not self.run.exhausted():
                    self.improve(self._in_class(fit.scores, order))
        # Where a mode costs a penalty or needs room, fewer modes can be better.
        has_price = self.problem.is_penalised or not self.context.has_plain_boundaries
        if has_price and not self.problem.counts_every_mode and not self.run.exhausted():
            if len(fit.scores) > 2:
                self._adapt(rows.polish(rows.one_fewer(fit), self.context.rng, 3))
            elif len(fit.scores) == 2:
                self.offer(self._in_class(np.eye(rows.gates.shape[1])[-1:]))

    def _in_class(self, scores: Floats, order: tuple[int, ...] | None = None) -> Floats:
        """The same regions as scores of the problem's class, with the modes in this order."""
        modes = self.problem.n_modes
        if self.problem.interchangeable:
            return scores
        idle = scores[0] - np.outer(
            np.arange(1, modes - len(scores) + 1), np.eye(scores.shape[1])[-1]
        )
        scores = np.vstack([scores, idle])[list(order or range(modes))]
        if self.problem.partition == "argmax":
            return scores
        return np.array([scores[k] - scores[l] for k, l in matches(modes)]).reshape(
            -1, scores.shape[1]
        )

    def offer(self, scores: Floats, fit: RegionFit | None = None) -> None:
        """Offer these regions, with boundaries that are centred in their gaps or made legal."""
        context, problem = self.context, self.problem
        is_line = problem.n_terms == 1 and problem.interchangeable and not problem.perturbation
        if context.has_plain_boundaries and is_line:
            context.offer(midway(self.design, (fit or self.rows.fit(scores)).labels))
            return
        if context.has_plain_boundaries and len(scores) > 1 - self.is_tournament:
            scores = self.rows.centre(fit or self.rows.fit(scores))
        partition = self.design.partition(scores @ self.design.whitening.T)
        if context.has_plain_boundaries:
            context.offer(partition)
        else:
            context.offer(context.boundaries.partition(*context.every_choice(partition)))
