"""A piecewise-affine function: the solution of a regression problem."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pwaopt.core.arrays import as_table, by_name, with_ones
from pwaopt.core.effects import Effects
from pwaopt.core.errors import InputError
from pwaopt.core.partition import Partition
from pwaopt.numerics.arrays import Floats, Ints


def at_zero(affine: Floats, origin: Floats) -> Floats:
    """Rewrite maps of (x - origin, 1), held along the last axis, as maps of (x, 1)."""
    moved = affine.copy()
    moved[..., -1] -= affine[..., :-1] @ origin
    return moved


@dataclass(frozen=True, eq=False)
class PWAFunction:
    """A piecewise-affine function, f(x) = pieces[mode of x] @ (x[regress_on] - origin, 1).

    Parameters
    ----------
    partition : Partition
        The rule that gives each point its mode.
    pieces : ndarray of shape (modes, outputs, regressors + 1)
        Each piece's slopes, and then its value at `origin`.
    regress_on : tuple of int
        The columns that the pieces use.
    origin : ndarray of shape (regressors,)
        A point near the data, which keeps predictions accurate on columns with a large offset.
    n_features : int
        The number of columns in an input.
    flat : bool, default True
        Whether the predictions of a single output are a vector.
    feature_names : tuple of str, optional
        If given, a data frame's columns are matched by these names.
    effects : Effects, optional
        A constant to add for each group of rows, from a fit with `absorb`.

    Examples
    --------
    >>> import numpy as np
    >>> from pwaopt.core.partition import Partition
    >>> sides = Partition(np.array([[-1.0, 0.0], [1.0, 0.0]]), (0,), np.zeros(1))
    >>> size = PWAFunction(sides, np.array([[[-1.0, 0.0]], [[1.0, 0.0]]]), (0,), np.zeros(1), 1)
    >>> size.predict([-2, 3]).tolist(), size.modes([-2, 3]).tolist()
    ([2.0, 3.0], [0, 1])
    """

    partition: Partition
    pieces: Floats
    regress_on: tuple[int, ...]
    origin: Floats
    n_features: int
    flat: bool = True
    feature_names: tuple[str, ...] | None = None
    effects: Effects | None = None

    @property
    def n_modes(self) -> int:
        return len(self.pieces)

    @property
    def coefficients(self) -> Floats:
        """Each piece as a map of (x[regress_on], 1): slopes, then the intercept."""
        return at_zero(self.pieces, self.origin)

    def modes(self, X: Any) -> Ints:
        """Find the mode of each row.

        Parameters
        ----------
        X : array-like or data frame of shape (rows, n_features)
            The inputs.

        Returns
        -------
        ndarray of int, of shape (rows,)
        """
        return self.partition.modes(self._rows(X))

    def predict(self, X: Any) -> Floats:
        """Evaluate the function at each row.

        Parameters
        ----------
        X : array-like or data frame of shape (rows, n_features)
            The inputs.

        Returns
        -------
        ndarray of shape (rows,) if `flat`, and else (rows, outputs)
        """
        rows = self._rows(X)
        values = self.values(rows, self.partition.modes(rows))
        return values[:, 0] if self.flat else values

    def values(self, rows: Floats, modes: Ints) -> Floats:
        """The (rows, outputs) values of the given modes' pieces. Nothing is checked."""
        regressors = with_ones(rows[:, self.regress_on] - self.origin)
        values = np.empty((len(rows), self.pieces.shape[1]))
        for output in range(values.shape[1]):
            values[:, output] = np.einsum("ij,ij->i", self.pieces[modes, output], regressors)
        return values if self.effects is None else values + self.effects.at(rows)[:, None]

    def _rows(self, X: Any) -> Floats:
        X = by_name(X, self.feature_names, "X")
        rows = as_table(X, "X", self.feature_names)
        if np.ndim(X) == 1 and len(rows) == self.n_features > 1:
            rows = rows.T
        if rows.shape[1] != self.n_features:
            raise InputError(f"X has {rows.shape[1]} columns, but the model has {self.n_features}")
        return rows
