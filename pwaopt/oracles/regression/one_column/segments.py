"""Dynamic programming over the cuts of one column.

best[k][b] is the least loss of the first b groups in k segments. Its minimum over the last cut a
is found in a tree over a: splitting a segment never raises its loss, so a whole subtree costs at
least its best value up to its own end, plus the loss from there to b.
"""

from typing import NamedTuple

import numpy as np

from pwaopt.numerics.arrays import Floats, Ints
from pwaopt.numerics.compilation import inner, kernel
from pwaopt.numerics.dense import copy
from pwaopt.numerics.givens import add_row, merge
from pwaopt.oracles.regression.subproblems.groups import Groups


class Ladder(NamedTuple):
    """A binary tree in heap order. A leaf spans `leaf` groups; a node holds its rows' factor."""

    groups: Groups
    factors: Floats
    leaf: int


@kernel
def build(ladder: Ladder) -> None:
    factors, leaves = ladder.factors, len(ladder.factors) // 2
    row = np.empty(factors.shape[2])
    for node in range(2 * leaves - 1, 0, -1):
        if node >= leaves:
            start = (node - leaves) * ladder.leaf
            for group in range(start, min(start + ladder.leaf, len(ladder.groups.counts))):
                add_group(factors[node], ladder.groups, group, row)
        else:
            copy(factors[2 * node], factors[node])
            merge(factors[node], factors[2 * node + 1], row)


@kernel
def span_losses(blocks: Floats, losses: Floats) -> None:
    """losses[a, b] is the loss of one piece on blocks a to b − 1."""
    factor, row = np.empty(blocks.shape[1:]), np.empty(blocks.shape[2])
    for a in range(len(blocks)):
        factor.fill(0.0)
        for b in range(a, len(blocks)):
            merge(factor, blocks[b], row)
            losses[a, b + 1] = factor[-1, 0]


@kernel
def summarise(ladder: Ladder, before: Floats, lows: Floats) -> None:
    """lows[node] is the least, over cuts a in the node, of before[a] + loss(a, the node's end)."""
    total, leaves = len(ladder.groups.counts), len(lows) // 2
    factor, row = np.empty(ladder.factors.shape[1:]), np.empty(ladder.factors.shape[2])
    level, span = leaves, ladder.leaf
    while level:
        for node in range(level, 2 * level):
            start = (node - level) * span
            end, lows[node] = min(start + span, total), np.inf
            while start < end and before[start] == np.inf:
                start += 1
            factor.fill(0.0)
            for cut in range(end - 1, start - 1, -1):
                add_group(factor, ladder.groups, cut, row)
                lows[node] = min(lows[node], before[cut] + factor[-1, 0])
        level, span = level // 2, 2 * span


@kernel
def extend(
    ladder: Ladder,
    before: Floats,
    lows: Floats,
    ends: Ints,
    latest: Ints,
    ceilings: Floats,
    after: Floats,
    cuts: Ints,
) -> int:
    """Add one segment: fill `after` and `cuts` at each of `ends`, and return a count of work.

    For ends[e], the segment starts at `latest[e]` or sooner, and only values below `ceilings[e]`
    are of interest.
    """
    groups, factors, leaves = ladder.groups, ladder.factors, len(lows) // 2
    passed, kept = np.empty(factors.shape[1:]), np.empty(factors.shape[1:])
    row, stack = np.empty(factors.shape[2]), np.empty((130, 3), np.int64)
    work, cut = 0, -1
    for e in range(len(ends)):
        end, best = ends[e], ceilings[e]
        # The cut that was best for the previous end is usually best again.
        if cut >= 0 and ends[e - 1] == end - 1:
            add_group(kept, groups, end - 1, row)
            best = min(best, before[cut] + kept[-1, 0])
        cut = cut if best < ceilings[e] else -1
        passed.fill(0.0)
        stack[0, 0], stack[0, 1], stack[0, 2], size = 1, 0, leaves * ladder.leaf, 1
        while size:
            size -= 1
            node, start, stop = stack[size, 0], stack[size, 1], stack[size, 2]
            if start >= end:
                continue
            work += 1
            if stop <= end and (start > latest[e] or lows[node] + passed[-1, 0] >= best):
                merge(passed, factors[node], row)
            elif node >= leaves:
                for a in range(min(stop, end) - 1, start - 1, -1):
                    add_group(passed, groups, a, row)
                    if a <= latest[e] and before[a] + passed[-1, 0] < best:
                        best, cut = before[a] + passed[-1, 0], a
                        copy(passed, kept)
                work += ladder.leaf // 2
            else:
                middle = (start + stop) // 2
                stack[size, 0], stack[size, 2] = 2 * node, middle
                stack[size + 1, 0], stack[size + 1, 1], stack[size + 1, 2] = (
                    2 * node + 1,
                    middle,
                    stop,
                )
                size += 2
        if cut >= 0:
            after[end], cuts[end] = best, cut
    return work


@inner
def add_group(factor: Floats, groups: Groups, group: int, row: Floats) -> None:
    for r in range(groups.first[group], groups.first[group + 1]):
        add_row(factor, groups.table, r, groups.weights[r], row, r >= 0)
