"""The scikit-learn estimator."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from pwaopt.core.errors import InputError
from pwaopt.core.losses import Loss
from pwaopt.core.partition import MatchRule
from pwaopt.estimators.encoding import Name
from pwaopt.estimators.fitting import fit
from pwaopt.estimators.inference.summary import Summary
from pwaopt.estimators.selection.bootstrap import ModeTest
from pwaopt.numerics.arrays import Floats, Ints


class PWARegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Piecewise-affine regression with a proof of optimality.

    The options are those of `ERMProblem` and `solve`, and those that choose a problem:
    `n_modes="auto"` with `criterion`, `max_modes` and `folds`; `search_split`; `categorical`.
    Without `min_size`, a mode holds about three rows for each of its coefficients.

    Fitted attributes: `model_` (prints as formulas; gives polyhedra and a Pyomo block),
    `result_` and the `problem_` that it refers to, `n_modes_`, `coef_` and `intercept_` (a row
    for each mode), `thresholds_`, `selection_` (the candidates tried) and `notes_`.
    """

    def __init__(
        self,
        n_modes: int | str = 2,
        *,
        loss: Loss = "squared",
        partition: str = "argmax",
        degree: int = 1,
        rule: MatchRule | None = None,
        split_on: Sequence[Name] | None = None,
        regress_on: Sequence[Name] | None = None,
        min_size: int | float | None = None,
        continuous: bool | str = False,
        coef_bound: float | None = None,
        margin: float | None = None,
        separation: float | None = None,
        ridge: float = 0.0,
        slope_bounds: Mapping[Name, tuple[float | None, float | None]] | None = None,
        monotone: Mapping[Name, int] | None = None,
        shared: Sequence[Name] | None = None,
        categorical: Sequence[Name] | None = None,
        search_split: bool = False,
        criterion: str = "bic",
        max_modes: int = 12,
        folds: int = 5,
        method: str = "auto",
        solver: str = "highs",
        time_limit: float | None = None,
        gap: float = 1e-4,
        abs_gap: float = 0.0,
        seed: int = 0,
    ) -> None:
        self.n_modes = n_modes
        self.loss = loss
        self.partition = partition
        self.degree = degree
        self.rule = rule
        self.split_on = split_on
        self.regress_on = regress_on
        self.min_size = min_size
        self.continuous = continuous
        self.coef_bound = coef_bound
        self.margin = margin
        self.separation = separation
        self.ridge = ridge
        self.slope_bounds = slope_bounds
        self.monotone = monotone
        self.shared = shared
        self.categorical = categorical
        self.search_split = search_split
        self.criterion = criterion
        self.max_modes = max_modes
        self.folds = folds
        self.method = method
        self.solver = solver
        self.time_limit = time_limit
        self.gap = gap
        self.abs_gap = abs_gap
        self.seed = seed

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **options: Any) -> Self:
        """`options` may hold `solve`'s `warm_start` and `progress`."""
        if y is None:
            raise InputError("PWARegressor requires y to be passed, but the target y is None")
        table = self._table(X, reset=True)
        fitted = fit(table, y, sample_weight=sample_weight, **self.get_params(), **options)
        self._fit = replace(fitted, options=replace(fitted.options, progress=None))
        self.model_, self.problem_, self.result_ = fitted.model, fitted.problem, fitted.result
        self.n_modes_, self.notes_ = fitted.model.n_modes, fitted.notes
        self.thresholds_ = np.array(fitted.model.thresholds)
        self.selection_ = pd.DataFrame(fitted.selection) if fitted.selection else None
        pieces = fitted.model.coefficients
        pieces = pieces[:, 0] if fitted.model.function.flat else pieces
        self.coef_, self.intercept_ = pieces[..., :-1], pieces[..., -1]
        return self

    def predict(self, X: Any) -> Floats:
        check_is_fitted(self, "model_")
        return self.model_.predict(self._table(X, reset=False))

    def modes(self, X: Any) -> Ints:
        check_is_fitted(self, "model_")
        return self.model_.modes(self._table(X, reset=False))

    def summary(self, *, robust: bool = False, level: float = 0.95) -> Summary:
        """Standard errors and intervals. `robust` allows for noise of unequal variance."""
        check_is_fitted(self, "model_")
        return self._fit.summary(robust=robust, level=level)

    def test_modes(self, draws: int = 199) -> ModeTest:
        """A bootstrap test of the fitted number of modes against one more."""
        check_is_fitted(self, "model_")
        return self._fit.test_modes(draws)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _table(self, X: Any, *, reset: bool) -> Any:
        """Frames keep their dates and categories. Bad values are left for errors that name them."""
        if not hasattr(X, "columns"):
            plain = self.categorical is None and getattr(X, "dtype", np.dtype(float)).kind != "M"
            X = check_array(
                X,
                dtype="numeric" if plain else None,
                ensure_all_finite=False,
                ensure_min_samples=0,
                estimator=self,
            )
        return validate_data(self, X, reset=reset, skip_check_array=True)
