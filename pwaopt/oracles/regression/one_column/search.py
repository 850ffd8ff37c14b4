"""The exact squared-loss fit when one column decides the regions."""

import numpy as np

from pwaopt.core.partition import Partition
from pwaopt.core.regression.design import Design
from pwaopt.numerics.arrays import Floats, Ints
from pwaopt.oracles import work_prices
from pwaopt.oracles.regression.context import Context
from pwaopt.oracles.regression.one_column import segments
from pwaopt.oracles.regression.subproblems.groups import Groups, group_rows
from pwaopt.oracles.regression.subproblems.penalties import penalty_factor

_COARSE_BLOCKS = 256
_SLICE = 20_000


def segment_tree(groups: Groups, width: int, leaf_size: int) -> segments.SegmentTree:
    """The tree over these groups, padded to a power of two leaves."""
    leaves = 1 << (max(len(groups.counts) - 1, 0) // leaf_size).bit_length()
    factors = np.zeros((2 * leaves, width + 1, groups.table.shape[1]))
    tree = segments.SegmentTree(groups, factors, leaf_size)
    segments.build(tree)
    return tree


def intervals(design: Design, knots: Floats) -> Partition:
    """Argmax regions that change at these values of the one boundary term."""
    slopes = np.arange(len(knots) + 1.0)
    return design.partition(np.column_stack([slopes, np.append(0.0, -knots.cumsum())]))


def midway(design: Design, labels: Ints) -> Partition:
    """The intervals that these labels form, with each knot in the middle of its gap."""
    modes = (design.terms[labels == k, 0] for k in np.flatnonzero(np.bincount(labels)))
    low, high = np.array(sorted((own.min(), own.max()) for own in modes)).T
    return intervals(design, (high[:-1] + low[1:]) / 2)


class OneColumn:
    """Optimal segmentation: bounds from coarse blocks, then the dynamic program of `segments`.

    The best cuts among the blocks' edges give an upper bound. With the lower bounds of
    `_coarse_bounds`, that rules out most places for each cut.
    """

    def __init__(self, context: Context) -> None:
        self.context, self.design, self.run = context, context.design, context.run
        groups = group_rows(self.design, shuffle=False)
        self.tree = segment_tree(groups, self.design.width, max(8, 2 * self.design.width))
        self.prior = penalty_factor(self.design)
        self.values = self.design.terms[groups.leaders, 0]
        self.rows_before = np.append(0, groups.counts.cumsum())
        self.total, self.min_rows = len(self.values), context.problem.min_rows
        self.modes = min(context.problem.n_modes, self.total, self.rows_before[-1] // self.min_rows)

    def solve(self) -> None:
        """Offer the best fit and prove its loss. If time runs out, the coarse results stand."""
        edges, losses = self._coarse_losses()
        cuts, upper = self._coarse_fit(edges, losses)
        left, right = self._coarse_bounds(losses)
        self._prove(float((left[self.modes - 2] + right[0]).min()) if self.modes > 1 else upper)
        block = edges.searchsorted(np.arange(self.total), "right") - 1
        try:
            if exact := self._exact(upper * (1 + 1e-9) + 1e-18, block, left, right):
                cuts, least = exact
                self._prove(least)
        finally:
            self.context.offer(
                intervals(self.design, (self.values[cuts - 1] + self.values[cuts]) / 2)
            )

    def _prove(self, loss: float) -> None:
        self.run.prove(self.design.unit * (loss + self.tree.groups.floor))

    def _coarse_losses(self) -> tuple[Ints, Floats]:
        """The edges of a few blocks of groups, and the loss of one piece between any two."""
        leaves = len(self.tree.factors) // 2
        level = min(leaves, _COARSE_BLOCKS)
        edges = np.append(
            np.arange(0, self.total, leaves // level * self.tree.leaf_size), self.total
        )
        losses = np.full((len(edges), len(edges)), np.inf)
        segments.span_losses(self.tree.factors[level : level + len(edges) - 1], self.prior, losses)
        return edges, losses

    def _coarse_bounds(self, losses: Floats) -> tuple[list[Floats], list[Floats]]:
        """Lower bounds on the loss of k + 1 segments before a cut in block b, and after it.

        They leave out every block that holds a cut, which can only lower the loss. The blocks
        between two successive cuts all belong to one piece, so with a the block of the cut before,

            left[k + 1][b] = min over a ≤ b of  left[k][a] + loss(blocks a + 1 to b − 1),

        and `right` is its mirror image. If cut number k + 1 of a fit with K segments is in block b,
        the fit therefore costs at least left[k][b] + right[K − k − 2][b]. Fewer segments are
        covered too, as cuts may coincide.
        """
        between = np.triu(np.nan_to_num(losses[1:, :-1], posinf=0.0), 1)
        between[np.tril_indices(len(between), -1)] = np.inf
        left, right = [losses[0, :-1].copy()], [losses[1:, -1].copy()]
        left[0][0] = right[0][-1] = 0.0
        for _ in range(self.modes - 1):
            left.append((left[-1][:, None] + between).min(axis=0))
            right.append((between + right[-1]).min(axis=1))
        return left, right

    def _coarse_fit(self, edges: Ints, losses: Floats) -> tuple[Ints, float]:
        """The best cuts among the edges, and their loss."""
        rows = self.rows_before[edges]
        legal = np.where(rows - rows[:, None] >= self.min_rows, losses, np.inf)
        np.fill_diagonal(legal, 0.0)
        best, earlier = legal[0], []
        for _ in range(self.modes - 1):
            through = best[:, None] + legal
            earlier.append(through.argmin(axis=0))
            best = through.min(axis=0)
        places = [len(edges) - 1]
        for choices in reversed(earlier):
            places.append(choices[places[-1]])
        return np.setdiff1d(edges[places], [0, self.total]), float(best[-1])

    def _exact(
        self, upper: float, block: Ints, left: list[Floats], right: list[Floats]
    ) -> tuple[Ints, float] | None:
        """The best cuts and their loss, or None if there is none below `upper` or time runs out.

        A cut is skipped if left + right exceeds `upper` in its block. Otherwise the segments before
        it matter only if they cost less than `upper` − right.
        """
        latest = self.rows_before.searchsorted(self.rows_before - self.min_rows, "right") - 1
        before = np.append(0.0, np.full(self.total, np.inf))
        node_bounds = np.empty(len(self.tree.factors))
        losses, earlier = [], []
        for k in range(self.modes):
            ends, ceilings = np.array([self.total]), np.array([upper])
            if k < self.modes - 1:
                room = (upper - right[self.modes - k - 2])[block]
                places = np.flatnonzero((left[k][block] <= room) & (latest[:-1] >= 0))
                ends, ceilings = np.append(places, ends), np.append(room[places], ceilings)
            segments.bound_nodes(self.tree, before, node_bounds)
            after, cuts = np.full_like(before, np.inf), np.zeros(len(before), dtype=np.int64)
            for start in range(0, len(ends), _SLICE):
                part = slice(start, start + _SLICE)
                bounds = (ends[part], latest[ends[part]], ceilings[part])
                steps = segments.extend(
                    self.tree, self.prior, before, node_bounds, *bounds, after, cuts
                )
                self.run.spend(work_prices.SEGMENT_STEPS(steps * self.tree.factors[0].size))
                if len(ends) > _SLICE and self.run.exhausted():
                    return None
            before = after
            losses.append(after[-1])
            earlier.append(cuts)
        if (least := min(losses)) == np.inf:
            return None
        # Extra modes must earn more than rounding.
        count = next(
            k for k, loss in enumerate(losses) if loss <= least * (1 + 1e-12) + 1e-22 * self.total
        )
        chosen = [self.total]
        for cuts in earlier[count:0:-1]:
            chosen.append(cuts[chosen[-1]])
        return np.array(chosen[:0:-1], dtype=np.int64), float(least)
