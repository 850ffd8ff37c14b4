"""A few models, each updated in every round, blended by their recent losses.

One model is least squares on all rounds and one is least squares that forgets, so the blend is
never far behind either. The others start from the best of the oracle's answers.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from pwaopt.core.function import PWAFunction
from pwaopt.numerics.arrays import Floats, Ints
from pwaopt.numerics.compilation import strict, strict_helper
from pwaopt.online.measures import best_matching
from pwaopt.online.practical.initialisation import (
    Columns,
    empty_posteriors,
    function_at,
    initialise,
    mode_labels,
)
from pwaopt.online.practical.pieces import forget
from pwaopt.online.practical.posteriors import (
    CONFIDENCE,
    ERRORS,
    GAIN,
    HIGH,
    LABELS,
    LOW,
    MODE_LABEL,
    MOMENTS,
    N_MODES,
    Posteriors,
    learn_row,
    predict,
)

AFFINE, FORGETFUL, FIRST_PIECEWISE, N_MODELS = 0, 1, 2, 5
PIECEWISE = range(FIRST_PIECEWISE, N_MODELS)
BLEND = -1  # the row of `answers` that follows those of the models
USUAL_LOSS, N_LEARNED = -2, -1  # the entries of `penalties` that follow those of the models
FORGETTING = 0.1
START_BUDGET = 3000.0  # visits to remembered rows that a new model may spend at once
RATE = 0.6  # of the exponential weights, on losses in units of the usual loss
MEMORY = 0.2  # the share of all rounds that the weights remember
CURVATURE = 0.3  # 1 would seek the best model, and 0 the best blend
MAX_PENALTY = 12.0  # a model is never so far behind that it cannot come back
_NO_TARGET, _NO_LIMITS = np.empty(0), np.empty((2, 0))


@dataclass(eq=False)
class Ensemble:
    """The models, and their exponential weights."""

    posteriors: Posteriors
    columns: Columns
    penalties: Floats  # −log of each model's weight
    budget: Floats  # the visits to remembered rows that each model has left
    span: Floats  # the least and the largest target
    constant_columns: Ints  # the columns that have been constant
    moved_at: int = 0  # the round in which the last of those began to move
    refreshed_at: int = 0  # the round in which the affine models were last fitted

    def __post_init__(self) -> None:
        _, modes, outputs = self.posteriors.noise[..., 1:].shape
        width = max(self.posteriors.gate.shape[2], self.posteriors.rows.shape[2], 3 * modes + 1)
        self._work = np.zeros((MOMENTS + modes + 1, width))
        self._answers = np.zeros((N_MODELS + 1, outputs + 2))
        self._answer: Floats = self._answers[BLEND, :CONFIDENCE]

    @classmethod
    def empty(cls, modes: int, features: int, outputs: int, columns: Columns) -> Self:
        posteriors = empty_posteriors(N_MODELS, modes, features, outputs, columns)
        span = np.outer([np.inf, -np.inf], np.ones(outputs))
        penalties, budget = np.zeros(N_MODELS + 2), np.zeros(N_MODELS)
        return cls(posteriors, columns, penalties, budget, span, np.arange(0))

    def predict(self, x: Floats) -> Floats:
        """The blend, then the leading model's mode. The next call overwrites the answer."""
        self.learn_within(x, _NO_TARGET, _NO_LIMITS)
        return self._answer

    def learn(self, x: Floats, y: Floats) -> Floats:
        """Take in a row, and return the answer from before its label."""
        self.learn_within(x, y, _NO_LIMITS)
        return self._answer

    def learn_within(self, x: Floats, y: Floats, limits: Floats) -> Floats | None:
        """As `learn`, but None and nothing learned if an input, target or error is off limits."""
        state = self.span, self.penalties, self.budget, self._answers, self._work
        return self._answer if _learn(self.posteriors, x, y, limits, *state) else None

    def restart(self, X: Floats, Y: Floats, rounds: int) -> None:
        """Forget all but these rows. Only the best model's regions stay, if they divide them."""
        model = self.model()
        self.posteriors.counters[:, N_MODES] = 0
        self.span[:] = Y.min(axis=0), Y.max(axis=0)
        self.penalties[:N_MODELS] = 0.0
        self.penalties[USUAL_LOSS] = min(self.penalties[USUAL_LOSS], Y.var(axis=0).sum())
        self.refresh(X, Y, rounds)
        if model.n_modes > 1 and np.ptp(model.partition.modes(X)):
            self.admit(X, Y, model)

    def stale(self, rounds: int, x: Floats) -> bool:
        """Whether the affine models' units and priors date from too short a history.

        The count starts again when a column that has been constant first moves.
        """
        constant = self.constant_columns
        if len(constant) and (x[constant] != self.posteriors.centre[AFFINE, constant]).any():
            self.moved_at = rounds - 1
        return rounds - self.moved_at > 1.3 * (self.refreshed_at - self.moved_at)

    def refresh(self, X: Floats, Y: Floats, rounds: int) -> None:
        """Fit the affine models again; the forgetful one only while the history is short."""
        initialise(self.posteriors, AFFINE, self.columns, X, Y, None, self._work)
        is_short = rounds - self.moved_at < 100 * X.shape[1]
        if is_short or not self.posteriors.counters[FORGETFUL, N_MODES]:
            initialise(self.posteriors, FORGETFUL, self.columns, X, Y, None, self._work)
        self.refreshed_at, self.constant_columns = rounds, np.flatnonzero((X[0] == X).all(axis=0))

    def admit(self, X: Floats, Y: Floats, answer: PWAFunction) -> None:
        """Put the oracle's answer in place of the worst model, level with the best."""
        post, ranking = self.posteriors, self._ranking()
        j = next((j for j in PIECEWISE if j not in ranking), None) or ranking[-1]
        if ranking:
            sample, count = X[:: 1 + len(X) // 500], post.pieces.shape[1]
            before = np.sort(mode_labels(post, ranking[0]))[self.model().partition.modes(sample)]
            post.counters[j, LABELS:] = best_matching(answer.partition.modes(sample), before, count)
        initialise(post, j, self.columns, X, Y, answer.partition, self._work)
        self.penalties[j], self.budget[j] = 0.0, START_BUDGET

    def model(self) -> PWAFunction:
        return function_at(self.posteriors, next(iter(self._ranking()), AFFINE), self.columns)

    def _ranking(self) -> list[int]:
        """The models from the oracle's answers, best first."""
        taken = [j for j in PIECEWISE if self.posteriors.counters[j, N_MODES]]
        return sorted(taken, key=lambda j: self.penalties[j])


@strict_helper
def _blend(counters: Ints, penalties: Floats, answers: Floats) -> None:
    """Average the models' answers with weights exp(−penalty) · confidence."""
    m, total, leader = answers.shape[1] - 2, 0.0, 0
    for o in range(m):
        answers[BLEND, o] = 0.0
    for j in range(N_MODELS):
        if counters[j, N_MODES] and answers[j, MODE_LABEL] >= 0:
            weight = math.exp(-penalties[j]) * answers[j, CONFIDENCE]
            total += weight
            for o in range(m):
                answers[BLEND, o] += weight * answers[j, o]
            if leader < FIRST_PIECEWISE or penalties[j] < penalties[leader]:
                leader = j
    for o in range(m):
        answers[BLEND, o] /= max(total, 1e-300)
    answers[BLEND, MODE_LABEL] = max(answers[leader, MODE_LABEL], 0.0)


@strict_helper
def _update_weights(counters: Ints, penalties: Floats, answers: Floats, y: Floats) -> None:
    """Charge each model for its answer, and drop any whose arithmetic has broken down.

    Let f be the blend, and a the difference between a model's prediction and f. The model's
    penalty fades, and grows by RATE · a (2 (f − y) + CURVATURE · a) / (usual loss + this loss).
    """
    loss, best = 0.0, np.inf
    for o in range(len(y)):
        loss += (answers[BLEND, o] - y[o]) ** 2
    penalties[N_LEARNED] = count = penalties[N_LEARNED] + 1
    penalties[USUAL_LOSS] += (min(loss, 1e300) - penalties[USUAL_LOSS]) * min(1.0, 8 / count)
    unit = penalties[USUAL_LOSS] + loss + 1e-300
    for j in range(N_MODELS):
        if answers[j, MODE_LABEL] < 0:
            counters[j, N_MODES] = 0
        if counters[j, N_MODES]:
            excess = 0.0
            for o in range(len(y)):
                apart = answers[j, o] - answers[BLEND, o]
                excess += apart * (2 * (answers[BLEND, o] - y[o]) + CURVATURE * apart)
            penalties[j] *= 1 - 1 / (1 + MEMORY * count)
            penalties[j] += RATE * min(excess / unit, MAX_PENALTY)
            best = min(best, penalties[j])
    for j in range(N_MODELS):
        penalties[j] = min(penalties[j] - best, MAX_PENALTY) if counters[j, N_MODES] else 0.0


@strict
def _learn(
    posteriors: Posteriors,
    x: Floats,
    y: Floats,
    limits: Floats,
    span: Floats,
    penalties: Floats,
    budget: Floats,
    answers: Floats,
    work: Floats,
) -> bool:
    """Predict, then learn the row if it has a target and is within `limits`. Returns whether so.

    One kernel serves to predict and to learn, so that both round alike.
    """
    predict(posteriors, x, span, answers[:BLEND], work)
    _blend(posteriors.counters, penalties, answers)
    if not len(y):
        return False
    d, m = len(x), len(y)
    for i in range(limits.shape[1]):
        if i < d + m:
            value = x[i] if i < d else y[i - d]
        else:
            value = y[i - d - m] - answers[BLEND, i - d - m]
        if not limits[LOW, i] <= value <= limits[HIGH, i]:
            return False
    for o in range(m):
        span[LOW, o], span[HIGH, o] = min(span[LOW, o], y[o]), max(span[HIGH, o], y[o])
    _update_weights(posteriors.counters, penalties, answers, y)
    learn_row(posteriors, x, y, budget, work)
    if posteriors.counters[FORGETFUL, N_MODES]:
        piece, row = posteriors.pieces[FORGETFUL, 0], posteriors.rows[FORGETFUL, 0]
        forget(piece, row, FORGETTING, work[ERRORS, :m], work[GAIN])
    return True
