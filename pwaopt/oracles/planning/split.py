"""A bound for many scenarios over a horizon too long to prove: an exact head, and cheap tails.

Any plan costs at least the best head of h steps, plus the least that the later steps can cost.
For those, small groups of scenarios get plans and starts of their own, which can only cost less.
"""

import math

import numpy as np

from pwaopt.core.planning.reach import Reach
from pwaopt.core.planning.tables import Tables
from pwaopt.numerics.arrays import Floats
from pwaopt.oracles.planning.boxes.search import BoxSearch
from pwaopt.oracles.planning.budget import share_of, work_left
from pwaopt.oracles.planning.heuristics.rollout import score_plans
from pwaopt.oracles.planning.modes.polish import Polisher
from pwaopt.oracles.planning.modes.search import BestBound
from pwaopt.oracles.planning.modes.tails import Path, tail_bounds

# Scenarios in a group, for tails of up to three steps and for longer ones.
_GROUPS = 4, 3
# A head has at least this many coordinates, and is proven to within this share.
_SHORTEST, _SLACK = 4, 0.01


class _HeadSearch(BoxSearch):
    """Bounds the first steps alone. `tails` bounds the cost from each step on."""

    def __init__(
        self, tables: Tables, boxes: Reach, polisher: Polisher, steps: int, tails: Floats
    ) -> None:
        head, plan = tables.steps(slice(steps)), polisher.run.solution
        assert plan is not None
        own = boxes._replace(
            x_low=boxes.x_low[:, : steps + 1],
            x_high=boxes.x_high[:, : steps + 1],
            u_low=boxes.u_low[:steps],
            u_high=boxes.u_high[:steps],
        )
        super().__init__(head, own, polisher)
        most = float(score_plans(head, plan[None, :steps])[0][0])
        self._goal = self._best = BestBound(most - _SLACK * abs(most), 1e-4 * abs(most), _SLACK)
        self.steps, self._tails, self._bound = steps, tails, head.floor
        self._floor = tables.steps(slice(steps, None)).floor

    def prove(self) -> None:
        bound = self._bound + self._tails[self.steps] + self._floor
        self._run.prove(min(bound, self._run.objective))

    def _record(self, bound: float) -> None:
        self._bound = max(self._bound, bound)
        self.prove()

    def _found(self, plan: Floats, cost: float) -> None:
        self._best.cutoff = min(self._best.cutoff, cost - _SLACK * abs(cost))


def split_bound(tables: Tables, boxes: Reach, polisher: Polisher) -> None:
    """Prove ever longer heads, until the budget ends or only the whole horizon is left.

    The first heads show from which step on the tails are needed.
    """
    run, (_, H, _, _, d) = polisher.run, tables.shape
    tails = np.zeros(H + 1)
    heads = [_HeadSearch(tables, boxes, polisher, min(math.ceil(_SHORTEST / d), H - 1), tails)]

    def lengthen() -> None:
        while heads[-1].run() and not (run.closed or run.exhausted() or heads[-1].steps == H - 1):
            heads.append(_HeadSearch(tables, boxes, polisher, heads[-1].steps + 1, tails))

    with share_of(run, 0.15):
        lengthen()
    first = heads[-2:][0].steps
    with share_of(run, min(0.04 * (H - first), 0.7)):
        tails += _group_tails(tables, boxes, polisher, first)
    for head in heads:
        head.prove()
    lengthen()


def _group_tails(tables: Tables, boxes: Reach, polisher: Polisher, first: int) -> Floats:
    run, (N, H, *_) = polisher.run, tables.shape
    assert run.solution is not None
    count, total = math.ceil(N / _GROUPS[H - first > 3]), np.zeros(H + 1)
    for index in range(count):
        if run.exhausted():
            break
        group, budget = slice(index, None, count), work_left(run) / (count - index)
        own = boxes._replace(x_low=boxes.x_low[group], x_high=boxes.x_high[group])
        path = Path.of(polisher.problem, run.solution, group)
        found = tail_bounds(tables.scenarios(group), own, path, run, budget, first, priced=False)
        total += found.bounds
    return total
