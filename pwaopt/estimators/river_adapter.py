"""`OnlinePWA` as a river regressor. Needs the extra: pip install pwaopt[river]."""

from typing import Any

import numpy as np
from river import base

from pwaopt.core.errors import InputError
from pwaopt.online.learner import OnlinePWA


class RiverPWA(base.Regressor):
    """`OnlinePWA` as a river regressor.

    River's rows may gain and lose features. A missing one counts as 0, as in its linear models. A
    new one restarts the learner on the whole history, with zeros in the new column.

    Parameters
    ----------
    n_modes : int, default 2
        The largest number of affine pieces.
    method : str, default "local"
        The oracle's method.
    preset : {"practical", "paper", "leader"}, default "practical"
        As for `OnlinePWA`.
    options : dict, optional
        Further options of `OnlinePWA`.

    Examples
    --------
    >>> model = RiverPWA(2)
    >>> model.learn_one({"speed": 1.0}, 3.0)
    >>> round(model.predict_one({"speed": 1.0}), 6)
    3.0
    """

    def __init__(
        self,
        n_modes: int = 2,
        method: str = "local",
        preset: str = "practical",
        options: dict[str, Any] | None = None,
    ) -> None:
        self.n_modes, self.method, self.preset, self.options = n_modes, method, preset, options
        self.learner = self._new_learner()
        self._features: dict[Any, None] = {}

    def learn_one(self, x: dict[Any, Any], y: Any) -> None:
        if x.keys() <= self._features.keys():
            if self._features:
                self.learner.learn_one(self._row(x, self._features), y)
            return
        features = self._features | dict.fromkeys(sorted(x, key=str))
        learner = self._new_learner()
        learner.feature_names = tuple(map(str, features))
        if self.learner.rounds:
            X, Y = self.learner.history.columns
            learner.learn_many(np.pad(X, ((0, 0), (0, len(features) - X.shape[1]))), Y[:, 0])
        learner.learn_one(self._row(x, features), y)
        self.learner, self._features = learner, features

    def predict_one(self, x: dict[Any, Any]) -> float:
        return (
            float(self.learner.predict_one(self._row(x, self._features))) if self._features else 0.0
        )

    def _new_learner(self) -> OnlinePWA:
        return OnlinePWA(self.n_modes, self.method, preset=self.preset, **(self.options or {}))

    @staticmethod
    def _row(x: dict[Any, Any], features: dict[Any, None]) -> Any:
        try:
            return np.array([x.get(feature, 0.0) for feature in features], dtype=float)
        except (TypeError, ValueError) as error:
            raise InputError(f"features must be numbers: {error}") from None
