"""The searches that the routes of an affine planning problem run, and the state that they share."""

import math
from functools import cached_property

from pwaopt.core.planning.problem import PlanProblem
from pwaopt.core.planning.reach import Reach, reach
from pwaopt.core.planning.tables import Tables, tables_of
from pwaopt.numerics.arrays import Floats
from pwaopt.oracles.planning.boxes.search import BoxSearch
from pwaopt.oracles.planning.heuristics.start import FirstPlans, compiled_scorer
from pwaopt.oracles.planning.modes.decomposition import decomposed_bound
from pwaopt.oracles.planning.modes.polish import Polisher
from pwaopt.oracles.planning.modes.relaxation import Relaxation, fits_dense
from pwaopt.oracles.planning.modes.search import BestPlan, Tails, search_paths
from pwaopt.oracles.planning.modes.windows import WINDOW, receding_horizon_plan, tail_bounds
from pwaopt.oracles.planning.nested import Box, with_looseness
from pwaopt.oracles.run import WORK_LIMIT, Run

# With at most this many scenarios, branching on modes finds plans sooner than sampling does.
FEW_SCENARIOS = 3
# Work for a quick search on modes, a longer one, and a thorough one.
QUICK, LONGER, _THOROUGH = 0.03, 0.3, 3.0
# Work after which a search with no hope of a proof, and no time limit, ends.
_UNPROVABLE = 2.5
# Above this many steps over all scenarios, one replay takes noticeable time.
_HUGE = 100_000


def is_huge(problem: PlanProblem) -> bool:
    return problem.n_scenarios * problem.horizon > _HUGE


class AffineSolve:
    """`is_finished` says that a search has come to its end, so that no other could add to it."""

    def __init__(self, problem: PlanProblem, run: Run[Floats], warm: Floats | None) -> None:
        self.problem, self.run, self.warm, self.is_finished = problem, run, warm, False
        self.use(with_looseness(tables_of(problem), problem.input_scale))
        self.suits_modes = problem.n_scenarios <= FEW_SCENARIOS and fits_dense(self.tables)
        # The nested box in which the best plan was found.
        self.focus = problem.low, problem.high

    def use(self, tables: Tables) -> None:
        """Search the box of these tables from now on."""
        self.tables, self.polisher = tables, Polisher(self.problem, tables, self.run)

    @property
    def box(self) -> Box:
        return self.tables.low, self.tables.high

    @property
    def n_free(self) -> int:
        """The coordinates of the plan that are not pinned."""
        return int((self.tables.low < self.tables.high).sum())

    @cached_property
    def reachable(self) -> Reach:
        """The states of the plans that can beat the best one known when this is first asked."""
        return reach(self.tables, self.run.objective)

    def sample(self) -> None:
        """Find first plans: by receding horizon for one long scenario, and by sampling."""
        problem = self.problem
        if self.suits_modes and problem.n_scenarios == 1 and problem.horizon > WINDOW:
            receding_horizon_plan(self.tables, self.polisher, BestPlan(self.polisher).precision)
        plans = self._sampler(self.box).plans(self.warm)
        for plan in plans[: 3 if problem.n_scenarios <= 10 else 1]:
            self._offer(plan)

    def keep_sampling(self) -> None:
        """No proof is in reach, so the rest of the budget goes into the plan."""
        run, sampler, population = self.run, self._sampler(self.focus), 128
        while run.solution is not None and not run.exhausted():
            if run.seconds_left is None and run.work > _UNPROVABLE:
                break
            self._offer(sampler.another(run.solution, population))
            population = min(2 * population, 512)
        if not run.exhausted():
            run.stop = "work_limit"

    def branch_on_modes(self, budget: float, tails: Tails | None = None) -> None:
        """Search for `budget` of work. Only method "auto" takes the bound."""
        run = self.run

        def record(bound: float) -> None:
            if run.options.method == "auto":
                run.prove(min(bound, run.objective))

        rests, prices = tails or (None, None)
        relaxation, goal = Relaxation(self.tables, run.spend, prices), BestPlan(self.polisher)
        bound, ended = search_paths(relaxation, goal, run, budget, rests, record)
        record(bound)
        self.is_finished = ended and (run.solution is not None or bound == math.inf)

    def prove_by_modes(self) -> None:
        """One scenario first gets bounds on the cost of its later steps."""
        if self.problem.n_scenarios > 1:
            self.branch_on_modes(LONGER)
            return
        precision = BestPlan(self.polisher).precision
        tails = tail_bounds(self.tables, self.reachable, self.polisher, precision, 1.0)
        self.branch_on_modes(_THOROUGH, tails)

    def decompose(self) -> None:
        run = self.run
        modes, budget = self.problem.replay(run.solution).modes, run.seconds_left or WORK_LIMIT
        run.prove(min(decomposed_bound(self.tables, modes, run, 0.7 * budget), run.objective))

    def branch_on_boxes(self, patience: float = math.inf) -> None:
        self.is_finished = BoxSearch(self.tables, self.reachable, self.polisher).run(patience)

    def milp(self) -> None:
        if not self.run.exhausted():
            from pwaopt.oracles.planning.milp import solve_milp

            solve_milp(self.tables, self.polisher)

    def _sampler(self, box: Box) -> FirstPlans:
        return FirstPlans(self.problem, box, self.run, compiled_scorer(self.tables))

    def _offer(self, plan: Floats) -> None:
        """An offer costs a replay, for which a huge problem has no time past the limit."""
        run = self.run
        if not (is_huge(self.problem) and run.solution is not None and run.seconds_left == 0):
            self.polisher.offer(plan)
