"""Absolute values in an objective, rewritten with linear constraints."""

from typing import Any

import pyomo.core as pyo
from pyomo.contrib.fbbt.fbbt import compute_bounds_on_expr
from pyomo.core.expr import AbsExpression
from pyomo.core.expr.visitor import ExpressionReplacementVisitor


def without_absolutes(model: Any, expression: Any) -> Any:
    """Replace each |e| by p + n, where e = p − n and a binary keeps one of them at zero."""
    model.part = pyo.VarList(domain=pyo.NonNegativeReals)
    model.positive = pyo.VarList(domain=pyo.Binary)
    model.absolute = pyo.ConstraintList()

    class Rewriter(ExpressionReplacementVisitor):  # type: ignore[misc]
        def exitNode(self, node: Any, data: Any) -> Any:
            node = super().exitNode(node, data)
            if not isinstance(node, AbsExpression):
                return node
            low, high = compute_bounds_on_expr(node.arg(0))
            above, below, positive = model.part.add(), model.part.add(), model.positive.add()
            above.setub(max(high, 0))
            below.setub(max(-low, 0))
            model.absolute.add(node.arg(0) == above - below)
            model.absolute.add(above <= above.ub * positive)
            model.absolute.add(below <= below.ub * (1 - positive))
            return above + below

    return Rewriter().walk_expression(expression)
