"""What the scikit-learn estimators share: reading a table, and keeping a fit."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from pwaopt.estimators.fitting import Fit
from pwaopt.numerics.arrays import Ints


class TableEstimator(BaseEstimator):  # type: ignore[misc]
    """The base of `PWARegressor` and `PWAClassifier`."""

    def modes(self, X: Any) -> Ints:
        """Find the mode of each row.

        Parameters
        ----------
        X : data frame or array-like of shape (rows, columns)
            Inputs with the columns that `fit` was given.

        Returns
        -------
        ndarray of int, of shape (rows,)
        """
        check_is_fitted(self, "model_")
        return self.model_.modes(self._table(X, reset=False))

    def _keep(self, fitted: Fit) -> None:
        """Set the fitted attributes. A callback or an executor would not pickle."""
        self._fit = replace(fitted, options=replace(fitted.options, progress=None, executor=None))
        self.model_, self.problem_, self.result_ = fitted.model, fitted.problem, fitted.result
        self.n_modes_, self.notes_ = fitted.model.n_modes, fitted.notes
        self.thresholds_ = np.array(fitted.model.thresholds)
        self.selection_ = pd.DataFrame(fitted.selection) if fitted.selection else None
        pieces = fitted.model.coefficients
        pieces = pieces[:, 0] if fitted.model.function.flat else pieces
        self.coef_, self.intercept_ = pieces[..., :-1], pieces[..., -1]

    def _table(self, X: Any, *, reset: bool) -> Any:
        """Frames keep their dates and categories. Bad values are left for errors that name them."""
        if not hasattr(X, "columns"):
            has_labels = self.categorical is not None or getattr(self, "absorb", None) is not None
            plain = not has_labels and getattr(X, "dtype", np.dtype(float)).kind != "M"
            X = check_array(
                X,
                dtype="numeric" if plain else None,
                ensure_all_finite=False,
                ensure_min_samples=0,
                estimator=self,
            )
        return validate_data(self, X, reset=reset, skip_check_array=True)
