"""Parts of the search tree, as small arrays that can travel to a worker and back."""

from typing import NamedTuple

import numpy as np

from pwaopt.numerics.arrays import Floats, Ints
from pwaopt.oracles.regression.geometric.tree import FIRST_CHILD, N_CHILDREN


class Subtree(NamedTuple):
    """A tree from the root, as in `SearchTree`. Branches of other parts have infinite bounds."""

    bounds: Floats
    links: Ints

    @property
    def bound(self) -> float:
        return float(self.bounds[0])

    def trimmed(self, limit: float, top: int = 0) -> "Subtree":
        """A copy without what lies below the nodes whose bounds reach `limit`.

        The levels that hold the first `top` nodes stay whole. A node that loses its children keeps
        its bound, and a search gives it new ones if need be.
        """
        level, levels, counts, size = np.zeros(1, dtype=np.int64), [], [], 0
        while len(level):
            size += len(level)
            count = self.links[level, N_CHILDREN] * ((self.bounds[level] < limit) | (size < top))
            levels.append(level)
            counts.append(count)
            ends = count.cumsum()
            level = (self.links[level, FIRST_CHILD] - ends + count).repeat(count)
            level += np.arange(len(level))
        kept, count = np.concatenate(levels), np.concatenate(counts)
        links = self.links[kept]
        links[:, N_CHILDREN], links[:, FIRST_CHILD] = count, 1 + count.cumsum() - count
        return Subtree(self.bounds[kept], links)

    def split(self, limit: float, cutoff: float) -> list["Subtree"]:
        """Part the tree at its first node that has several children with bounds below `limit`.

        Each part gets one of those. The first part also keeps all other branches.
        """
        node, others = 0, []
        while True:
            first, count = self.links[node, [FIRST_CHILD, N_CHILDREN]]
            children = range(first, first + count)
            live = [child for child in children if self.bounds[child] < limit]
            others += [child for child in children if child not in live]
            if len(live) != 1:
                break
            node = live[0]
        parts: list[Subtree] = []
        for child in live:
            bounds = self.bounds.copy()
            bounds[[other for other in live if other != child] + others * bool(parts)] = np.inf
            parts.append(Subtree(bounds, self.links).trimmed(cutoff))
        return parts or [self]
