"""Adversaries for a threshold on a line, with labels -1 and 1."""

from collections.abc import Iterator

import numpy as np

from pwaopt.environments.base import BLOCK, Environment
from pwaopt.environments.noise import Noise
from pwaopt.numerics.arrays import Floats, Ints
from pwaopt.online.history import Round
from pwaopt.online.past import Past


class Bisection(Environment):
    """The first paper's lower bound B.1: x bisects its way towards a random threshold.

    The threshold's binary digits are fair coins, and x after t rounds shares t of them, so the
    next digit decides the label. That is exact however long the run, although floats stop telling
    the points apart after about 50 rounds. With `smoothing` the points scatter, and are learnable.
    """

    classifies = True

    def __init__(self, smoothing: Noise) -> None:
        self.smoothing, self.smoothness = smoothing, smoothing.smoothness(1)
        self.radius = 1 + smoothing.reach

    def stream(self, rng: np.random.Generator, learner: Past) -> Iterator[Round]:
        moves = rng.choice([-1.0, 1.0], BLOCK)
        path = 0.5 + np.cumsum([0.0, *(moves * 0.5 ** np.arange(2, BLOCK + 2))])
        centres, threshold = path[:-1], path[-1]
        while True:
            X = centres[:, None] + self.smoothing(rng, (BLOCK, 1))
            Y = np.where(threshold < X, 1.0, -1.0) if self.smoothing.size else -moves[:, None]
            yield from zip(X, Y, strict=True)
            moves, centres = rng.choice([-1.0, 1.0], BLOCK), np.full(BLOCK, threshold)

    def reference(self, X: Floats, Y: Floats) -> tuple[Floats, Ints]:
        return Y, (Y[:, 0] > 0).astype(np.int64)


class LeaderSwitching(Environment):
    """x is uniform on [-1, 1]. Labels contradict the best threshold at the last oracle call.

    The adversary knows the history and when the oracle was called. It ignores what is played.
    """

    classifies = True
    smoothness = 2.0

    def stream(self, rng: np.random.Generator, learner: Past) -> Iterator[Round]:
        known, threshold, above = 0, -np.inf, 1.0
        while True:
            if (start := (learner.call_rounds or [0])[-1]) != known:
                X, Y = learner.history.columns
                known, (threshold, above) = start, best_threshold(X[:start, 0], Y[:start, 0])
            x = rng.uniform(-1, 1, 1)
            yield x, np.where(x > threshold, -above, above)


def best_threshold(x: Floats, y: Floats) -> tuple[float, float]:
    """The threshold with fewest mistakes, and the label that it gives above."""
    order = np.argsort(x)
    edges = np.r_[-np.inf, (x[order][1:] + x[order][:-1]) / 2]
    agreement = y.sum() - 2 * np.r_[0, np.cumsum(y[order])[:-1]]
    best = np.abs(agreement).argmax()
    return float(edges[best]), 1.0 if agreement[best] >= 0 else -1.0
