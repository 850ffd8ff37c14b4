"""The arrays behind one branch and bound, and a Python view of the node that it is at."""

import numpy as np

from pwaopt.core.regression.design import Design
from pwaopt.numerics.arrays import Floats, Ints
from pwaopt.numerics.simplex import first_tableau
from pwaopt.oracles import work_prices
from pwaopt.oracles.regression.geometric import cones, node, tree
from pwaopt.oracles.regression.subproblems.choices import MAX_SEARCHED_TOURNAMENT, choices_of
from pwaopt.oracles.regression.subproblems.groups import group_rows
from pwaopt.oracles.regression.subproblems.settled_deviations import settled_bound

_MAX_DEPTH = 600
_MAX_WEIGHTS = 160
_TREE_NODES = 4_000_000
_POOL_RAYS = 400_000


def can_walk(design: Design) -> bool:
    """Whether the search's arrays are of a reasonable size. Far below it, proofs are hopeless."""
    problem = design.problem
    if problem.partition == "tournament" and problem.n_modes > MAX_SEARCHED_TOURNAMENT:
        return False
    return problem.parameter_shapes[1][0] * len(design.whitening.T) <= _MAX_WEIGHTS


class Walk:
    def __init__(self, design: Design, rules: tree.Rules) -> None:
        problem = design.problem
        self.design, self.rules = design, rules
        self._pieces = np.zeros(problem.parameter_shapes[0])
        self.choices = choices_of(problem)
        self.groups = group_rows(design, shuffle=True)
        points = design.gates.take(self.groups.leaders, axis=0)
        points /= np.sqrt(np.einsum("ij,ij->i", points, points))[:, None]
        count, terms = points.shape
        modes, (options, n_matches) = problem.n_modes, self.choices.signs.shape
        argmax = problem.partition == "argmax"
        depths = min(_MAX_DEPTH, count * (1 if argmax else n_matches) + 2)
        padded = -(-terms // 4) * 4
        columns = design.table.shape[1]

        # Only pages that the search touches take memory.
        self.path = node.Path(
            points=points,
            order=np.arange(count),
            states=np.full(count, (1 << options) - 1),
            trail=np.zeros((count * options + 1, 2), dtype=np.int64),
            marks=np.zeros((depths, node.FRESH + 1), dtype=np.int64),
            factors=np.zeros((depths, modes, design.width + 1, columns)),
            sizes=np.zeros((depths, modes)),
            cones=np.zeros((depths, n_matches, 4), dtype=np.int64),
            pool=np.zeros((_POOL_RAYS, padded)),
            tight=np.zeros(_POOL_RAYS, dtype=np.int64),
        )
        self.path.pool[: 2 * terms, :terms] = np.kron(np.eye(terms), [[1.0], [-1.0]])
        self.path.cones[0] = (0, 2 * terms, terms, 0)
        self.path.marks[0, [node.OPEN, node.POOL]] = count, 2 * terms

        # Argmax scores are relative, so the last mode's can stay at zero.
        size = (modes - 1 if argmax else n_matches) * terms + 1
        rows = np.zeros((depths * (modes - 1 if argmax else 1), size))
        rows[:, -1] = -1.0
        cost, box = -np.eye(size)[-1], np.outer([-1.0, 1.0], np.ones(size))
        self.program = node.Separation(
            rows, np.zeros(len(rows)), cost, box, np.empty((depths, size + 5, size))
        )
        self.program.tableaus[0] = first_tableau(cost, box)

        self.scratch = node.Scratch(
            chunk=np.zeros((padded, node.CHUNK)),
            work=np.zeros((4, node.CHUNK)),
            row=np.empty(columns),
            normal=np.empty(terms),
            values=np.empty(cones.MAX_RAYS),
            sides=np.empty((2, cones.MAX_RAYS + 1), dtype=np.int64),
            changed=np.empty(n_matches, dtype=np.int64),
        )
        links = np.zeros((_TREE_NODES, 4), dtype=np.int64)
        counters = np.array([0, 1, 0, 1])
        self.tree = tree.Tree(np.zeros(_TREE_NODES), links, counters, np.empty(modes))

    def advance(self, threshold: float, cutoff: float, work: float) -> int:
        """Search until the total work reaches `work`, at the latest."""
        state = (self.tree, self.path, self.program, self.groups, self.choices, self.scratch)
        return tree.advance(
            *state, self.rules, threshold, cutoff, int(work / work_prices.TREE_STEPS.each)
        )

    def deviations_bound(self) -> float:
        """A lower bound on the settled rows' piecewise-linear loss, with free pieces."""
        design, owners = self.design, self.groups.of_row
        self.charge(work_prices.DEVIATIONS_BOUND(design.table.size))
        state = (owners, self.path.states, self.choices.modes, self._pieces)
        return settled_bound(design, *state)

    def charge(self, work: float) -> None:
        self.path.trail[-1, 1] += int(work / work_prices.TREE_STEPS.each)

    @property
    def work(self) -> float:
        return work_prices.TREE_STEPS(int(self.path.trail[-1, 1]))

    @property
    def nodes(self) -> int:
        return int(self.tree.counters[tree.NODES])

    @property
    def bound(self) -> float:
        """The present node's bound."""
        return float(self.tree.bounds[self._node])

    @bound.setter
    def bound(self, value: float) -> None:
        self.tree.bounds[self._node] = value

    @property
    def least_bound(self) -> float:
        """The least bound anywhere in the tree."""
        bounds, links = self.tree.bounds, self.tree.links
        least = self.bound
        nodes = self._marks[:, node.NODE]
        for parent, child in zip(nodes[-2::-1], nodes[:0:-1], strict=True):
            first, count = links[parent, [tree.CHILD, tree.CHILDREN]]
            siblings = [bounds[other] for other in range(first, first + count) if other != child]
            least = max(bounds[parent], min([least, *siblings]))
        return float(least)

    @property
    def factors(self) -> Floats:
        """Each mode's factor, over the settled rows."""
        return np.asarray(self.path.factors[len(self._marks) - 1])

    @property
    def chosen(self) -> tuple[Ints, Ints]:
        """The design's rows that were branched on, and the choice made for each."""
        marks = self._marks[1:]
        return self.groups.leaders[marks[:, node.GROUP]], marks[:, node.CHOICE]

    def labels_from(self, first: int) -> Ints:
        """The mode of the design's rows from `first` on, or -1 while a row is unsettled."""
        states = self.path.states[self.groups.of_row[first:]]
        if not len(states):
            return states
        modes = self.choices.modes[states] if len(self.choices.modes) else states
        return np.where(modes & (modes - 1), -1, np.bitwise_count(modes - 1).astype(int))

    @property
    def _marks(self) -> Ints:
        return self.path.marks[: self.tree.counters[tree.DEPTH] + 1]

    @property
    def _node(self) -> int:
        return int(self.path.marks[self.tree.counters[tree.DEPTH], node.NODE])
