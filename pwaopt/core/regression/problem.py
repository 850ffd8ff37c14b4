"""The regression problem: choose regions and pieces to minimise the loss on a table."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pwaopt.core.arrays import as_floats, as_table, check_not_mask
from pwaopt.core.errors import InputError
from pwaopt.core.function import PWAFunction
from pwaopt.core.losses import Loss, loss_of
from pwaopt.core.losses.custom import PieceLoss
from pwaopt.core.partition import MatchRule, matches, rule_table
from pwaopt.core.perturbations import Anchors, Linear
from pwaopt.core.regression.checks import check_options, check_rules, check_size
from pwaopt.core.regression.feasibility import is_feasible
from pwaopt.numerics.arrays import Bools, Floats, Ints

Column = int | str


@dataclass(eq=False, repr=False)
class ERMProblem:
    """Fit at most `n_modes` affine pieces to `y`, each on its own region of `X`.

    The manual's page on regression problems describes every option.
    """

    X: Any
    y: Any
    n_modes: int = 2
    _: KW_ONLY
    loss: Loss = "squared"
    partition: str = "argmax"
    degree: int = 1
    rule: MatchRule | None = None
    split_on: Sequence[Column] | None = None
    regress_on: Sequence[Column] | None = None
    min_size: int | float = 1
    continuous: bool | str = False
    coef_bound: float | None = None
    margin: float | None = None
    separation: float | None = None
    sample_weight: Any = None
    ridge: float = 0.0
    slope_bounds: Mapping[Any, tuple[float | None, float | None]] | None = None
    monotone: Mapping[Any, int] | None = None
    shared: Sequence[Column] | None = None
    perturbation: Linear | Anchors | None = None
    feature_names: Sequence[str] | None = None

    def __post_init__(self) -> None:
        if self.feature_names is None and hasattr(self.X, "columns"):
            self.feature_names = [str(label) for label in self.X.columns]
        self.X = as_table(self.X, "X", self.feature_names)
        self.y = as_floats(self.y, "y")
        self.targets: Floats = as_table(self.y, "y")
        if len(self.X) != len(self.y):
            raise InputError(f"X has {len(self.X)} rows but y has {len(self.y)}")
        self.weights: Floats = np.ones(len(self.X))
        if self.sample_weight is not None:
            self.weights = self.sample_weight = as_floats(self.sample_weight, "sample_weight")
        check_options(self)
        self.loss_function = loss_of(vars(self))

        everything = range(self.X.shape[1])
        constant = () if self.loss_function.predicts_signs else everything
        self.split_columns = self._columns(self.split_on, "split_on", everything)
        self.regress_columns = self._columns(self.regress_on, "regress_on", constant)
        self.shared_slopes = self._slopes(self.shared, "shared")
        if self.continuous:
            # A boundary does not see the other regressors, so their slopes cannot change at it.
            others = [j for j, c in enumerate(self.regress_columns) if c not in self.split_columns]
            self.shared_slopes = tuple(sorted({*self.shared_slopes, *others}))
        self.directions = dict(
            zip(
                self._slopes(self.monotone, "monotone"), (self.monotone or {}).values(), strict=True
            )
        )
        is_share = self.min_size < 1
        self.min_rows = math.ceil(self.min_size * (len(self.X) if is_share else 1) - 1e-9)
        check_size(self)
        self.lower, self.upper = self._box()
        check_rules(self)

    def evaluate(self, solution: PWAFunction) -> float:
        """Loss, ridge penalty and perturbation; infinite if `solution` breaks a constraint."""
        if not self.fits_shape(solution):
            return math.inf
        modes = solution.partition.modes(self.X)
        in_use = self.modes_in_use(solution, modes)
        if not is_feasible(self, solution, modes, in_use):
            return math.inf
        total = self.weights @ self.row_losses(solution, modes)
        total += self.ridge * np.square(self.own_slopes(solution.pieces, in_use)).sum()
        return float(total + (self.perturbation(solution) if self.perturbation else 0.0))

    def gap_scale(self, solution: PWAFunction, objective: float) -> float:
        if self.perturbation is not None:
            return abs(objective - self.perturbation(solution)) + self.perturbation_range
        floor = 1e-9 * self.constant_loss
        if abs(objective) < floor and not self._is_exact(solution):
            floor = 1e-9 * self.typical_loss
        return max(abs(objective), floor)

    def modes_in_use(self, solution: PWAFunction, modes: Ints) -> Bools:
        """Which modes the ridge penalty and the limits on boundaries apply to."""
        in_use = np.bincount(modes, minlength=solution.n_modes) > 0
        if isinstance(self.perturbation, Anchors):
            in_use[solution.partition.modes(self.perturbation.points)] = True
        return in_use | (self.counts_every_mode or not in_use.any())

    def row_losses(self, solution: PWAFunction, modes: Ints | None = None) -> Floats:
        """Each row's loss, summed over outputs and not weighted."""
        modes = solution.partition.modes(self.X) if modes is None else modes
        values = solution.values(self.X, modes)
        return self.loss_function.row_losses(values, self.targets, modes)

    def piece_loss(self, mode: int) -> PieceLoss:
        return lambda prediction, target: self.loss_function(prediction, target, mode)

    def own_slopes(self, pieces: Floats, in_use: Bools) -> Floats:
        """The slopes that the ridge penalty sees: a shared one counts once."""
        slopes = pieces[in_use, :, :-1]
        slopes[1:, :, list(self.shared_slopes)] = 0
        return slopes

    def fits_shape(self, solution: Any) -> bool:
        """Whether `solution` is a function of this problem's class."""
        if not isinstance(solution, PWAFunction):
            return False
        partition = solution.partition
        exact = isinstance(self.perturbation, Linear) or partition.rule is not None
        return (
            (solution.n_modes == self.n_modes if exact else solution.n_modes <= self.n_modes)
            and (solution.n_features, solution.pieces.shape[1]) == self.data_shape
            and (partition.kind, partition.degree) == (self.partition, self.degree)
            and partition.columns == self.split_columns
            and partition.rule == self.rule_table
            and solution.regress_on == self.regress_columns
        )

    @property
    def data_shape(self) -> tuple[int, int]:
        return self.X.shape[1], self.targets.shape[1]

    @property
    def n_terms(self) -> int:
        """The monomials in a boundary, without the constant."""
        return math.comb(len(self.split_columns) + self.degree, self.degree) - 1

    @property
    def parameter_shapes(self) -> tuple[tuple[int, int, int], tuple[int, int]]:
        """The shapes of a solution's `coefficients` and `partition.weights`."""
        scores = self.n_modes if self.partition == "argmax" else len(matches(self.n_modes))
        pieces = (self.n_modes, self.targets.shape[1], len(self.regress_columns) + 1)
        return pieces, (scores, self.n_terms + 1)

    @property
    def rule_table(self) -> tuple[int, ...] | None:
        return None if self.rule is None else rule_table(self.rule, self.n_modes)

    @property
    def unit_boundaries(self) -> bool:
        """Whether boundary vectors must have max-norm 1, with their origin at zero."""
        return isinstance(self.perturbation, Linear) or self.separation is not None

    @property
    def counts_every_mode(self) -> bool:
        """Whether modes without rows count too: a linear perturbation prices all parameters."""
        return isinstance(self.perturbation, Linear)

    @property
    def separates_used_modes(self) -> bool:
        """Whether there is a separation, and modes without rows are free of it."""
        return self.separation is not None and not self.counts_every_mode

    @property
    def has_free_pieces(self) -> bool:
        """Whether each piece is the plain fit to its rows."""
        boxed = np.isfinite([self.lower, self.upper]).any()
        return not (boxed or self.ridge or self.shared_slopes)

    @property
    def has_free_knots(self) -> bool:
        return bool(self.continuous) and len(self.split_columns) == 1

    @property
    def interchangeable(self) -> bool:
        """Whether relabelling the modes leaves the objective as it is."""
        one_loss = not self.loss_function.differs_by_mode
        return one_loss and self.partition == "argmax" and not isinstance(self.perturbation, Linear)

    @cached_property
    def constant_loss(self) -> float:
        """The loss of the best constant, which sets the scale of a loss near zero."""
        return self.loss_function.constant_loss(self.targets, self.weights) if len(self.X) else 0.0

    @cached_property
    def typical_loss(self) -> float:
        """As `constant_loss`, for typical rows: extreme targets and weights do not raise it."""
        if not len(self.X) or not self.loss_function.has_fit:
            return self.constant_loss
        weights = self.weights[self.weights > 0]
        weight = len(weights) * np.quantile(weights, 0.5, method="lower")
        size = self._typical_deviation**self.loss_function.power
        return min(self.constant_loss, float(weight * size))

    @cached_property
    def _typical_deviation(self) -> float:
        """The lower quartile of the distances from the middle target to the other values."""
        quartiles = []
        for column in self.targets[:: max(1, len(self.X) // 10_000)].T:
            values = np.unique(column)
            distances = np.sort(abs(values - values[len(values) // 2]))[1:]
            quartiles += distances[len(distances) // 4 :][:1].tolist()
        return float(min(quartiles, default=1e-2 * abs(self.targets).max()))

    def _is_exact(self, solution: PWAFunction) -> bool:
        """Whether each row's residual is only rounding, at the size of its own target."""
        if self.ridge or not self.loss_function.has_fit:
            return False
        misses = abs(solution.values(self.X, solution.partition.modes(self.X)) - self.targets)
        rounding = 1e-11 * self._typical_deviation + 1e-14 * abs(self.targets)
        return bool((misses <= rounding)[self.weights > 0].all())

    @cached_property
    def perturbation_range(self) -> float:
        """The largest value of the perturbation over the parameter box, less its smallest."""
        largest = np.maximum(-self.lower, self.upper)
        if isinstance(term := self.perturbation, Linear):
            return 2 * float((abs(term.pieces) * largest).sum() + abs(term.boundaries).sum())
        if term is None:
            return 0.0
        reach = abs(term.points[:, self.regress_columns]) @ largest[:-1] + largest[-1]
        return 2 * float(reach @ abs(term.weights).sum(axis=1))

    def _box(self) -> tuple[Floats, Floats]:
        """Bounds on each slope and the intercept, the same for all modes and outputs."""
        bound = 1.0 if self.loss_function.predicts_signs else self.coef_bound or math.inf
        upper = np.full(len(self.regress_columns) + 1, float(bound))
        lower = -upper
        stated = (self.slope_bounds or {}).values()
        limits = [*zip(self._slopes(self.slope_bounds, "slope_bounds"), stated, strict=True)]
        limits += [(j, (0, None) if up > 0 else (None, 0)) for j, up in self.directions.items()]
        for j, (low, high) in limits:
            lower[j] = max(lower[j], -math.inf if low is None else low)
            upper[j] = min(upper[j], math.inf if high is None else high)
        return lower, upper

    def _slopes(self, chosen: Any, name: str) -> tuple[int, ...]:
        """The positions, among the regressors, of the chosen columns."""
        columns = self._columns(chosen, name, ())
        if not set(columns) <= set(self.regress_columns):
            raise InputError(f"{name} names a column that the pieces do not regress on")
        return tuple(map(self.regress_columns.index, columns))

    def _columns(self, chosen: Any, name: str, default: Sequence[int]) -> tuple[int, ...]:
        if chosen is None:
            return tuple(default)
        names, width = list(self.feature_names or ()), self.X.shape[1]
        chosen = [chosen] if np.isscalar(chosen) else list(chosen)
        for column in chosen:
            check_not_mask(column, name)
            if column not in names and column not in range(width):
                known = ", ".join(names) or f"0 to {width - 1}"
                raise InputError(f"{name} names the unknown column {column!r}: X has {known}")
        columns = tuple(names.index(c) if isinstance(c, str) else int(c) for c in chosen)
        if len(set(columns)) < len(columns):
            raise InputError(f"{name} names a column twice")
        return columns
