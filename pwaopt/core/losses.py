"""Losses of a residual. Each works on arrays and, where it is smooth, on Pyomo expressions."""

from collections.abc import Callable
from typing import Any

LOSSES: dict[str, Callable[[Any], Any]] = {
    "squared": lambda residual: residual**2,
    "absolute": abs,
}
