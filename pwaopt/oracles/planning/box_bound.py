"""A lower bound on the objective over a box of plans, for many scenarios.

Along each path of modes that the box can reach, the state is affine in the plan, and each cost
lies above its tangent at the centre. So a scenario costs at least the least of a few affine
functions. Their mean slope is pooled with those of the other scenarios, where most of it cancels;
each scenario then adds the least that any of its paths can differ from that slope.

An affine form is its value at the centre, then its slopes times the box's half-widths. The paths
lie along the last axis of every array, so that the loops vectorise.
"""

import math
from typing import Any

import numpy as np

from pwaopt.core.arrays import Bools, Floats, Ints
from pwaopt.core.planning_tables import Tables
from pwaopt.oracles.jit import helper, kernel

# Scenarios that are followed together, and the most paths that they may take between them.
_GROUP = 32
_PATHS = 2056
_ROUNDING = 1e-14


class BoxBounds:
    """Called with boxes' centres and half-widths, it returns four things.

    They are each box's bound; its count of extra paths; what each coordinate costs the bound,
    through slopes and through jumps, (boxes, 2, coordinates); and the work done.
    """

    def __init__(self, tables: Tables) -> None:
        flat = tuple(t.reshape(math.prod(t.shape[:-2]), *t.shape[-2:]) for t in tables[1:5])
        used = tuple(table.any(axis=0) for table in flat)
        self._data: Any = (tables.starts, flat, used, tables.spare, tables.tilt.ravel(), tables.power)
        entries = sum(int(mask.sum()) + len(mask) for mask in used) + tables.shape[2] ** 2
        self._step_work = 1e-10 * entries * (8 + tables.low.size)

    def __call__(self, centres: Floats, halves: Floats) -> tuple[Floats, Ints, Floats, float]:
        count, n = centres.shape
        bounds, forks, losses = np.empty(count), np.empty(count, np.int64), np.empty((count, 2, n))
        steps = _bound_boxes(*self._data, centres, halves, bounds, forks, losses)
        return bounds, forks, losses, steps * self._step_work + count * 1e-6


@helper
def _combine(
    table: Floats,
    used: Bools,
    rows: Ints,
    count: int,
    x: Floats,
    step: int,
    centre: Floats,
    half: Floats,
    slope: Floats,
    out: Floats,
) -> None:
    """out[r] = table[rows, r]·(x, u, 1) for every path. `used` marks entries that are ever set."""
    m, w = len(x), table.shape[2]
    d = w - m - 1
    for r in range(table.shape[1]):
        for j in range((step + 1) * d + 1):
            for p in range(count):
                out[r, j, p] = 0.0
        for i in range(w):
            if not used[r, i]:
                continue
            for p in range(count):
                slope[p] = table[np.uint64(rows[p]), r, i]
            if i < m:
                for j in range((step + 1) * d + 1):
                    for p in range(count):
                        out[r, j, p] += slope[p] * x[i, j, p]
            else:
                at = step * d + i - m
                value = centre[at] if i < w - 1 else 1.0
                for p in range(count):
                    out[r, 0, p] += slope[p] * value
                if i < w - 1:
                    value = half[at]
                    for p in range(count):
                        out[r, at + 1, p] += slope[p] * value


