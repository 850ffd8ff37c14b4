"""The local search for argmax regions: grow, then split and merge, on samples of rising size."""

from collections.abc import Callable
from itertools import count

import numpy as np

from pwaopt.numerics.arrays import Floats
from pwaopt.oracles.regression.heuristics.moves import RegionFit, ScaledRows

_ROWS_PER_PARAMETER = 40
_FIRST_SAMPLE, _SECOND_SAMPLE = 500, 6000
_SOFT_PENALTY, _SHARP_PENALTY = 0.03, 1e-6
_STEPS = 6


class SplitMerge:
    """`levels` holds nested samples of the rows, smallest first, and ends with all of them.

    Moves are `soft` when they follow a mixture's likelihood, and else follow the squared loss of
    the regions themselves.
    """

    def __init__(
        self, rows: ScaledRows, n_modes: int, rng: np.random.Generator, stopped: Callable[[], bool]
    ) -> None:
        self.rows, self.n_modes, self.rng, self.stopped = rows, n_modes, rng, stopped
        size = _ROWS_PER_PARAMETER * n_modes * max(rows.gates.shape[1], rows.width)
        self.levels = [rows]
        while len(above := self.levels[0]) > 1.9 * max(size, _FIRST_SAMPLE):
            smaller = max(size, _FIRST_SAMPLE, len(above) // 4)
            self.levels.insert(0, above.subset(rng.choice(len(above), smaller, replace=False)))

    def cold(self, patience: int) -> RegionFit:
        """Try moves until the residuals look like noise, or `patience` in a row have failed."""
        first = self.levels[0]
        fit = self._finish(first, self._grow(first, first.fit(np.zeros((1, first.gates.shape[1])))))
        fit = self._try_moves(first, fit, patience)
        larger = self.levels[1:]
        wider = [rows for rows in larger if len(rows) <= _SECOND_SAMPLE] or larger[:1]
        for rows in larger:
            if self.stopped() and rows is not self.rows:
                continue
            fit = self._sharpen(rows, rows.fit(fit.scores))
            if rows is wider[-1]:
                fit = self._try_moves(rows, self._polish(rows, fit, 1), patience)
        return self._polish(self.rows, fit, 30)

    def warm(self, scores: Floats) -> RegionFit:
        """Adapt earlier regions to these rows, to fewer modes, or to more."""
        fit = self.rows.fit(scores)
        while len(fit.scores) > self.n_modes:
            # Two modes with one piece mean that fewer will do, but perhaps in another layout.
            if self.rows.cheapest_merge(fit)[0] < fit.loss:
                return self.cold(patience=6)
            fit = self.rows.one_fewer(fit)
        scores, levels = fit.scores, self.levels[-1:]
        if 0 < (fit.sizes > 0).sum() < self.n_modes:
            first, levels = self.levels[0], self.levels
            fit = self._grow(first, first.soften(first.fit(scores[fit.sizes > 0]), 0.3))
        for rows in levels:
            fit = self._sharpen(rows, fit if len(fit.labels) == len(rows) else rows.fit(fit.scores))
        return self._polish(self.rows, fit, 30)

    def needs_no_restart(self, fit: RegionFit) -> bool:
        """Whether a cold search would stop at these regions too."""
        rows = [rows for rows in self.levels if len(rows) <= _SECOND_SAMPLE] or self.levels[:1]
        is_full = len(fit.scores) == self.n_modes or self.rows.is_exact(fit)
        return is_full and self._is_done(rows[-1], rows[-1].fit(fit.scores))

    def _try_moves(self, rows: ScaledRows, best: RegionFit, patience: int) -> RegionFit:
        """Take the three large moves in turn, and keep each result that is better."""
        moves = (self._split_and_merge, self._drop_and_split, self._restart)
        failures = 0
        for attempt in count():
            if failures == patience or attempt == 5 * patience or self.stopped():
                break
            if failures == 0 and self._is_done(rows, best):
                break
            trial = self._finish(
                rows, moves[attempt % 3](rows, best, attempt % 2 == 0 or attempt < 3)
            )
            failures = (
                0 if rows.penalised_loss(trial) < 0.99 * rows.penalised_loss(best) else failures + 1
            )
            best = min(best, trial, key=rows.penalised_loss)
        return best

    def _is_done(self, rows: ScaledRows, fit: RegionFit) -> bool:
        """Whether every mode is needed, and splitting one gains no more than it would on noise."""
        if len(fit.scores) == 1 or rows.is_exact(fit):
            return not rows.size_penalty(fit)
        outputs = fit.pieces.shape[1]
        chance = (20 + 2 * rows.width * outputs) * fit.loss / len(rows) / outputs
        if (
            chance > 0.07 * fit.loss
            or rows.size_penalty(fit)
            or rows.cheapest_merge(fit)[0] < 2 * chance
        ):
            return False
        modes = np.argsort(-fit.losses / fit.sizes.clip(1))
        return all(rows.best_cut(fit, k, self._directions(rows, 3, 6))[0] < chance for k in modes)

    def _directions(self, rows: ScaledRows, random: int, axes: int) -> Floats:
        tries = self.rng.normal(size=(random, rows.gates.shape[1] - 1))
        return np.vstack([tries, rows.axes[self.rng.permutation(len(rows.axes))[:axes]]])

    def _grow(
        self, rows: ScaledRows, fit: RegionFit, *, soft: bool = True, greedy: bool = True
    ) -> RegionFit:
        while len(fit.scores) < self.n_modes and not rows.is_exact(fit) and not self.stopped():
            fit = self._split(rows, fit, soft=soft, greedy=greedy)
        return fit

    def _split(self, rows: ScaledRows, fit: RegionFit, *, soft: bool, greedy: bool) -> RegionFit:
        need = fit.losses**2 * (fit.sizes >= max(2 * rows.min_rows, 2))
        if not need.any():
            need = np.bincount(fit.labels).astype(float)
        mode = int(need.argmax() if greedy else self.rng.choice(len(need), p=need / need.sum()))
        tries = self._directions(rows, 4, 12) if greedy else self._directions(rows, 2, 3)
        return self._refine(rows, rows.split(fit, mode, tries), soft)

    def _refine(self, rows: ScaledRows, fit: RegionFit, soft: bool) -> RegionFit:
        return (
            rows.fit_mixture(fit, _SOFT_PENALTY, _STEPS) if soft else rows.polish(fit, self.rng, 2)
        )

    def _split_and_merge(self, rows: ScaledRows, fit: RegionFit, soft: bool) -> RegionFit:
        more = self._split(rows, rows.soften(fit, 0.3), soft=soft, greedy=False)
        return self._refine(rows, rows.one_fewer(more), soft)

    def _drop_and_split(self, rows: ScaledRows, fit: RegionFit, soft: bool) -> RegionFit:
        fit = rows.soften(fit, 0.3)
        if len(fit.scores) > 1 and self.rng.random() < 0.5:
            fit = rows.merged(fit)
        elif len(fit.scores) > 1:
            fit = rows.without(fit, int(self.rng.integers(len(fit.scores))))
        return self._grow(rows, self._refine(rows, fit, soft), soft=soft, greedy=False)

    def _restart(self, rows: ScaledRows, _: RegionFit, soft: bool) -> RegionFit:
        """Start afresh from the Voronoi cells of random rows."""
        sites = rows.gates[self.rng.integers(len(rows), size=self.n_modes)]
        sites[:, -1] = -np.square(sites[:, :-1]).sum(axis=1) / 2
        return self._refine(rows, self._refine(rows, rows.fit(sites), True), soft)

    def _finish(self, rows: ScaledRows, fit: RegionFit) -> RegionFit:
        return self._polish(rows, self._sharpen(rows, fit), 1)

    def _sharpen(self, rows: ScaledRows, fit: RegionFit) -> RegionFit:
        """Follow the mixture with a gate that is unsure of few rows, if that helps."""
        if len(fit.scores) == 1 or self.stopped():
            return fit
        unsure = min(0.2, 10 * fit.scores.size / len(rows))
        return min(
            fit,
            rows.fit_mixture(rows.soften(fit, unsure), _SHARP_PENALTY, _STEPS),
            key=rows.penalised_loss,
        )

    def _polish(self, rows: ScaledRows, fit: RegionFit, rounds: int) -> RegionFit:
        for _ in range(rounds if len(fit.scores) > 1 else 0):
            if self.stopped():
                break
            before, trial = rows.penalised_loss(fit), rows.polish(fit, self.rng, 3)
            fit = trial if rows.penalised_loss(trial) <= before else fit
            if rows.penalised_loss(trial) > before * (1 - 1e-3):
                break
        return fit
