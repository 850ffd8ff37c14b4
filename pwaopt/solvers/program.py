"""A Pyomo model as matrices, compiled once and solved many times."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyomo.core as pyo
from pyomo.repn import generate_standard_repn
from scipy.sparse import coo_array, csr_array

from pwaopt.core.arrays import Bools, Floats
from pwaopt.core.deadline import until_deadline
from pwaopt.core.errors import SolverError
from pwaopt.solvers.session import Answer, Limits

# HiGHS refuses larger entries, and no answer computed with them could be trusted.
LARGEST_COEFFICIENT = 1e14

Products = list[tuple[int, int, float]]


@dataclass(frozen=True)
class Program:
    """Minimise offset + cost·x + Σ products; row_lower ≤ matrix x + Σ row_products ≤ row_upper.

    A product (i, j, q) stands for q·x[i]·x[j], with i ≤ j.
    """

    cost: Floats
    offset: float
    products: Products
    matrix: csr_array
    row_products: dict[int, Products]
    row_lower: Floats
    row_upper: Floats
    lower: Floats
    upper: Floats
    integer: Bools

    def objective(self, x: Floats) -> float:
        return float(
            self.offset + self.cost @ x + sum(q * x[i] * x[j] for i, j, q in self.products)
        )

    def admits(self, x: Floats) -> bool:
        """Whether x meets the linear rows and is integral, to the solvers' tolerance."""
        rows = self.matrix @ x
        breaches = (self.row_lower - rows, rows - self.row_upper, abs(x - x.round())[self.integer])
        return all(breach.max(initial=0) <= 1e-7 for breach in breaches)

    def hessian(self) -> csr_array:
        """The symmetric H for which the products sum to x·Hx / 2."""
        i, j, q = zip(*self.products, strict=True)
        upper = coo_array((q, (i, j)), shape=(len(self.cost),) * 2)
        return csr_array(upper + upper.T)

    def with_integers_of(self, x: Floats) -> "Program":
        """The continuous program that is left when the integers are fixed at their values in x."""
        return replace(
            self,
            lower=np.where(self.integer, x.round(), self.lower),
            upper=np.where(self.integer, x.round(), self.upper),
            integer=np.zeros_like(self.integer),
        )


Engine = Callable[[Program, Limits, Floats | None], tuple[Answer, Floats | None]]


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
            self._program = self._compile(model)
        finally:
            for variable in fixed:
                variable.fix()

    def solve(self, limits: Limits, *, warm: bool = False) -> Answer:
        bounds = np.array(
            [(v.value, v.value) if v.fixed else v.bounds for v in self._variables], dtype=float
        ).reshape(-1, 2)
        program = replace(
            self._program,
            lower=np.where(np.isnan(bounds[:, 0]), -math.inf, bounds[:, 0]),
            upper=np.where(np.isnan(bounds[:, 1]), math.inf, bounds[:, 1]),
        )
        if (program.lower > program.upper).any():
            return Answer("infeasible", bound=math.inf)
        start = None
        if warm:
            values = np.array([v.value or 0.0 for v in self._variables], dtype=float)
            start = values.clip(program.lower, program.upper)
        answer, x = self._engine(program, limits, start)
        if x is not None:
            for variable, value in zip(
                self._variables, np.where(program.integer, x.round(), x).tolist(), strict=True
            ):
                variable.set_value(value, skip_validation=True)
        return answer

    def _compile(self, model: Any) -> Program:
        (objective,) = model.component_data_objects(pyo.Objective, active=True)
        if objective.sense != pyo.minimize:
            raise SolverError("the model must minimise")
        if any(kind.__name__ == "Disjunction" for kind in model.collect_ctypes(active=True)):
            raise SolverError("the model holds a disjunction that has not been transformed")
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
        offset, cost_columns, costs, products = self._terms(objective.expr, objective)
        if not np.abs(entries + costs).max(initial=0) < LARGEST_COEFFICIENT:
            raise SolverError("the model has a coefficient too large for a solver: rescale it")
        width = len(self._variables)
        cost = np.zeros(width)
        cost[cost_columns] = costs
        matrix = csr_array(
            (np.array(entries, float), np.array(columns, np.int32), np.array(starts, np.int32)),
            shape=(len(sides), width),
        )
        matrix.sort_indices()
        row_lower, row_upper = np.array(sides, dtype=float).reshape(-1, 2).T
        integer = np.array([v.is_integer() for v in self._variables], dtype=bool)
        free = np.full(width, math.inf)
        return Program(
            cost, offset, products, matrix, row_products, row_lower, row_upper, -free, free, integer
        )

    def _terms(self, expression: Any, owner: Any) -> tuple[float, list[int], list[float], Products]:
        terms = generate_standard_repn(expression, quadratic=True)
        if terms.nonlinear_expr is not None:
            raise SolverError(f"{owner.name} is neither linear nor quadratic")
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
