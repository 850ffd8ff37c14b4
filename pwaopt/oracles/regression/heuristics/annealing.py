"""Simulated annealing from many starts, for data whose pieces differ little beside the noise.

There the loss is rough, and the best regions often give a mode to a few unusual rows at the edge
of the data. A mixture's likelihood does not lead to those.
"""

from collections.abc import Iterator

import numpy as np

from pwaopt.core.function import PWAFunction
from pwaopt.oracles.regression.heuristics.moves import RegionFit, ScaledRows
from pwaopt.oracles.run import Run

_MOST_ROWS = 6000
# Temperatures, in units of a row's mean loss, and the sweeps at each.
_QUICK = ((4.0, 3), (2.0, 2), (0.0, 1))
_SLOW = ((5.0, 6), (3.0, 6), (1.5, 6), (0.7, 4), (0.0, 3))
# Starts in a round. The best of them is annealed slowly.
_STARTS = 4
# The search ends once this many rounds have come back to the best loss.
_RETURNS = 8
# A new mode is cut off across the best of this many directions, or of that many.
_TRIES = (1, 8)


class Annealing:
    """Each start drops one or two modes of the best regions, and cuts off new ones."""

    def __init__(
        self, rows: ScaledRows, n_modes: int, rng: np.random.Generator, run: Run[PWAFunction]
    ) -> None:
        self.all_rows, self.n_modes, self.rng, self.run = rows, n_modes, rng, run
        self.rows = rows
        if len(rows) > _MOST_ROWS:
            self.rows = rows.subset(rng.choice(len(rows), _MOST_ROWS, replace=False))

    def run_from(self, first: RegionFit, work: float) -> RegionFit:
        """The best regions found in about this much work, which are no worse than `first`."""
        rows, end = self.rows, self.run.work + work
        best, returns = rows.fit(first.scores), 0
        while returns < _RETURNS and self.run.work < end and not self.run.exhausted():
            starts = [self._cool(start, _QUICK) for start in self._starts(best)]
            trial = self._cool(min(starts, key=rows.penalised_loss), _SLOW)
            ratio = rows.penalised_loss(trial) / rows.penalised_loss(best)
            returns = 0 if ratio < 0.998 else returns + (ratio < 1.002)
            best = min(best, trial, key=rows.penalised_loss)
        best = self._cool(best, _SLOW[2:])
        if rows is not self.all_rows:
            best = self.all_rows.polish(self.all_rows.fit(best.scores), self.rng, 6)
        return min(first, best, key=self.all_rows.penalised_loss)

    def _starts(self, best: RegionFit) -> Iterator[RegionFit]:
        rows, rng = self.rows, self.rng
        for _ in range(_STARTS):
            fit = best
            for _ in range(min(int(rng.integers(1, 3)), len(fit.scores) - 1)):
                fit = rows.without(fit, int(rng.integers(len(fit.scores))))
            while len(fit.scores) < self.n_modes:
                # Beside large scores, a cut leaves the other boundaries where they are.
                scale = 10 ** rng.uniform(0, 1.5) / (np.ptp(fit.scores, axis=0).max() or 1.0)
                fit = fit._replace(scores=scale * (fit.scores - fit.scores[0]))
                mode = fit.labels[rng.integers(len(rows))]
                tries = rng.normal(size=(rng.choice(_TRIES), rows.gates.shape[1] - 1))
                fit = rows.split(fit, int(mode), tries)
            yield fit

    def _cool(self, fit: RegionFit, schedule: tuple[tuple[float, int], ...]) -> RegionFit:
        """The best regions on the way down the schedule."""
        rows, best = self.rows, fit
        for temperature, sweeps in schedule:
            if self.run.exhausted():
                break
            fit = rows.polish(fit, self.rng, sweeps, None, temperature * fit.loss / len(rows))
            best = min(best, fit, key=rows.penalised_loss)
        return best
