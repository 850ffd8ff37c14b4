"""Dynamic programming over the cuts of one column.

Rows with the same value of the column form a group. Let loss(a, b) be the least squared loss of one
piece on groups a to b − 1, and best[k][b] that of the first b groups in k segments. Then

    best[k + 1][b] = min over a of  best[k][a] + loss(a, b).

All bounds here rest on one fact: loss(a, b) ≥ loss(a, m) + loss(m, b) for a ≤ m ≤ b, because two
pieces can do whatever one can. A segment's factor starts as `prior`, the penalties on its slopes.
The fact still holds if only the second part pays them, so the tree's own factors leave them out.
"""

from typing import NamedTuple

import numpy as np

from pwaopt.numerics.arrays import Floats, Ints
from pwaopt.numerics.compilation import inner, kernel
from pwaopt.numerics.dense import copy
from pwaopt.numerics.givens import RSS, add_row, merge
from pwaopt.oracles.regression.subproblems.groups import Groups

# The columns of the stack of nodes to visit. It holds one node for each level of the tree.
_NODE, _START, _STOP = range(3)
_MOST_PENDING = 130


class SegmentTree(NamedTuple):
    """A binary tree over the groups, in which each node holds the Givens factor of its rows.

    Node 1 is the root, node i has the children 2i and 2i + 1, and a leaf spans `leaf_size` groups.
    """

    groups: Groups
    factors: Floats
    leaf_size: int


@kernel
def build(tree: SegmentTree) -> None:
    """Fill in the factors: a leaf's from its rows, and any other by merging its children's."""
    factors, leaves = tree.factors, len(tree.factors) // 2
    row = np.empty(factors.shape[2])
    for node in range(2 * leaves - 1, 0, -1):
        if node >= leaves:
            start = (node - leaves) * tree.leaf_size
            for group in range(start, min(start + tree.leaf_size, len(tree.groups.counts))):
                _add_group(factors[node], tree.groups, group, row)
        else:
            copy(factors[2 * node], factors[node])
            merge(factors[node], factors[2 * node + 1], row)


@kernel
def span_losses(blocks: Floats, prior: Floats, losses: Floats) -> None:
    """losses[a, b] is the loss of one piece on blocks a to b − 1."""
    factor, row = np.empty(blocks.shape[1:]), np.empty(blocks.shape[2])
    for a in range(len(blocks)):
        copy(prior, factor)
        for b in range(a, len(blocks)):
            merge(factor, blocks[b], row)
            losses[a, b + 1] = factor[RSS]


@kernel
def bound_nodes(tree: SegmentTree, before: Floats, node_bounds: Floats) -> None:
    """For a node that ends at m, find the least of before[a] + loss(a, m) over its cuts a.

    For any b ≥ m, that value plus loss(m, b) is a lower bound on before[a] + loss(a, b) at all of
    those cuts, since loss(a, b) ≥ loss(a, m) + loss(m, b).
    """
    total, leaves = len(tree.groups.counts), len(node_bounds) // 2
    factor, row = np.empty(tree.factors.shape[1:]), np.empty(tree.factors.shape[2])
    level, span = leaves, tree.leaf_size
    while level:
        for node in range(level, 2 * level):
            start = (node - level) * span
            end, node_bounds[node] = min(start + span, total), np.inf
            while start < end and before[start] == np.inf:
                start += 1
            factor.fill(0.0)
            for cut in range(end - 1, start - 1, -1):
                _add_group(factor, tree.groups, cut, row)
                node_bounds[node] = min(node_bounds[node], before[cut] + factor[RSS])
        level, span = level // 2, 2 * span


@kernel
def extend(
    tree: SegmentTree,
    prior: Floats,
    before: Floats,
    node_bounds: Floats,
    ends: Ints,
    latest: Ints,
    ceilings: Floats,
    after: Floats,
    cuts: Ints,
) -> int:
    """Add one segment: after[b] is the least of before[a] + loss(a, b), and cuts[b] is that a.

    This is done for each b = ends[e], with a ≤ latest[e], and only if the value is below
    ceilings[e]. The tree is searched from right to left, while `suffix` gathers the groups from the
    present node's end m up to b. A node is skipped if node_bounds[node] + loss(m, b) cannot beat
    the best so far; see `bound_nodes`. Returns a count of work.
    """
    groups, factors, leaves = tree.groups, tree.factors, len(node_bounds) // 2
    suffix, last_segment = np.empty(factors.shape[1:]), np.empty(factors.shape[1:])
    row, stack = np.empty(factors.shape[2]), np.empty((_MOST_PENDING, 3), np.int64)
    work, cut = 0, -1
    for e in range(len(ends)):
        end, best = ends[e], ceilings[e]
        # The cut that was best for the previous end is usually best again.
        if cut >= 0 and ends[e - 1] == end - 1:
            _add_group(last_segment, groups, end - 1, row)
            best = min(best, before[cut] + last_segment[RSS])
        cut = cut if best < ceilings[e] else -1
        copy(prior, suffix)
        size = _push(stack, 0, 1, 0, leaves * tree.leaf_size)
        while size:
            size -= 1
            node, start, stop = stack[size, _NODE], stack[size, _START], stack[size, _STOP]
            if start >= end:
                continue
            work += 1
            if stop <= end and (start > latest[e] or node_bounds[node] + suffix[RSS] >= best):
                merge(suffix, factors[node], row)
            elif node >= leaves:
                for a in range(min(stop, end) - 1, start - 1, -1):
                    _add_group(suffix, groups, a, row)
                    if a <= latest[e] and before[a] + suffix[RSS] < best:
                        best, cut = before[a] + suffix[RSS], a
                        copy(suffix, last_segment)
                work += tree.leaf_size // 2
            else:
                middle = (start + stop) // 2
                size = _push(stack, size, 2 * node, start, middle)
                size = _push(stack, size, 2 * node + 1, middle, stop)
        if cut >= 0:
            after[end], cuts[end] = best, cut
    return work


@inner
def _push(stack: Ints, size: int, node: int, start: int, stop: int) -> int:
    stack[size, _NODE], stack[size, _START], stack[size, _STOP] = node, start, stop
    return size + 1


@inner
def _add_group(factor: Floats, groups: Groups, group: int, row: Floats) -> None:
    for r in range(groups.first[group], groups.first[group + 1]):
        add_row(factor, groups.table, r, groups.weights[r], row, True)
