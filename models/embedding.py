"""A fitted function inside another model: the convex hull of its pieces over a box."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyomo.environ as pyo

from pwaopt.core.polyhedra import Polyhedron
from pwaopt.numerics.arrays import Floats

# Shares of the box's width. A strict face keeps points out by more than solvers bend it. A closed
# face yields to their tolerance, yet keeps an optimum on its own side after rounding.
STRICT_MARGIN, CLOSED_MARGIN = 1e-5, 1e-9


def add_embedding(
    block: Any, regions: Sequence[Polyhedron], pieces: Floats, low: Floats, high: Floats
) -> None:
    """Give `block` variables with outputs = pieces[mode of inputs] @ (inputs, 1).

    The inputs are centre + half · Σ_r part[r], where part[r] is zero unless region r is chosen.
    """
    centre, half = (low + high) / 2, (high - low) / 2
    R, J, M = range(len(regions)), range(len(low)), range(pieces.shape[1])
    faces = [(r, i) for r in R for i in range(len(regions[r].b))]

    block.inputs = pyo.Var(J, bounds=lambda _, j: (low[j], high[j]))
    block.outputs = pyo.Var(M)
    block.chosen = pyo.Var(R, domain=pyo.Binary)
    block.part = pyo.Var(R, J, bounds=(-1, 1))
    chosen, part = block.chosen, block.part
    block.mode = pyo.Expression(expr=sum(regions[r].mode * chosen[r] for r in R))

    def affine(slopes: Floats, constant: float, r: int) -> Any:
        """slopes @ inputs + constant if region r is chosen, else zero."""
        at_centre = float(slopes @ centre + constant)
        return sum(float(slopes[j] * half[j]) * part[r, j] for j in J) + at_centre * chosen[r]

    def inside(_: Any, r: int, i: int) -> Any:
        normal, limit, strict = regions[r].A[i], regions[r].b[i], regions[r].strict[i]
        extent = float(np.abs(normal) @ half) or 1.0
        margin = STRICT_MARGIN if strict else CLOSED_MARGIN
        return affine(normal / extent, margin - limit / extent, r) <= 0

    def output(_: Any, m: int) -> Any:
        maps = [pieces[region.mode, m] for region in regions]
        return block.outputs[m] == sum(affine(maps[r][:-1], maps[r][-1], r) for r in R)

    block.one_region = pyo.Constraint(expr=sum(chosen[r] for r in R) == 1)
    block.part_high = pyo.Constraint(R, J, rule=lambda _, r, j: part[r, j] <= chosen[r])
    block.part_low = pyo.Constraint(R, J, rule=lambda _, r, j: part[r, j] >= -chosen[r])
    block.parts_sum = pyo.Constraint(
        J, rule=lambda _, j: block.inputs[j] == centre[j] + half[j] * sum(part[r, j] for r in R)
    )
    block.inside = pyo.Constraint(faces, rule=inside)
    block.output = pyo.Constraint(M, rule=output)
