"""The loss of settled rows as a sum of convex terms in the pieces, with their tangents."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from pwaopt.core.losses.custom import CustomLoss
from pwaopt.core.losses.piecewise import QuadraticPieces, convex_pieces
from pwaopt.core.regression.design import Design
from pwaopt.numerics.arrays import RESOLUTION, Floats, Ints
from pwaopt.numerics.givens import equivalent_rows, factors_of
from pwaopt.solvers.cutting import Cuts

# Takes several predictions for each row to their losses and slopes.
RowLoss = Callable[[Floats], tuple[Floats, Floats]]

# Up to this many rows, each is a term of its own, whose tangents are the closer for it.
_FEW_ROWS = 8
# A solver's tolerance hides the gain from a direction in which the rows vary less than this.
_FAINT = 1e-6


class ConvexLoss:
    """A problem's loss on the design's table, less `floors`, so that it is never negative."""

    def __init__(self, design: Design, tables: list[list[QuadraticPieces]] | None = None) -> None:
        self.design, self.tables = design, tables
        self.floors = np.zeros(design.targets.shape)
        if tables is not None:
            problem = design.problem
            largest = np.maximum(-problem.lower, problem.upper)
            reach = abs(design.X[:, problem.regress_columns]) @ largest[:-1] + largest[-1]
            for output, y in enumerate(design.targets.T):
                least = [own[output].least(-reach - y, reach - y) for own in tables]
                self.floors[:, output] = np.min(least, axis=0)

    @classmethod
    def of(cls, design: Design) -> Self | None:
        """None unless the loss is known to be convex."""
        loss = design.problem.loss_function
        if not isinstance(loss, CustomLoss):
            return cls(design) if loss.is_residual or loss.has_link else None
        tables = []
        for mode in range(design.problem.n_modes if loss.differs_by_mode else 1):
            found = [convex_pieces(loss.function(mode), y) for y in design.targets.T]
            if None in found:
                return None
            tables.append([table for table in found if table])
        return cls(design, tables)

    def of_rows(self, rows: Ints, mode: int, output: int) -> RowLoss:
        loss, y = self.design.problem.loss_function, self.design.targets[rows, output, None]
        if self.tables is None:
            return lambda values: (loss(values, y), loss.gradient(values, y))
        breaks, pieces = (part[rows] for part in self.tables[mode % len(self.tables)][output])
        pieces[:, :, 0] -= self.floors[rows, output, None]
        return lambda values: QuadraticPieces(breaks, pieces).at(values - y)


class _Block(NamedTuple):
    """The terms of one piece: term c is Σ shares[c, i] · loss(rows[i] · θ[columns])."""

    columns: Ints
    rows: Floats
    shares: Floats
    loss: RowLoss


class SettledLoss:
    """`constant` plus the terms, as a function of all coefficients in one vector θ.

    Each of the `axes` is a step of θ that moves the pieces' values by about 1 on their rows.
    """

    def __init__(self, convex: ConvexLoss, labels: Ints, factors: Floats | None) -> None:
        design, problem = convex.design, convex.design.problem
        width, shape = design.width, problem.parameter_shapes[0]
        self.size, self.constant, self.is_faint = int(np.prod(shape)), 0.0, False
        self.blocks: list[_Block] = []
        self.axes = np.zeros((width, self.size))
        columns = np.arange(self.size).reshape(shape)
        if problem.loss_function.is_least_squares:
            if factors is None:
                factors = factors_of(design.table, design.weights, labels, shape[0], width)
            tables, floors = equivalent_rows(factors)
            self.constant = float(floors.sum())
        used = np.flatnonzero(np.bincount(labels + 1)[1:])
        for mode in used.tolist():
            members = np.flatnonzero(labels == mode)
            weights = design.weights[members]
            if problem.loss_function.is_least_squares:
                rows, shares = tables[mode, :, :width], np.eye(width)
                losses = [_squares(y) for y in tables[mode, :, width:].T]
                axes = self._axes(rows, weights.sum())[0]
            else:
                rows = design.regressors[members]
                losses = [convex.of_rows(members, mode, output) for output in range(shape[1])]
                axes, sides = self._axes(rows * np.sqrt(weights)[:, None], weights.sum())
                shares = _shares(sides) * weights
            for own, loss in zip(columns[mode], losses, strict=True):
                self.blocks.append(_Block(own, rows, shares, loss))
                self.axes[: len(axes), own] = axes
                if problem.ridge:
                    self._add_ridge(design, own, charges_shared=mode == used[0])

    def values(self, thetas: Floats) -> Floats:
        total = np.full(len(thetas), self.constant)
        for columns, rows, shares, loss in self.blocks:
            total += (shares @ loss(rows @ thetas[:, columns].T)[0]).sum(axis=0)
        return total

    def cuts(self, thetas: Floats) -> Cuts:
        """Every term's tangent at each of the `thetas`."""
        heights, slopes = [], []
        for columns, rows, shares, loss in self.blocks:
            own = thetas[:, columns]
            values, gradients = loss(rows @ own.T)
            tangents = ((shares[:, None, :] * rows.T) @ gradients).swapaxes(1, 2)
            tangents[abs(tangents) < 1e-11 * abs(tangents).max(axis=2, keepdims=True)] = 0.0
            heights.append(shares @ values - (tangents * own).sum(axis=2))
            slopes.append(np.zeros((*tangents.shape[:2], self.size)))
            slopes[-1][:, :, columns] = tangents
        terms = np.arange(sum(map(len, heights))).repeat(len(thetas))
        return Cuts(terms, np.vstack(heights).ravel(), np.vstack(slopes).reshape(-1, self.size))

    def _axes(self, rows: Floats, weight: float) -> tuple[Floats, Floats]:
        """The principal axes of weighted rows, and each row's place along them."""
        sides, lengths, axes = np.linalg.svd(rows / np.sqrt(weight or 1.0), full_matrices=False)
        self.is_faint |= bool(((lengths > RESOLUTION) & (lengths < _FAINT)).any())
        is_clear = lengths >= _FAINT
        return axes[is_clear] / lengths[is_clear, None], sides

    def _add_ridge(self, design: Design, columns: Ints, *, charges_shared: bool) -> None:
        problem = design.problem
        charges = problem.ridge / design.unit * (design.height / design.spread) ** 2
        charges[list(problem.shared_slopes)] *= charges_shared
        slopes = np.eye(design.width)[:-1]
        self.blocks.append(_Block(columns, slopes, np.diag(charges), _squares(0 * charges)))


def _squares(targets: Floats) -> RowLoss:
    def loss(values: Floats) -> tuple[Floats, Floats]:
        residuals = values - targets[:, None]
        return residuals**2, 2 * residuals

    return loss


def _shares(sides: Floats) -> Floats:
    """Which rows make each term: those that lie furthest along the same axis."""
    if len(sides) <= _FEW_ROWS:
        return np.eye(len(sides))
    return np.asarray(np.eye(sides.shape[1])[abs(sides).argmax(axis=1)].T)
