"""Coordinates in which a regression problem's parameters lie in boxes of a sensible size."""

from typing import NamedTuple

import numpy as np

from pwaopt.core.arrays import with_ones
from pwaopt.core.perturbations import Anchors, Linear
from pwaopt.core.regression.design import Design
from pwaopt.numerics.arrays import Floats


class BoundarySpace(NamedTuple):
    """A weight vector w, with |w| ≤ `upper`, scores row i as w·rows[i].

    A winner must lead by `margins[i]`. In the user's units the vector is `basis @ w`.
    """

    rows: Floats
    margins: Floats
    upper: Floats
    basis: Floats

    @classmethod
    def of(cls, design: Design) -> "BoundarySpace":
        problem = design.problem
        margins = np.where(np.arange(len(design.X)) < design.n_rows, problem.margin or 0.0, 0.0)
        if problem.unit_boundaries:
            ones = np.ones(problem.n_terms + 1)
            return cls(with_ones(design.terms), margins, ones, np.diag(ones))
        if problem.margin is None:
            if problem.chooses_columns:  # whitening would mix them
                basis = np.diag(1 / with_ones(design.term_spread))
                gates = with_ones(design.terms) @ basis
            else:
                gates, basis = design.gates, design.whitening
            rows = gates / abs(gates).max(axis=1, keepdims=True)
            return cls(rows, margins, np.ones(rows.shape[1]), basis)
        spread = design.term_spread
        scale = spread.max(initial=problem.margin)
        # An intercept beyond this reach decides nothing more.
        reach = problem.n_modes * (abs(design.terms).sum(axis=1).max(initial=0) + problem.margin)
        upper = np.append(spread, 2 * reach) / scale
        basis = np.diag(1 / with_ones(spread))
        return cls(with_ones(design.terms / spread), margins / scale, upper, basis)


class PieceSpace:
    """A piece φ here is the user's (slopes, intercept) times `scale`, inside [`lower`, `upper`].

    Only a bound on the intercept ties it to x = 0. Otherwise it stays at the design's centre.
    """

    def __init__(self, design: Design) -> None:
        problem = design.problem
        self.scale = with_ones(design.spread) / design.height
        self.lower, self.upper = problem.lower * self.scale, problem.upper * self.scale
        self.ridge = np.append(problem.ridge / design.unit / self.scale[:-1] ** 2, 0.0)
        prices, common = problem.shrinkage_penalty
        self.pull = np.append(prices / design.unit / self.scale[:-1] ** 2, 0.0)
        self.common = np.column_stack([common * self.scale[:-1], np.zeros(len(common))])
        # ridge·φ² + pull·(φ − common)² is (ridge + pull)·(φ − centre)², plus its least value.
        self.centre = self.common * self.pull / (self.ridge + self.pull).clip(1e-300)
        self.shift = np.concatenate(
            [design.origin / design.spread, [0], design.level / design.height]
        )
        self.shift *= np.isfinite(problem.upper[-1])
        self.width = design.width

        # The perturbation's slope in φ, in units of the design's loss.
        term, modes, outputs = problem.perturbation, *problem.parameter_shapes[0][:2]
        self.linear = np.zeros((modes, outputs, self.width))
        self.anchors = np.zeros((0, outputs, self.width))
        if isinstance(term, Linear):
            self.linear = term.pieces / self.scale / design.unit
        elif isinstance(term, Anchors):
            points = with_ones(term.points[:, problem.regress_columns]) / self.scale / design.unit
            self.anchors = term.weights[:, :, None] * points[:, None, :]

        # Entry [k, j] numbers mode k's coefficient j among the unknowns. Shared ones repeat.
        self.unknown = numbers = np.arange(modes * self.width).reshape(modes, self.width)
        if shared := list(problem.shared_slopes):
            numbers[:, shared] = numbers[0, shared]
            self.unknown = np.unique(numbers, return_inverse=True)[1].reshape(numbers.shape)

    def penalty(self, pieces: Floats) -> Floats:
        """What each coefficient of (..., outputs, width) pieces pays in ridge and shrinkage."""
        return np.asarray(self.ridge * pieces**2 + self.pull * (pieces - self.common) ** 2)

    def prior_rows(self) -> tuple[Floats, Floats]:
        """Rows for the design's table, and weights, whose squared loss is a piece's shrinkage."""
        return np.hstack([np.eye(self.width), self.common.T])[:-1], self.pull[:-1]

    def table(self, rows: Floats) -> Floats:
        """Rows of the design's table, or combinations of them, in these coordinates."""
        return np.asarray(rows + rows[..., self.width - 1, None] * self.shift)

    def to_design(self, pieces: Floats) -> Floats:
        moved = pieces.copy()
        moved[..., -1] += pieces @ self.shift[: self.width] - self.shift[self.width :]
        return moved

    def from_design(self, pieces: Floats) -> Floats:
        return 2 * pieces - self.to_design(pieces)

    def least(self, slopes: Floats) -> float:
        """The least value over the box of a sum of linear terms."""
        ends = np.where(slopes > 0, self.lower, np.where(slopes < 0, self.upper, 0.0))
        return float((slopes * ends).sum())
