"""The scikit-learn estimator."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import pandas as pd
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_is_fitted

from pwaopt.core.errors import InputError
from pwaopt.core.losses import Loss
from pwaopt.core.partition import MatchRule
from pwaopt.estimators.base import TableEstimator
from pwaopt.estimators.encoding import Name
from pwaopt.estimators.fitting import fit
from pwaopt.estimators.inference.bootstrap import ModeTest
from pwaopt.estimators.inference.intervals import Total
from pwaopt.estimators.inference.summary import Summary, covariance_table
from pwaopt.numerics.arrays import Bools, Floats


# The generated constructor only stores its arguments, as scikit-learn asks.
@dataclass(eq=False, repr=False)
class PWARegressor(RegressorMixin, TableEstimator):  # type: ignore[misc]
    """Piecewise-affine regression with a bound on how far it is from optimal.

    It finds at most `n_modes` regions, with an affine piece on each, that have the least loss.
    Given no number, it chooses a small model that predicts well, and `notes_` says which.
    Columns are given by name or by position. `ERMProblem` and `solve` say more about the options
    that they share with it.

    Parameters
    ----------
    n_modes : int or "auto", default="auto"
        The most modes. With "auto", the number is chosen, and so are the class of regions, their
        columns and the shrinkage, unless they are given.
    loss : str or loss object, default="squared"
        "squared", "absolute", "quantile", "zero_one", or a loss of your own. With "logistic" or
        "poisson" the pieces give log-odds or log-rates, and `predict` gives the mean.
    quantile : float, optional
        The quantile that `loss="quantile"` fits, strictly between 0 and 1. By default, 0.5.
    partition : {"argmax", "tournament", "tree"}, optional
        A row's mode is the one with the highest score, the winner of pairwise matches, or its box
        in a tree of cuts. By default "argmax", but `n_modes="auto"` may choose "tree".
    degree : int, default=1
        The degree of the polynomials that bound the regions.
    rule : callable, optional
        How a tournament's matches decide the mode.
    split_on : list of columns, optional
        The columns that the regions use. By default, all.
    regress_on : list of columns, optional
        The columns that the pieces use; an empty list gives constant pieces. By default, all
        that are not constant or collinear.
    max_split_columns : int, optional
        The regions may use only this many columns, which the search chooses.
    min_size : int or float, optional
        The fewest rows in a mode, or a share below 1. By default, about three rows for each
        coefficient of a piece.
    continuous : bool, "convex" or "concave", default=False
        Whether the pieces must meet without jumps, and in what shape.
    coef_bound : float, optional
        A bound on the absolute value of every coefficient.
    margin : float, optional
        A gap that the boundaries keep from the rows.
    separation : float, optional
        A gap between the vectors that define the boundaries.
    ridge : float, default=0.0
        A penalty on the squared slopes.
    shrinkage : float or dict, optional
        Pulls the pieces' slopes towards a common fit, as strongly as this many rows would.
        By default it is chosen with the modes, and else only tames slopes that a mode's rows hardly
        determine. 0 means none.
    shrink_to : dict, optional
        That common fit's slope for each column.
    slope_bounds : dict, optional
        (low, high) for a column's slope in every piece. None leaves an end open.
    monotone : dict, optional
        1 for a column in which the fit never falls, and -1 for one in which it never rises.
    shared : list of columns, optional
        Columns whose slope is the same in all modes.
    flat : list of int, optional
        The pieces with slope 0, counted along the one split column: 0 is the first, -1 the last.
    piece_slopes : dict, optional
        (low, high) for one piece's slope in that column.
    knots : list, optional
        Known knots or thresholds. They count towards `n_modes`, and any others are free.
    through : list of tuples, optional
        Points on the fit, each with a value for every column of X and then for y.
    absorb : column, optional
        Labels of groups that each get a fixed effect. Errors are clustered on them.
    log : list of columns, optional
        Columns that the model uses on a log axis. Knots and thresholds stay in their own units.
    log_target : bool, default=False
        Whether the pieces fit the logarithm of y. Predictions stay in its units.
    categorical : list of columns, optional
        Columns of numbers that are only codes. Text and pandas categories need no mention.
    search_split : bool, default=False
        Split on the one column of `split_on` that does best.
    criterion : {"bic", "cv", "blocked-cv"}, optional
        How `n_modes="auto"` chooses: by default "bic", or "cv" for a loss without a likelihood.
        "blocked-cv" is for time series.
    max_modes : int, default=12
        The most modes that "auto" tries.
    folds : int, default=5
        The folds of cross-validation.
    method : {"auto", "milp", "local"}, default="auto"
        Search and prove, give the whole model to the solver, or search without a proof.
    solver : str, default="highs"
        "highs", "ortools", or another solver that Pyomo knows.
    time_limit : float, optional
        Seconds for the fit. Without it, a search stops after a fixed count of work.
    gap : float, default=1e-4
        The relative gap between objective and bound that counts as optimal.
    abs_gap : float, default=0.0
        The absolute gap that counts as optimal.
    seed : int, default=0
        The seed of all random choices.
    n_jobs : int, default=1
        Threads for the proof, the candidates and the bootstrap, or -1 for one on each core.

    Attributes
    ----------
    model_ : FittedModel
        The model. It prints as formulas, and gives polyhedra and a Pyomo block.
    result_ : Result
        The status, objective and bound.
    problem_ : ERMProblem
        The problem that they refer to, with every default that was applied.
    n_modes_ : int
        The number of modes in use.
    coef_ : ndarray of shape (modes, terms) or (modes, targets, terms)
        The slopes, over `model_.terms`.
    intercept_ : ndarray of shape (modes,) or (modes, targets)
        The intercepts.
    thresholds_ : ndarray
        Where the mode changes, if the regions are intervals of one column.
    covariance_ : DataFrame
        The covariance of the coefficients in `summary()`. It is NaN between different targets.
    selection_ : DataFrame or None
        The candidates that were tried, if the modes or the split column were chosen.
    notes_ : list of str
        Remarks, such as what was chosen and which columns the pieces leave out.

    Examples
    --------
    >>> import numpy as np
    >>> from pwaopt import PWARegressor
    >>> X = np.arange(20.0)[:, None]
    >>> y = np.where(X[:, 0] < 10, X[:, 0], 50 - 2 * X[:, 0])
    >>> regressor = PWARegressor(n_modes=2).fit(X, y)
    >>> regressor.result_.status, regressor.thresholds_.tolist()
    ('optimal', [9.5])
    >>> regressor.predict([[4], [15]]).round(6).tolist()
    [4.0, 20.0]
    """

    n_modes: int | str = "auto"
    _: KW_ONLY
    loss: Loss = "squared"
    quantile: float | None = None
    partition: str | None = None
    degree: int = 1
    rule: MatchRule | None = None
    split_on: Sequence[Name] | None = None
    regress_on: Sequence[Name] | None = None
    max_split_columns: int | None = None
    min_size: int | float | None = None
    continuous: bool | str = False
    coef_bound: float | None = None
    margin: float | None = None
    separation: float | None = None
    ridge: float = 0.0
    shrinkage: float | Mapping[Name, float] | None = None
    shrink_to: Mapping[Name, float] | None = None
    slope_bounds: Mapping[Name, tuple[float | None, float | None]] | None = None
    monotone: Mapping[Name, int] | None = None
    shared: Sequence[Name] | None = None
    flat: Sequence[int] | None = None
    piece_slopes: Mapping[int, tuple[float | None, float | None]] | None = None
    knots: Sequence[Any] | None = None
    through: Sequence[Any] | None = None
    absorb: Name | None = None
    log: Sequence[Name] | None = None
    log_target: bool = False
    categorical: Sequence[Name] | None = None
    search_split: bool = False
    criterion: str | None = None
    max_modes: int = 12
    folds: int = 5
    method: str = "auto"
    solver: str = "highs"
    time_limit: float | None = None
    gap: float = 1e-4
    abs_gap: float = 0.0
    seed: int = 0
    n_jobs: int = 1

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **options: Any) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : data frame or array-like of shape (rows, columns)
            The inputs. A frame may hold numbers, dates, text, categories and missing values.
        y : array-like of shape (rows,) or (rows, targets)
            The targets.
        sample_weight : array-like of shape (rows,), optional
            Row weights. A row of weight 0 is left out.
        **options
            `exposure`, as in `ERMProblem`; `warm_start`, `progress` and `executor`, as in `solve`.

        Returns
        -------
        PWARegressor
            This estimator.
        """
        if y is None:
            raise InputError("PWARegressor requires y to be passed, but the target y is None")
        table = self._table(X, reset=True)
        fitted = fit(table, y, sample_weight=sample_weight, **self.get_params(), **options)
        self._keep(fitted)
        return self

    def predict(self, X: Any) -> Floats:
        """Predict the targets.

        Parameters
        ----------
        X : data frame or array-like of shape (rows, columns)
            Inputs with the columns that `fit` was given.

        Returns
        -------
        ndarray of shape (rows,) or (rows, targets)
        """
        check_is_fitted(self, "model_")
        return self.model_.predict(self._table(X, reset=False))

    def predict_interval(
        self, X: Any, level: float = 0.95, kind: str = "prediction"
    ) -> tuple[Floats, Floats]:
        """Compute an interval for each row, which allows for uncertain knots and thresholds.

        Parameters
        ----------
        X : data frame or array-like of shape (rows, columns)
            Inputs with the columns that `fit` was given.
        level : float, default=0.95
            The coverage.
        kind : {"prediction", "mean"}, default="prediction"
            Whether the interval is for a new row's target, or for the fitted function there.

        Returns
        -------
        low, high : ndarray of shape (rows,) or (rows, targets)
        """
        check_is_fitted(self, "model_")
        return self.model_.predict_interval(self._table(X, reset=False), level, kind)

    def predict_sum(self, X: Any, level: float = 0.95, kind: str = "prediction") -> Total:
        """Predict the total of these rows, such as a year's use, with its interval.

        Where the noise is dependent, the rows are taken to be consecutive.

        Parameters
        ----------
        X : data frame or array-like of shape (rows, columns)
            Inputs with the columns that `fit` was given.
        level : float, default=0.95
            The coverage.
        kind : {"prediction", "mean"}, default="prediction"
            Whether the interval is for the total of new targets, or for its expected value.

        Returns
        -------
        Total
            A named tuple of `estimate`, `low` and `high`.
        """
        check_is_fitted(self, "model_")
        return self.model_.predict_sum(self._table(X, reset=False), level, kind)

    @property
    def covariance_(self) -> pd.DataFrame:
        check_is_fitted(self, "model_")
        if not (loss := self.problem_.loss_function).has_likelihood:
            raise AttributeError(f"there is no covariance_ under {loss.name} loss")
        return covariance_table(self.problem_, self.model_)

    def outside(self, X: Any) -> Bools:
        """Flag the rows whose prediction is an extrapolation.

        Such a row passes the range of its mode's training rows by more than a tenth of that range,
        or it holds a level, or lacks a value, that no training row did.

        Parameters
        ----------
        X : data frame or array-like of shape (rows, columns)
            Inputs with the columns that `fit` was given.

        Returns
        -------
        ndarray of bool, of shape (rows,)
        """
        check_is_fitted(self, "model_")
        return self.model_.outside(self._table(X, reset=False))

    def summary(self, *, robust: bool | None = None, level: float = 0.95) -> Summary:
        """Compute standard errors and intervals for the coefficients and thresholds.

        Parameters
        ----------
        robust : bool, optional
            By default, intervals allow for whatever unequal or dependent noise the residuals
            show. True always allows for unequal noise, and False gives the classical errors.
        level : float, default=0.95
            The coverage of the intervals.

        Returns
        -------
        Summary
            It prints as a table.
        """
        check_is_fitted(self, "model_")
        return self._fit.summary(robust=robust, level=level)

    def test_modes(self, draws: int = 199) -> ModeTest:
        """Test the fitted number of modes against one more, by the bootstrap.

        Parameters
        ----------
        draws : int, default=199
            The number of bootstrap samples, each of which is fitted anew.

        Returns
        -------
        ModeTest
            The statistic and its p-value.
        """
        check_is_fitted(self, "model_")
        return self._fit.test_modes(draws)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.input_tags.allow_nan = True
        return tags
