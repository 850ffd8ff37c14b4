"""The exact squared-loss fit when one column decides the regions."""

import numpy as np

from pwaopt.core.partition import Partition
from pwaopt.core.regression.design import Design
from pwaopt.numerics.arrays import Floats, Ints
from pwaopt.oracles import work_prices
from pwaopt.oracles.regression.context import Context
from pwaopt.oracles.regression.one_column import segments
from pwaopt.oracles.regression.subproblems.groups import Groups, group_rows

_COARSE_BLOCKS = 256
_SLICE = 20_000


def ladder_of(groups: Groups, width: int, leaf: int) -> segments.Ladder:
    leaves = 1 << (max(len(groups.counts) - 1, 0) // leaf).bit_length()
    factors = np.zeros((2 * leaves, width + 1, groups.table.shape[1]))
    ladder = segments.Ladder(groups, factors, leaf)
    segments.build(ladder)
    return ladder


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
    def __init__(self, context: Context) -> None:
        self.context, self.design, self.run = context, context.design, context.run
        groups = group_rows(self.design, shuffle=False)
        self.ladder = ladder_of(groups, self.design.width, max(8, 2 * self.design.width))
        self.values = self.design.terms[groups.leaders, 0]
        self.rows_before = np.append(0, groups.counts.cumsum())
        self.total, self.least = len(self.values), context.problem.min_rows
        self.modes = min(context.problem.n_modes, self.total, self.rows_before[-1] // self.least)

    def solve(self) -> None:
        edges, losses = self._coarse_losses()
        cuts, upper = self._coarse_fit(edges, losses)
        # A cut in block a and the next in block b leave the blocks between them to one piece.
        between = np.triu(np.nan_to_num(losses[1:, :-1], posinf=0.0), 1)
        between[np.tril_indices(len(between), -1)] = np.inf
        left, right = [losses[0, :-1].copy()], [losses[1:, -1].copy()]
        left[0][0] = right[0][-1] = 0.0
        for _ in range(self.modes - 1):
            left.append((left[-1][:, None] + between).min(axis=0))
            right.append((between + right[-1]).min(axis=1))
        self._prove(float((left[self.modes - 2] + right[0]).min()) if self.modes > 1 else upper)
        block = edges.searchsorted(np.arange(self.total), "right") - 1
        try:
            if exact := self._exact(upper * (1 + 1e-9) + 1e-18, block, left, right):
                cuts = exact[0]
                self._prove(exact[1])
        finally:
            self.context.offer(
                intervals(self.design, (self.values[cuts - 1] + self.values[cuts]) / 2)
            )

    def _prove(self, loss: float) -> None:
        self.run.prove(self.design.unit * (loss + self.ladder.groups.floor))

    def _coarse_losses(self) -> tuple[Ints, Floats]:
        """The edges of a few blocks of groups, and the loss of one piece between any two."""
        leaves = len(self.ladder.factors) // 2
        level = min(leaves, _COARSE_BLOCKS)
        edges = np.append(np.arange(0, self.total, leaves // level * self.ladder.leaf), self.total)
        losses = np.full((len(edges), len(edges)), np.inf)
        segments.span_losses(self.ladder.factors[level : level + len(edges) - 1], losses)
        return edges, losses

    def _coarse_fit(self, edges: Ints, losses: Floats) -> tuple[Ints, float]:
        """The best cuts among the edges, and their loss."""
        rows = self.rows_before[edges]
        legal = np.where(rows - rows[:, None] >= self.least, losses, np.inf)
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
        """The best cuts and their loss. Cuts that the coarse bounds rule out are skipped."""
        latest = self.rows_before.searchsorted(self.rows_before - self.least, "right") - 1
        before, lows = (
            np.append(0.0, np.full(self.total, np.inf)),
            np.empty(len(self.ladder.factors)),
        )
        losses, earlier = [], []
        for k in range(self.modes):
            ends, ceilings = np.array([self.total]), np.array([upper])
            if k < self.modes - 1:
                room = (upper - right[self.modes - k - 2])[block]
                places = np.flatnonzero((left[k][block] <= room) & (latest[:-1] >= 0))
                ends, ceilings = np.append(places, ends), np.append(room[places], ceilings)
            segments.summarise(self.ladder, before, lows)
            after, cuts = np.full_like(before, np.inf), np.zeros(len(before), dtype=np.int64)
            for start in range(0, len(ends), _SLICE):
                part = slice(start, start + _SLICE)
                bounds = (ends[part], latest[ends[part]], ceilings[part])
                steps = segments.extend(self.ladder, before, lows, *bounds, after, cuts)
                self.run.spend(work_prices.SEGMENT_STEPS(steps * self.ladder.factors[0].size))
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
