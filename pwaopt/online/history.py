"""The rounds seen so far."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# What one round reveals: fields that keep their shapes from round to round, such as (x, y).
Round = tuple[Any, ...]


class History:
    """One growing array for each field of a round. Numbers are floats; other objects stay.

    Parameters
    ----------
    *columns : ndarray
        Earlier rounds: an array for each field, with the round as its first axis.

    Examples
    --------
    >>> history = History()
    >>> history.append(([1.0, 2.0], [3.0]))
    >>> [column.shape for column in history.columns]
    [(1, 2), (1, 1)]
    """

    def __init__(self, *columns: NDArray[Any]) -> None:
        self._store = list(columns)
        self._count = len(columns[0]) if columns else 0

    def __len__(self) -> int:
        return self._count

    @property
    def columns(self) -> list[NDArray[Any]]:
        """Each field over all rounds, as a read-only view. Empty before the first round."""
        views = [column[: self._count] for column in self._store]
        for view in views:
            view.flags.writeable = False
        return views

    def append(self, fields: Round) -> None:
        """Add a round.

        Parameters
        ----------
        fields : tuple
            A number or an array for each column.
        """
        if not self._store:
            arrays = [np.asarray(field) for field in fields]
            self._store = [
                np.empty((0, *a.shape), a.dtype if a.dtype == object else float) for a in arrays
            ]
        if self._count == len(self._store[0]):
            self._store = [_doubled(column) for column in self._store]
        for column, field in zip(self._store, fields, strict=True):
            column[self._count] = field
        self._count += 1


def _doubled(column: NDArray[Any]) -> NDArray[Any]:
    larger = np.empty((2 * len(column) + 64, *column.shape[1:]), column.dtype)
    larger[: len(column)] = column
    return larger
