"""The data and options of a regression problem, and what follows from them alone."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pwaopt.core.arrays import as_floats, as_table, check_not_mask
from pwaopt.core.errors import InputError
from pwaopt.core.losses import Loss, loss_of
from pwaopt.core.partition import MatchRule, matches, rule_table
from pwaopt.core.perturbations import Anchors, Linear
from pwaopt.core.regression.exposure import as_rates
from pwaopt.core.regression.segments import Segments
from pwaopt.core.regression.shrinkage import Shrinkage
from pwaopt.numerics.arrays import Floats, Ints


@dataclass(eq=False, repr=False)
class ProblemStatement:
    """What the checks read. `ERMProblem` documents the fields, and adds the objective."""

    X: Any
    y: Any
    n_modes: int = 2
    _: KW_ONLY
    loss: Loss = "squared"
    quantile: float | None = None
    partition: str = "argmax"
    degree: int = 1
    rule: MatchRule | None = None
    split_on: Sequence[int | str] | None = None
    max_split_columns: int | None = None
    regress_on: Sequence[int | str] | None = None
    min_size: int | float = 1
    continuous: bool | str = False
    coef_bound: float | None = None
    margin: float | None = None
    separation: float | None = None
    sample_weight: Any = None
    exposure: Any = None
    ridge: float = 0.0
    shrinkage: float | Mapping[Any, float] = 0.0
    shrink_to: Mapping[Any, Any] | None = None
    slope_bounds: Mapping[Any, tuple[float | None, float | None]] | None = None
    monotone: Mapping[Any, int] | None = None
    shared: Sequence[int | str] | None = None
    flat: Sequence[int] | None = None
    piece_slopes: Mapping[int, tuple[float | None, float | None]] | None = None
    knots: Sequence[float] | None = None
    through: Sequence[Any] | None = None
    absorb: int | str | None = None
    perturbation: Linear | Anchors | None = None
    feature_names: Sequence[str] | None = None

    def _read_data(self) -> None:
        if self.feature_names is None and hasattr(self.X, "columns"):
            self.feature_names = [str(label) for label in self.X.columns]
        self.X = as_table(self.X, "X", self.feature_names)
        self.y = as_floats(self.y, "y")
        if self.exposure is not None:
            loss = loss_of(vars(self))
            self.y, self.sample_weight = as_rates(loss, self.y, self.exposure, self.sample_weight)
            self.exposure = None
        self.targets: Floats = as_table(self.y, "y")
        if len(self.X) != len(self.y):
            raise InputError(f"X has {len(self.X)} rows but y has {len(self.y)}")
        self.weights: Floats = np.ones(len(self.X))
        if self.sample_weight is not None:
            self.weights = self.sample_weight = as_floats(self.sample_weight, "sample_weight")

    def _resolve_options(self) -> None:
        """Turn names into objects and positions, shares into counts, and limits into a box."""
        self.loss_function = loss_of(vars(self))
        self.segments = Segments.of(vars(self), self.X.shape[1])
        self.absorbed = self._columns(self.absorb, "absorb", ())
        everything = [j for j in range(self.X.shape[1]) if j not in self.absorbed]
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
        self.lower, self.upper = self._box()
        self._strengths = self._by_slope(self.shrinkage, "shrinkage", 1)[0]
        self._aims = None
        if self.shrink_to is not None:
            self._aims = self._by_slope(self.shrink_to, "shrink_to", self.targets.shape[1])

    @cached_property
    def is_shrunk(self) -> bool:
        return bool(self._strengths.any())

    @property
    def is_penalised(self) -> bool:
        """Whether a mode in use pays for its slopes."""
        return bool(self.ridge) or self.is_shrunk

    @cached_property
    def shrinkage_penalty(self) -> Shrinkage:
        """The price of each slope's distance from the common fit, and that fit's slopes."""
        if not self.is_shrunk:
            common = np.zeros((self.targets.shape[1], len(self._strengths)))
            return Shrinkage(self._strengths, common)
        data = self.X[:, self.regress_columns], self.targets, self.weights
        return Shrinkage.of(self._strengths, self._aims, *data, self.loss_function)

    @property
    def chooses_columns(self) -> bool:
        """Whether `max_split_columns` rules out some regions."""
        return (self.max_split_columns or math.inf) < len(self.split_columns)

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
        counts = {"argmax": self.n_modes, "tree": self.n_modes - 1}
        scores = counts.get(self.partition, len(matches(self.n_modes)))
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
    def is_segmented(self) -> bool:
        """Whether an option is stated that only the search over one column's knots handles."""
        return self.segments.is_stated or bool(self.absorbed)

    @cached_property
    def groups(self) -> tuple[Floats, Ints]:
        """The distinct codes in the absorbed column, and each row's place among them."""
        return np.unique(self.X[:, self.absorbed[0]], return_inverse=True)

    @property
    def has_constrained_pieces(self) -> bool:
        """Whether a constraint limits the pieces, or ties them to one another."""
        boxed = np.isfinite([self.lower, self.upper]).any()
        return bool(boxed or self.shared_slopes or self.is_segmented)

    @property
    def has_free_pieces(self) -> bool:
        """Whether each piece is the plain fit to its rows."""
        return not (self.has_constrained_pieces or self.is_penalised)

    @property
    def has_free_knots(self) -> bool:
        return bool(self.continuous) and len(self.split_columns) == 1

    @property
    def interchangeable(self) -> bool:
        """Whether relabelling the modes leaves the objective as it is."""
        one_loss = not (self.loss_function.differs_by_mode or self.is_segmented)
        return one_loss and self.partition == "argmax" and not isinstance(self.perturbation, Linear)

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

    def _by_slope(self, stated: Any, name: str, outputs: int) -> Floats:
        """(outputs, regressors), from one number for all, or a mapping in which others are 0."""
        values = np.zeros((outputs, len(self.regress_columns)))
        if not isinstance(stated, Mapping):
            return values + float(stated)
        for j, (column, value) in zip(self._slopes(stated, name), stated.items(), strict=True):
            numbers = as_floats(value, f"{name}[{column!r}]")
            if numbers.shape not in ((), (outputs,)):
                raise InputError(f"{name}[{column!r}] must be a number, or one for each output")
            values[:, j] = numbers
        return values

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