@kernel
def _bound_boxes(
    starts: Floats,
    tables: tuple[Floats, Floats, Floats, Floats],
    used: tuple[Bools, Bools, Bools, Bools],
    spare: Floats,
    tilt: Floats,
    power: int,
    centres: Floats,
    halves: Floats,
    bounds: Floats,
    forks: Ints,
    losses: Floats,
) -> int:
    """Returns the steps taken over all paths. The tables have their leading axes flattened."""
    guards, dynamics, costs, limits = tables
    (N, m), H, K, n = starts.shape, len(limits), guards.shape[1], len(tilt)
    d = n // H
    x, after = np.empty((m, n + 1, _PATHS)), np.empty((m, n + 1, _PATHS))
    forms = np.empty((max(K, costs.shape[1], limits.shape[1]), n + 1, _PATHS))
    # For each path: its cost, and the guard that keeps it to the smallest part of the box.
    total, fence = np.empty((n + 1, _PATHS)), np.empty((n + 1, _PATHS))
    share, slope, radius = np.empty(_PATHS), np.empty(_PATHS), np.empty(_PATHS)
    lead, rival = np.empty((K, _PATHS)), np.empty((K, _PATHS), dtype=np.int64)
    owner, rows = np.empty(_PATHS, dtype=np.int64), np.empty(_PATHS, dtype=np.int64)
    mean, pooled = np.empty((_GROUP, n + 2)), np.empty(n)
    least, lowest = np.empty(_GROUP), np.empty(_GROUP, dtype=np.int64)
    steps = 0
    for box in range(len(centres)):
        centre, half = centres[box], halves[box]
        bound, forks[box] = 0.0, 0
        for j in range(n):
            bound += tilt[j] * centre[j]
            pooled[j], losses[box, 0, j], losses[box, 1, j] = tilt[j] * half[j], 0.0, 0.0
        for first in range(0, N, _GROUP):
            count = members = min(_GROUP, N - first)
            for p in range(count):
                owner[p], share[p], total[0, p], fence[0, p] = p, 1.0, 0.0, 1.0
                for i in range(m):
                    x[i, 0, p] = starts[first + p, i]
            width = 1
            for h in range(H):
                width += d
                for j in range(width - d, width):
                    for p in range(count):
                        total[j, p] = fence[j, p] = 0.0
                    for i in range(m):
                        for p in range(count):
                            x[i, j, p] = 0.0
                for p in range(count):
                    rows[p] = (first + owner[p]) * H + h
                _combine(guards, used[0], rows, count, x, h, centre, half, slope, forms)

                # A mode's lead over its closest rival, in radii: below −1 it cannot occur.
                for k in range(K):
                    for p in range(count):
                        lead[k, p] = 2.0
                    for other in range(k):
                        for p in range(count):
                            radius[p] = 0.0
                        for j in range(1, width):
                            for p in range(count):
                                radius[p] += abs(forms[k, j, p] - forms[other, j, p])
                        for p in range(count):
                            ahead = forms[k, 0, p] - forms[other, 0, p]
                            fixed = 2.0 if ahead > 0 else -2.0
                            ratio = ahead / radius[p] if radius[p] > 0 else fixed
                            rival[k, p] = other if ratio < lead[k, p] else rival[k, p]
                            lead[k, p] = ratio if ratio < lead[k, p] else lead[k, p]
                            slope[p] = -ratio
                        for p in range(count):
                            closer = slope[p] < lead[other, p]
                            rival[other, p] = k if closer else rival[other, p]
                            lead[other, p] = slope[p] if closer else lead[other, p]
                wanted = 0
                for k in range(K):
                    for p in range(count):
                        wanted += lead[k, p] >= -1 - 1e-9
                if wanted > _PATHS:
                    forks[box] += _PATHS  # the steps left out cost at least nothing
                    break
                for p in range(count):
                    base, options = rows[p] * K, 0
                    rows[p] = base
                    for k in range(K):
                        if lead[k, p] >= -1 - 1e-9:
                            rows[p], options = base + k, options + 1
                    if options == 0:
                        share[p] = 0.0
                    if options < 2 or share[p] == 0:
                        continue
                    for k in range(K):
                        if not lead[k, p] >= -1 - 1e-9:
                            continue
                        options, q = options - 1, p
                        if options:
                            q, count = count, count + 1
                            owner[q] = owner[p]
                            for j in range(width):
                                total[j, q], fence[j, q] = total[j, p], fence[j, p]
                                for i in range(m):
                                    x[i, j, q] = x[i, j, p]
                        ratio = min(lead[k, p], 1.0)
                        rows[q] = base + k
                        share[q] = share[p] * (1e-9 + (1 + ratio) ** 2 * (2 - ratio) / 4)
                        if ratio < fence[0, q]:
                            norm, other = 0.0, rival[k, p]
                            for j in range(1, width):
                                fence[j, q] = forms[k, j, p] - forms[other, j, p]
                                norm += abs(fence[j, q])
                            for j in range(1, width):
                                fence[j, q] /= norm
                            fence[0, q] = ratio

                steps += count
                _combine(dynamics, used[1], rows, count, x, h, centre, half, slope, after)
                x, after = after, x
                for p in range(count):
                    rows[p] = (first + owner[p]) * H + h
                _combine(costs, used[2], rows, count, x, h, centre, half, slope, forms)
                for r in range(costs.shape[1]):
                    for p in range(count):
                        value = forms[r, 0, p]
                        slope[p] = 2 * value if power == 2 else (value > 0) - 1.0 * (value < 0)
                        total[0, p] += value * value if power == 2 else abs(value)
                    for j in range(1, width):
                        for p in range(count):
                            total[j, p] += slope[p] * forms[r, j, p]
                if limits.shape[1]:
                    for p in range(count):
                        rows[p] = h
                    _combine(limits, used[3], rows, count, x, h, centre, half, slope, forms)
                for r in range(limits.shape[1]):
                    for j in range(1, width):
                        for p in range(count):
                            forms[r, 0, p] -= abs(forms[r, j, p]) * (1 + _ROUNDING)
                    for p in range(count):
                        share[p] = 0.0 if forms[r, 0, p] > spare[h, r] else share[p]

            for s in range(members):
                least[s] = math.inf
                for j in range(n + 2):
                    mean[s, j] = 0.0
            for p in range(count):
                if share[p] > 0:
                    share[p] += 1e-200
                    forks[box] += 1
                    mean[owner[p], n + 1] += share[p]
                    for j in range(width):
                        mean[owner[p], j] += share[p] * total[j, p]
            forks[box] -= members
            for s in range(members):
                for j in range(width):
                    mean[s, j] /= mean[s, n + 1]
            for p in range(count):
                if share[p] == 0:
                    continue
                # The path holds only where its fence is at least 0, so any multiple may be taken off.
                plain = fenced = along = length = size = 0.0
                for j in range(1, width):
                    size += abs(total[j, p])
                    total[j, p] -= mean[owner[p], j]
                    plain += abs(total[j, p])
                    along += total[j, p] * fence[j, p]
                    length += fence[j, p] ** 2
                if along > 0:
                    fenced = along / length * fence[0, p]
                    for j in range(1, width):
                        fenced += abs(total[j, p] - along / length * fence[j, p])
                    plain = min(plain, fenced)
                value = total[0, p] - plain - _ROUNDING * size
                if not value >= least[owner[p]]:
                    least[owner[p]], lowest[owner[p]] = value if value == value else -math.inf, p
            for s in range(members):
                bound += least[s]
                if least[s] < math.inf:
                    p = lowest[s]
                    jump = max(mean[s, 0] - total[0, p], 0.0)
                    for j in range(1, width):
                        pooled[j - 1] += mean[s, j]
                        losses[box, 0, j - 1] += abs(total[j, p])
                        losses[box, 1, j - 1] += jump * abs(fence[j, p])
            if bound == math.inf:
                break
        for j in range(n):
            losses[box, 0, j] += abs(pooled[j])
            bound -= abs(pooled[j]) if bound < math.inf else 0.0
        bounds[box] = bound if bound == bound else -math.inf
    return steps
