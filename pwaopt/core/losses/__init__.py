"""Losses of a prediction against a target, entry by entry."""

from collections.abc import Callable, Sequence
from typing import Any

# A user's loss must work on floats and on Pyomo expressions alike.
PieceLoss = Callable[[Any, Any], Any]
Loss = str | PieceLoss | Sequence[PieceLoss]

LOSSES: dict[str, PieceLoss] = {
    "squared": lambda prediction, target: (prediction - target) ** 2,
    "absolute": lambda prediction, target: abs(prediction - target),
    "zero_one": lambda prediction, target: (1 - prediction * target) / 2,  # both are ±1
}
