"""A Pyomo model compiled to matrices once, and solved many times."""

import math
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import pyomo.core as pyo
from pyomo.common.gc_manager import PauseGC
from pyomo.core.expr import DivisionExpression, ProductExpression, SumExpression
from pyomo.repn import generate_standard_repn
from scipy.sparse import csr_array

from pwaopt.core.errors import SolverError
from pwaopt.numerics.arrays import Floats
from pwaopt.numerics.deadline import until_deadline
from pwaopt.solvers.checks import checked
from pwaopt.solvers.program import Engine, MatrixProgram, Products
from pwaopt.solvers.scaling import rescaled, without_dropped_entries
from pwaopt.solvers.session import Answer, Limits

# HiGHS refuses larger entries, and no answer computed with them could be trusted.
LARGEST_COEFFICIENT = 1e14


class NotQuadratic(SolverError):
    """The model holds something that matrices cannot."""


class CompiledSession:
    """Keeps a model's matrices; each solve reads only the variables' bounds and values."""

    def __init__(self, model: Any, engine: Engine) -> None:
        self._engine = engine
        self._variables: list[Any] = []
        self._columns: dict[int, int] = {}
        # A fixed variable keeps its column, so that it can be freed later.
        fixed = [v for v in model.component_data_objects(pyo.Var) if v.fixed]
        for variable in fixed:
            variable.unfix()
        try:
            # One collection over a large model takes seconds, in which no clock is read.
            with PauseGC():
                self._program = self._compile(model)
        finally:
            for variable in fixed:
                variable.fix()

    def solve(self, limits: Limits, *, warm: bool = False) -> Answer:
        began, program, start = time.perf_counter(), self._bounded(), None
        if warm:
            values = np.array([v.value or 0.0 for v in self._variables], dtype=float)
            start = values.clip(program.lower, program.upper)
        answer, x = self._run(program, limits.after(began), start)
        if x is not None:
            self._load(x)
        return answer

    def _bounded(self) -> MatrixProgram:
        """The program under the variables' present bounds."""
        variables = until_deadline(self._variables)
        bounds = np.array(
            [(v.value, v.value) if v.fixed else v.bounds for v in variables], dtype=float
        ).reshape(-1, 2)
        return replace(
            self._program,
            lower=np.where(np.isnan(bounds[:, 0]), -math.inf, bounds[:, 0]),
            upper=np.where(np.isnan(bounds[:, 1]), math.inf, bounds[:, 1]),
        )

    def _run(
        self, program: MatrixProgram, limits: Limits, start: Floats | None
    ) -> tuple[Answer, Floats | None]:
        if (program.lower > program.upper).any():
            return Answer("infeasible", bound=math.inf), None
        began, (scaled, units) = time.perf_counter(), rescaled(program)
        relaxed, start = without_dropped_entries(scaled), None if start is None else start / units
        answer, x = checked(self._engine, relaxed, limits.after(began), start, scaled)
        if x is not None:
            x = program.rounded((x * units).clip(program.lower, program.upper))
        return answer, x

    def _load(self, x: Floats) -> None:
        for variable, value in zip(self._variables, x.tolist(), strict=True):
            variable.set_value(value, skip_validation=True)

    def _compile(self, model: Any) -> MatrixProgram:
        (objective,) = model.component_data_objects(pyo.Objective, active=True)
        if objective.sense != pyo.minimize:
            raise SolverError("the model must minimise")
        kinds = {kind.__name__ for kind in model.collect_ctypes(active=True)}
        if kinds & {"Disjunction", "LogicalConstraint"}:
            raise SolverError(
                "the model holds a disjunction or logical constraint that has not been transformed"
            )
        if "SOSConstraint" in kinds:
            raise NotQuadratic("this solver cannot take a special ordered set: use binaries")
        starts, row_products = [0], {}
        sides: list[tuple[float, float]] = []
        columns: list[int] = []
        entries: list[float] = []
        for row in until_deadline(model.component_data_objects(pyo.Constraint, active=True)):
            lower, body, upper = row.to_bounded_expression(evaluate_bounds=True)
            constant, row_columns, coefficients, products = self._terms(body, row)
            if products:
                row_products[len(sides)] = products
            columns += row_columns
            entries += coefficients
            starts.append(len(columns))
            sides.append(
                (
                    -math.inf if lower is None else lower - constant,
                    math.inf if upper is None else upper - constant,
                )
            )
        offset, cost_columns, costs, products = self._objective(objective)
        data = np.array(entries, float)
        if not np.abs(np.append(data, costs)).max(initial=0) < LARGEST_COEFFICIENT:
            raise SolverError("the model has a coefficient too large for a solver: rescale it")
        width = len(self._variables)
        cost = np.zeros(width)
        np.add.at(cost, cost_columns, costs)
        matrix = csr_array(
            (data, np.array(columns, np.int32), np.array(starts, np.int32)),
            shape=(len(sides), width),
        )
        matrix.sort_indices()
        row_lower, row_upper = np.array(sides, dtype=float).reshape(-1, 2).T
        integer = np.array([v.is_integer() for v in self._variables], dtype=bool)
        free = np.full(width, math.inf)
        return MatrixProgram(
            cost, offset, products, matrix, row_products, row_lower, row_upper, -free, free, integer
        )

    def _objective(self, objective: Any) -> tuple[float, list[int], list[float], Products]:
        """Compile a few terms at a time: a sum over all rows would outlast a time limit."""
        offset, columns, costs = 0.0, [], []
        summed: dict[tuple[int, int], float] = {}
        terms = until_deadline(_summands(objective.expr))
        while some := list(islice(terms, 1000)):
            constant, more_columns, more_costs, products = self._terms(sum(some), objective)
            offset += constant
            columns += more_columns
            costs += more_costs
            for i, j, q in products:
                summed[i, j] = summed.get((i, j), 0.0) + q
        return offset, columns, costs, sorted((i, j, q) for (i, j), q in summed.items() if q)

    def _terms(self, expression: Any, owner: Any) -> tuple[float, list[int], list[float], Products]:
        terms = generate_standard_repn(expression, quadratic=True)
        if terms.nonlinear_expr is not None:
            raise NotQuadratic(
                f"{owner.name} is neither linear nor quadratic: it needs a solver such as 'scip'"
            )
        summed: dict[tuple[int, int], float] = {}
        for pair, coefficient in zip(terms.quadratic_vars, terms.quadratic_coefs, strict=True):
            i, j = sorted(map(self._column, pair))
            summed[i, j] = summed.get((i, j), 0.0) + float(coefficient)
        products = sorted((i, j, q) for (i, j), q in summed.items() if q)
        columns = [self._column(variable) for variable in terms.linear_vars]
        return float(terms.constant), columns, list(terms.linear_coefs), products

    def _column(self, variable: Any) -> int:
        column = self._columns.setdefault(id(variable), len(self._variables))
        if column == len(self._variables):
            self._variables.append(variable)
        return column


def _summands(node: Any, factor: float = 1.0) -> Iterator[Any]:
    """Terms that sum to factor · node."""
    numbers = (int, float)
    if isinstance(node, SumExpression):
        for term in node.args:
            yield from _summands(term, factor)
    elif isinstance(node, DivisionExpression) and isinstance(node.arg(1), numbers):
        yield from _summands(node.arg(0), factor / node.arg(1))
    elif isinstance(node, ProductExpression) and isinstance(node.arg(1), numbers):
        yield from _summands(node.arg(0), factor * node.arg(1))
    elif isinstance(node, ProductExpression) and isinstance(node.arg(0), numbers):
        yield from _summands(node.arg(1), factor * node.arg(0))
    else:
        yield factor * node
