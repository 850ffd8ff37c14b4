"""One node of the search: make a choice for a row, and settle the rows that it decides."""

from typing import NamedTuple

import numpy as np

from pwaopt.numerics.arrays import RESOLUTION, Floats, Ints
from pwaopt.numerics.compilation import inner
from pwaopt.numerics.dense import copy
from pwaopt.numerics.givens import add_row
from pwaopt.numerics.simplex import dual_simplex
from pwaopt.oracles.regression.geometric.cones import (
    CHANGED,
    COUNT,
    EMPTY,
    HIGHEST,
    LOWEST,
    cut,
    extremes,
)
from pwaopt.oracles.regression.subproblems.choices import Choices, possible_modes
from pwaopt.oracles.regression.subproblems.groups import Groups

# Unsettled groups are tested this many at a time.
CHUNK = 128
# Columns of `SearchPath.levels`, which has a row for each node from the root to the present one.
LEVEL_FIELDS = range(9)
(
    GROUP,  # the group that the node's parent branched on
    CHOICE,  # what this node chose for it
    UNSETTLED,  # how many groups still have several possible modes
    TRAIL_END,  # the length of the trail after this node
    POOL_END,  # the first free place in the pool of rays
    MODES_USED,  # how many modes the choices so far have named
    NODE,  # the node's index in the tree
    NEXT_CHILD,  # how many of its children this pass has been through
    IS_NEW,  # whether its children were made on this visit
) = LEVEL_FIELDS
# Entries of `SearchPath.counters`. Work is counted in arithmetic operations, roughly.
TRAIL_LENGTH, WORK = PATH_COUNTERS = range(2)
# Rows count as inseparable when the widest margin is proven to be below this.
NO_MARGIN = 10 * RESOLUTION


class SearchPath(NamedTuple):
    """What is known at each node from the root to the present one."""

    points: Floats  # [group]: its boundary terms and a 1, scaled to length 1
    order: Ints  # the groups, unsettled ones first
    states: Ints  # [group]: the choices still open to it, as bits
    trail: Ints  # (group, old state) for each change, to undo on the way back
    counters: Ints
    levels: Ints
    factors: Floats  # [depth, mode]: the least-squares factor of the settled rows
    sizes: Floats  # [depth, mode]: the count of settled rows
    cones: Ints  # [depth, match]: the boundaries that are still possible
    pool: Floats  # the rays of all cones
    tight: Ints  # [ray]: the constraints that it lies on, as bits


class MarginProgram(NamedTuple):
    """Maximise t over (w, t) in `box`, where w makes each choice on the path with a lead of t."""

    rows: Floats
    floors: Floats
    cost: Floats
    box: Floats
    tableaus: Floats  # [depth]: where the simplex ended, which is where a child starts


class NodeScratch(NamedTuple):
    """Working space, so that a node allocates nothing."""

    chunk: Floats  # the points of a chunk, as columns
    scores: Floats  # for `extremes`
    flags: Ints  # for `_settle`
    row: Floats  # for `add_row`
    normal: Floats  # this and the next two are for `cut`
    values: Floats
    sides: Ints
    changed: Ints  # the matches whose cones the present choice has cut


