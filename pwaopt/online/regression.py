"""Prediction as a task: a round is (x, y), and a solution is a PWA function."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from pwaopt.core.arrays import check_count
from pwaopt.core.errors import InputError
from pwaopt.core.function import PWAFunction
from pwaopt.core.losses import loss_of
from pwaopt.core.losses.base import LossFunction
from pwaopt.core.partition import Partition, lift
from pwaopt.core.perturbations import Linear
from pwaopt.core.regression.checks import MAX_MODES
from pwaopt.core.regression.problem import ERMProblem
from pwaopt.numerics.arrays import Floats, Ints
from pwaopt.online import tuning
from pwaopt.online.history import History, Round
from pwaopt.online.task import Block, Task

# The learner supplies these arguments of ERMProblem; a weight for each row has no online meaning.
_RESERVED = {"X", "y", "n_modes", "perturbation", "feature_names", "sample_weight", "exposure"}
# The practical perturbation is this share of a constant prediction's loss. The rate of regret is
# the same for any share; a small one costs little on streams that are not adversarial.
CAUTION = 0.1
# Where the user states no limits for a solver: the margin, as a share of the boundary terms' range,
# and the bound on coefficients, as a multiple of those of a line across the data.
SOLVER_MARGIN, SOLVER_BOX = 1e-4, 10.0


def check_options(n_modes: int, options: Mapping[str, Any]) -> None:
    check_count(n_modes, "n_modes", most=MAX_MODES)
    if unknown := options.keys() - ({field.name for field in fields(ERMProblem)} - _RESERVED):
        raise InputError(f"unknown option {min(unknown)!r}")
    if (loss := loss_of({"loss": options.get("loss", "squared")})).has_link:
        raise InputError(f"{loss.name} loss is for whole tables: no online learner takes it")


def check_bounded(options: Mapping[str, Any]) -> None:
    if options.get("coef_bound") is None and not loss_of(options).predicts_signs:
        raise InputError("a perturbation needs bounded parameters: set coef_bound (--coef-bound)")


@dataclass(frozen=True)
class RegressionTask(Task[PWAFunction]):
    """`options` are those of `ERMProblem`."""

    n_modes: int
    n_features: int
    n_outputs: int = 1
    options: Mapping[str, Any] = field(default_factory=dict)
    feature_names: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        check_options(self.n_modes, self.options)
        _ = self.sample

    @cached_property
    def sample(self) -> ERMProblem:
        """A problem of the right shape, on placeholder rows: it checks and resolves the options."""
        rows = max(1, int(self.options.get("min_size", 1)))
        return self.on(np.ones((rows, self.n_features)), np.ones((rows, self.n_outputs)))

    @cached_property
    def loss_function(self) -> LossFunction:
        return self.sample.loss_function

    def on(self, X: Floats, Y: Floats, **changes: Any) -> ERMProblem:
        options = {"n_modes": self.n_modes, **self.options, **changes}
        y = Y[:, 0] if self.n_outputs == 1 else Y
        return ERMProblem(X, y, feature_names=self.feature_names, **options)

    def problem(self, history: History, perturbation: Any = None) -> ERMProblem:
        X, Y = history.columns or (np.empty((0, self.n_features)), np.empty((0, self.n_outputs)))
        changes = {} if perturbation is None else {"perturbation": perturbation}
        if isinstance(perturbation, Linear) and self._lacks_separation:
            terms = lift(X[:, self.sample.split_columns], self.sample.degree)
            changes["separation"] = self._separation(abs(terms).sum(axis=1).max(initial=0))
        if len(X) < self.options.get("min_size", 0):
            changes["min_size"] = max(len(X), 1)
        return self.on(X, Y, **changes)

    def play(self, solution: PWAFunction, revealed: Round) -> Round:
        x, y = revealed
        modes = solution.partition.modes(x[None])
        prediction = solution.values(x[None], modes)
        return float(self.row_losses(prediction, y[None], modes)[0]), prediction[0], modes[0]

    def loss(self, solution: PWAFunction, revealed: Round) -> float:
        return float(self.play(solution, revealed)[0])

    def losses(self, solution: PWAFunction, history: History) -> Floats:
        X, Y = history.columns
        modes = solution.partition.modes(X)
        return self.row_losses(solution.values(X, modes), Y, modes)

    def row_loss(self, prediction: Floats, target: Floats, mode: float) -> float:
        """The loss of one round. The short cut for the usual loss saves several microseconds."""
        if self.loss_function.is_least_squares:
            distance = math.dist(prediction.tolist(), target.tolist())
            return distance * distance
        return float(self.row_losses(prediction[None], target[None], np.array([int(mode)]))[0])

    def row_losses(self, predictions: Floats, targets: Floats, modes: Ints) -> Floats:
        return self.loss_function.row_losses(predictions, targets, modes)

    def blocks(self) -> list[Block]:
        check_bounded(self.options)
        pieces, boundaries = self.sample.parameter_shapes
        return [Block(pieces, self.options.get("coef_bound") or 1.0), Block(boundaries, 1.0)]

    def linear(self, weights: list[Floats]) -> Any:
        return Linear(*weights)

    def loss_scale(self, history: History) -> float:
        if self.loss_function.predicts_signs:
            return 1.0
        targets = history.columns[1]
        targets = targets[:: 1 + len(targets) // 1000]
        centre = np.broadcast_to(targets.mean(axis=0), targets.shape)
        losses = self.row_losses(centre, targets, np.arange(len(targets)) % self.n_modes)
        return CAUTION * float(np.abs(losses).mean())

    def loss_range(self, history: History) -> float:
        """How much the loss of one of these rounds can differ between functions of the class."""
        X, Y = history.columns
        reach = self.blocks()[0].radius * (1 + abs(X[:, self.sample.regress_columns]).sum(axis=1))
        losses = [
            self.row_losses(values, Y, np.full(len(Y), mode))
            for values in (reach[:, None] * np.copysign(1, Y), -reach[:, None] * np.copysign(1, Y))
            for mode in range(self.n_modes)
        ]
        return float(np.max(losses) - min(np.min(losses), 0)) or 1.0

    def for_solver(self, problem: Any) -> ERMProblem:
        """A big-M model proves nothing beyond a margin and a box, so the class gets both."""
        X, changes = problem.X, {}
        if problem.margin is None and not problem.continuous and problem.partition != "tree":
            spread = np.ptp(lift(X[:, problem.split_columns], problem.degree), 0) if len(X) else 0
            share = 1.0 if problem.unit_boundaries else np.max(spread, initial=0) or 1.0
            changes["margin"] = SOLVER_MARGIN * float(share)
        if problem.coef_bound is None and not problem.loss_function.predicts_signs:
            inputs, y = X[:, problem.regress_columns], problem.targets
            spans = np.ptp(inputs, axis=0)
            slopes = np.ptp(y) / np.where(spans > 0, spans, np.inf)
            size = abs(y).max() + slopes @ (1 + abs(inputs).max(axis=0))
            changes["coef_bound"] = SOLVER_BOX * float(size) or 1.0
        stated: ERMProblem = replace(problem, **changes)
        return stated

    @cached_property
    def _lacks_separation(self) -> bool:
        """Without one, two boundary vectors can lie as close as they like while their difference
        points anywhere, so a linear perturbation would not steady the boundary."""
        sample = self.sample
        is_argmax = sample.partition == "argmax" and self.n_modes > 1 and bool(sample.split_columns)
        return is_argmax and sample.separation is None

    def _separation(self, reach: float) -> float:
        """A margin γ that lets a boundary pass through any row whose terms' ℓ₁ norm is `reach`.

        Unit vectors reach as far as 2/γ. A power of two seldom changes as rows arrive.
        """
        return float(2.0 ** -math.ceil(math.log2(max(reach, 1.0))) / (self.n_modes - 1) ** 2)

    def fallback(self) -> PWAFunction:
        level = float(self.loss_function.predicts_signs)
        everywhere = Partition(np.ones((1, 1)), (), np.empty(0))
        pieces = np.full((1, self.n_outputs, 1), level)
        flat = self.n_outputs == 1
        return PWAFunction(
            everywhere, pieces, (), np.empty(0), self.n_features, flat, self.feature_names
        )

    def theory(self, constants: tuning.Constants) -> tuning.Tuning:
        sample = self.sample
        diameter = sum(2 * radius * math.prod(shape) for shape, radius in self.blocks())
        inputs = max(len(sample.split_columns), 1)
        margin = self.options.get("separation")
        if self._lacks_separation:
            margin = self._separation(sample.n_terms * max(constants.radius, 1) ** sample.degree)
        if not margin or sample.degree > 1:
            diameter /= margin or 1.0  # a margin enters as it does in the affine theorem
            return tuning.tournament(constants, self.n_modes, inputs, diameter, sample.degree)
        return tuning.argmax(constants, self.n_modes, inputs, diameter, margin)
