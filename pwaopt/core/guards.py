"""Polyhedral regions, written as guards: affine scores of which the highest wins.

One score for each region does not always exist. Where a boundary ends in the middle of another,
as in most trees, the boundaries are extended, and each cell between them gets a score.
"""

from collections.abc import Callable
from itertools import combinations
from typing import Any

import numpy as np

from pwaopt.core.arrays import with_ones
from pwaopt.core.errors import InputError
from pwaopt.core.halfspaces import polytope
from pwaopt.numerics.arrays import Bools, Floats, Ints
from pwaopt.numerics.polytopes import THIN, Polyhedron, cells, inner_point, unit_rows

MAX_CELLS = 1_000


def guards_of_regions(regions: Any, count: int, size: int) -> tuple[Floats, Ints]:
    """Guards for `count` regions H z ≤ h in `size` coordinates, and the region of each guard."""
    if not isinstance(regions, list | tuple) or len(regions) != count:
        raise InputError(f"regions must be a list of {count} pairs (H, h), one for each mode")
    stated = [polytope(pair, f"region {k}", size) for k, pair in enumerate(regions)]
    faces = [unit_rows(rows) for rows in stated]
    for k, rows in enumerate(stated):
        if (rows[~rows[:, :-1].any(axis=1), -1] > 0).any() or inner_point(faces[k]) is None:
            raise InputError(f"region {k} is empty or flat")
    for first, second in combinations(range(count), 2):
        if (point := inner_point(np.vstack([faces[first], faces[second]]))) is not None:
            raise InputError(f"regions {first} and {second} overlap at (x, u) = {_shown(point)}")
    planes, shapes = np.vstack(faces), [Polyhedron(rows) for rows in faces]
    is_outer = np.array([all(s.maximum(row) <= THIN for s in shapes) for row in planes], dtype=bool)

    def region_at(point: Floats) -> int:
        for k, rows in enumerate(faces):
            if (rows @ with_ones(point) <= THIN / 2).all():
                return k
        raise InputError(f"the regions leave a hole: none holds (x, u) = {_shown(point)}")

    return guards_of_cells(planes[~is_outer], region_at, planes[is_outer])


def guards_of_cells(
    planes: Floats, region_at: Callable[[Floats], int], within: Floats
) -> tuple[Floats, Ints]:
    """Guards for regions whose boundaries inside `within` lie on planes, and their regions.

    The guards are sorted by region, so a tie still goes to the lowest.
    """
    distinct = planes[:0]
    for row in unit_rows(planes):
        if not any(np.isclose(distinct, s * row, 1e-12, 1e-12).all(axis=1).any() for s in (1, -1)):
            distinct = np.vstack([distinct, row])
    if (found := cells(distinct, within, MAX_CELLS)) is None:
        raise InputError(f"the boundaries make more than {MAX_CELLS} cells: use fewer regions")
    sides, owners = np.array([s for s, _ in found]), np.array([region_at(z) for _, z in found])
    regions, labels = np.unique(owners, return_inverse=True)
    if len(regions) < len(owners) and (guards := _one_each(distinct, sides, labels)) is not None:
        return guards, regions
    # Σ max(plane, 0) is convex, and in each cell it equals the sum of the planes that are positive.
    order = np.argsort(owners, kind="stable")
    return sides[order] @ distinct, owners[order]


def _one_each(planes: Floats, sides: Bools, labels: Ints) -> Floats | None:
    """Scores that differ across each boundary by a positive multiple of its plane, if any do.

    The function that is each region's score there is then convex, so it is their maximum.
    """
    from scipy.optimize import linprog

    flips = sides[:, None] & ~sides
    above, below = np.nonzero((flips.sum(axis=-1) == 1) & (flips.sum(axis=-1).T == 0))
    walls = np.column_stack([labels[above], labels[below], flips[above, below].argmax(axis=-1)])
    walls = np.unique(walls[walls[:, 0] != walls[:, 1]], axis=0)
    count, size = labels.max() + 1, planes.shape[1]
    if count == 1:
        return np.zeros((1, size))
    steps = np.kron((np.eye(count)[walls[:, 0]] - np.eye(count)[walls[:, 1]])[:, 1:], np.eye(size))
    multiples = (np.eye(len(walls))[:, None] * planes[walls[:, 2], :, None]).reshape(len(steps), -1)
    matrix, free = np.hstack([steps, -multiples]), steps.shape[1]
    bounds = [(None, None)] * free + [(1, None)] * len(walls)
    cost = np.arange(matrix.shape[1]) >= free
    found = linprog(cost, A_eq=matrix, b_eq=np.zeros(len(matrix)), bounds=bounds)
    if found.x is None or not found.success:
        return None
    if (np.abs(matrix @ found.x) > 1e-12 * np.abs(found.x).max()).any():
        return None
    return np.vstack([np.zeros(size), found.x[:free].reshape(-1, size)])


def _shown(point: Floats) -> str:
    return "(" + ", ".join(f"{value + 0.0:.9g}" for value in point) + ")"
