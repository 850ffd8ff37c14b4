"""A linear cost over boundary vectors of max-norm 1, by branching on the faces of the cube."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pwaopt.core.partition import matches
from pwaopt.numerics.arrays import Bools, Floats
from pwaopt.numerics.deadline import until_deadline
from pwaopt.numerics.simplex import minimise

# Costs are scaled to lie in [-1, 1], so a bound above this proves a program infeasible.
_IMPOSSIBLE = 1.0 + 1e-6
# A face on which no winner can lead by this much holds only ties.
_NO_ROOM = 1e-9


class WeightConstraints(NamedTuple):
    """Weights w in `box` with rows @ w ≥ floors, and above them where `strict`."""

    rows: Floats
    floors: Floats
    strict: Bools
    box: Floats

    def admits(self, weights: Floats, tolerance: float = 0.0) -> bool:
        """Whether the weights are feasible, strictness aside."""
        inside = ((self.box[0] <= weights) & (weights <= self.box[1])).all()
        return bool(inside and (self.rows @ weights >= self.floors - tolerance).all())

    def widest(self, chosen: Bools | None = None) -> tuple[float, Floats]:
        """An upper bound on the room above the floors, and weights that have the most."""
        wanted = np.ones(len(self.rows)) if chosen is None else chosen.astype(float)
        box = np.column_stack([self.box, [-2 * self.box.size - self.floors.max(initial=0), 1]])
        cost = -np.eye(box.shape[1])[-1]
        bound, vertex = minimise(np.column_stack([self.rows, -wanted]), self.floors, cost, box)
        return -bound, vertex[:-1]


class FaceSearch:
    """Branch and bound over the face of the cube that each boundary vector lies on.

    A vector has max-norm 1 exactly if it lies on a face, so the linear program over the whole cube
    is a lower bound, and fixing one entry at ±1 in every way loses no solution.

    The best vertex usually ties some rows. It is a limit of true solutions only if its faces also
    hold a strict point, so that is checked once every vector has a face.
    """

    def __init__(self, separation: float) -> None:
        self.separation = separation
        self.programs = 0

    def minimise(
        self, root: WeightConstraints, cost: Floats, effort: int
    ) -> tuple[float, Floats | None]:
        """A lower bound, and the best weights found in about `effort` linear programs."""
        scale = abs(cost).sum() or 1.0
        costs = cost.ravel() / scale
        best, weights, least = _IMPOSSIBLE, None, math.inf

        def solved(
            node: WeightConstraints, above: float, vertex: Floats
        ) -> tuple[float, Floats, WeightConstraints]:
            if node.admits(vertex):
                return above, vertex, node
            self.programs += 1
            bound, vertex = minimise(node.rows, node.floors, costs, node.box, 2.0)
            return max(bound, above), vertex, node

        stack = [solved(root, -abs(costs).sum(), np.where(costs < 0, 1.0, -1.0))]
        last = self.programs + effort
        while stack and self.programs < last:
            bound, vertex, node = stack.pop()
            if bound < best - 1e-8 and node.admits(vertex, 1e-9):
                if children := list(self._children(node, vertex.reshape(cost.shape))):
                    stack += sorted(
                        (solved(child, bound, vertex) for child in until_deadline(children)),
                        key=lambda entry: -entry[0],
                    )
                    continue
                if (inside := self._moved_inside(node, vertex)) is None:
                    continue
                best, weights = float(costs @ vertex), inside
            if bound <= _IMPOSSIBLE:
                least = min(least, bound)
        return scale * min([least, *(bound for bound, _, _ in stack)]), weights

    def _moved_inside(self, node: WeightConstraints, vertex: Floats) -> Floats | None:
        """The vertex, moved slightly off the rows that it ties. None if it cannot be."""
        if (node.rows @ vertex > _NO_ROOM).all():
            return vertex
        self.programs += 1
        room, inside = node.widest(node.strict)
        if room <= _NO_ROOM:
            return None
        # A tie that the lower mode wins is allowed, but rounding could turn it.
        if (clear := node.widest(node.floors == 0))[0] > _NO_ROOM:
            room, inside = clear
        return vertex + max(1e-8, 1e-12 / room) * (inside - vertex)

    def _children(self, node: WeightConstraints, weights: Floats) -> Iterator[WeightConstraints]:
        """The ways to be separated that `weights` misses, or else the faces of one vector."""
        count, terms = weights.shape
        for k, l in matches(count) if self.separation else ():
            if abs(weights[k, :-1] - weights[l, :-1]).max(initial=0) < self.separation - 1e-9:
                unit = np.eye(weights.size).reshape(count, terms, -1)
                differences = unit[k, :-1] - unit[l, :-1]
                floors = np.append(node.floors, self.separation)
                strict = np.append(node.strict, False)
                for row in (*differences, *-differences):
                    yield WeightConstraints(np.vstack([node.rows, row]), floors, strict, node.box)
                return
        has_face = (node.box[0] == node.box[1]).reshape(count, terms).any(axis=1)
        for k in np.flatnonzero(~has_face)[:1]:
            for entry in range(k * terms, (k + 1) * terms):
                for end in (-1.0, 1.0):
                    box = node.box.copy()
                    box[:, entry] = end
                    yield node._replace(box=box)
