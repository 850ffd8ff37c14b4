"""A few models, each updated in every round, blended by their recent losses.

One model is least squares on all rounds and one is least squares that forgets, so the blend is
never far behind either. The others start from the best of the oracle's answers. While a change of
regime is suspected, one more, the challenger, knows only the rows since then.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np

from pwaopt.core.function import PWAFunction
from pwaopt.numerics.arrays import Floats, Ints
from pwaopt.numerics.compilation import strict, strict_helper
from pwaopt.online.measures import best_matching
from pwaopt.online.practical import intervals
from pwaopt.online.practical.initialisation import (
    Columns,
    empty_posteriors,
    function_at,
    initialise,
)
from pwaopt.online.practical.intervals import RATIO, USUAL_ERROR, record_score
from pwaopt.online.practical.memory import Rows
from pwaopt.online.practical.neighbours import (
    N_TERMS,
    Neighbours,
    correct,
    empty_neighbours,
    remember,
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

AFFINE, FORGETFUL, FIRST_PIECEWISE, CHALLENGER, N_MODELS = 0, 1, 2, 5, 6
PIECEWISE = range(FIRST_PIECEWISE, CHALLENGER)
BLEND, FINAL = -2, -1  # the rows of `answers` that follow those of the models
# Sums in `contest`: the challenger's relative gains, their squares, its loss and its rival's.
GAINS, SQUARES, OWN_LOSS, RIVAL_LOSS = range(4)
SIMPLICITY = 3.0  # of models that predict alike, the one with fewer modes leads
CLEAR_LEAD = 0.85  # the challenger's loss over its rival's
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
    neighbours: Neighbours
    scores: Floats  # for intervals
    contest: Floats
    moved_at: int = 0  # the round in which the last constant column began to move
    refreshed_at: int = 0  # the round in which the affine models were last fitted
    variance: float = 0.0  # of the targets, at that time

    def __post_init__(self) -> None:
        _, self.capacity, outputs = self.posteriors.noise[..., 1:].shape
        sizes = self.posteriors.gate.shape[2], self.posteriors.rows.shape[2], 3 * self.capacity + 2
        work = np.zeros((MOMENTS + self.capacity + 1, max(sizes)))
        answers = np.zeros((N_MODELS + 2, outputs + 2))
        spreads = np.zeros((N_MODELS + 1, outputs + self.capacity))
        self._work, self._spreads = work, spreads
        self._answer: Floats = answers[FINAL, :CONFIDENCE]
        kept = self.span, self.penalties, self.budget, self.scores, self.contest
        scratch = answers, spreads, np.zeros((outputs, N_TERMS + 1)), work
        self._state = self.posteriors, self.neighbours, *kept, *scratch
        self._x, self._y = np.zeros(self.posteriors.centre.shape[1]), np.zeros(outputs)
        self._predicted = b""  # the row that the scratch arrays hold the answer for

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle or a deep copy would cut the answer loose from the array that it is part of."""
        vars(self).update(state)
        self.__post_init__()

    @classmethod
    def empty(cls, modes: int, features: int, outputs: int, columns: Columns) -> Self:
        return cls(
            empty_posteriors(N_MODELS, modes, features, outputs, columns),
            columns,
            penalties=np.zeros(N_MODELS + 2),
            budget=np.zeros(N_MODELS),
            span=np.outer([np.inf, -np.inf], np.ones(outputs)),
            constant_columns=np.arange(0),
            neighbours=empty_neighbours(features, outputs),
            scores=intervals.empty_scores(outputs),
            contest=np.zeros(4),
        )

    def widened(self, features: int, outputs: int, columns: Columns) -> Self:
        """An ensemble for more inputs, which keeps only what is known of the errors' size."""
        wider = self.empty(self.capacity, features, outputs, columns)
        wider.scores[:] = self.scores
        wider.penalties[USUAL_LOSS] = self.usual_loss
        wider.penalties[N_LEARNED] = min(self.penalties[N_LEARNED], 200)
        return wider

    @property
    def usual_loss(self) -> float:
        return float(self.penalties[USUAL_LOSS])

    def predict(self, x: Floats) -> Floats:
        """The prediction, then the leading model's mode. The next call overwrites the answer."""
        if (row := x.tobytes()) != self._predicted:
            self._x[:] = x
            _entry_point()(self._x, _NO_TARGET, 1.0, 1.0, _NO_LIMITS, False, *self._state)
            self._predicted = row
        return self._answer

    def half_widths(self, level: float) -> Floats:
        """Of the intervals around the last prediction."""
        return intervals.half_widths(self.scores, self._spreads[-1, : len(self.scores)], level)

    def mode_probabilities(self) -> Floats:
        """Those of the leading model, for the last prediction."""
        if not (modes := self.posteriors.counters[j := self._leader(), N_MODES]):
            return np.ones(1)
        return np.array(self._spreads[j, len(self.scores) :][:modes])

    def learn(self, x: Floats, y: Floats, weight: float, trust: float) -> Floats:
        """Take in a row, and return the answer from before its label.

        `trust` is the factor of `weight` that is due to missing inputs.
        """
        self.learn_within(x, y, weight, trust, _NO_LIMITS)
        return self._answer

    def learn_within(
        self, x: Floats, y: Floats, weight: float, trust: float, limits: Floats
    ) -> Floats | None:
        """As `learn`, but None and nothing learned if an input, target or error is off limits."""
        is_known, self._predicted = x.tobytes() == self._predicted, b""
        self._x[:], self._y[:] = x, y
        is_learned = _entry_point()(self._x, self._y, weight, trust, limits, is_known, *self._state)
        return self._answer if is_learned else None

    def restart(self, rows: Rows, rounds: int, model: PWAFunction, *, is_new: bool = False) -> None:
        """Forget all but these rows, and the regions of `model` if they divide them.

        In a regime that `is_new`, the weights also forget how long they have been learning.
        """
        self.posteriors.counters[:, N_MODES] = 0
        self.span[:] = rows.Y.min(axis=0), rows.Y.max(axis=0)
        self.penalties[:N_MODELS] = self.contest[:] = 0.0
        self.penalties[USUAL_LOSS] = min(self.usual_loss, rows.Y.var(axis=0).sum())
        if is_new:
            self.penalties[N_LEARNED], self.moved_at = min(len(rows), 100), 0
            self.penalties[USUAL_LOSS] = rows.losses_of(model).mean()
        blank = empty_neighbours(rows.X.shape[1], rows.n_outputs)
        for array, start in zip(self.neighbours, blank, strict=True):
            array[:] = start
        self.refresh(rows, rounds)
        if model.n_modes > 1 and np.ptp(model.partition.modes(rows.X)):
            self.admit(rows, model)

    def allow(self, y: Floats) -> None:
        """Let predictions go as far as this target, though its row is not learned."""
        self.span[:] = np.minimum(self.span[LOW], y), np.maximum(self.span[HIGH], y)
        self._predicted = b""

    def stale(self, rounds: int, x: Floats) -> bool:
        """Whether the affine models' units and priors date from too short a history.

        The count starts again when a column that has been constant first moves.
        """
        constant = self.constant_columns
        if len(constant) and (x[constant] != self.posteriors.centre[AFFINE, constant]).any():
            self.moved_at = rounds - 1
        return rounds - self.moved_at > 1.3 * (self.refreshed_at - self.moved_at)

    def refresh(self, rows: Rows, rounds: int) -> None:
        """Fit the affine models again; the forgetful one only while the history is short."""
        self._initialise(AFFINE, rows, None)
        is_short = rounds - self.moved_at < 100 * rows.X.shape[1]
        if is_short or not self.posteriors.counters[FORGETFUL, N_MODES]:
            self._initialise(FORGETFUL, rows, None)
        self.refreshed_at = rounds
        self.constant_columns = np.flatnonzero((rows.X[0] == rows.X).all(axis=0))
        self.measure(rows)

    def measure(self, rows: Rows) -> None:
        """Take the scales of the inputs and targets from these rows."""
        self.variance = float(rows.Y.var(axis=0).sum())
        self.neighbours.metric[:] = (np.ptp(rows.X, axis=0) > 0) / (rows.X.var(axis=0) + 1e-300)

    def admit(self, rows: Rows, answer: PWAFunction) -> None:
        """Put the oracle's answer in place of the worst model, level with the best."""
        ranking = self._ranking()
        self._enter(
            next((j for j in PIECEWISE if j not in ranking), None) or ranking[-1], rows, answer
        )

    def challenge(self, rows: Rows, answer: PWAFunction | None) -> None:
        """Start the challenger again, as an affine model if there is no answer. A lead stands."""
        if not self.challenger_leads():
            self.reset_contest()
        self._enter(CHALLENGER, rows, answer)

    @property
    def has_challenger(self) -> bool:
        return bool(self.posteriors.counters[CHALLENGER, N_MODES])

    def challenger_leads(self) -> bool:
        return bool(self.contest[OWN_LOSS] < CLEAR_LEAD * self.contest[RIVAL_LOSS])

    def challenger_gains(self) -> float:
        """Its mean relative gain, in standard errors."""
        return float(self.contest[GAINS] / math.sqrt(self.contest[SQUARES] + 1e-300))

    def challenger_wins(self) -> bool:
        return self.has_challenger and self.challenger_leads() and self.challenger_gains() > 3

    def reset_contest(self) -> None:
        self.contest[:] = 0.0

    def dismiss_challenger(self) -> None:
        self.posteriors.counters[CHALLENGER, N_MODES], self._predicted = 0, b""
        self.reset_contest()

    def function(self, j: int) -> PWAFunction:
        return function_at(self.posteriors, j, self.columns)

    def model(self) -> PWAFunction:
        return self.function(self._leader())

    def _enter(self, j: int, rows: Rows, answer: PWAFunction | None) -> None:
        """Start model j from an answer. Its regions take the labels that they share most with."""
        labels = np.arange(modes := answer.n_modes if answer else 1)
        if answer and self._ranking():
            sample, leader = rows.spaced(500).X, self.model()
            own, before = answer.partition.modes(sample), leader.partition.modes(sample)
            matched = best_matching(own, before, max(modes, leader.n_modes))
            labels = matched[:modes].argsort().argsort()
        self.posteriors.counters[j, LABELS : LABELS + modes] = labels
        self._initialise(j, rows, answer)
        self.penalties[j], self.budget[j] = 0.0, START_BUDGET

    def _initialise(self, j: int, rows: Rows, answer: PWAFunction | None) -> None:
        regions = answer.partition if answer else None
        initialise(self.posteriors, j, self.columns, rows, regions, self._work)
        self._predicted = b""

    def _leader(self) -> int:
        return int(_leader(self.posteriors.counters, self.penalties))

    def _ranking(self) -> list[int]:
        """The models from the oracle's answers on all rows, best first."""
        taken = [j for j in PIECEWISE if self.posteriors.counters[j, N_MODES]]
        return sorted(taken, key=lambda j: self.penalties[j])


