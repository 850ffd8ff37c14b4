"""Pyomo's component decorators, with types. The function's name becomes the component's."""

from collections.abc import Callable
from typing import Any

Rule = Callable[..., Any]


def constraint(model: Any, *sets: Any) -> Callable[[Rule], Any]:
    decorator: Callable[[Rule], Any] = model.Constraint(*sets)
    return decorator


def expression(model: Any, *sets: Any) -> Callable[[Rule], Any]:
    decorator: Callable[[Rule], Any] = model.Expression(*sets)
    return decorator
