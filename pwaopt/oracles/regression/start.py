"""The local search for argmax regions: grow, then split and merge, on samples of rising size."""

from collections.abc import Callable

import numpy as np

from pwaopt.core.arrays import Floats
from pwaopt.oracles.regression.regions import Fit, Rows

_ROWS_PER_PARAMETER = 40
_SOFT_PENALTY = 0.03
_SHARP_PENALTY = 1e-6
_STEPS = 6


class Start:
    def __init__(
        self, rows: Rows, n_modes: int, rng: np.random.Generator, stopped: Callable[[], bool]
    ) -> None:
        self.rows, self.n_modes, self.rng, self.stopped = rows, n_modes, rng, stopped
        parameters = n_modes * max(rows.gates.shape[1], rows.width)
        size = max(500, _ROWS_PER_PARAMETER * parameters)
        self.levels = [rows]
        while len(self.levels[0]) > 2 * size:
            above = self.levels[0]
            chosen = rng.choice(
                len(above), max(size, len(above) // 5), replace=False, shuffle=False
            )
            self.levels.insert(0, above.subset(chosen))
        self.sample = self.levels[0]
        self.exact = (
            1e-9 * len(self.sample) + 1e-5
        )  # below this, a loss is the Gram matrices' ridge

    def cold(self, patience: int) -> Fit:
        """Try moves until `patience` in a row have failed."""
        one = self.sample.fit(np.zeros((1, self.rows.gates.shape[1])))
        best = self._finish(self._grow(one))
        failures = attempts = 0
        while failures < patience and attempts < 5 * patience and self._may_improve(best):
            attempts += 1
            moves = (self._split_and_merge, self._drop_and_split, self._restart)
            trial = self._finish(moves[attempts % 3](best, attempts % 2 == 1 or attempts < 3))
            failures = (
                0 if self.sample.rank(trial) < 0.98 * self.sample.rank(best) else failures + 1
            )
            best = min(best, trial, key=self.sample.rank)
        return self._climb(best)

    def warm(self, scores: Floats) -> Fit:
        """Adapt earlier regions to these rows, and put their idle modes to use."""
        fit = self.rows.fit(scores)
        if 0 < (fit.sizes > 0).sum() < self.n_modes:
            grown = self._grow(self.sample.soften(self.sample.fit(scores[fit.sizes > 0]), 0.3))
            return self._climb(self._finish(grown))
        return self._sharpen(self.rows, fit, polish=True)

    def _may_improve(self, fit: Fit) -> bool:
        return fit.loss > self.exact and len(fit.scores) > 1 and not self.stopped()

    def _grow(self, fit: Fit, *, soft: bool = True, greedy: bool = True) -> Fit:
        while len(fit.scores) < self.n_modes and fit.loss > self.exact and not self.stopped():
            fit = self._split(fit, soft=soft, greedy=greedy)
        return fit

    def _split(self, fit: Fit, *, soft: bool, greedy: bool) -> Fit:
        terms = fit.scores.shape[1] - 1
        need = fit.losses**2 * (fit.sizes >= max(2 * self.sample.min_rows, 2))
        if not need.any():
            need = np.bincount(fit.labels).astype(float)
        mode = need.argmax() if greedy else self.rng.choice(len(need), p=need / need.sum())
        tries = self.rng.normal(size=(4 if greedy else 2, terms))
        axes = self.rows.axes[self.rng.permutation(len(self.rows.axes))[: 12 if greedy else 3]]
        fit = self.sample.split(fit, int(mode), np.vstack([tries, axes]), 1.0)
        return self._settle(fit, soft)

    def _settle(self, fit: Fit, soft: bool) -> Fit:
        if soft:
            return self.sample.relax(fit, _SOFT_PENALTY, _STEPS)
        return self.sample.polish(fit, self.rng, 2)

    def _split_and_merge(self, fit: Fit, soft: bool) -> Fit:
        more = self._split(self.sample.soften(fit, 0.3), soft=soft, greedy=False)
        fewer = [self.sample.without(more, mode) for mode in range(len(more.scores))]
        return self._settle(min(*fewer, self.sample.merged(more), key=self.sample.rank), soft)

    def _drop_and_split(self, fit: Fit, soft: bool) -> Fit:
        fit = self.sample.soften(fit, 0.3)
        if self.rng.random() < 0.5:
            fewer = self.sample.merged(fit)
        else:
            fewer = self.sample.without(fit, int(self.rng.integers(len(fit.scores))))
        return self._grow(self._settle(fewer, soft), soft=soft, greedy=False)

    def _restart(self, _: Fit, soft: bool) -> Fit:
        sites = self.sample.gates[self.rng.integers(len(self.sample), size=self.n_modes)]
        sites[:, -1] = -np.square(sites[:, :-1]).sum(axis=1) / 2
        return self._settle(self._settle(self.sample.fit(sites), True), soft)

    def _finish(self, fit: Fit) -> Fit:
        return self._sharpen(self.sample, fit, polish=True, rounds=1)

    def _climb(self, fit: Fit) -> Fit:
        for rows in self.levels[1:]:
            fit = self._sharpen(rows, rows.fit(fit.scores), polish=False)
        return self._polish(self.rows, fit, 20)

    def _sharpen(self, rows: Rows, fit: Fit, *, polish: bool, rounds: int = 20) -> Fit:
        if len(fit.scores) == 1 or self.stopped():
            return fit
        unsure = min(0.2, 10 * fit.scores.size / len(rows))
        relaxed = rows.relax(rows.soften(fit, unsure), _SHARP_PENALTY, _STEPS)
        fit = min(fit, relaxed, key=rows.rank)
        return self._polish(rows, fit, rounds) if polish else fit

    def _polish(self, rows: Rows, fit: Fit, rounds: int) -> Fit:
        for _ in range(rounds if len(fit.scores) > 1 else 0):
            if self.stopped():
                break
            before, trial = rows.rank(fit), rows.polish(fit, self.rng, 3)
            after = rows.rank(trial)
            fit = trial if after <= before else fit
            if after > before * (1 - 1e-3):
                break
        return fit