@cache
def _entry_point() -> Callable[..., bool]:
    """`_learn` without numba's check of its arguments' types, which takes a sixth of a round.

    Every array that it gets must therefore be in C order, as the ensemble's own are.
    """
    state = Ensemble.empty(1, 1, 1, Columns((0,), (0,)))._state
    _learn(np.zeros(1), _NO_TARGET, 1.0, 1.0, _NO_LIMITS, False, *state)
    compiled = getattr(_learn, "overloads", None)  # there is none under NUMBA_DISABLE_JIT
    return next(iter(compiled.values())).entry_point if compiled else _learn


@strict
def _leader(counters: Ints, penalties: Floats) -> int:
    """The model that names the modes: the best of the oracle's answers, if there is one."""
    leader, least = AFFINE, np.inf
    for j in range(FIRST_PIECEWISE, CHALLENGER):
        score = penalties[j] + SIMPLICITY * math.log(max(counters[j, N_MODES], 1))
        if counters[j, N_MODES] and score < least:
            leader, least = j, score
    return leader


@strict_helper
def _blend(counters: Ints, penalties: Floats, answers: Floats, spreads: Floats) -> None:
    """Average the models' answers with weights exp(−penalty) · confidence.

    The last row of `spreads` gets the deviation of that mixture.
    """
    m, total = answers.shape[1] - 2, 0.0
    for o in range(m):
        answers[BLEND, o] = spreads[-1, o] = 0.0
    for j in range(N_MODELS):
        if counters[j, N_MODES] and answers[j, MODE_LABEL] >= 0:
            weight = math.exp(-penalties[j]) * answers[j, CONFIDENCE]
            total += weight
            for o in range(m):
                answers[BLEND, o] += weight * answers[j, o]
                spreads[-1, o] += weight * spreads[j, o]
    for o in range(m):
        answers[BLEND, o] /= max(total, 1e-300)
        spreads[-1, o] = math.sqrt(spreads[-1, o] / max(total, 1e-300)) + 1e-100
    answers[FINAL, MODE_LABEL] = max(answers[_leader(counters, penalties), MODE_LABEL], 0.0)


