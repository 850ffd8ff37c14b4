"""One or two thresholds in a panel with fixed effects, by computing the loss of every choice.

Let M project out the groups' constants and the regressors of a single piece, and e = M y. A
threshold adds the columns Z: the switching regressors, on the rows to one side of it. By the
Frisch-Waugh-Lovell theorem it lowers the loss by bᵀA⁻¹b, where A = ZᵀMZ and b = Zᵀe. The groups'
means are thus taken of Z itself, as the problem demands, and both A and b are running sums along
the column. A second threshold, with columns Y on its right, lowers the loss further by

    (b₂ − Cᵀb₁)ᵀ (A₂ − CᵀC)⁻¹ (b₂ − Cᵀb₁),   C = ZᵀMY,

once Z is scaled to have A₁ = I. C is a running sum too.
"""

import math
from typing import NamedTuple

import numpy as np

from pwaopt.core.effects import earlier_in_group, within
from pwaopt.core.function import PWAFunction
from pwaopt.core.regression.problem import ERMProblem
from pwaopt.numerics.arrays import RESOLUTION, Floats, Ints
from pwaopt.numerics.compilation import kernel
from pwaopt.oracles import work_prices
from pwaopt.oracles.regression.context import Context
from pwaopt.oracles.regression.one_column.box_fits import BoxFits
from pwaopt.oracles.regression.one_column.boxes import PINNED
from pwaopt.oracles.run import WORK_LIMIT, Run

# First thresholds that are handled together, so that the innermost loops vectorise.
_LANES = 64
# The rounding in a pivot, as a share of its column's sum of squares; and in b², as a share of that
# sum times the loss. A pivot that is only rounding, beside a b that is not, needs an exact fit.
_PIVOT_NOISE, _PRODUCT_NOISE = 1e-13, 1e-22
# The rounding in a loss, as a share of a single piece's.
_LOSS_NOISE = 1e-10
_MOST_CELLS = 20_000_000
_SWEEPS = 5


class _Rows(NamedTuple):
    """The rows in the column's order, times the roots of their weights.

    Gap g follows the first `ends[g]` rows. `basis` is orthonormal, and spans a single piece's
    regressors within groups. `residuals` is e, scaled to length 1.
    """

    switching: Floats
    basis: Floats
    residuals: Floats
    roots: Floats
    groups: Ints
    ends: Ints


class _Sums(NamedTuple):
    """For the columns Z of each gap: A, b, the sums of squares, and Zᵀ·basis."""

    squares: Floats
    products: Floats
    sizes: Floats
    shadows: Floats


def is_free_panel(problem: ERMProblem) -> bool:
    """Whether this is a panel whose pieces are free, but for shared slopes."""
    if problem.absorb is None or problem.continuous or problem.segments.is_stated:
        return False
    is_limited = np.isfinite([problem.lower, problem.upper]).any() or problem.is_penalised
    return (
        not is_limited and len(problem.X) * (len(problem.regress_columns) + 1) ** 2 <= _MOST_CELLS
    )


def is_scannable(problem: ERMProblem, run: Run[PWAFunction]) -> bool:
    """Whether this is a free panel that is small enough to try all thresholds."""
    if problem.n_modes not in (2, 3) or not is_free_panel(problem):
        return False
    width, gaps = len(problem.regress_columns) + 1, len(np.unique(_column(problem)))
    pairs = gaps * len(problem.X) / 2 * (problem.n_modes - 2)
    work = work_prices.PANEL_PAIRS(pairs * _steps(width - len(problem.shared_slopes), width))
    return work <= max(0.9 * WORK_LIMIT, run.seconds_left or 0)


def _column(problem: ERMProblem) -> Floats:
    return np.asarray(problem.X[:, problem.split_columns[0]])


def _steps(switching: int, width: int) -> float:
    return switching * (switching**2 / 1.5 + 2 * switching + width + 10)


