"""A dense dual simplex for the few-variable programs that decide whether rows can be separated.

The search solves one at every node, warm from its parent, in a few microseconds: a call into a
solver costs a hundred times that. Its bound is recomputed from the multipliers, so rounding can
weaken the bound but never make it false.

The program is: minimise cost·v, with rows @ v ≥ floors and box[0] ≤ v ≤ box[1]. A tableau holds
the edges of the present vertex, two rows of scratch, the multipliers, the vertex, and the basis.
"""

import numpy as np

from pwaopt.numerics.arrays import Floats
from pwaopt.numerics.compilation import kernel

NORMAL, OVERLAPS, MULTIPLIERS, VERTEX, BASIS = range(-5, 0)


@kernel
def first_tableau(cost: Floats, box: Floats) -> Floats:
    """The best corner of the box. Distinct tiny multipliers keep the simplex from cycling."""
    size = len(cost)
    tableau = np.zeros((size + 5, size))
    for j in range(size):
        at_top = cost[j] < 0
        tableau[j, j] = -1.0 if at_top else 1.0
        tableau[MULTIPLIERS, j] = abs(cost[j]) + 1e-14 * (1 + np.sqrt(j / size))
        tableau[VERTEX, j], tableau[BASIS, j] = box[int(at_top), j], -1.0
    return tableau


@kernel
def dual_simplex(
    rows: Floats, floors: Floats, cost: Floats, box: Floats, tableau: Floats, enough: float
) -> float:
    """Pivot until the vertex is feasible or its cost reaches `enough`. Returns a lower bound."""
    size = len(cost)
    multipliers, vertex, basis = tableau[MULTIPLIERS], tableau[VERTEX], tableau[BASIS]
    normal, overlaps = tableau[NORMAL], tableau[OVERLAPS]
    entering, push = -1, 0.0
    for _ in range(60 * size + 200):
        value, entering, face, breach = 0.0, -1, -1, 1e-13
        for j in range(size):
            value += cost[j] * vertex[j]
            outside = max(box[0, j] - vertex[j], vertex[j] - box[1, j])
            if outside > breach:
                face, breach = j, outside
        for i in range(len(rows)):
            outside = floors[i]
            for j in range(size):
                outside -= rows[i, j] * vertex[j]
            if outside > breach:
                entering, breach = i, outside
        if value >= enough or max(entering, face) < 0:
            break
        for j in range(size):
            inward = 1.0 if vertex[j] < box[0, j] else -1.0
            normal[j] = rows[entering, j] if entering >= 0 else inward * (j == face)
        limit = np.inf
        for e in range(size):
            overlap = 0.0
            for j in range(size):
                overlap += normal[j] * tableau[e, j]
            overlaps[e] = overlap
            if overlap > 1e-11:
                limit = min(limit, (multipliers[e] + 1e-15) / overlap)
        leaving, pivot = -1, 1e-11
        for e in range(size):
            if overlaps[e] > pivot and multipliers[e] <= limit * overlaps[e]:
                leaving, pivot = e, overlaps[e]
        if leaving < 0 and breach < 1e-10:
            break
        # With no edge to leave by, the dual is unbounded: go far along its ray.
        step = multipliers[leaving] / pivot if leaving >= 0 else 1e12
        for e in range(size):
            multipliers[e] = max(multipliers[e] - step * overlaps[e], 0.0)
        if leaving < 0:
            push = step
            break
        multipliers[leaving], basis[leaving] = step, entering
        for j in range(size):
            tableau[leaving, j] /= pivot
            vertex[j] += breach * tableau[leaving, j]
        for e in range(size):
            if e != leaving:
                for j in range(size):
                    tableau[e, j] -= overlaps[e] * tableau[leaving, j]

    bound = 0.0
    for j in range(size):
        normal[j] = cost[j]
    for e in range(size + 1):
        i, weight = (int(basis[e]), multipliers[e]) if e < size else (entering, push)
        if i >= 0:
            bound += weight * (floors[i] - 1e-15 * size)  # less the rounding of these sums
            for j in range(size):
                normal[j] -= weight * rows[i, j]
    for j in range(size):
        bound += min(normal[j] * box[0, j], normal[j] * box[1, j])
    return bound


def minimise(
    rows: Floats, floors: Floats, cost: Floats, box: Floats, enough: float = np.inf
) -> tuple[float, Floats]:
    """A lower bound and the last vertex, from a cold start."""
    tableau = first_tableau(cost, box)
    bound = dual_simplex(np.ascontiguousarray(rows), floors, cost, box, tableau, enough)
    return bound, np.minimum(np.maximum(tableau[VERTEX], box[0]), box[1])
