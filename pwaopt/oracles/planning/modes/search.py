"""Branch on modes, in the order of time. This suits few scenarios, and small boxes of plans.

A node's bound is the convex program of the steps that it has decided, plus a bound on the rest.
"""

import heapq
import math
from collections.abc import Callable
from itertools import count
from typing import Any, NamedTuple, Protocol

import numpy as np

from pwaopt.numerics.arrays import Floats, Ints
from pwaopt.oracles.planning.modes.polish import Polisher
from pwaopt.oracles.planning.modes.relaxation import ConvexProgram, Optimum, Relaxation
from pwaopt.oracles.run import Run


class Tails(NamedTuple):
    """From any state x that can precede step h, the rest costs at least bounds[h] + prices[h]·x."""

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


def search_paths(
    relaxation: Relaxation,
    goal: Goal,
    run: Run[Floats],
    budget: float,
    tails: Floats | None = None,
    on_bound: Callable[[float], None] | None = None,
) -> tuple[float, bool]:
    """A bound over the relaxation's box, and whether the search ended within `budget` of work.

    `tails[h]` is at most the cost of the steps from h on, less what the relaxation's prices charge.
    """
    heap: list[_ModeNode] = []
    order, deadline = count(), run.work + budget
    settled = math.inf
    # Once one sequence has turned out to live on boundaries only, more are likely.
    checks_interior = False

    def visit(modes: Ints, floor: float) -> _ModeNode | None:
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
        bound = max(optimum.bound + rest, floor)
        if bound < goal.cutoff:
            if program.branch_at is not None:
                is_empty = checks_interior and relaxation.has_no_interior(program)
                return None if is_empty else _ModeNode(bound, next(order), program)
            if not goal.accept(program, optimum):
                checks_interior = True
                return None
            exact = relaxation.solve(program, goal.precision / 100, finish=True)
            bound = max(bound, exact.bound)
        settled = min(settled, bound)
        return None

    node = visit(relaxation.undecided(), -math.inf)
    while node is not None or heap:
        if node is None:
            node = heapq.heappop(heap)
            if on_bound is not None:
                on_bound(min(settled, node.bound))
        bound, _, program = node
        if bound >= goal.cutoff:
            settled, node = min(settled, bound), None
            continue
        if run.work > deadline or run.exhausted():
            return min(settled, bound, heap[0].bound if heap else math.inf), False
        children = []
        for mode in program.choices:
            program.modes[program.branch_at] = mode
            if (child := visit(program.modes, bound)) is not None:
                # A waiting node needs its modes, not its rows.
                children.append(child._replace(program=child.program._replace(**_NO_ROWS)))
        # Follow the best child down at once: leaves are where better plans come from.
        children.sort()
        node = children[0] if children else None
        for child in children[1:]:
            heapq.heappush(heap, child)
    return settled, True


_NO_ROWS: dict[str, Any] = dict.fromkeys(("slopes", "offsets", "rounding", "kinds"), np.empty(0))
