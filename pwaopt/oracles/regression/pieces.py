"""The best pieces for given modes, and so a lower bound while some rows have no mode yet."""

import numpy as np

from pwaopt.core.arrays import Floats, Ints
from pwaopt.core.design import Design
from pwaopt.core.spaces import PieceSpace
from pwaopt.oracles.regression.convex import Fitting, fit_absolute, fit_squared, shortest_solution
from pwaopt.oracles.regression.factors import equivalent_rows, factors_of


class Pieces:
    """Continuity is left out: it ties the pieces to the boundaries."""

    def __init__(self, design: Design) -> None:
        self.design, self.problem = design, design.problem
        self.space = space = PieceSpace(design)
        boxed = np.isfinite([space.lower, space.upper]).any()
        self.free = not (boxed or self.problem.ridge or self.problem.shared_slopes)

    @property
    def has_closed_form(self) -> bool:
        """If not, only a solver can fit the pieces."""
        loss = self.problem.loss
        return isinstance(loss, str) and (loss == "squared" or not self.problem.ridge)

    @property
    def floor(self) -> float:
        """The least that the perturbation's term on the pieces can be."""
        space = self.space
        return self.design.unit * (space.least(space.linear) + space.least(space.anchors))

    def fit(self, labels: Ints, factors: Floats | None = None) -> tuple[float, Floats]:
        """A lower bound in the user's units, and pieces on the design's table that attain it.

        A label of -1 leaves the row out. `factors` saves a pass over the rows, if known.
        """
        design, space = self.design, self.space
        linear, anchored = space.linear.copy(), labels[design.n_rows :]
        np.add.at(linear, anchored[anchored >= 0], space.anchors[anchored >= 0])
        if self.problem.loss == "zero_one":
            bound, pieces = self._signs(labels, linear)
        elif self.problem.loss == "squared":
            if factors is None:
                factors = factors_of(
                    design.table, design.weights, labels, len(linear), design.width
                )
            rows, floors = equivalent_rows(factors)
            ones = np.ones(design.width)
            if self.free:
                bound, pieces = _free_squares(rows)
            else:
                bound, pieces = self._fit_blocks([(block, ones) for block in rows], linear)
            bound += floors.sum()
        else:
            members = [np.flatnonzero(labels == k) for k in range(len(linear))]
            blocks = [(design.table.take(own, axis=0), design.weights[own]) for own in members]
            bound, pieces = self._fit_blocks(blocks, linear)
        return design.unit * (bound + space.least(space.anchors[anchored < 0])), pieces

    def costs(self, pieces: Floats, rows: Ints) -> Floats:
        """What each of these rows would cost in each mode, in the design's units."""
        design, problem = self.design, self.problem
        values = np.einsum("ij,koj->kio", design.regressors[rows], pieces)
        targets = design.targets[rows]
        losses = [
            problem.piece_loss(k)(value, targets)
            if isinstance(problem.loss, str)
            else np.vectorize(problem.piece_loss(k), otypes=[float])(value, targets)
            for k, value in enumerate(values)
        ]
        costs = np.sum(losses, axis=2).T * design.weights[rows, None]
        anchors = self.space.anchors[rows[rows >= design.n_rows] - design.n_rows]
        costs[rows >= design.n_rows] = np.einsum(
            "ioj,koj->ik", anchors, self.space.from_design(pieces)
        )
        return np.asarray(costs)

    def _signs(self, labels: Ints, linear: Floats) -> tuple[float, Floats]:
        """Under 0-1 loss a mode that predicts s costs Σ w(1 − sy)/2 + linear·s."""
        design, settled = self.design, labels >= 0
        weights = design.weights[settled]
        slopes = linear[:, :, 0].copy()
        np.add.at(slopes, labels[settled], -weights[:, None] * design.targets[settled] / 2)
        bound = slopes.shape[1] * weights.sum() / 2 - abs(slopes).sum()
        return float(bound), np.where(slopes > 0, -1.0, 1.0)[:, :, None]

    def _fit_blocks(
        self, blocks: list[tuple[Floats, Floats]], linear: Floats
    ) -> tuple[float, Floats]:
        """Fit the modes one by one or, where that is cheap or needed, all together."""
        space, width, squared = self.space, self.design.width, self.problem.loss == "squared"
        modes = np.arange(len(blocks))
        together = self.problem.shared_slopes or (squared and space.unknown.size <= 24)
        bound, pieces = 0.0, np.empty_like(linear)
        for batch in [modes] if together else modes[:, None]:
            unknown = space.unknown[: len(batch)]
            spread = np.eye(unknown.max() + 1)[unknown]
            kind = np.empty(spread.shape[2], dtype=np.int64)
            kind[unknown] = np.arange(width)
            ridge = np.diag(np.sqrt(space.ridge[kind]))[space.ridge[kind] > 0]
            tables = [space.table(blocks[k][0]) for k in batch]
            rows = np.vstack(
                [*(t[:, :width] @ s for t, s in zip(tables, spread, strict=True)), ridge]
            )
            weights = np.concatenate([*(blocks[k][1] for k in batch), np.ones(len(ridge))])
            for output in range(linear.shape[1]):
                targets = np.concatenate(
                    [*(t[:, width + output] for t in tables), np.zeros(len(ridge))]
                )
                slopes = np.einsum("kj,kju->u", linear[batch, output], spread)
                fitting = Fitting(
                    rows, targets, weights, slopes, space.lower[kind], space.upper[kind]
                )
                least, theta = (fit_squared if squared else fit_absolute)(fitting)
                bound, pieces[batch, output] = bound + least, theta[unknown]
        return bound, space.to_design(pieces)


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
