"""A limit on the number of columns that the regions use."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyomo.core as pyo

from pwaopt.core.partition import Partition, monomials
from pwaopt.core.regression.problem import ERMProblem
from pwaopt.models.declare import constraint
from pwaopt.numerics.arrays import Floats


def add_selection(model: Any, problem: ERMProblem) -> None:
    """selected[j] = 1 lets the regions use column j."""
    model.selected = pyo.Var(problem.split_columns, domain=pyo.Binary)

    @constraint(model)
    def few_columns(m: Any) -> Any:
        return pyo.quicksum(m.selected.values()) <= problem.max_split_columns


def add_sparse_scores(model: Any, problem: ERMProblem, upper: Floats) -> None:
    """selected[j] = 0  ⇒  w[v, t] = 0, for every term t that has column j as a factor."""
    add_selection(model, problem)
    terms = monomials(len(problem.split_columns), problem.degree)
    factors = [(t, problem.split_columns[j]) for t, term in enumerate(terms) for j in set(term)]
    model.factors = pyo.Set(initialize=factors, dimen=2)

    @constraint(model, model.vectors, model.factors, (-1, 1))
    def weight_if_selected(m: Any, v: int, t: int, j: int, sign: int) -> Any:
        return sign * m.w[v, t] <= float(upper[t]) * m.selected[j]


def on_selected(model: Any, partition: Partition) -> Partition:
    """The partition without the columns that a solved model does not select."""
    kept = [p for p, j in enumerate(partition.columns) if round(model.selected[j].value or 0)]
    terms = monomials(len(partition.columns), partition.degree)
    is_kept = np.array([*(set(term) <= set(kept) for term in terms), True])
    columns = tuple(partition.columns[p] for p in kept)
    weights, origin = partition.weights[:, is_kept], partition.origin[kept]
    return replace(partition, weights=weights, columns=columns, origin=origin)
