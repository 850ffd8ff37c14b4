"""Boundaries that make given choices, under a margin, unit norms, separation or a perturbation."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pwaopt.core.arrays import Floats, Ints
from pwaopt.core.design import Design
from pwaopt.core.partition import Partition, matches
from pwaopt.core.perturbations import Linear
from pwaopt.core.spaces import BoundarySpace
from pwaopt.oracles.regression.choices import choices_of
from pwaopt.oracles.regression.simplex import minimise

# A returned boundary stays this far from the rows, relative to their size.
_CLEARANCE = 1e-10


class _Program(NamedTuple):
    rows: Floats
    floors: Floats
    box: Floats


class Boundaries:
    """Each method takes design rows and a choice for each, numbered as in `Choices`."""

    def __init__(self, design: Design) -> None:
        self.design, self.problem = design, design.problem
        self.space = BoundarySpace.of(design)
        self.choices = choices_of(self.problem)
        self.cost = np.zeros((self.choices.scores.shape[1], len(self.space.upper)))
        if isinstance(self.problem.perturbation, Linear):
            self.cost = self.problem.perturbation.boundaries
        self.programs = 0

    def bound(self, rows: Ints, chosen: Ints, effort: int) -> float:
        """A lower bound on the perturbation's boundary term; infinite if no boundaries fit."""
        if self.problem.unit_boundaries:
            return self._on_sphere(rows, chosen, 0.0, effort)[0]
        return math.inf if self._widest(rows, chosen)[0] < -1e-9 else 0.0

    def partition(self, rows: Ints, chosen: Ints) -> Partition | None:
        """The best boundaries that were found. `evaluate` has the last word on them."""
        if self.problem.unit_boundaries:
            weights = self._on_sphere(rows, chosen, _CLEARANCE, 3000)[1]
        else:
            weights = self._widest(rows, chosen)[1]
        return None if weights is None else self.design.partition(weights @ self.space.basis.T)

    def room(self, rows: Ints, chosen: Ints) -> float:
        """How far beyond the margin boundaries can stay from these rows."""
        return self._widest(rows, chosen)[0]

    def _program(self, rows: Ints, chosen: Ints, clearance: float) -> _Program:
        place, match = np.nonzero(self.choices.signs[chosen])
        mixes = self.choices.signs[chosen[place], match, None] * self.choices.scores[match]
        points = self.space.rows[rows[place]]
        sizes = abs(points).max(axis=1)
        matrix = mixes[:, :, None] * (points / sizes[:, None])[:, None, :]
        floors = np.maximum(self.space.margins[rows[place]] / sizes, clearance)
        upper = np.tile(self.space.upper, len(self.cost))
        return _Program(matrix.reshape(len(place), len(upper)), floors, np.array([-upper, upper]))

    def _widest(self, rows: Ints, chosen: Ints) -> tuple[float, Floats]:
        """An upper bound on the room beyond the margin, and weights that have the most."""
        matrix, floors, box = self._program(rows, chosen, 0.0)
        matrix = np.column_stack([matrix, -np.ones(len(matrix))])
        box = np.column_stack([box, [-1 - floors.max(initial=0), 1]])
        bound, vertex = minimise(matrix, floors, -np.eye(box.shape[1])[-1], box)
        self.programs += 1
        return -bound, vertex[:-1].reshape(self.cost.shape)

    def _on_sphere(
        self, rows: Ints, chosen: Ints, clearance: float, effort: int
    ) -> tuple[float, Floats | None]:
        program = self._program(rows, chosen, clearance)
        if self.problem.partition == "argmax":
            return self._branch(program, self.cost, effort)
        total, vectors = 0.0, []
        for match, own in enumerate(np.arange(self.cost.size).reshape(self.cost.shape)):
            used = program.rows[:, own].any(axis=1)
            part = _Program(
                program.rows[used][:, own], program.floors[used], program.box[:, own].copy()
            )
            bound, vector = self._branch(part, self.cost[match : match + 1], effort)
            total += bound
            vectors += [] if vector is None else [vector]
        found = len(vectors) == len(self.cost)
        return total, np.array(vectors).reshape(self.cost.shape) if found else None

    def _branch(self, root: _Program, cost: Floats, effort: int) -> tuple[float, Floats | None]:
        """Branch and bound over the faces of the sphere and the ways to be separated."""
        scale = abs(cost).sum() or 1.0
        costs = cost.ravel() / scale
        best, weights, least = 1.0 + 1e-6, None, math.inf

        def solved(program: _Program) -> tuple[float, Floats, _Program]:
            self.programs += 1
            return *minimise(program.rows, program.floors, costs, program.box, 2.0), program

        stack, last = [solved(root)], self.programs + effort
        while stack and self.programs < last:
            bound, vertex, program = stack.pop()
            feasible = (program.rows @ vertex >= program.floors - 1e-12).all()
            children = []
            if feasible and bound < best - 1e-8:
                children = list(self._repairs(program, vertex.reshape(cost.shape)))
                if not children:
                    best, weights = float(costs @ vertex), vertex.reshape(cost.shape)
            if not children and bound <= 1.0 + 1e-6:
                least = min(least, bound)
            stack += sorted(map(solved, children), key=lambda child: -child[0])
        return scale * min([least, *(bound for bound, _, _ in stack)]), weights

    def _repairs(self, program: _Program, weights: Floats) -> Iterator[_Program]:
        """The ways to meet the first condition that `weights` breaks."""
        count, terms = weights.shape
        unit = np.eye(weights.size).reshape(count, terms, -1)
        apart = self.problem.separation or 0.0
        for k, l in matches(count) if apart else ():
            if abs(weights[k, :-1] - weights[l, :-1]).max(initial=0) < apart - 1e-9:
                differences = unit[k, :-1] - unit[l, :-1]
                for row in (*differences, *-differences):
                    rows = np.vstack([program.rows, row])
                    yield _Program(rows, np.append(program.floors, apart), program.box)
                return
        for k in np.flatnonzero(abs(weights).max(axis=1) < 1 - 1e-9)[:1]:
            for entry in range(k * terms, (k + 1) * terms):
                for end in (-1.0, 1.0):
                    box = program.box.copy()
                    box[:, entry] = end
                    yield program._replace(box=box)