@strict_helper
def _score_challenger(
    counters: Ints, penalties: Floats, answers: Floats, y: Floats, weight: float, contest: Floats
) -> None:
    """Compare the challenger with the best model of all rows. A relative gain is within ±1."""
    rival, own, other = AFFINE, 0.0, 0.0
    for j in range(FIRST_PIECEWISE, CHALLENGER):
        if counters[j, N_MODES] and penalties[j] <= penalties[rival]:
            rival = j
    for o in range(len(y)):
        own += weight * (answers[CHALLENGER, o] - y[o]) ** 2
        other += weight * (answers[rival, o] - y[o]) ** 2
    gain = (other - own) / (other + own + penalties[USUAL_LOSS] + 1e-300)
    contest[GAINS] += gain
    contest[SQUARES] += gain * gain
    contest[OWN_LOSS] += own
    contest[RIVAL_LOSS] += other


@strict_helper
def _update_weights(
    counters: Ints, penalties: Floats, answers: Floats, y: Floats, weight: float
) -> None:
    """Charge each model for its answer, and drop any whose arithmetic has broken down.

    Let f be the blend, and a the difference between a model's prediction and f. The model's
    penalty fades, and grows by RATE · a (2 (f − y) + CURVATURE · a) / (usual loss + this loss).
    """
    loss, best = 0.0, np.inf
    for o in range(len(y)):
        loss += weight * (answers[BLEND, o] - y[o]) ** 2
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
            penalties[j] += RATE * min(weight * excess / unit, MAX_PENALTY)
            best = min(best, penalties[j])
    for j in range(N_MODELS):
        penalties[j] = min(penalties[j] - best, MAX_PENALTY) if counters[j, N_MODES] else 0.0


