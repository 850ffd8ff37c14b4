"""A model's constraints, compiled once, under an objective that is given afresh by tangents."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyomo.core as pyo
from scipy.sparse import csr_array

from pwaopt.numerics.arrays import Floats, Ints
from pwaopt.solvers.compiled import CompiledSession
from pwaopt.solvers.program import Engine
from pwaopt.solvers.session import Answer, Limits


class Cuts(NamedTuple):
    """Minimise Σ t, with t ≥ 0 and t[terms[c]] ≥ heights[c] + slopes[c] · θ."""

    terms: Ints
    heights: Floats
    slopes: Floats


class CuttingSession(CompiledSession):
    """Each solve takes `cuts` for its objective, and leaves the solver's variables in `point`.

    θ is `unit` times the `columns` of a point. The model's own variables change only in `load`.
    """

    def __init__(
        self, constraints: Sequence[Any], theta: Sequence[Any], engine: Engine, unit: float = 1.0
    ) -> None:
        model = pyo.ConcreteModel()
        model.rows = pyo.Constraint(range(len(constraints)), rule=lambda _, i: constraints[i].expr)
        model.objective = pyo.Objective(expr=sum(theta))
        super().__init__(model, engine)
        self.columns, self.unit = np.array([self._column(entry) for entry in theta]), unit
        program = self._bounded()
        self._units = units = np.ones(len(program.cost))
        units[self.columns] = unit
        # The box on θ serves only the big-M rows, which are not here.
        program.lower[self.columns], program.upper[self.columns] = -math.inf, math.inf
        program.matrix.data *= units[program.matrix.indices]
        products = {
            row: [(i, j, float(q * units[i] * units[j])) for i, j, q in entries]
            for row, entries in program.row_products.items()
        }
        self._base = replace(program, row_products=products)
        # Then every point between two feasible ones is feasible too.
        self.is_convex = not (program.integer.any() or products)
        self.cuts = Cuts(np.zeros(1, dtype=np.int64), np.zeros(1), np.zeros((1, len(theta))))
        self.point = np.zeros(len(units))

    def solve(self, limits: Limits, *, warm: bool = False) -> Answer:
        base, (terms, heights, slopes) = self._base, self.cuts
        width, count, own = len(base.cost), terms.max() + 1, base.matrix
        entries = np.column_stack([-self.unit * slopes, np.ones(len(terms))])
        columns = np.column_stack([np.tile(self.columns, (len(terms), 1)), width + terms])
        used = entries != 0
        starts = np.append(own.indptr, own.nnz + used.sum(axis=1).cumsum()).astype(np.int32)
        indices = np.append(own.indices, columns[used]).astype(np.int32)
        shape = (len(starts) - 1, width + count)
        matrix = csr_array((np.append(own.data, entries[used]), indices, starts), shape=shape)
        matrix.sort_indices()
        program = replace(
            base,
            cost=np.append(np.zeros(width), np.ones(count)),
            matrix=matrix,
            row_lower=np.append(base.row_lower, heights),
            row_upper=np.append(base.row_upper, np.full(len(terms), math.inf)),
            lower=np.append(base.lower, np.zeros(count)),
            upper=np.append(base.upper, np.full(count, math.inf)),
            integer=np.append(base.integer, np.zeros(count, dtype=bool)),
        )
        answer, x = self._run(program, limits, None)
        if x is not None:
            self.point = x[:width]
        return answer

    def theta(self, points: Floats) -> Floats:
        return self.unit * points[..., self.columns]

    def load(self, point: Floats) -> None:
        self._load(point * self._units)
