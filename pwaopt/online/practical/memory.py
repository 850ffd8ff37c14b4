"""The rows that the practical learner keeps for its refits."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pwaopt.core.function import PWAFunction
from pwaopt.numerics.arrays import Floats, Ints

_ROUND, _WEIGHT, _LOSS, _TARGETS = range(4)  # columns of the table; the inputs come last


@dataclass(eq=False)
class Rows:
    """The first `count` rows of a table, oldest first. A missing input is NaN."""

    table: Floats
    count: int
    n_outputs: int

    @staticmethod
    def of(X: Floats, Y: Floats) -> "Rows":
        """Rows of weight 1, from the first rounds."""
        n = len(X)
        return Rows(np.column_stack([np.arange(n), np.ones(n), np.zeros(n), Y, X]), n, Y.shape[1])

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, chosen: Any) -> "Rows":
        table = self.table[: self.count]
        table = table[chosen].copy() if isinstance(chosen, slice) else table[chosen]
        return Rows(table, len(table), self.n_outputs)

    def __add__(self, later: "Rows") -> "Rows":
        table = np.vstack([self.table[: self.count], later.table[: later.count]])
        return Rows(table, len(table), self.n_outputs)

    @property
    def X(self) -> Floats:
        return self.table[: self.count, _TARGETS + self.n_outputs :]

    @property
    def Y(self) -> Floats:
        return self.table[: self.count, _TARGETS : _TARGETS + self.n_outputs]

    @property
    def rounds(self) -> Floats:
        return self.table[: self.count, _ROUND]

    @property
    def weights(self) -> Floats:
        return self.table[: self.count, _WEIGHT]

    @property
    def losses(self) -> Floats:
        """What the learner lost on each row, before it knew the label."""
        return self.table[: self.count, _LOSS]

    def append(self, x: Floats, y: Floats, weight: float, loss: float, round: int) -> None:
        if self.count == len(self.table):
            self.table = np.pad(self.table, ((0, self.count // 4 + 64), (0, 0)))
        self.table[self.count] = [round, weight, loss, *y.tolist(), *x.tolist()]
        self.count += 1

    def widen(self, values: Floats) -> None:
        """Add inputs, which have these values in all rows so far."""
        self.table = np.hstack([self.table, np.tile(values, (len(self.table), 1))])

    def spaced(self, most: int) -> "Rows":
        """At most so many of the rows, evenly spaced."""
        return self[:: 1 + (self.count - 1) // most]

    def squared_errors(self, function: PWAFunction) -> Floats:
        """Each row's weighted squared error in each output."""
        errors = function.values(self.X, function.partition.modes(self.X)) - self.Y
        return np.asarray(self.weights[:, None] * errors**2)

    def losses_of(self, function: PWAFunction) -> Floats:
        return np.asarray(self.squared_errors(function).sum(axis=1))


def balanced(modes: Ints, count: int) -> Ints:
    """The positions of `count` rows: the latest of each mode, in numbers as equal as can be.

    A rare mode thus keeps all its rows. The choice depends on the inputs alone, so it biases no
    piece.
    """
    age = np.empty(len(modes), dtype=np.int64)
    for mode in range(modes.max(initial=0) + 1):
        own = np.flatnonzero(modes == mode)
        age[own] = np.arange(len(own))[::-1]
    return np.sort(np.argsort(age, kind="stable")[:count])
