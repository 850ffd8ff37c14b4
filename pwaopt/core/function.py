"""A piecewise-affine function: the solution of a regression problem."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pwaopt.core.arrays import as_table, by_name, with_ones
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
    """f(x) = pieces[mode of x] @ (x[regress_on] - origin, 1).

    `pieces` has shape (modes, outputs, regressors + 1). With `flat`, predictions of the one
    output are a vector. With `feature_names`, a data frame's columns are matched by name.
    """

    partition: Partition
    pieces: Floats
    regress_on: tuple[int, ...]
    origin: Floats
    n_features: int
    flat: bool = True
    feature_names: tuple[str, ...] | None = None

    @property
    def n_modes(self) -> int:
        return len(self.pieces)

    @property
    def coefficients(self) -> Floats:
        """Each piece as a map of (x[regress_on], 1): slopes, then the intercept."""
        return at_zero(self.pieces, self.origin)

    def modes(self, X: Any) -> Ints:
        return self.partition.modes(self._rows(X))

    def predict(self, X: Any) -> Floats:
        rows = self._rows(X)
        values = self.values(rows, self.partition.modes(rows))
        return values[:, 0] if self.flat else values

    def values(self, rows: Floats, modes: Ints) -> Floats:
        """The (rows, outputs) values of the given modes' pieces. Nothing is checked."""
        regressors = with_ones(rows[:, self.regress_on] - self.origin)
        values = np.empty((len(rows), self.pieces.shape[1]))
        for output in range(values.shape[1]):
            values[:, output] = np.einsum("ij,ij->i", self.pieces[modes, output], regressors)
        return values

    def _rows(self, X: Any) -> Floats:
        X = by_name(X, self.feature_names, "X")
        rows = as_table(X, "X", self.feature_names)
        if np.ndim(X) == 1 and len(rows) == self.n_features > 1:
            rows = rows.T
        if rows.shape[1] != self.n_features:
            raise InputError(f"X has {rows.shape[1]} columns, but the model has {self.n_features}")
        return rows
