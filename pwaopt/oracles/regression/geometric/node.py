"""One node of the search: make a choice for a row, and settle the rows that it decides."""

from typing import NamedTuple

import numpy as np

from pwaopt.numerics.arrays import RESOLUTION, Floats, Ints
from pwaopt.numerics.compilation import inner
from pwaopt.numerics.dense import copy
from pwaopt.numerics.givens import add_row
from pwaopt.numerics.simplex import dual_simplex
from pwaopt.oracles.regression.geometric.cones import CHANGED, COUNT, EMPTY, cut, extremes
from pwaopt.oracles.regression.subproblems.choices import Choices
from pwaopt.oracles.regression.subproblems.groups import Groups

CHUNK = 128
# Columns of `Path.marks`.
GROUP, CHOICE, OPEN, TRAIL, POOL, LABELS, NODE, CURSOR, FRESH = range(9)
# Rows count as inseparable when the widest margin is proven to be below this.
NO_MARGIN = 10 * RESOLUTION


class Path(NamedTuple):
    """The state of the search, with one entry for each depth where it differs by depth.

    The first `marks[depth, OPEN]` groups of `order` are unsettled. `trail` holds the old states
    to restore on the way back; its last row holds its length and a count of work.
    """

    points: Floats
    order: Ints
    states: Ints
    trail: Ints
    marks: Ints
    factors: Floats
    sizes: Floats
    cones: Ints
    pool: Floats
    tight: Ints


class Separation(NamedTuple):
    """The widest-margin program over the rows chosen so far, and its tableau at each depth."""

    rows: Floats
    floors: Floats
    cost: Floats
    box: Floats
    tableaus: Floats


class Scratch(NamedTuple):
    chunk: Floats
    work: Floats
    row: Floats
    normal: Floats
    values: Floats
    sides: Ints
    changed: Ints


@inner
def descend(
    path: Path, groups: Groups, choices: Choices, scratch: Scratch, depth: int, cutoff: float
) -> float:
    """Apply the choice marked at `depth`. Returns the squared loss of the settled rows.

    That is infinite if no partition is left. The scan stops as soon as it reaches `cutoff`.
    """
    marks, above, trail = path.marks[depth], path.marks[depth - 1], path.trail
    order, states, factors, sizes = path.order, path.states, path.factors[depth], path.sizes[depth]
    chunk, work, changed, closed = scratch.chunk, scratch.work, scratch.changed, scratch.sides[0]
    points, pool, cones, needs, modes_of = (
        path.points,
        path.pool,
        path.cones[depth],
        choices.needs,
        choices.modes,
    )
    table, weights, first, counts, row = (
        groups.table,
        groups.weights,
        groups.first,
        groups.counts,
        scratch.row,
    )
    opened, hit = scratch.sides[1, :CHUNK], scratch.sides[1, CHUNK:]
    for entry in range(trail[-1, 0] - 1, above[TRAIL] - 1, -1):
        states[trail[entry, 0]] = trail[entry, 1]
    length = trail[-1, 0] = above[TRAIL]
    group, choice, top, unsettled = marks[GROUP], marks[CHOICE], above[POOL], above[OPEN]
    marks[LABELS] = max(above[LABELS], choice + 1)
    copy(path.factors[depth - 1], factors)
    copy(path.sizes[depth - 1], sizes)

    count, rays = 0, 0
    for match in range(len(cones)):
        for field in range(cones.shape[1]):
            cones[match, field] = path.cones[depth - 1, match, field]
        if choices.signs[choice, match]:
            for j in range(len(scratch.normal)):
                scratch.normal[j] = choices.signs[choice, match] * points[group, j]
            outcome = cut(
                pool, path.tight, top, cones[match], scratch.normal, scratch.values, scratch.sides
            )
            if outcome == EMPTY:
                return np.inf
            if outcome == CHANGED:
                changed[count], count = match, count + 1
                top, rays = top + cones[match, COUNT], rays + cones[match, COUNT]
    marks[POOL] = top
    effort = 600 + rays * (200 + rays // 8)

    loss = groups.floor
    for k in range(len(factors)):
        loss += factors[k, -1, 0]
    end, closes = unsettled, choices.closes[choice]
    while end > 0 and loss < cutoff:
        size = min(end, CHUNK)
        end -= size
        for i in range(size):
            member = order[end + i]
            closed[i], opened[i] = closes if member == group else 0, states[member]
            for j in range(points.shape[1]):
                chunk[j, i] = points[member, j]
        for c in range(count):
            extremes(pool, cones[changed[c]], chunk, size, work)
            low_side, high_side = needs[changed[c], 0], needs[changed[c], 1]
            for i in range(size):
                closed[i] |= low_side * (work[0, i] <= RESOLUTION)
                closed[i] |= high_side * (work[1, i] >= -RESOLUTION)
        effort += size * (40 + rays * len(chunk) // 4)
        hits = 0
        for i in range(size - 1, -1, -1):
            hit[hits] = i
            hits += opened[i] & closed[i] != 0
        for i in hit[:hits]:
            member = order[end + i]
            trail[length, 0], trail[length, 1] = member, states[member]
            length += 1
            states[member] &= ~closed[i]
            modes = modes_of[states[member]] if len(modes_of) else states[member]
            if not modes:
                loss = np.inf
            elif not modes & (modes - 1):
                k = lowest_bit(modes)
                for r in range(first[member], first[member + 1]):
                    loss += add_row(factors[k], table, r, weights[r], row, r >= 0)
                    effort += 60 + 10 * len(row) ** 2
                sizes[k] += counts[member]
                unsettled -= 1
                order[end + i], order[unsettled] = order[unsettled], member
    marks[OPEN], marks[TRAIL], trail[-1, 0] = unsettled, length, length
    trail[-1, 1] += effort
    return loss


@inner
def sizes_reachable(path: Path, groups: Groups, choices: Choices, depth: int, least: int) -> bool:
    """Whether each used mode can still reach `least` rows."""
    for k in range(path.sizes.shape[1]):
        size = path.sizes[depth, k]
        for i in range(path.marks[depth, OPEN] if 0 < size < least else 0):
            member = path.order[i]
            state = path.states[member]
            modes = choices.modes[state] if len(choices.modes) else state
            size += groups.counts[member] * (modes >> k & 1)
            if size >= least:
                break
        if 0 < size < least:
            return False
    return True


@inner
def separable(path: Path, choices: Choices, program: Separation, depth: int, solve: bool) -> bool:
    """Whether one set of weights can make all the choices on the path.

    The cones test each match alone. Any such weights also give every settled row its mode.
    """
    group, choice = path.marks[depth, GROUP], path.marks[depth, CHOICE]
    terms, rows = path.points.shape[1], program.rows
    each = len(rows) // len(path.marks)
    end = (depth - 1) * each
    for match in range(len(choices.scores)):
        if choices.signs[choice, match]:
            for vector in range((rows.shape[1] - 1) // terms):
                sign = choices.signs[choice, match] * choices.scores[match, vector]
                for j in range(terms):
                    rows[end, vector * terms + j] = sign * path.points[group, j]
            end += 1
    tableau = program.tableaus[depth]
    copy(program.tableaus[depth - 1], tableau)
    if not solve:
        return True
    path.trail[-1, 1] += 6 * rows.shape[1] * (end + 2 * rows.shape[1])
    bound = dual_simplex(
        rows[:end], program.floors, program.cost, program.box, tableau, -RESOLUTION
    )
    return bound < -NO_MARGIN


@inner
def lowest_bit(bits: int) -> int:
    place = 0
    while not bits >> place & 1:
        place += 1
    return place
