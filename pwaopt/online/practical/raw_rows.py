"""The row methods of a learner that takes weights, gaps, words and late features."""

from abc import abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from pwaopt.core.arrays import as_floats, check_amount
from pwaopt.core.errors import InputError
from pwaopt.numerics.arrays import Floats
from pwaopt.online.history import Round
from pwaopt.online.practical.features import Cells, Features
from pwaopt.online.rows import RowLearner, check_magnitude, is_plain, names_of


class RawRowLearner(RowLearner):
    """If it `takes_raw_rows`, its `features` turn them into numbers, with NaN in the gaps."""

    features: Features
    takes_raw_rows: bool

    @abstractmethod
    def step(self, revealed: Round) -> Round:
        """Play a round (x, y, weight), and return the loss, the prediction and the mode."""

    def learn_one(self, x: Any, y: Any, weight: float = 1.0) -> None:
        """Learn one row, and call the oracle if an epoch ends.

        Parameters
        ----------
        x : sequence or mapping
            The inputs of one row. The keys of a mapping are matched by name. The practical preset
            also takes None or NaN for a missing value, words, and keys that are new or absent.
        y : float or sequence
            Its target, or one for each output.
        weight : float, default 1
            How much the row counts beside the others, under the practical preset.

        Examples
        --------
        >>> from pwaopt import OnlinePWA
        >>> learner = OnlinePWA()
        >>> learner.learn_one({"speed": 1.0, "gear": "low"}, 3.0)
        >>> learner.learn_one({"speed": None, "gear": "high", "load": 0.5}, 4.0, weight=2)
        >>> learner.feature_names
        ('speed', 'gear=low', 'gear=high', 'load')
        """
        target = self._target(y)
        if weight != 1:
            weight = float(self._weights([check_amount(weight, "weight")], 1)[0])
        flat = self.n_outputs is None and np.ndim(y) == 0
        self.step((self._accepted(x, len(target), flat), target, weight))

    def learn_many(self, X: Any, y: Any, sample_weight: Any = None) -> Floats:
        """Learn the rows in order.

        Parameters
        ----------
        X : array-like or DataFrame of shape (rows, inputs)
            The inputs, as for `learn_one`. The columns of a data frame are matched by name.
        y : array-like of shape (rows,) or (rows, outputs)
            The targets.
        sample_weight : array-like of shape (rows,), optional
            Each row's weight, under the practical preset.

        Returns
        -------
        ndarray
            What was predicted for each row before its label came.

        Examples
        --------
        >>> from pwaopt import OnlinePWA
        >>> OnlinePWA().learn_many([[1.0], [1.0]], [3.0, 3.0]).round(6)
        array([0., 3.])
        """
        rows = self._read(X)
        targets, flat = self._target_table(y, len(rows)), np.ndim(y) == 1
        weights = self._weights(sample_weight, len(rows)).tolist()
        if len(rows) and self.n_outputs is None and isinstance(rows, np.ndarray):
            self.adopt(names_of(X), rows.shape[1], targets.shape[1], flat)
        names, predictions = names_of(X), []
        for row, target, weight in zip(rows, targets, weights, strict=True):
            x = self._extended(row, names, len(target), flat) if isinstance(row, dict) else row
            predictions.append(self.step((x, target, weight))[1])
        return self._stacked(predictions)

    def adopt(self, names: tuple[str, ...] | None, features: int, outputs: int, flat: bool) -> None:
        super().adopt(names, features, outputs, flat)
        self.features = Features.numeric(list(self.feature_names or _default_keys(features)))

    def _learn_row(self, x: Floats, y: Floats) -> Floats:
        prediction: Floats = self.step((x, y))[1]
        return prediction

    def _inputs(self, x: Any) -> Floats:
        if is_plain(x, self.n_features) and self.features.are_numbers:
            return np.array(x)
        return self.features.encoded(self._cells(x)) if self.takes_raw_rows else super()._inputs(x)

    def _input_table(self, X: Any) -> Floats:
        if isinstance(rows := self._read(X), np.ndarray):
            return rows
        return np.array([self.features.encoded(cells) for cells in rows])

    def _accepted(self, x: Any, outputs: int, flat: bool) -> Floats:
        """A row that is to be learned, as numbers. It may bring the first columns, or new ones."""
        if is_plain(x, self.n_features) and self.features.are_numbers:
            return np.array(x)
        if self.takes_raw_rows:
            names = names_of(x) if self.n_outputs is None else None
            return self._extended(self._cells(x), names, outputs, flat)
        row = super()._inputs(x)
        if self.n_outputs is None:
            self.adopt(names_of(x), len(row), outputs, flat)
        return row

    def _extended(
        self, cells: Cells, names: tuple[str, ...] | None, outputs: int, flat: bool
    ) -> Floats:
        features, given = self.features, self.feature_names
        if self.n_outputs is None:
            (features := Features()).extend(dict.fromkeys(given or (), np.nan) | cells)
            is_named = given or names or features.names != _default_keys(len(cells))
            self._prepare(tuple(features.names) if is_named else None, len(features.names), outputs)
            self.feature_names = tuple(features.names) if is_named else None
            self.features, self.n_outputs, self.flat = features, outputs, flat
        else:
            features.extend(cells)
            if given or len(features.names) != self.n_features or features.levels:
                self.feature_names = tuple(features.names)
        self.n_features = len(features.names)
        return features.encoded(cells)

    def _cells(self, x: Any) -> Cells:
        if type(x) is not dict and hasattr(x, "iloc") and names_of(x):
            x = dict(x.items())
        if self.feature_names is None and self.n_features and isinstance(x, Mapping):
            x = list(x.values())
        return self.features.cells(x, self.feature_names)

    def _read(self, X: Any) -> Floats | list[Cells]:
        """A table of numbers as an array, and any other as its rows."""
        if not self.takes_raw_rows:
            return super()._input_table(X)
        is_frame = hasattr(X, "columns")
        with suppress(InputError):
            rows = super()._input_table(X)
            if self.features.are_numbers and not (is_frame and len(X.columns) > rows.shape[1]):
                return rows
        if is_frame:
            X = [dict(zip(X.columns, row, strict=True)) for row in np.asarray(X, dtype=object)]
        read = []
        for number, row in enumerate(np.atleast_1d(np.asarray(X, dtype=object))):
            try:
                read.append(self._cells(row))
                if not isinstance(row, Mapping) and len(read[-1]) != len(read[0]):
                    raise InputError("its length is not that of the first")
            except InputError as error:
                raise InputError(f"X, row {number} (counting from 0): {error}") from None
        return read

    def _weights(self, values: Any, rows: int) -> Floats:
        if values is None:
            return np.ones(rows)
        if not self.takes_raw_rows:
            raise InputError("only the preset 'practical' takes row weights")
        weights = check_magnitude(as_floats(values, "sample_weight"), "a weight")
        if weights.shape != (rows,) or (weights < 0).any():
            raise InputError(f"sample_weight must hold {rows} numbers, none of them negative")
        return weights


def _default_keys(count: int) -> list[str]:
    return [f"x{j}" for j in range(count)]
