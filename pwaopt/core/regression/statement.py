"""The data and options of a regression problem, and what follows from them alone."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from pwaopt.core.arrays import as_floats, as_table, check_not_mask
from pwaopt.core.errors import InputError
from pwaopt.core.losses import Loss, loss_of
from pwaopt.core.partition import MatchRule, matches, rule_table
from pwaopt.core.perturbations import Anchors, Linear
from pwaopt.numerics.arrays import Floats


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
    regress_on: Sequence[int | str] | None = None
    min_size: int | float = 1
    continuous: bool | str = False
    coef_bound: float | None = None
    margin: float | None = None
    separation: float | None = None
    sample_weight: Any = None
    ridge: float = 0.0
    slope_bounds: Mapping[Any, tuple[float | None, float | None]] | None = None
    monotone: Mapping[Any, int] | None = None
    shared: Sequence[int | str] | None = None
    perturbation: Linear | Anchors | None = None
    feature_names: Sequence[str] | None = None

    def _read_data(self) -> None:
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

    def _resolve_options(self) -> None:
        """Turn names into objects and positions, shares into counts, and limits into a box."""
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
        self.lower, self.upper = self._box()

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
