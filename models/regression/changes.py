"""What a user has done to a regression model since it was built."""

from typing import Any, NamedTuple

import pyomo.core as pyo
from pyomo.core.expr.visitor import identify_variables

from pwaopt.numerics.deadline import until_deadline

# A component of any other kind, such as a disjunction, may constrain anything.
_KNOWN = {"Block", "Constraint", "Expression", "Objective", "Param", "RangeSet", "Set", "Var"}


class Snapshot(NamedTuple):
    """Each variable with its limits; each constraint, expression and objective with its formula.

    Pyomo never edits a formula in place, so an unchanged one is the same object.
    """

    variables: list[tuple[Any, tuple[Any, ...]]]
    formulas: list[tuple[Any, Any]]


def snapshot(model: Any) -> Snapshot:
    variables = [(v, _limits(v)) for v in model.component_data_objects(pyo.Var)]
    return Snapshot(variables, [(part, part.expr) for part in _formulas(model)])


def constraints_on_pieces(model: Any, built: Snapshot) -> list[Any] | None:
    """The added constraints, if they are the only change and hold only θ and new variables."""
    if {kind.__name__ for kind in model.collect_ctypes(active=True)} - _KNOWN:
        return None
    variables = until_deadline(built.variables)
    if any(v.model() is not model or _limits(v) != limits for v, limits in variables):
        return None
    present = {id(part): part for part in _formulas(model)}
    if any(present.pop(id(part), None) is None or part.expr is not e for part, e in built.formulas):
        return None
    if model.objective.sense != pyo.minimize or not model.active:
        return None
    if any(part.ctype is pyo.Objective for part in present.values()):
        return None
    added = [part for part in present.values() if part.ctype is pyo.Constraint]
    others = {id(v) for v, _ in built.variables} - {id(v) for v in model.theta.values()}
    used = (id(v) for part in added for v in identify_variables(part.expr))
    return added if others.isdisjoint(used) else None


def _limits(variable: Any) -> tuple[Any, ...]:
    domain = variable.domain.get_interval()
    return variable.lb, variable.ub, domain, variable.fixed and (variable.value,)


def _formulas(model: Any) -> Any:
    kinds = (pyo.Constraint, pyo.Expression, pyo.Objective)
    return until_deadline(model.component_data_objects(kinds, active=True))
