"""The regression problem: choose regions and pieces to minimise the loss on a table."""

import math
from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from pwaopt.core.function import PWAFunction
from pwaopt.core.partition import Partition
from pwaopt.core.perturbations import Anchors, Linear
from pwaopt.core.regression.checks import check_options, check_rules, check_size
from pwaopt.core.regression.feasibility import is_feasible
from pwaopt.core.regression.statement import ProblemStatement
from pwaopt.numerics.arrays import Bools, Floats, Ints


@dataclass(eq=False, repr=False)
class ERMProblem(ProblemStatement):
    """Fit at most `n_modes` affine pieces to `y`, each on its own region of `X`.

    The constructor checks and states the problem, and `pwaopt.solve` minimises it. A column is
    named by its position or, if the columns have names, by its name.

    Parameters
    ----------
    X : array-like or data frame of shape (rows, columns)
        The inputs. A vector is one column.
    y : array-like of shape (rows,) or (rows, outputs)
        The targets. The loss is summed over rows and outputs.
    n_modes : int, default 2
        The largest number of pieces.
    loss : str, callable or list of callables, default "squared"
        "squared", "absolute", "quantile", or "zero_one" for targets and constant pieces of -1 or
        1. With "logistic" the pieces give log-odds, and with "poisson" the logarithm of a rate.
        Your own loss is a function ``g(prediction, target)``, or a list with one for each mode.
        It must work on floats and on Pyomo expressions, and needs `coef_bound`.
    quantile : float, optional
        The quantile that ``loss="quantile"`` fits, between 0 and 1; by default, the median.
    partition : {"argmax", "tournament", "tree"}, default "argmax"
        Either each mode has a score and the largest wins, or each pair of modes has a boundary
        and the mode with most wins takes the row. A tree has boxes, from cuts on single columns.
    degree : int, default 1
        The degree of the polynomials that bound the regions.
    rule : callable, optional
        For a tournament, a function from the matrix ``wins[k, l]`` to a mode.
    split_on, regress_on : list of columns, optional
        The columns that the regions and the pieces use; by default, all. ``regress_on=[]`` gives
        constant pieces.
    max_split_columns : int, optional
        The regions may use only this many of the columns in `split_on`. The search chooses them.
    min_size : int or float, default 1
        The least number of rows in a mode that is used, or their share if it is below 1.
    continuous : bool or {"convex", "concave"}, default False
        Whether the pieces must meet at the boundaries, and how they may bend there.
    coef_bound : float, optional
        A limit on the size of every slope and intercept.
    margin : float, optional
        The lead of each row's winning score, with the boundaries' slopes scaled into [-1, 1].
    separation : float, optional
        Boundary vectors then have max-norm 1, and any two differ by this much in some slope.
    sample_weight : array-like of shape (rows,), optional
        A weight for each row's loss.
    exposure : array-like of shape (rows,), optional
        For Poisson loss the time in which each count arose, and for logistic loss the trials.
        The problem keeps the rates in `y` and multiplies `sample_weight` by the exposure.
    ridge : float, default 0
        Adds this multiple of the sum of squared slopes to the objective.
    shrinkage : float or dict, default 0
        Pulls each piece's slopes towards a common fit, as strongly as this many typical rows
        would, whatever the units. ``{column: strength}`` pulls only the slopes that it names.
    shrink_to : dict, optional
        ``{column: slope}`` states the common fit, with 0 for other columns. By default it is the
        best single piece.
    slope_bounds : dict, optional
        ``{column: (low, high)}`` limits that column's slope in every piece. None is no limit.
    monotone : dict, optional
        ``{column: 1}`` makes the fit rise in that column, and -1 makes it fall.
    shared : list of columns, optional
        The columns whose slope is the same in all modes.
    flat : list of int, optional
        The pieces with slope 0 in the one split column, counted along it: 0 is the first and -1
        the last. The fit then has exactly `n_modes` pieces.
    piece_slopes : dict, optional
        ``{piece: (low, high)}`` limits one piece's slope in that column. None is no limit.
    knots : list of float, optional
        Known knots or thresholds. They count towards `n_modes`, and any others are free.
    through : list of tuples, optional
        Points ``(x, y)`` that lie on the fit. With several columns, x has a value for each.
    absorb : column, optional
        A column of codes. Each group of rows with one code gets a free constant, its fixed effect.
    perturbation : Linear or Anchors, optional
        A term from `pwaopt.core.perturbations` to add to the objective. It needs `coef_bound`.
    feature_names : list of str, optional
        The names of the columns; by default, those of a data frame.

    Attributes
    ----------
    loss_function : LossFunction
        The loss as an object, whether `loss` is a name or a function.
    parameter_shapes : tuple
        The shapes of a solution's coefficients and boundary weights.

    Raises
    ------
    InputError
        If the data or an option cannot be used, or if options exclude one another.

    Examples
    --------
    >>> from pwaopt import ERMProblem, solve
    >>> problem = ERMProblem([0, 1, 2, 3, 4, 5], [0, 1, 2, 9, 8, 7], n_modes=2)
    >>> solve(problem).solution.predict([0.5, 4.5]).round(6).tolist()
    [0.5, 7.5]
    """

    def __post_init__(self) -> None:
        self._read_data()
        check_options(self)
        self._resolve_options()
        check_size(self)
        check_rules(self)

    def evaluate(self, solution: PWAFunction) -> float:
        """Compute the objective: the loss, plus the penalties on slopes and the perturbation.

        Parameters
        ----------
        solution : PWAFunction
            The function to evaluate.

        Returns
        -------
        float
            The objective, which is infinite if `solution` breaks a constraint.

        Examples
        --------
        >>> from pwaopt import ERMProblem
        >>> from pwaopt.core.planted import planted
        >>> data = planted(50, 1, 2, seed=0, noise=0.0)
        >>> round(ERMProblem(data.x, data.y + 1).evaluate(data.model), 6)
        50.0
        """
        if not self.fits_shape(solution):
            return math.inf
        modes = solution.partition.modes(self.X)
        in_use = self.modes_in_use(solution, modes)
        if not is_feasible(self, solution, modes, in_use):
            return math.inf
        total = self.weights @ self.row_losses(solution, modes)
        total += self.slope_penalty(solution.pieces[in_use])
        return float(total + (self.perturbation(solution) if self.perturbation else 0.0))

    def gap_scale(self, solution: PWAFunction, objective: float) -> float:
        """What objective − bound is divided by, to give the relative gap."""
        if self.perturbation is not None:
            return abs(objective - self.perturbation(solution)) + self.perturbation_range
        floor = 1e-9 * self.constant_loss
        if abs(objective) < floor and not self._is_exact(solution):
            floor = 1e-9 * self.typical_loss
        return max(abs(objective), floor)

    def modes_in_use(self, solution: PWAFunction, modes: Ints) -> Bools:
        """Which modes the penalties on slopes and the limits on boundaries apply to."""
        in_use = np.bincount(modes, minlength=solution.n_modes) > 0
        if isinstance(self.perturbation, Anchors):
            in_use[solution.partition.modes(self.perturbation.points)] = True
        return in_use | (self.counts_every_mode or not in_use.any())

    def row_losses(self, solution: PWAFunction, modes: Ints | None = None) -> Floats:
        """Compute each row's loss, summed over the outputs and not weighted.

        Parameters
        ----------
        solution : PWAFunction
            The function to evaluate.
        modes : ndarray of shape (rows,), optional
            The mode of each row; by default, that of its region.

        Returns
        -------
        ndarray of shape (rows,)
        """
        modes = solution.partition.modes(self.X) if modes is None else modes
        values = solution.values(self.X, modes)
        return self.loss_function.row_losses(values, self.targets, modes)

    def slope_penalty(self, pieces: Floats) -> float:
        """What these pieces pay in ridge and shrinkage. A shared slope counts once."""
        if not self.is_penalised:
            return 0.0
        slopes, (prices, common) = pieces[..., :-1], self.shrinkage_penalty
        charges = self.ridge * slopes**2 + prices * (slopes - common) ** 2
        charges[1:, :, list(self.shared_slopes)] = 0
        return float(charges.sum())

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
            and self.may_split_on(partition)
            and partition.rule == self.rule_table
            and solution.regress_on == self.regress_columns
            and (solution.effects is None or solution.effects.column in self.absorbed)
        )

    def splitting_on(self, columns: Iterable[int], partition: str | None = None) -> Self:
        """The same objective, with regions on all of these columns. Nothing is checked."""
        part = copy(self)
        part.split_on = part.split_columns = tuple(columns)
        part.max_split_columns, part.partition = None, partition or self.partition
        return part

    def may_split_on(self, partition: Partition) -> bool:
        """Whether the partition keeps to `split_on` and `max_split_columns`."""
        if self.partition != "tree" and not self.chooses_columns:
            return partition.columns == self.split_columns
        columns = partition.used_columns
        is_few = len(columns) <= (self.max_split_columns or math.inf)
        return is_few and set(columns) <= set(self.split_columns)

    @cached_property
    def constant_loss(self) -> float:
        """The loss of the best constant, which sets the scale of a loss near zero."""
        return self.loss_function.constant_loss(self.targets, self.weights) if len(self.X) else 0.0

    @cached_property
    def typical_loss(self) -> float:
        """As `constant_loss`, for typical rows: extreme targets and weights do not raise it."""
        if not len(self.X) or not self.loss_function.has_fit or self.loss_function.has_link:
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
        if self.is_penalised or not self.loss_function.has_fit or self.loss_function.has_link:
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
