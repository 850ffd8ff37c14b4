"""A dense dual simplex method for linear programs in a few variables.

    minimise  cost·v   with  rows @ v ≥ floors  and  box[LOWER] ≤ v ≤ box[UPPER]

A warm solve takes a few microseconds, and a call into a solver a hundred times that. The bound is
recomputed from the multipliers, so rounding can weaken it but never make it false.

A tableau holds the edges that leave the present vertex, two rows of scratch, the multipliers, the
vertex, and the basis: the row that is tight for each edge, or -1 for a side of the box.
"""

import numpy as np

from pwaopt.numerics.arrays import Floats
from pwaopt.numerics.compilation import inner, kernel

NORMAL, OVERLAPS, MULTIPLIERS, VERTEX, BASIS = range(-5, 0)
LOWER, UPPER = range(2)


@kernel
def first_tableau(cost: Floats, box: Floats) -> Floats:
    """The best corner of the box. Distinct tiny multipliers keep the simplex from cycling."""
    size = len(cost)
    tableau = np.zeros((size + 5, size))
    for j in range(size):
        at_top = cost[j] < 0
        tableau[j, j] = -1.0 if at_top else 1.0
        tableau[MULTIPLIERS, j] = abs(cost[j]) + 1e-14 * (1 + np.sqrt(j / size))
        tableau[VERTEX, j], tableau[BASIS, j] = box[UPPER if at_top else LOWER, j], -1.0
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
            outside = max(box[LOWER, j] - vertex[j], vertex[j] - box[UPPER, j])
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
            inward = 1.0 if vertex[j] < box[LOWER, j] else -1.0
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
    return _dual_bound(rows, floors, cost, box, tableau, entering, push)


@inner
def _dual_bound(
    rows: Floats,
    floors: Floats,
    cost: Floats,
    box: Floats,
    tableau: Floats,
    extra: int,
    push: float,
) -> float:
    """λ·floors + the least of (cost − rowsᵀλ)·v over the box.

    For any λ ≥ 0 this is at most cost·v at every feasible v, since λ·(rows v − floors) ≥ 0 there.
    Here λ is the tableau's multipliers on its basis, and `push` on the row `extra`.
    """
    size, bound = len(cost), 0.0
    multipliers, basis, reduced_cost = tableau[MULTIPLIERS], tableau[BASIS], tableau[NORMAL]
    for j in range(size):
        reduced_cost[j] = cost[j]
    for e in range(size + 1):
        i, weight = (int(basis[e]), multipliers[e]) if e < size else (extra, push)
        if i >= 0:
            bound += weight * (floors[i] - 1e-15 * size)  # less the rounding of these sums
            for j in range(size):
                reduced_cost[j] -= weight * rows[i, j]
    for j in range(size):
        bound += min(reduced_cost[j] * box[LOWER, j], reduced_cost[j] * box[UPPER, j])
    return bound


def minimise(
    rows: Floats, floors: Floats, cost: Floats, box: Floats, enough: float = np.inf
) -> tuple[float, Floats]:
    """A lower bound and the last vertex, from a cold start."""
    tableau = first_tableau(cost, box)
    bound = dual_simplex(np.ascontiguousarray(rows), floors, cost, box, tableau, enough)
    return bound, np.minimum(np.maximum(tableau[VERTEX], box[LOWER]), box[UPPER])
