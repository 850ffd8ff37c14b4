"""Branch on modes, in the order of time. This suits few scenarios, and small boxes of plans.

A node's bound is the convex program of the steps that it has decided, plus a bound on the rest.
Integer inputs are branched on in the same order, by cutting the box of plans.
"""

import heapq
import math
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any, NamedTuple, Protocol

import numpy as np

from pwaopt.numerics.arrays import Floats, Ints
from pwaopt.oracles.planning.modes.polish import Polisher
from pwaopt.oracles.planning.modes.relaxation import ConvexProgram, Optimum, Relaxation
from pwaopt.oracles.run import Run

# A node's plan is rough, so an integer input this near to a whole number may really be at it.
_FRACTIONAL = 0.05


class Tails(NamedTuple):
    """From all states x that can precede step h, the rest costs bounds[h] + prices[h]·x or more."""

    bounds: Floats
    prices: Floats


class Goal(Protocol):
    """What a search is for."""

    @property
    def cutoff(self) -> float:
        """Nodes whose bound reaches this are left."""

    @property
    def precision(self) -> float:
        """How exact a bound need be."""

    def accept(self, program: ConvexProgram, optimum: Optimum) -> bool:
        """Take a full sequence of modes. False if no plan follows it after all."""


class BestPlan:
    """The goal of finding and proving the best plan."""

    def __init__(self, polisher: Polisher) -> None:
        self._polisher, self._run = polisher, polisher.run
        self._finest = polisher.precision(polisher.problem.idle, 0.0)

    @property
    def cutoff(self) -> float:
        return self._run.cutoff

    @property
    def precision(self) -> float:
        return max(0.02 * self._run.tolerance, self._finest)

    def accept(self, program: ConvexProgram, optimum: Optimum) -> bool:
        return self._polisher.settle(program.modes, optimum.plan)


class BestBound:
    """The goal of a bound alone, to within a share `slack` of it."""

    def __init__(self, cutoff: float, precision: float, slack: float) -> None:
        self.cutoff, self.precision, self._slack = cutoff, precision, slack

    def accept(self, program: ConvexProgram, optimum: Optimum) -> bool:
        self.cutoff = min(self.cutoff, (1 - self._slack) * optimum.bound - self.precision)
        return True


class _ModeNode(NamedTuple):
    bound: float
    order: int
    program: ConvexProgram
    box: tuple[Floats, Floats] | None = None
    cut: tuple[tuple[int, ...], float] | None = None


def _integer_cut(
    relaxation: Relaxation, program: ConvexProgram, plan: Floats, off: float
) -> tuple[tuple[int, ...], float] | None:
    """An integer input of the decided steps that is more than `off` from a whole number, and the
    value after which to cut it. It is the furthest off in the earliest step that has one."""
    tables = relaxation.tables
    misses = np.where(tables.integer & (tables.low < tables.high), np.abs(plan - plan.round()), -1)
    steps = np.flatnonzero((misses > off).any(axis=1))
    if not len(steps) or (program.branch_at is not None and steps[0] >= program.branch_at[1]):
        return None
    at = int(steps[0]), int(misses[steps[0]].argmax())
    return at, min(math.floor(plan[at]), tables.high[at] - 1)


def search_paths(
    relaxation: Relaxation,
    goal: Goal,
    run: Run[Floats],
    budget: float,
    tails: Floats | None = None,
    on_bound: Callable[[float], None] | None = None,
    *,
    dives: bool = True,
    start: Ints | None = None,
) -> tuple[float, bool]:
    """A bound over the relaxation's box, and whether the search ended within `budget` of work.

    `tails[h]` is at most the cost of the steps from h on, less what the relaxation's prices charge.
    Without `dives` the search is best first, which raises the bound soonest but finds no plans.
    It covers only the plans that follow the modes decided in `start`.
    """
    heap: list[_ModeNode] = []
    order, deadline = count(), run.work + budget
    settled = math.inf
    # Once one sequence has turned out to live on boundaries only, more are likely.
    checks_interior = False

    def visit(relaxation: Relaxation, modes: Ints, floor: float) -> _ModeNode | None:
        nonlocal settled, checks_interior
        run.nodes += 1
        if (program := relaxation.program(modes)) is None:
            return None
        rest = (
            0.0
            if tails is None or program.branch_at is None
            else float(tails[program.branch_at[1]])
        )
        optimum = relaxation.solve(program, goal.precision, goal.cutoff - rest)
        if optimum.bound == math.inf:
            return None
        bound = max(optimum.bound + rest, floor)
        if bound < goal.cutoff:
            box = cut = None
            if relaxation.has_integers:
                box = relaxation.tables.low, relaxation.tables.high
                cut = _integer_cut(relaxation, program, optimum.plan, _FRACTIONAL)
            if program.branch_at is not None or cut is not None:
                is_empty = checks_interior and relaxation.has_no_interior(program)
                return None if is_empty else _ModeNode(bound, next(order), program, box, cut)
            if box is not None:
                cut = _integer_cut(relaxation, program, optimum.plan, -0.5)
            if not goal.accept(program, optimum) and cut is None:
                checks_interior = True
                return None
            exact = relaxation.solve(program, goal.precision / 100, finish=True)
            bound = max(bound, exact.bound)
            # The rounded plan fell short of the bound, so other whole numbers may do better.
            if cut is not None and bound < goal.cutoff:
                cut = _integer_cut(relaxation, program, exact.plan, 1e-6) or cut
                return _ModeNode(bound, next(order), program, box, cut)
        settled = min(settled, bound)
        return None

    def branches(node: _ModeNode) -> Iterator[tuple[Relaxation, Ints]]:
        modes = node.program.modes
        if node.box is None or node.cut is None:
            inside = relaxation if node.box is None else relaxation.within(*node.box)
            for mode in node.program.choices:
                modes[node.program.branch_at] = mode
                yield inside, modes
            return
        (low, high), (at, value) = node.box, node.cut
        above, below = low.copy(), high.copy()
        below[at], above[at] = value, value + 1
        yield relaxation.within(low, below), modes
        yield relaxation.within(above, high), modes

    node = visit(relaxation, relaxation.undecided() if start is None else start, -math.inf)
    while node is not None or heap:
        if node is None:
            node = heapq.heappop(heap)
            if on_bound is not None:
                on_bound(min(settled, node.bound))
        bound = node.bound
        if bound >= goal.cutoff:
            settled, node = min(settled, bound), None
            continue
        if run.work > deadline or run.exhausted():
            return min(settled, bound, heap[0].bound if heap else math.inf), False
        children = []
        for inside, modes in branches(node):
            if (child := visit(inside, modes, bound)) is not None:
                # A waiting node needs its modes, not its rows.
                children.append(child._replace(program=child.program._replace(**_NO_ROWS)))
        # Follow the best child down at once: leaves are where better plans come from.
        children.sort()
        node = children.pop(0) if children and dives else None
        for child in children:
            heapq.heappush(heap, child)
    return settled, True


_NO_ROWS: dict[str, Any] = dict.fromkeys(("slopes", "offsets", "rounding", "kinds"), np.empty(0))
