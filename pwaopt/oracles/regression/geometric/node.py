"""One node of the search: make a choice for a row, and settle the rows that it decides."""

from typing import NamedTuple

import numpy as np

from pwaopt.numerics.arrays import RESOLUTION, Floats, Ints
from pwaopt.numerics.batches import absorb, residualise, weighted_gram
from pwaopt.numerics.compilation import inner
from pwaopt.numerics.dense import copy
from pwaopt.numerics.givens import add_row
from pwaopt.numerics.lanes import LANES, at_most, highest_bit, holding, larger, load, select, store
from pwaopt.numerics.simplex import dual_simplex
from pwaopt.oracles.regression.geometric.cones import (
    CHANGED,
    COUNT,
    EMPTY,
    cut,
    extremes,
)
from pwaopt.oracles.regression.subproblems.choices import Choices, possible_modes
from pwaopt.oracles.regression.subproblems.groups import Groups

# Settled groups join their factors once there are this many. A mode that gets at least
# `_LEAST_BATCH` of them takes those of small leverage all at once.
BATCH, _LEAST_BATCH, _BATCH_LEVERAGE = 128, 5, 10.0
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
    coordinates: Floats  # [:, place in the order]: the point, padded to an even length
    values: Floats  # [:, place in the order]: the group's first row, as in `numerics.batches`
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

    states: Ints  # [lane]
    lost: Ints  # [changed match, side]: the mask of the groups that cannot be on that side
    joined: Ints  # [place in the order]: a newly settled group's mode, as a bit
    arrivals: Ints  # [mode]: how many of those it has
    z: Floats  # this and the next two are for a batch
    batched: Floats
    gram: Floats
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
    terms = path.points.shape[1]
    for match in range(len(cones)):
        for field in range(cones.shape[1]):
            cones[match, field] = path.cones[depth - 1, match, field]
        sign = choices.signs[level[CHOICE], match]
        if sign != 0:
            for j in range(terms):
                normal[j] = sign * path.points[level[GROUP], j]
            outcome = cut(
                path.pool,
                path.tight,
                top,
                cones[match],
                normal,
                terms,
                scratch.values,
                scratch.sides,
                path.counters[WORK:],
            )
            if outcome == EMPTY:
                return np.inf
            if outcome == CHANGED:
                scratch.changed[n_changed], n_changed = match, n_changed + 1
                top, rays = top + cones[match, COUNT], rays + cones[match, COUNT]
    level[POOL_END] = top
    path.counters[WORK] += 2200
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
    level, order, states, lost = path.levels[depth], path.order, path.states, scratch.lost
    group, closes = level[GROUP], choices.closes[level[CHOICE]]
    end = unsettled = added = level[UNSETTLED]
    loss, length = settled_loss(path.factors[depth], groups.floor), level[TRAIL_END]
    while end > 0 and loss < cutoff:
        start, chosen = (end - 1) & -LANES, 0
        for i in range(end - start):
            scratch.states[i] = states[order[start + i]]
            chosen |= (order[start + i] == group) << i
        hits = chosen
        for m in range(n_changed):
            match = scratch.changed[m]
            high, low = extremes(path.pool, path.cones[depth, match], path.coordinates, start)
            lost[m, 0], lost[m, 1] = at_most(high, RESOLUTION), at_most(-RESOLUTION, low)
            for side in range(2):
                hits |= lost[m, side] & holding(scratch.states, 0, choices.needs[match, side])
        hits &= (1 << end - start) - 1
        while hits:
            i = highest_bit(hits)
            hits ^= 1 << i
            member, state = order[start + i], scratch.states[i]
            path.trail[length, 0], path.trail[length, 1] = member, state
            length += 1
            closed = closes * (chosen >> i & 1)
            for m in range(n_changed):
                for side in range(2):
                    closed |= choices.needs[scratch.changed[m], side] * (lost[m, side] >> i & 1)
            states[member] = state & ~closed
            modes = possible_modes(choices.modes, state & ~closed)
            if not modes:
                loss = np.inf
            elif not modes & (modes - 1):  # one mode is left
                unsettled -= 1
                _swap(path, start + i, unsettled)
                scratch.joined[unsettled] = modes
        end = start
        path.counters[WORK] += 60 + rays * (4 + 2 * len(path.coordinates))
        if loss < cutoff and (added - unsettled >= BATCH or not end):
            _add_settled(path, groups, scratch, depth, unsettled, added)
            loss, added = settled_loss(path.factors[depth], groups.floor), unsettled
    path.counters[WORK] += 50 * (length - level[TRAIL_END])
    level[UNSETTLED], level[TRAIL_END], path.counters[TRAIL_LENGTH] = unsettled, length, length
    return loss


@inner
def _swap(path: SearchPath, a: int, b: int) -> None:
    """Exchange two places in the order."""
    order, coordinates, values = path.order, path.coordinates, path.values
    i, k = np.uint64(a), np.uint64(b)  # spares the checks for negative indices
    order[i], order[k] = order[k], order[i]
    for j in range(len(coordinates)):
        coordinates[j, i], coordinates[j, k] = coordinates[j, k], coordinates[j, i]
    for j in range(len(values)):
        values[j, i], values[j, k] = values[j, k], values[j, i]


@inner
def _add_settled(
    path: SearchPath, groups: Groups, scratch: NodeScratch, depth: int, start: int, end: int
) -> None:
    """Add the groups at these places in the order to the factors of the modes that they joined."""
    factors, arrivals, batched, z = (
        path.factors[depth],
        scratch.arrivals,
        scratch.batched,
        scratch.z,
    )
    size, columns, work = end - start, len(scratch.row), 0
    for i in range(size):
        k = highest_bit(scratch.joined[start + i])
        path.sizes[depth, k] += groups.counts[path.order[start + i]]
        arrivals[k], batched[0, i] = arrivals[k] + 1, 0.0
    for k in range(len(factors)):
        if arrivals[k] >= _LEAST_BATCH:
            for i in range(0, size, LANES):
                leverage = residualise(factors[k], path.values, start + i, z, i)[0]
                weight = load(path.values, columns, start + i)
                taken = holding(scratch.joined, start + i, 1 << k) & (1 << min(size - i, LANES)) - 1
                taken &= at_most(leverage * larger(weight, 1.0), _BATCH_LEVERAGE)
                store(z, columns, i, select(taken, weight, 0.0))
                store(batched, 0, i, select(taken, weight, load(batched, 0, i)))
            weighted_gram(z, size, columns, scratch.gram)
            absorb(factors[k], scratch.gram)
            work += columns**2 * (16 + columns + size // 4)
        arrivals[k] = 0
    for i in range(size):
        member, k = path.order[start + i], highest_bit(scratch.joined[start + i])
        for r in range(groups.first[member] + (batched[0, i] > 0), groups.first[member + 1]):
            add_row(factors[k], groups.table, r, groups.weights[r], scratch.row, True)
            work += 60 + 5 * columns**2
    path.counters[WORK] += work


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
