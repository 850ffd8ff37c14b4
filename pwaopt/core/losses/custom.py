"""The user's own loss: one function, or one for each mode. Only a solver can fit it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from pwaopt.core.errors import InputError
from pwaopt.core.losses.base import LossFunction
from pwaopt.numerics.arrays import Floats, Ints

# It takes a prediction and a target, and must work on floats and on Pyomo expressions alike.
PieceLoss = Callable[[Any, Any], Any]


@dataclass(frozen=True)
class CustomLoss(LossFunction):
    name = "custom"

    given: PieceLoss | Sequence[PieceLoss]

    @classmethod
    def of(cls, given: Any, n_modes: int | None) -> Self:
        is_list = isinstance(given, Sequence) and n_modes in (None, len(given))
        if not (callable(given) or (is_list and all(map(callable, given)))):
            raise InputError("loss must be a name, a function, or one function for each mode")
        return cls(given)

    def __call__(self, predictions: Any, targets: Any, mode: int = 0) -> Any:
        return np.vectorize(self.function(mode), otypes=[float])(predictions, targets)

    def row_losses(self, predictions: Floats, targets: Floats, modes: Ints) -> Floats:
        rows = zip(modes.tolist(), predictions.tolist(), targets.tolist(), strict=True)
        return np.array([sum(map(self.function(k), f, y)) for k, f, y in rows], dtype=float)

    @property
    def differs_by_mode(self) -> bool:
        return not callable(self.given)

    def term(self, prediction: Any, target: float, mode: int) -> Any:
        return self.function(mode)(prediction, target)

    def function(self, mode: int) -> PieceLoss:
        return self.given if callable(self.given) else self.given[mode]
