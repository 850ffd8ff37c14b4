"""The compiled loop of the branch and bound. It pauses to hand nodes and leaves to Python.

Each pass goes depth first through the nodes whose bound is below a threshold. The tree remembers
the nodes that are left, so raising the threshold raises the proven bound and repeats little.
"""

from typing import NamedTuple

import numpy as np

from pwaopt.numerics.arrays import Floats, Ints
from pwaopt.numerics.compilation import inner, kernel
from pwaopt.oracles.regression.geometric.branching import pick_group
from pwaopt.oracles.regression.geometric.node import (
    CHOICE,
    CURSOR,
    FRESH,
    GROUP,
    LABELS,
    NODE,
    OPEN,
    Path,
    Scratch,
    Separation,
    descend,
    lowest_bit,
    separable,
    sizes_reachable,
)
from pwaopt.oracles.regression.subproblems.choices import Choices
from pwaopt.oracles.regression.subproblems.groups import Groups

# Why `advance` returned.
PASS_DONE, OUT_OF_WORK, AT_NODE, AT_LEAF = range(4)
# Entries of `Tree.counters`.
DEPTH, TOP, NODES, EXPAND = range(4)
# Columns of `Tree.links`: the choice that made a node, its children, and the group they split on.
MADE_BY, CHILD, CHILDREN, SPLIT = range(4)


class Tree(NamedTuple):
    bounds: Floats
    links: Ints
    counters: Ints
    prices: Floats


class Rules(NamedTuple):
    """`squared`: the settled rows' squared loss is a bound. `pause`: Python bounds each node."""

    squared: bool
    pause: bool
    interchangeable: bool
    min_rows: int


@kernel
def advance(
    tree: Tree,
    path: Path,
    program: Separation,
    groups: Groups,
    choices: Choices,
    scratch: Scratch,
    rules: Rules,
    threshold: float,
    cutoff: float,
    until: int,
) -> int:
    """Go on until the pass ends, Python is needed, or the count of work reaches `until`."""
    bounds, links, counters, marks = tree.bounds, tree.links, tree.counters, path.marks
    while True:
        depth = counters[DEPTH]
        node = marks[depth, NODE]
        if counters[EXPAND]:
            counters[EXPAND] = 0
            if bounds[node] < cutoff:
                _expand(tree, path, groups, choices, scratch, rules, depth)
        if path.trail[-1, 1] >= until:
            return OUT_OF_WORK
        first, count = links[node, CHILD], links[node, CHILDREN]
        if marks[depth, CURSOR] == count:
            least = np.inf if count else bounds[node]
            for child in range(first, first + count):
                least = min(least, bounds[child])
            bounds[node] = max(bounds[node], least)
            crowded = counters[TOP] + len(marks) * len(choices.closes) > len(bounds)
            if depth == 0:
                marks[0, CURSOR] = 0
                return PASS_DONE
            if marks[depth, FRESH] and (least >= cutoff or crowded):
                counters[TOP], links[node, CHILDREN] = first, 0
            counters[DEPTH] -= 1
            continue

        child = first + marks[depth, CURSOR]
        marks[depth, CURSOR] += 1
        if bounds[child] >= min(threshold, cutoff):
            continue
        depth += 1
        marks[depth, GROUP], marks[depth, CHOICE] = links[node, SPLIT], links[child, MADE_BY]
        marks[depth, NODE], marks[depth, CURSOR], marks[depth, FRESH] = child, 0, 0
        counters[NODES] += 1
        loss = descend(path, groups, choices, scratch, depth, cutoff if rules.squared else np.inf)
        if rules.squared or loss == np.inf:
            bounds[child] = max(bounds[child], loss)
        if bounds[child] >= cutoff:
            continue
        is_new = links[child, CHILDREN] == 0
        if not (
            sizes_reachable(path, groups, choices, depth, rules.min_rows)
            and separable(path, choices, program, depth, is_new)
        ):
            bounds[child] = np.inf
            continue
        counters[DEPTH], counters[EXPAND] = depth, is_new
        if marks[depth, OPEN] == 0 or depth + 1 == len(marks):
            counters[EXPAND] = 0
            return AT_LEAF
        if is_new and rules.pause:
            return AT_NODE


@inner
def _expand(
    tree: Tree,
    path: Path,
    groups: Groups,
    choices: Choices,
    scratch: Scratch,
    rules: Rules,
    depth: int,
) -> None:
    """Give the present node a child for each choice open to one row, cheapest first."""
    bounds, links, prices, node = tree.bounds, tree.links, tree.prices, path.marks[depth, NODE]
    group = pick_group(path, groups, choices, depth, scratch.row, prices)
    options = path.states[group]
    is_tournament = len(choices.modes) > 0
    if is_tournament:
        options = _telling_match(choices, options)
    elif rules.interchangeable:
        options &= (2 << path.marks[depth, LABELS]) - 1
    loss = groups.floor
    for k in range(len(prices)):
        loss += path.factors[depth, k, -1, 0]
    first = end = tree.counters[TOP]
    while options:
        choice = lowest_bit(options)
        options &= options - 1
        modes = (
            choices.modes[path.states[group] & ~choices.closes[choice]]
            if is_tournament
            else 1 << choice
        )
        price = np.inf
        for k in range(len(prices)):
            price = min(price, prices[k]) if modes >> k & 1 else price
        place = end
        while place > first and bounds[place - 1] > price:
            bounds[place], links[place, MADE_BY] = bounds[place - 1], links[place - 1, MADE_BY]
            place -= 1
        bounds[place], links[place, MADE_BY] = price, choice
        end += 1
    for child in range(first, end):
        bounds[child] = max(bounds[node], loss + bounds[child]) if rules.squared else bounds[node]
        links[child, CHILDREN] = 0
    links[node, CHILD], links[node, CHILDREN], links[node, SPLIT] = first, end - first, group
    tree.counters[TOP], path.marks[depth, FRESH] = end, 1


@inner
def _telling_match(choices: Choices, state: int) -> int:
    """Both sides of the open match that leaves the row the fewest modes."""
    fewest, both_sides = 1 << 30, 0
    for match in range(len(choices.needs)):
        low, high = choices.needs[match, 0], choices.needs[match, 1]
        if state & low and state & high:
            left, right, count = choices.modes[state & ~low], choices.modes[state & ~high], 0
            for k in range(8):
                count += (left >> k & 1) + (right >> k & 1)
            if count < fewest:
                fewest, both_sides = count, low | high
    return both_sides
