"""What is known of a regression model's good solutions before the solver starts."""

from typing import Any, NamedTuple

import numpy as np

from pwaopt.models.declare import constraint
from pwaopt.numerics.arrays import Bools, Floats


class Deductions(NamedTuple):
    """These hold, once its modes are renumbered, for each solution below the objective `cutoff`.

    Row i has a mode k with `possible[i, k]`, and |y[i, o] − θ[k, o] · x̄[i]| ≤ `misses[i, k, o]`.
    For each (i, j, k) in `implications`, row j has mode k if row i has.
    """

    possible: Bools
    misses: Floats
    implications: list[tuple[int, int, int]]
    cutoff: float


def add_deductions(model: Any, known: Deductions) -> None:
    for i, k in np.argwhere(~known.possible).tolist():
        model.z[i, k].fix(0)

    @constraint(model, range(len(known.implications)))
    def convexity(m: Any, number: int) -> Any:
        i, j, k = known.implications[number]
        return m.z[i, k] <= m.z[j, k]