@inner
def descend(
    path: SearchPath,
    groups: Groups,
    choices: Choices,
    scratch: NodeScratch,
    depth: int,
    cutoff: float,
) -> float:
    """Apply the choice at `depth`, and return the least squared loss of the settled rows.

    That is infinite if no partition is left. The scan stops as soon as it reaches `cutoff`.
    """
    level, parent, cones = path.levels[depth], path.levels[depth - 1], path.cones[depth]
    for entry in range(path.counters[TRAIL_LENGTH] - 1, parent[TRAIL_END] - 1, -1):
        group, old_state = path.trail[entry, 0], path.trail[entry, 1]
        path.states[group] = old_state
    path.counters[TRAIL_LENGTH] = level[TRAIL_END] = parent[TRAIL_END]
    level[UNSETTLED] = parent[UNSETTLED]
    level[MODES_USED] = max(parent[MODES_USED], level[CHOICE] + 1)
    copy(path.factors[depth - 1], path.factors[depth])
    copy(path.sizes[depth - 1], path.sizes[depth])

    top, normal, n_changed, rays = parent[POOL_END], scratch.normal, 0, 0
    for match in range(len(cones)):
        for field in range(cones.shape[1]):
            cones[match, field] = path.cones[depth - 1, match, field]
        sign = choices.signs[level[CHOICE], match]
        if sign != 0:
            for j in range(len(normal)):
                normal[j] = sign * path.points[level[GROUP], j]
            outcome = cut(
                path.pool, path.tight, top, cones[match], normal, scratch.values, scratch.sides
            )
            if outcome == EMPTY:
                return np.inf
            if outcome == CHANGED:
                scratch.changed[n_changed], n_changed = match, n_changed + 1
                top, rays = top + cones[match, COUNT], rays + cones[match, COUNT]
    level[POOL_END] = top
    path.counters[WORK] += 600 + rays * (200 + rays // 8)
    return _settle(path, groups, choices, scratch, depth, cutoff, n_changed, rays)


@inner
def _settle(
    path: SearchPath,
    groups: Groups,
    choices: Choices,
    scratch: NodeScratch,
    depth: int,
    cutoff: float,
    n_changed: int,
    rays: int,
) -> float:
    """Close the choices that the changed cones rule out, and add newly settled rows to their modes.

    A side of a match is ruled out for a group if no ray of the match's cone puts the group there.
    """
    level, order, states, factors = path.levels[depth], path.order, path.states, path.factors[depth]
    points, chunk, scores, row = path.points, scratch.chunk, scratch.scores, scratch.row
    opened, closed, hit = scratch.flags[0], scratch.flags[1], scratch.flags[2]
    group, closes = level[GROUP], choices.closes[level[CHOICE]]
    end = unsettled = level[UNSETTLED]
    loss, length, work = settled_loss(factors, groups.floor), level[TRAIL_END], 0
    while end > 0 and loss < cutoff:
        size = min(end, CHUNK)
        end -= size
        for i in range(size):
            member = order[end + i]
            closed[i], opened[i] = closes if member == group else 0, states[member]
            for j in range(points.shape[1]):
                chunk[j, i] = points[member, j]
        for match in scratch.changed[:n_changed]:
            extremes(path.pool, path.cones[depth, match], chunk, size, scores)
            first_side, second_side = choices.needs[match, 0], choices.needs[match, 1]
            for i in range(size):
                closed[i] |= first_side * (scores[HIGHEST, i] <= RESOLUTION)
                closed[i] |= second_side * (scores[LOWEST, i] >= -RESOLUTION)
        work += size * (40 + rays * len(chunk) // 4)
        hits = 0
        for i in range(size - 1, -1, -1):
            hit[hits] = i
            hits += opened[i] & closed[i] != 0
        for i in hit[:hits]:
            member = order[end + i]
            path.trail[length, 0], path.trail[length, 1] = member, states[member]
            length += 1
            states[member] &= ~closed[i]
            modes = possible_modes(choices.modes, states[member])
            if not modes:
                loss = np.inf
            elif not modes & (modes - 1):  # one mode is left
                k = lowest_bit(modes)
                for r in range(groups.first[member], groups.first[member + 1]):
                    loss += add_row(factors[k], groups.table, r, groups.weights[r], row, True)
                    work += 60 + 10 * len(row) ** 2
                path.sizes[depth, k] += groups.counts[member]
                unsettled -= 1
                order[end + i], order[unsettled] = order[unsettled], member
    level[UNSETTLED], level[TRAIL_END], path.counters[TRAIL_LENGTH] = unsettled, length, length
    path.counters[WORK] += work
    return loss


@inner
def settled_loss(factors: Floats, floor: float) -> float:
    """`floor` plus each mode's residual sum of squares, which starts its factor's last row."""
    for k in range(len(factors)):
        floor += factors[k, -1, 0]
    return floor


@inner
def sizes_reachable(
    path: SearchPath, groups: Groups, choices: Choices, depth: int, least: int
) -> bool:
    """Whether each used mode can still reach `least` rows, if it gets every row that it may."""
    for k in range(path.sizes.shape[1]):
        size = path.sizes[depth, k]
        for i in range(path.levels[depth, UNSETTLED] if 0 < size < least else 0):
            member = path.order[i]
            modes = possible_modes(choices.modes, path.states[member])
            size += groups.counts[member] * (modes >> k & 1)
            if size >= least:
                break
        if 0 < size < least:
            return False
    return True


@inner
def separable(
    path: SearchPath, choices: Choices, program: MarginProgram, depth: int, solve: bool
) -> bool:
    """Whether one set of weights can make all the choices on the path.

    The cones test each match alone; this tests them together. Any such weights also give every
    settled row its mode. The dual simplex overestimates the widest margin wherever it stops, so
    False is a proof. A node that passed on an earlier visit needs no `solve`, only its rows.
    """
    group, choice = path.levels[depth, GROUP], path.levels[depth, CHOICE]
    terms, rows = path.points.shape[1], program.rows
    each = len(rows) // len(path.levels)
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
    path.counters[WORK] += 6 * rows.shape[1] * (end + 2 * rows.shape[1])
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
