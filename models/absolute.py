"""Absolute values, stated with linear constraints and a binary for the sign."""

from typing import Any

import pyomo.core as pyo
from pyomo.contrib.fbbt.fbbt import compute_bounds_on_expr
from pyomo.core.expr import AbsExpression
from pyomo.core.expr.visitor import ExpressionReplacementVisitor

from pwaopt.numerics.deadline import check_deadline


def absolute(model: Any, value: Any, low: float, high: float) -> Any:
    """|value|, for a value in [low, high]:  ±value ≤ size ≤ ±value + M·(on the other side)"""
    if low >= 0 or high <= 0:
        return value if low >= 0 else -value
    if not hasattr(model, "absolutes"):
        model.magnitude, model.side = pyo.VarList(), pyo.VarList(domain=pyo.Binary)
        model.absolutes = pyo.ConstraintList()
    size, positive = model.magnitude.add(), model.side.add()
    size.bounds = (0.0, max(-low, high))
    model.absolutes.add(size >= value)
    model.absolutes.add(size >= -value)
    model.absolutes.add(size <= value - 2 * low * (1 - positive))
    model.absolutes.add(size <= -value + 2 * high * positive)
    return size


def without_absolutes(model: Any, expression: Any) -> Any:
    class Rewriter(ExpressionReplacementVisitor):  # type: ignore[misc]
        def exitNode(self, node: Any, data: Any) -> Any:
            check_deadline()
            node = super().exitNode(node, data)
            if not isinstance(node, AbsExpression):
                return node
            return absolute(model, node.arg(0), *compute_bounds_on_expr(node.arg(0)))

    return Rewriter().walk_expression(expression)