class PanelScan:
    """Every choice whose scanned loss could beat the best is fitted exactly."""

    def __init__(self, context: Context) -> None:
        self.fits, self.run, self.problem = BoxFits(context), context.run, context.problem
        self.design = context.design
        self.totals = np.bincount(self.problem.groups[1], self.design.weights).clip(1e-300)
        self.rows, self.unit = self._rows([])

    def descend(self) -> None:
        """Add the best threshold beside the others, and then move each to its best place."""
        gaps: list[int] = []
        self.fits.offer(_leaf(gaps))
        while len(gaps) < self.problem.n_modes - 1 and (new := self._best_beside(gaps)):
            gaps, unmoved = [*gaps, *new], 1
            for _ in range(_SWEEPS * len(gaps)):
                if unmoved == len(gaps) or not (new := self._best_beside(gaps[1:])):
                    break
                gaps, unmoved = [*gaps[1:], *new], unmoved + 1 if new == gaps[:1] else 1
            self.fits.offer(_leaf(sorted(gaps)))

    def _best_beside(self, fixed: list[int]) -> list[int]:
        """The best gap for one more threshold, or none if there is no room or no time."""
        ends = self.rows.ends
        taken = np.array([0, *ends[fixed], len(self.rows.roots)])
        gaps = np.flatnonzero(abs(ends[:, None] - taken).min(axis=1) >= self.problem.min_rows)
        if not len(gaps) or self.run.exhausted():
            return []
        gains = _whitened(self._sums(self._rows(fixed)[0], slice(None), ends[gaps]))[1]
        self.run.spend(work_prices.FIT_FROM_ROWS(len(self.rows.roots) * self.design.width * 4))
        return [int(gaps[np.where(gains < np.inf, gains, 0.0).argmax()])]

    def _rows(self, fixed: list[int]) -> tuple[_Rows, float]:
        """The rows beside a fit with thresholds in these gaps, and that fit's loss."""
        design, sites = self.design, self.fits.sites
        order, ends = np.argsort(sites.of_row, kind="stable"), sites.rows_before[1:-1]
        weights, groups = design.weights[order], self.problem.groups[1][order]
        roots, table = np.sqrt(weights), design.table[order]
        switching = np.delete(table[:, :-1], self.problem.shared_slopes, axis=1)
        steps = [switching * (np.arange(len(table)) < ends[gap])[:, None] for gap in fixed]
        table = np.hstack([*steps, table])
        centred = within(table, weights, groups) * roots[:, None]
        lengths = np.linalg.norm(table * roots[:, None], axis=0)[:-1].clip(RESOLUTION)
        vectors, values, _ = np.linalg.svd(centred[:, :-1] / lengths, full_matrices=False)
        basis = np.ascontiguousarray(vectors[:, values > RESOLUTION / 100])
        residuals = centred[:, -1] - basis @ (basis.T @ centred[:, -1])
        loss = design.unit * float(residuals @ residuals)
        residuals /= np.linalg.norm(residuals) or 1.0
        switching = np.ascontiguousarray(switching * roots[:, None])
        return _Rows(switching, basis, residuals, roots, groups, ends), loss

    def solve(self) -> None:
        rows, least, count = self.rows, self.problem.min_rows, len(self.rows.roots)
        bound = self.fits.offer(_leaf([]))
        gaps = np.flatnonzero((rows.ends >= least) & (count - rows.ends >= least))
        left = self._sums(rows, slice(None), rows.ends[gaps])
        scaling, gains = _whitened(left)
        bound = min(bound, self._fit_best(gains, gaps[:, None]))
        if self.problem.n_modes == 3:
            right = self._sums(rows, slice(None, None, -1), count - rows.ends[gaps])
            rows = rows._replace(ends=rows.ends[gaps])
            # The most promising first thresholds go first, which spares exact fits later.
            starts = range(0, len(gaps), _LANES)
            for start in sorted(starts, key=lambda s: -gains[s : s + _LANES].max()):
                if self.run.exhausted():
                    return
                own = np.arange(start, min(start + _LANES, len(gaps)))
                both = self._pairs(rows, left, right, scaling, own)
                np.add(both, gains[own], out=both, where=both > -np.inf)
                second, first = np.nonzero(both > self._least_gain)
                pairs = gaps[np.column_stack([own[first], second])]
                bound = min(bound, self._fit_best(both[second, first], pairs))
                both[second, first] = -np.inf
                bound = min(bound, self._loss(both.max()))
        self.run.prove(bound)

    @property
    def _least_gain(self) -> float:
        """The share of a single piece's loss that a choice must save, to be worth a fit."""
        if self.run.cutoff <= 0 or not self.unit:
            return math.inf
        return 1 - _LOSS_NOISE - self.run.cutoff / self.unit

    def _loss(self, gain: float) -> float:
        return self.unit * max(1 - _LOSS_NOISE - gain, 0.0) if gain > -math.inf else math.inf

    def _fit_best(self, gains: Floats, gaps: Ints) -> float:
        """Fit these choices until the rest cannot win. Returns a bound on all of them."""
        bound = math.inf
        for i in np.argsort(-gains, kind="stable"):
            if gains[i] <= self._least_gain or self.run.exhausted():
                return min(bound, self._loss(gains[i]))
            bound = min(bound, self.fits.offer(_leaf(list(gaps[i]))))
        return bound

    def _sums(self, rows: _Rows, order: slice, counts: Ints) -> _Sums:
        """The sums for Z on the first `counts` rows in this order."""
        z, basis, residuals, roots = (part[order] for part in rows[:4])
        groups = rows.groups[order]

        def running(first: Floats, second: Floats) -> Floats:
            return np.cumsum(first[:, :, None] * second[:, None, :], axis=0)[counts - 1]

        # A row that joins Z raises its group's term u uᵀ / W, where u is the group's sum so far.
        weighted = z * roots[:, None]
        sums = earlier_in_group(weighted, groups) + weighted / 2
        means = running(weighted / self.totals[groups, None], sums)
        raw, shadows = running(z, z), running(z, basis)
        squares = raw - means - means.mT - shadows @ shadows.mT
        sizes = np.ascontiguousarray(raw.diagonal(axis1=1, axis2=2))
        return _Sums(squares, running(z, residuals[:, None])[:, :, 0].copy(), sizes, shadows)

    def _pairs(self, rows: _Rows, left: _Sums, right: _Sums, scaling: Floats, own: Ints) -> Floats:
        """(gaps, own): what a second threshold saves after each of these first ones."""
        width, count = rows.switching.shape[1], rows.ends[own[-1]]
        # Each group's sum of Z, for each of the first thresholds.
        sums = np.zeros((len(own), len(self.totals), width))
        places = rows.ends[own].searchsorted(np.arange(count), "right"), rows.groups[:count]
        np.add.at(sums, places, rows.switching[:count] * rows.roots[:count, None])
        means = sums.cumsum(axis=0) / self.totals[:, None] @ scaling[own].mT
        shadows = (scaling[own] @ left.shadows[own]).mT
        products = np.einsum("sab,sb->sa", scaling[own], left.products[own])
        means, shadows, products = (
            np.moveaxis(a, 0, -1).copy() for a in (means, shadows, products)
        )
        gains = np.full((len(rows.ends), len(own)), -np.inf)
        _scan(rows, right, means, shadows, products, rows.ends[own] + self.problem.min_rows, gains)
        pairs = (len(rows.roots) - count) * len(own)
        self.run.spend(work_prices.PANEL_PAIRS(pairs * _steps(width, rows.basis.shape[1] + 1)))
        return gains


