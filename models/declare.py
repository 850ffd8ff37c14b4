"""Pyomo's component decorators, with types. The function's name becomes the component's."""

from collections.abc import Callable
from typing import Any

import pyomo.core as pyo

from pwaopt.numerics.deadline import until_deadline

Rule = Callable[..., Any]


def constraint(model: Any, *sets: Any) -> Callable[[Rule], Any]:
    return lambda rule: _declare(model, pyo.Constraint(*sets), rule)


def expression(model: Any, *sets: Any) -> Callable[[Rule], Any]:
    return lambda rule: _declare(model, pyo.Expression(*sets), rule)


def _declare(model: Any, component: Any, rule: Rule) -> Any:
    """Pyomo's own loop over a rule would log a time limit or Ctrl-C as an error in the model."""
    model.add_component(rule.__name__, component)
    if not component.is_indexed():
        component.set_value(rule(model))
        return component
    for index in until_deadline(component.index_set()):
        component[index] = rule(model, *index) if isinstance(index, tuple) else rule(model, index)
    return component
