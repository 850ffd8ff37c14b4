"""Choosing a count of modes when the noise depends on that of the row before.

Such noise wanders, and a mode that holds a run of rows can follow it. The mode's gain is then
larger by (1 + r) / (1 − r), where r is the serial correlation of the residuals times that of the
modes. So deviances are divided by that factor.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from pwaopt.numerics.arrays import Floats, Ints

MOST_CORRELATION = 0.9
# The misfit of a smooth curve is correlated too. Modes that cut the loss by this factor are real.
REAL_GAIN = 7.0


def serial_correlation(residuals: Floats) -> float:
    total = np.square(residuals).sum()
    return float((residuals[1:] * residuals[:-1]).sum() / total) if total else 0.0


def is_dependent(residuals: Floats) -> bool:
    """Whether the correlation is positive by more than chance explains."""
    return serial_correlation(residuals) > 2 / math.sqrt(len(residuals))


class Scored(NamedTuple):
    """A candidate whose score is `deviance` + `charge`."""

    modes: int
    loss: float
    deviance: float
    charge: float


def allowing_for_dependence(
    candidates: Sequence[Scored], best: int, residuals: Callable[[int], tuple[Floats, Ints]]
) -> int:
    """The place of the winner, given that of the `best` under independent noise.

    `residuals` gives a candidate's residuals and its rows' modes. False modes hide some of the
    dependence, so it is measured again after each change of the winner.
    """
    ceiling = REAL_GAIN * candidates[best].loss
    while (modes := candidates[best].modes) > 1:
        errors, labels = residuals(best)
        indicators = labels[:, None] == np.unique(labels)
        factor = inflation(errors, modes, serial_correlation(indicators - indicators.mean(axis=0)))
        if factor == 1:
            break
        scores = {
            place: one.deviance / factor + one.charge
            for place, one in enumerate(candidates)
            if place == best or (one.modes < modes and one.loss <= ceiling)
        }
        if (winner := min(scores, key=scores.__getitem__)) == best:
            break
        best = winner
    return best


def inflation(residuals: Floats, n_modes: int, persistence: float = 1.0) -> float:
    """The factor, for modes whose indicators have the serial correlation `persistence`."""
    if not is_dependent(residuals):
        return 1.0
    correlation = serial_correlation(residuals)
    # Each mode's piece and threshold take away a little of it.
    correlation += 4 * (1 + correlation) * n_modes / len(residuals)
    correlation = min(correlation * max(persistence, 0.0), MOST_CORRELATION)
    return (1 + correlation) / (1 - correlation)