def _leaf(gaps: list[int]) -> Ints:
    return np.array([gaps, gaps, [PINNED] * len(gaps)], dtype=np.int64)


def _whitened(sums: _Sums) -> tuple[Floats, Floats]:
    """Matrices S with S A Sᵀ = I where A has rank; and bᵀA⁻¹b, which is infinite if in doubt."""
    sizes = np.sqrt(sums.sizes.clip(1e-300))
    values, vectors = np.linalg.eigh(sums.squares / sizes[:, :, None] / sizes[:, None, :])
    axes = vectors.mT / sizes[:, None, :]
    products = np.square(np.einsum("sab,sb->sa", axes, sums.products))
    has_rank = values > 2 * _PIVOT_NOISE
    values = np.where(has_rank, values - _PIVOT_NOISE, np.inf)
    in_doubt = (~has_rank & (products > _PRODUCT_NOISE)).any(axis=1)
    gains = np.where(in_doubt, np.inf, (products / values).sum(axis=1))
    return axes / np.sqrt(values)[:, :, None], gains


@kernel
def _scan(
    rows: _Rows,
    right: _Sums,
    means: Floats,
    shadows: Floats,
    products: Floats,
    earliest: Ints,
    gains: Floats,
) -> None:
    """Fill gains[t, s] for each second gap t with at least earliest[s] rows before it.

    `means`, `shadows` and `products` describe the scaled Z of each first gap s, along their last
    axis: its means in the groups, its coordinates in the basis, and b₁. On the rows of Y, Z is
    zero, so −MZ is its group's mean plus its projection on the basis.
    """
    width, lanes = products.shape
    cross, fitted = np.zeros((width, width, lanes)), np.empty(lanes)
    # The upper triangle of A₂ − CᵀC, with b₂ − Cᵀb₁ as a last column.
    system, inverse = np.empty((width, width + 1, lanes)), np.empty(lanes)
    i = len(rows.roots)
    for t in range(len(rows.ends) - 1, -1, -1):
        if rows.ends[t] < earliest[0]:
            break
        while i > rows.ends[t]:
            i -= 1
            group, root = rows.groups[i], rows.roots[i]
            for a in range(width):
                for s in range(lanes):
                    fitted[s] = root * means[group, a, s]
                for r in range(rows.basis.shape[1]):
                    entry = rows.basis[i, r]
                    for s in range(lanes):
                        fitted[s] += entry * shadows[r, a, s]
                for b in range(width):
                    entry = rows.switching[i, b]
                    for s in range(lanes):
                        cross[a, b, s] -= entry * fitted[s]
        for b in range(width):
            for c in range(b, width + 1):
                entry = right.squares[t, b, c] if c < width else right.products[t, b]
                for s in range(lanes):
                    system[b, c, s] = entry
                for a in range(width):
                    other = cross[a, c] if c < width else products[a]
                    for s in range(lanes):
                        system[b, c, s] -= cross[a, b, s] * other[s]
        for s in range(lanes):
            gains[t, s] = 0.0 if rows.ends[t] >= earliest[s] else -np.inf
        for b in range(width):
            noise, doubt = _PIVOT_NOISE * right.sizes[t, b], _PRODUCT_NOISE * right.sizes[t, b]
            for s in range(lanes):
                pivot, square = system[b, b, s] - noise, system[b, width, s] ** 2
                inverse[s] = 1 / pivot if pivot > noise else 0.0
                # A saving of the whole loss is enough to call for an exact fit.
                gains[t, s] += 1.0 if pivot <= noise and square > doubt else square * inverse[s]
            for c in range(b + 1, width):
                for s in range(lanes):
                    fitted[s] = system[b, c, s] * inverse[s]
                for d in range(c, width + 1):
                    for s in range(lanes):
                        system[c, d, s] -= fitted[s] * system[b, d, s]
