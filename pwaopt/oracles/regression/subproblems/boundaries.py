"""Boundaries that make given choices, under a margin, unit norms, separation or a perturbation."""

import math

import numpy as np

from pwaopt.core.partition import Partition
from pwaopt.core.perturbations import Linear
from pwaopt.core.regression.design import Design
from pwaopt.core.regression.spaces import BoundarySpace
from pwaopt.numerics.arrays import Floats, Ints
from pwaopt.oracles.regression.subproblems.choices import choices_of
from pwaopt.oracles.regression.subproblems.unit_norm import FaceSearch, WeightConstraints


class Boundaries:
    """Each method takes design rows and a choice for each, numbered as in `Choices`."""

    def __init__(self, design: Design) -> None:
        self.design, self.problem = design, design.problem
        self.space = BoundarySpace.of(design)
        self.choices = choices_of(self.problem)
        self.cost = np.zeros((self.choices.scores.shape[1], len(self.space.upper)))
        if isinstance(self.problem.perturbation, Linear):
            self.cost = self.problem.perturbation.boundaries
        self.faces = FaceSearch(self.problem.separation or 0.0)
        self._recent: dict[int, tuple[bytes | None, float, Floats | None]] = {}

    def bound(self, rows: Ints, chosen: Ints, effort: int) -> float:
        """A lower bound on the perturbation's boundary term; infinite if no boundaries fit."""
        if not self.problem.unit_boundaries:
            return math.inf if self.room(rows, chosen) < -1e-9 else 0.0
        constraints, path = self._constraints(rows, chosen), np.column_stack([rows, chosen])
        # One more choice changes nothing if the best weights so far already make it.
        earlier, bound, weights = self._recent.get(len(rows) - 1, (None, 0.0, None))
        if (
            earlier != path[:-1].tobytes()
            or weights is None
            or weights.size != constraints.rows.shape[1]
            or not (constraints.rows @ weights.ravel() > constraints.floors).all()
        ):
            bound, weights = self._with_unit_norms(constraints, effort)
        if not self.problem.margin:
            self._recent[len(rows)] = (path.tobytes(), bound, weights)
        return bound

    def partition(self, rows: Ints, chosen: Ints) -> Partition | None:
        """The best boundaries that were found. `evaluate` has the last word on them."""
        constraints = self._constraints(rows, chosen)
        weights = (
            self._with_unit_norms(constraints, 3000)
            if self.problem.unit_boundaries
            else constraints.widest()
        )[1]
        if weights is None:
            return None
        vectors = np.zeros(self.cost.shape)
        vectors[self._vectors(chosen)] = weights.reshape(-1, self.cost.shape[1])
        return self.design.partition(vectors @ self.space.basis.T, chosen)

    def room(self, rows: Ints, chosen: Ints) -> float:
        """How far beyond the margin boundaries can stay from these rows."""
        return self._constraints(rows, chosen).widest()[0]

    def _vectors(self, chosen: Ints) -> Ints:
        """The weight vectors that are constrained. Modes without rows need no separation."""
        if self.problem.separates_used_modes:
            return np.unique(chosen) if len(chosen) else np.arange(1)
        return np.arange(len(self.cost))

    def _constraints(self, rows: Ints, chosen: Ints) -> WeightConstraints:
        vectors = self._vectors(chosen)
        scores = self.choices.scores[:, vectors]
        is_played = abs(scores).sum(axis=1) == abs(self.choices.scores).sum(axis=1)
        place, match = np.nonzero((self.choices.signs * is_played)[chosen])
        signs = self.choices.signs[chosen[place], match]
        points = self.space.rows[rows[place]]
        sizes = abs(points).max(axis=1)
        mixes = signs[:, None] * scores[match]
        matrix = mixes[:, :, None] * (points / sizes[:, None])[:, None, :]
        floors = self.space.margins[rows[place]] / sizes
        upper = np.tile(self.space.upper, len(vectors))
        # Ties go to the lowest mode, so only a higher one must lead.
        strict = (floors == 0) & ((signs < 0) | (self.problem.partition != "argmax"))
        return WeightConstraints(
            matrix.reshape(len(place), len(upper)), floors, strict, np.array([-upper, upper])
        )

    def _with_unit_norms(
        self, constraints: WeightConstraints, effort: int
    ) -> tuple[float, Floats | None]:
        if self.problem.partition == "argmax":
            # Vectors are left out only where the cost is zero.
            count = constraints.box.shape[1] // self.cost.shape[1]
            return self.faces.minimise(constraints, self.cost[:count], effort)
        total, vectors = 0.0, []
        for match, own in enumerate(np.arange(self.cost.size).reshape(self.cost.shape)):
            used = constraints.rows[:, own].any(axis=1)
            part = WeightConstraints(
                constraints.rows[used][:, own],
                constraints.floors[used],
                constraints.strict[used],
                constraints.box[:, own].copy(),
            )
            bound, vector = self.faces.minimise(part, self.cost[match : match + 1], effort)
            total += bound
            vectors += [] if vector is None else [vector]
        return total, np.array(vectors) if len(vectors) == len(self.cost) else None
