"""The practical predictor: a few models, each updated in every round, blended by recent loss.

Seat 0 holds least squares on all rounds and seat 1 least squares that forgets, so the blend is
never far behind either. The other seats hold the best of the oracle's answers.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from pwaopt.core.function import PWAFunction
from pwaopt.numerics.arrays import Floats, Ints
from pwaopt.numerics.compilation import strict, strict_helper
from pwaopt.online.measures import best_matching
from pwaopt.online.practical.belief import Beliefs, absorb, predict
from pwaopt.online.practical.pieces import forget
from pwaopt.online.practical.seating import Columns, empty_beliefs, function_at, mode_labels, seat

SEATS, AFFINE_SEATS = 5, 2
FORGETTING = 0.1
START_CREDIT = 3000.0  # visits to remembered rows that a new model may spend at once
RATE = 0.6  # of the exponential weights, on losses in units of the usual loss
MEMORY = 0.2  # the share of all rounds that the weights remember
CURVATURE = 0.3  # 1 would seek the best seat, and 0 the best blend
FARTHEST = 12.0  # a seat is never so far behind that it cannot come back
_NO_TARGET, _NO_LIMITS = np.empty(0), np.empty((2, 0))


@dataclass(eq=False)
class Committee:
    """`standing` holds −log of each seat's weight, then the usual loss, then the rounds."""

    beliefs: Beliefs
    columns: Columns
    standing: Floats
    credit: Floats
    span: Floats  # the least and the largest target
    asleep: Ints  # the columns that have been constant
    woken: int = 0
    refreshed: int = 0

    def __post_init__(self) -> None:
        _, modes, outputs = self.beliefs.noise[..., 1:].shape
        width = max(self.beliefs.gate.shape[2], self.beliefs.rows.shape[2], 3 * modes + 1)
        self._work = np.zeros((modes + 7, width))
        self._answers = np.zeros((SEATS + 1, outputs + 2))
        self._answer: Floats = self._answers[-1, :-1]

    @classmethod
    def empty(cls, modes: int, features: int, outputs: int, columns: Columns) -> Self:
        beliefs = empty_beliefs(SEATS, modes, features, outputs, columns)
        span = np.outer([np.inf, -np.inf], np.ones(outputs))
        return cls(beliefs, columns, np.zeros(SEATS + 2), np.zeros(SEATS), span, np.arange(0))

    def predict(self, x: Floats) -> Floats:
        """The blend, then the leading seat's mode. The next call overwrites the answer."""
        return self.learn(x, _NO_TARGET)

    def learn(self, x: Floats, y: Floats) -> Floats:
        self.learn_within(x, y, _NO_LIMITS)
        return self._answer

    def learn_within(self, x: Floats, y: Floats, limits: Floats) -> Floats | None:
        """As `learn`, but None and nothing learned if an input, target or error is off limits."""
        state = self.span, self.standing, self.credit, self._answers, self._work
        return self._answer if _learn(self.beliefs, x, y, limits, *state) else None

    def restart(self, X: Floats, Y: Floats, rounds: int) -> None:
        """Forget all but these rows. Only the best model's regions stay, if they divide them."""
        model = self.model()
        self.beliefs.counters[:, 0] = 0
        self.span[:] = Y.min(axis=0), Y.max(axis=0)
        self.standing[:-1] = *np.zeros(SEATS), min(self.standing[-2], Y.var(axis=0).sum())
        self.refresh(X, Y, rounds)
        if model.n_modes > 1 and np.ptp(model.partition.modes(X)):
            self.admit(X, Y, model)

    def stale(self, rounds: int, x: Floats) -> bool:
        """Whether the affine models' units and priors date from too short a history.

        The count starts again when a column that has been constant first moves.
        """
        if len(self.asleep) and (x[self.asleep] != self.beliefs.centre[0, self.asleep]).any():
            self.woken = rounds - 1
        return rounds - self.woken > 1.3 * (self.refreshed - self.woken)

    def refresh(self, X: Floats, Y: Floats, rounds: int) -> None:
        seat(self.beliefs, 0, self.columns, X, Y, None, self._work)
        if rounds - self.woken < 100 * X.shape[1] or not self.beliefs.counters[1, 0]:
            seat(self.beliefs, 1, self.columns, X, Y, None, self._work)
        self.refreshed, self.asleep = rounds, np.flatnonzero((X[0] == X).all(axis=0))

    def admit(self, X: Floats, Y: Floats, answer: PWAFunction) -> None:
        """Seat the oracle's answer in place of the worst model, level with the best."""
        b, ranking = self.beliefs, self._ranking()
        j = next((j for j in range(AFFINE_SEATS, SEATS) if j not in ranking), None) or ranking[-1]
        if ranking:
            sample, count = X[:: 1 + len(X) // 500], b.pieces.shape[1]
            before = np.sort(mode_labels(b, ranking[0]))[self.model().partition.modes(sample)]
            b.counters[j, 3:] = best_matching(answer.partition.modes(sample), before, count)
        seat(b, j, self.columns, X, Y, answer.partition, self._work)
        self.standing[j], self.credit[j] = 0.0, START_CREDIT

    def model(self) -> PWAFunction:
        return function_at(self.beliefs, next(iter(self._ranking()), 0), self.columns)

    def _ranking(self) -> list[int]:
        """The seats of the oracle's answers, best first."""
        taken = [j for j in range(AFFINE_SEATS, SEATS) if self.beliefs.counters[j, 0]]
        return sorted(taken, key=lambda j: self.standing[j])


@strict_helper
def _blend(
    beliefs: Beliefs, x: Floats, span: Floats, standing: Floats, answers: Floats, work: Floats
) -> None:
    predict(beliefs, x, span, answers[:-1], work)
    m, total, leader = answers.shape[1] - 2, 0.0, 0
    for o in range(m):
        answers[-1, o] = 0.0
    for j in range(SEATS):
        if beliefs.counters[j, 0] and answers[j, m] >= 0:
            weight = math.exp(-standing[j]) * answers[j, m + 1]
            total += weight
            for o in range(m):
                answers[-1, o] += weight * answers[j, o]
            if leader < AFFINE_SEATS or standing[j] < standing[leader]:
                leader = j
    for o in range(m):
        answers[-1, o] /= max(total, 1e-300)
    answers[-1, m] = max(answers[leader, m], 0.0)


@strict
def _learn(
    beliefs: Beliefs,
    x: Floats,
    y: Floats,
    limits: Floats,
    span: Floats,
    standing: Floats,
    credit: Floats,
    answers: Floats,
    work: Floats,
) -> bool:
    """Returns whether it learned. Without a target it only predicts, so that both round alike."""
    _blend(beliefs, x, span, standing, answers, work)
    if not len(y):
        return False
    d, m, loss, best = len(x), len(y), 0.0, np.inf
    for i in range(limits.shape[1]):
        if i < d + m:
            value = x[i] if i < d else y[i - d]
        else:
            value = y[i - d - m] - answers[-1, i - d - m]
        if not limits[0, i] <= value <= limits[1, i]:
            return False
    for o in range(m):
        loss += (answers[-1, o] - y[o]) ** 2
        span[0, o], span[1, o] = min(span[0, o], y[o]), max(span[1, o], y[o])
    standing[-1] += 1
    standing[-2] += (min(loss, 1e300) - standing[-2]) * min(1.0, 8 / standing[-1])
    for j in range(SEATS):
        if answers[j, m] < 0:
            beliefs.counters[j, 0] = 0
        if beliefs.counters[j, 0]:
            excess = 0.0
            for o in range(m):
                apart = answers[j, o] - answers[-1, o]
                excess += apart * (2 * (answers[-1, o] - y[o]) + CURVATURE * apart)
            standing[j] *= 1 - 1 / (1 + MEMORY * standing[-1])
            standing[j] += RATE * min(excess / (standing[-2] + loss + 1e-300), FARTHEST)
            best = min(best, standing[j])
    for j in range(SEATS):
        standing[j] = min(standing[j] - best, FARTHEST) if beliefs.counters[j, 0] else 0.0
    absorb(beliefs, x, y, credit, work)
    if beliefs.counters[1, 0]:
        forget(beliefs.pieces[1, 0], beliefs.rows[1, 0], FORGETTING, work[0, :m], work[1])
    return True
