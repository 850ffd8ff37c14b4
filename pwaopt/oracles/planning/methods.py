"""The three methods for planning problems."""

import math
from functools import cached_property, partial
from typing import Any

import numpy as np

from pwaopt.core.arrays import Floats
from pwaopt.core.errors import InputError
from pwaopt.core.planning import PlanProblem
from pwaopt.core.planning_reach import reach
from pwaopt.core.planning_tables import tables_of
from pwaopt.oracles.planning.boxes import BoxSearch
from pwaopt.oracles.planning.decomposition import decomposed_bound
from pwaopt.oracles.planning.infeasible import explain
from pwaopt.oracles.planning.paths import BestPlan, Tails, search_paths
from pwaopt.oracles.planning.polish import Polisher
from pwaopt.oracles.planning.relaxation import Relaxation, fits
from pwaopt.oracles.planning.rollout import score_plans, scoring_work
from pwaopt.oracles.planning.sampling import Score
from pwaopt.oracles.planning.start import Start
from pwaopt.oracles.planning.windows import WINDOW, roll, tail_bounds
from pwaopt.oracles.run import WORK_LIMIT, Run

# With at most this many scenarios, branching on modes finds plans sooner than sampling does.
_FEW_SCENARIOS = 3
# Boxes beat the MILP with few coordinates, and stand no chance with many.
_FEW_COORDINATES, _MANY_COORDINATES = 12, 40
# Beyond this many steps over all scenarios, the MILP stands none either.
_MANY_STEPS = 300
# Work for a first look at the modes, and for a thorough one.
_GLANCE, _THOROUGH = 0.03, 3.0
# Work after which a search with no hope of a proof, and no time limit, ends.
_UNPROVABLE = 2.5


def run_method(problem: PlanProblem, run: Run[Floats], warm_start: Any) -> None:
    warm = _usable(problem, warm_start)
    run.warm_started = warm is not None
    if not problem.n_scenarios:
        run.prove(run.offer(_tilted(problem)))
    elif problem.is_affine:
        with np.errstate(all="ignore"):  # unstable modes overflow; such values never prune
            _Affine(problem, run).solve(warm)
    else:
        from pwaopt.oracles.planning.nonlinear import solve_nonlinear

        solve_nonlinear(problem, run, warm)


def whole_model(problem: PlanProblem) -> Any:
    import pyomo.environ  # noqa: F401  (registers the writers that the caller may want)

    if not problem.is_affine:
        from pwaopt.models.planning_nonlinear import nonlinear_model

        return nonlinear_model(problem)
    from pwaopt.models.planning import planning_model

    tables = tables_of(problem)
    return planning_model(tables, reach(tables), problem.formulation)


class _Affine:
    def __init__(self, problem: PlanProblem, run: Run[Floats]) -> None:
        self.problem, self.run = problem, run
        self.tables = tables_of(problem)
        self.polisher = Polisher(problem, self.tables, run)
        self.few = problem.n_scenarios <= _FEW_SCENARIOS and fits(self.tables)

    def solve(self, warm: Floats | None) -> None:
        run, method = self.run, self.run.options.method
        if warm is not None:
            self.polisher.offer(warm)
        if method != "local":
            run.prove(float((self.tables.tilt * _tilted(self.problem)).sum()))
        if not (self.few and self._paths(_GLANCE, prove=method == "auto")):
            if self.few and self.problem.n_scenarios == 1 and self.problem.horizon > WINDOW:
                roll(self.tables, self.polisher, self._precision)
            self._sample(warm)
            if method == "auto" and not run.closed:
                self._search()
            elif run.solution is None and fits(self.tables):
                self._paths(10 * _GLANCE, prove=False)
        if method == "milp" and not run.closed:
            self._milp()
        if run.solution is None and run.bound == math.inf:
            run.message = explain(self.problem, self.tables, run)

    @property
    def _precision(self) -> float:
        return BestPlan(self.polisher).precision

    @cached_property
    def _start(self) -> Start:
        def scorer(stride: int) -> tuple[Score, float]:
            tables = self.tables.scenarios(slice(None, None, stride))
            return partial(score_plans, tables), scoring_work(tables)

        return Start(self.problem, self.run, scorer)

    def _sample(self, warm: Floats | None) -> None:
        for plan in self._start.plans(warm)[: 3 if self.problem.n_scenarios <= 10 else 1]:
            self.polisher.offer(plan)

    def _sample_on(self) -> None:
        """No proof is in reach, so the rest of the budget goes into the plan."""
        run, population = self.run, 128
        while run.solution is not None and not run.exhausted():
            if run.seconds_left is None and run.work > _UNPROVABLE:
                break
            self.polisher.offer(self._start.another(run.solution, population))
            population = min(2 * population, 512)
        if not run.exhausted():
            run.stop = "work_limit"

    def _search(self) -> None:
        run, (N, H, _, _, d) = self.run, self.tables.shape
        boxes = reach(self.tables, run.objective)
        if boxes.blocked is not None:
            run.prove(run.objective)
            return
        if self.few:
            tails = None
            if N == 1:
                tails = tail_bounds(self.tables, boxes, self.polisher, self._precision, 1.0)
            if self._paths(_THOROUGH if N == 1 else 10 * _GLANCE, prove=True, tails=tails):
                return
        if N > 1 and run.solution is not None:
            modes = self.problem.replay(run.solution).modes
            budget = 0.7 * (run.seconds_left or WORK_LIMIT)
            run.prove(min(decomposed_bound(self.tables, modes, run, budget), run.objective))
            if run.closed:
                return
        if H * d <= _FEW_COORDINATES:
            BoxSearch(self.tables, boxes, self.polisher).run()
        elif N * H <= _MANY_STEPS or N <= _FEW_SCENARIOS:
            self._milp()
        elif H * d > _MANY_COORDINATES or not BoxSearch(self.tables, boxes, self.polisher).run(
            patience=0.5
        ):
            self._sample_on()

    def _paths(self, budget: float, *, prove: bool, tails: Tails | None = None) -> bool:
        """Branch on modes. Returns whether that search came to its end."""
        run = self.run

        def record(bound: float) -> None:
            if prove:
                run.prove(min(bound, run.objective))

        rests, prices = tails or (None, None)
        relaxation, goal = Relaxation(self.tables, run.spend, prices), BestPlan(self.polisher)
        bound, ended = search_paths(relaxation, goal, run, budget, rests, record)
        record(bound)
        return ended and (run.solution is not None or bound == math.inf)

    def _milp(self) -> None:
        if not self.run.exhausted():
            from pwaopt.oracles.planning.milp import solve_milp

            solve_milp(self.tables, self.polisher)


def _tilted(problem: PlanProblem) -> Floats:
    """The solution that minimises the perturbation alone."""
    ends = np.where(problem.tilt > 0, problem.low, problem.high)
    return np.where(problem.tilt == 0, problem.idle, ends)


def _usable(problem: PlanProblem, warm_start: Any) -> Floats | None:
    """An oracle passes on its last answer, which may belong to another problem."""
    try:
        return np.clip(
            problem.as_solution(warm_start).reshape(problem.low.shape), problem.low, problem.high
        )
    except (InputError, ValueError):
        return None
