"""The best pieces for given modes, and so a lower bound while some rows have no mode yet."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from pwaopt.core.regression.design import Design
from pwaopt.core.regression.spaces import PieceSpace
from pwaopt.numerics.arrays import Floats, Ints
from pwaopt.numerics.constrained_fits import Fitting, shortest_solution
from pwaopt.numerics.givens import equivalent_rows, factorise, factors_of
from pwaopt.oracles.regression.subproblems.active_sets import Layout, constrained_bound


class Joins(NamedTuple):
    """At each of the design's `rows`, piece `above` exceeds piece `below` by `clearance`."""

    rows: Ints
    above: Ints
    below: Ints
    clearance: float = 0.0


_NO_ROWS = np.empty(0, dtype=np.int64)
_NO_JOINS = Joins(_NO_ROWS, _NO_ROWS, _NO_ROWS)
# The quick bound's work grows with the fifth power of the number of coefficients.
_MOST_QUICK = 30
# Beside a regressor this far out, the quick bound would take its constraints for rounding.
_FAR = 1e5


class Pieces:
    """Fits and bounds for a loss that has a fit of its own. `costs` takes any loss."""

    def __init__(self, design: Design) -> None:
        self.design, self.problem = design, design.problem
        self.loss = design.problem.loss_function
        self.space = space = PieceSpace(design)
        self.free = self.problem.has_free_pieces
        # The fits add every mode's penalty. This is what they add for a mode without rows.
        charges = space.penalty(space.centre.clip(space.lower, space.upper))
        charges[:, list(self.problem.shared_slopes)] = 0.0
        self._unused_ridge = float(charges.sum())
        self._unused_ridge *= not self.problem.counts_every_mode
        self.is_quick = (
            self.loss.is_least_squares
            and space.unknown.size <= _MOST_QUICK
            and max(design.regressors.max(initial=0), -design.regressors.min(initial=0)) < _FAR
        )
        self._layout = Layout(space.unknown, space.shift, space.lower, space.upper, space.ridge)
        ends = np.where(space.anchors > 0, space.lower, space.upper)
        self._least_anchors = (space.anchors * ends).sum(axis=(1, 2))

    @property
    def floor(self) -> float:
        """The least that the perturbation's term on the pieces can be."""
        space = self.space
        return self.design.unit * (space.least(space.linear) + space.least(space.anchors))

    def fit(
        self, labels: Ints, factors: Floats | None = None, joins: Joins | None = None
    ) -> tuple[float, Floats]:
        """A lower bound in the user's units, and pieces on the design's table that attain it.

        A label of -1 leaves the row out. `factors` saves a pass over the rows, if known.
        """
        design = self.design
        linear, unsettled = self._linear(labels[design.n_rows :])
        if known := self.loss.fit_in_closed_form(design.targets, design.weights, labels, linear):
            bound, pieces = known
        elif self.loss.is_least_squares:
            if factors is None:
                factors = factors_of(
                    design.table, design.weights, labels, len(linear), design.width
                )
            rows, floors = equivalent_rows(factors)
            ones = np.ones(design.width)
            if self.free and joins is None:
                bound, pieces = _free_squares(rows)
            else:
                bound, pieces = self._fit_blocks([(block, ones) for block in rows], linear, joins)
            bound += floors.sum()
        else:
            members = [np.flatnonzero(labels == k) for k in range(len(linear))]
            blocks = [(design.table.take(own, axis=0), design.weights[own]) for own in members]
            bound, pieces = self._fit_blocks(blocks, linear, joins)
        if self._unused_ridge:
            bound -= self._unused_ridge * (len(linear) - np.isin(range(len(linear)), labels).sum())
        return design.unit * (bound + unsettled), pieces

    def quick_bound(
        self, factors: Floats, anchored: Ints, joins: Joins | None, enough: float
    ) -> tuple[float, Floats]:
        """As `fit`, where `is_quick`, but perhaps lower, and with pieces that are only a guide.

        `anchored` holds the anchors' labels. It stops once the bound is `enough`.
        """
        design, (linear, unsettled) = self.design, self._linear(anchored)
        if self._unused_ridge:
            is_empty = factors[:, 0, 0] == 0
            is_empty[anchored[anchored >= 0]] = False
            unsettled -= self._unused_ridge * is_empty.sum()
        if self.problem.is_shrunk:
            factors = factors.copy()
            factorise(*self._prior_rows, factors)
        pieces, goal = np.empty_like(linear), enough / design.unit - unsettled
        given = self._layout, factors, linear, design.table, *(joins or _NO_JOINS)[:3]
        return design.unit * (constrained_bound(*given, goal, pieces) + unsettled), pieces

    @cached_property
    def _prior_rows(self) -> tuple[Floats, Floats, Ints]:
        """The shrinkage as rows, weights and labels. Only mode 0 pays for a shared slope."""
        (rows, weights), modes = self.space.prior_rows(), self.problem.n_modes
        labels = np.arange(modes)[:, None].repeat(len(rows), axis=1)
        labels[1:, list(self.problem.shared_slopes)] = -1
        return np.tile(rows, (modes, 1)), np.tile(weights, modes), labels.ravel()

    def _linear(self, anchored: Ints) -> tuple[Floats, float]:
        """The linear term on the pieces, and the least that anchors with no mode yet can add."""
        linear = self.space.linear
        if not len(anchored):
            return linear, 0.0
        members = anchored == np.arange(len(linear))[:, None]
        added = members @ self.space.anchors.reshape(len(anchored), -1)
        return linear + added.reshape(linear.shape), float(self._least_anchors @ (anchored < 0))

    def costs(self, pieces: Floats, rows: Ints) -> Floats:
        """What each of these rows would cost in each mode, in the design's units."""
        design = self.design
        values = np.einsum("ij,koj->kio", design.regressors[rows], pieces)
        targets = design.targets[rows]
        losses = [self.loss(value, targets, k) for k, value in enumerate(values)]
        costs = np.sum(losses, axis=2).T * design.weights[rows, None]
        anchors = self.space.anchors[rows[rows >= design.n_rows] - design.n_rows]
        costs[rows >= design.n_rows] = np.einsum(
            "ioj,koj->ik", anchors, self.space.from_design(pieces)
        )
        return np.asarray(costs)

    def _fit_blocks(
        self, blocks: list[tuple[Floats, Floats]], linear: Floats, joins: Joins | None
    ) -> tuple[float, Floats]:
        """Fit the modes one by one or, where that is cheap or needed, all together."""
        space, squared = self.space, self.loss.is_least_squares
        modes = np.arange(len(blocks))
        together = joins or self.problem.shared_slopes or (squared and space.unknown.size <= 24)
        bound, pieces = 0.0, np.empty_like(linear)
        for batch in [modes] if together else modes[:, None]:
            for output in range(linear.shape[1]):
                own = [blocks[k] for k in batch]
                fitting = self._fitting(own, output, linear[batch, output], joins)
                least, theta = self._fit_shrunk(fitting, output, len(batch))
                bound, pieces[batch, output] = bound + least, theta[space.unknown[: len(batch)]]
        return bound, space.to_design(pieces.clip(space.lower, space.upper))

    def _fit_shrunk(self, fitting: Fitting, output: int, n_modes: int) -> tuple[float, Floats]:
        """Measured from the penalties' centre, shrinkage is one more ridge."""
        if not self.problem.is_shrunk:
            return self.loss.fit(fitting)
        space = self.space
        kind = np.empty(len(fitting.linear), dtype=np.int64)
        kind[space.unknown[:n_modes]] = np.arange(space.width)
        centre = space.centre[output, kind]
        moved = fitting._replace(
            targets=fitting.targets - fitting.rows @ centre,
            ridge=fitting.ridge + space.pull[kind],
            floors=fitting.floors - fitting.normals @ centre,
            sizes=fitting.sizes + abs(centre),
        )
        least, step = self.loss.fit(moved)
        least += space.penalty(space.centre)[output, kind].sum() + fitting.linear @ centre
        return float(least), centre + step

    def _fitting(
        self, blocks: list[tuple[Floats, Floats]], output: int, linear: Floats, joins: Joins | None
    ) -> Fitting:
        space, width = self.space, self.design.width
        unknown = space.unknown[: len(blocks)]
        identity = np.eye(unknown.max() + 1)
        places = identity[unknown]
        kind = np.empty(len(identity), dtype=np.int64)
        kind[unknown] = np.arange(width)
        lower, upper = space.lower[kind], space.upper[kind]
        normals, floors = np.vstack([identity, -identity]), np.append(lower, -upper)
        normals, floors = normals[np.isfinite(floors)], floors[np.isfinite(floors)]
        if joins is not None:
            points = space.table(self.design.table[joins.rows])[:, :width]
            rises = np.einsum("ij,iju->iu", points, places[joins.above] - places[joins.below])
            normals = np.vstack([normals, rises])
            floors = np.append(floors, np.full(len(rises), joins.clearance))
        tables = [space.table(table) for table, _ in blocks]
        return Fitting(
            rows=np.vstack([t[:, :width] @ own for t, own in zip(tables, places, strict=True)]),
            targets=np.concatenate([table[:, width + output] for table in tables]),
            weights=np.concatenate([weights for _, weights in blocks]),
            ridge=space.ridge[kind],
            linear=np.einsum("kj,kju->u", linear, places),
            normals=normals,
            floors=floors,
            sizes=np.maximum(-lower, upper),
        )


def _free_squares(blocks: Floats) -> tuple[float, Floats]:
    """A block's first row holds its means, and the others its centred system.

    Slopes that the rows do not determine come out as small as they can be.
    """
    width = blocks.shape[1]
    pieces = np.zeros((len(blocks), blocks.shape[2] - width, width))
    left = 0.0
    for piece, block in zip(pieces, blocks, strict=True):
        if root := block[0, width - 1]:
            rows, targets = block[1:, : width - 1], block[1:, width:]
            slopes = shortest_solution(rows, targets, root)
            piece[:, :-1] = slopes.T
            piece[:, -1] = (block[0, width:] - block[0, : width - 1] @ slopes) / root
            left += np.square(targets - rows @ slopes).sum()
    return left, pieces