@strict
def _learn(
    x: Floats,
    y: Floats,
    weight: float,
    trust: float,
    limits: Floats,
    is_predicted: bool,
    posteriors: Posteriors,
    neighbours: Neighbours,
    span: Floats,
    penalties: Floats,
    budget: Floats,
    scores: Floats,
    contest: Floats,
    answers: Floats,
    spreads: Floats,
    terms: Floats,
    work: Floats,
) -> bool:
    """Predict, then learn the row if it has a target and is within `limits`. Returns whether so.

    One kernel serves to predict and to learn, so that both round alike.
    """
    counters, d, m = posteriors.counters, len(x), len(y)
    if not is_predicted:
        predict(posteriors, x, span, answers[:BLEND], spreads, work)
        _blend(counters, penalties, answers, spreads)
        correct(neighbours, x, answers[BLEND], spreads[-1], scores[:, RATIO], terms, answers[FINAL])
    if not m:
        return False
    for i in range(limits.shape[1]):
        if i < d + m:
            value = x[i] if i < d else y[i - d]
        else:
            value = (y[i - d - m] - answers[BLEND, i - d - m]) * math.sqrt(min(weight, 1.0))
        if not limits[LOW, i] <= value <= limits[HIGH, i]:
            return False
    for o in range(m):
        span[LOW, o], span[HIGH, o] = min(span[LOW, o], y[o]), max(span[HIGH, o], y[o])
        if counters[AFFINE, N_MODES]:
            record_score(
                scores[o], math.sqrt(trust) * abs(y[o] - answers[FINAL, o]), spreads[-1, o]
            )
    if counters[AFFINE, N_MODES]:
        remember(neighbours, x, y, weight, answers[BLEND], terms, scores[:, USUAL_ERROR], work)
    if counters[CHALLENGER, N_MODES] and answers[CHALLENGER, MODE_LABEL] >= 0:
        _score_challenger(counters, penalties, answers, y, weight, contest)
    _update_weights(counters, penalties, answers, y, weight)
    learn_row(posteriors, x, y, weight, budget, work)
    if counters[FORGETFUL, N_MODES]:
        piece, row = posteriors.pieces[FORGETFUL, 0], posteriors.rows[FORGETFUL, 0]
        forget(piece, row, FORGETTING * min(weight, 1.0), work[ERRORS, :m], work[GAIN])
    return True
