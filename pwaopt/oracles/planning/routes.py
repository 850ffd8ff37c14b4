"""The three methods for planning problems."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from pwaopt.core.errors import InputError
from pwaopt.core.planning.problem import PlanProblem
from pwaopt.core.planning.reach import reach
from pwaopt.core.planning.scales import typical
from pwaopt.core.planning.tables import tables_of
from pwaopt.numerics.arrays import Floats
from pwaopt.numerics.deadline import OutOfTime, deadline
from pwaopt.oracles.planning.boxes.search import BoxSearch
from pwaopt.oracles.planning.heuristics.start import (
    FirstPlans,
    compiled_scorer,
    replaying_scorer,
    sampled_plan,
)
from pwaopt.oracles.planning.modes.decomposition import decomposed_bound
from pwaopt.oracles.planning.modes.infeasible import explain
from pwaopt.oracles.planning.modes.polish import Polisher
from pwaopt.oracles.planning.modes.relaxation import Relaxation, fits_dense
from pwaopt.oracles.planning.modes.search import BestPlan, Tails, search_paths
from pwaopt.oracles.planning.modes.windows import WINDOW, receding_horizon_plan, tail_bounds
from pwaopt.oracles.planning.nested import Box, is_far_inside, with_looseness, narrowed, nested_boxes
from pwaopt.oracles.run import WORK_LIMIT, Run

# With at most this many scenarios, branching on modes finds plans sooner than sampling does.
_FEW_SCENARIOS = 3
# Boxes beat the MILP with few coordinates, and stand no chance with many.
_FEW_COORDINATES, _MANY_COORDINATES = 12, 40
# Beyond this many steps over all scenarios, the MILP stands none either.
_MANY_STEPS = 300
# Work for a first look at the modes, and for a thorough one.
_QUICK, _THOROUGH = 0.03, 3.0
# Work after which a search with no hope of a proof, and no time limit, ends.
_UNPROVABLE = 2.5
# Above this many steps, the first plan comes from a share of the scenarios.
_HUGE, _FIRST_STEPS = 100_000, 2_500
# A weight this many times the usual one of its state acts as a constraint.
_HEAVY = 1e5
# Seconds past the limit after which work is dropped. Searches mostly stop by themselves before.
_GRACE = 0.1


def run_method(problem: PlanProblem, run: Run[Floats], warm_start: Any) -> None:
    _run(problem, run, warm_start, nest=True)


def _run(problem: PlanProblem, run: Run[Floats], warm_start: Any, *, nest: bool) -> None:
    warm, limit = _usable(problem, warm_start), run.options.time_limit
    run.warm_started = warm is not None
    try:
        # Unstable modes overflow; such values never prune.
        with (
            deadline(lambda: limit is not None and run.seconds > limit + _GRACE),
            np.errstate(all="ignore"),
        ):
            _solve(problem, run, warm, nest)
    except (OutOfTime, KeyboardInterrupt) as reason:
        run.stop = "time_limit" if isinstance(reason, OutOfTime) else "interrupted"
        # A huge problem has tried its first plans already, and a replay would overrun the limit.
        if run.solution is None and not (_is_huge(problem) and run.seconds_left == 0):
            run.offer(problem.idle if warm is None else warm)


def least_breach(problem: PlanProblem, run: Run[Floats], warm_start: Any = None) -> Floats:
    """The sampled plan whose breaches of the limits have the least sum; of those, the cheapest."""
    with np.errstate(all="ignore"):
        affine = problem.is_affine
        scorer = compiled_scorer(tables_of(problem)) if affine else replaying_scorer(problem)
        return sampled_plan(problem, run, scorer, _usable(problem, warm_start))


def _solve(problem: PlanProblem, run: Run[Floats], warm: Floats | None, nest: bool) -> None:
    if not problem.n_scenarios:
        run.prove(run.offer(_perturbation_minimiser(problem)))
        return
    if _is_huge(problem):
        if warm is not None:
            run.offer(warm)
        stride = problem.n_scenarios * problem.horizon // _FIRST_STEPS
        fewer = problem.scenarios(slice(None, None, stride))
        _borrow_plan(fewer, run, "local", warm, nest=True)
        warm = warm if run.solution is None else run.solution
    elif nest and (milder := _milder(problem)) is not None:
        _borrow_plan(milder, run, "local", warm, nest=True)
    if problem.is_affine:
        _Affine(problem, run).solve(warm, nested_boxes(problem) if nest else [])
    else:
        from pwaopt.oracles.planning.nonlinear import solve_nonlinear

        solve_nonlinear(problem, run, warm)


def _borrow_plan(
    easier: PlanProblem,
    run: Run[Floats],
    method: str,
    warm: Floats | None,
    *,
    nest: bool,
    share: float = 1 / 3,
) -> None:
    """Spend up to a share of the budget on another problem. Its plan is offered, not its bound."""
    if run.solution is not None and run.exhausted():
        return
    seconds = None if run.seconds_left is None else share * run.seconds_left
    side = Run(easier, replace(run.options, method=method, time_limit=seconds, progress=None))
    side.work = began = WORK_LIMIT - share * (WORK_LIMIT - run.work)
    _run(easier, side, warm, nest=nest)
    run.spend(side.work - began)
    run.nodes += side.nodes
    if side.solution is not None:
        run.offer(side.solution)
    if side.stop == "interrupted":
        raise KeyboardInterrupt


def whole_model(problem: PlanProblem) -> Any:
    import pyomo.environ  # noqa: F401  (registers the writers that the caller may want)

    if not problem.is_affine:
        from pwaopt.models.planning.nonlinear import nonlinear_model

        return nonlinear_model(problem)
    from pwaopt.models.planning.affine import planning_model

    tables = tables_of(problem)
    return planning_model(tables, reach(tables), problem.formulation)


class _Affine:
    def __init__(self, problem: PlanProblem, run: Run[Floats]) -> None:
        self.problem, self.run = problem, run
        self.tables = self.stated = with_looseness(tables_of(problem), problem.input_scale)
        self.polisher = Polisher(problem, self.tables, run)
        self.few = problem.n_scenarios <= _FEW_SCENARIOS and fits_dense(self.tables)
        # The nested box in which the best plan was found.
        self.focus = problem.low, problem.high

    def solve(self, warm: Floats | None, nested: list[Box]) -> None:
        run, method = self.run, self.run.options.method
        if nested:
            self._narrow(warm, nested)
            warm = warm if run.solution is None else run.solution
        if warm is not None and not run.closed:
            self.polisher.offer(warm)
        if method != "local":
            run.prove(min(self.tables.floor, run.objective))
        if nested and run.closed and run.solution is not None:
            return
        if not (self.few and self._paths(_QUICK, prove=method == "auto")):
            if self.few and self.problem.n_scenarios == 1 and self.problem.horizon > WINDOW:
                receding_horizon_plan(self.tables, self.polisher, self._precision)
            self._sample(warm)
            if method == "auto" and not run.closed:
                self._search()
            elif run.solution is None and fits_dense(self.tables):
                self._paths(10 * _QUICK, prove=False)
        if method == "milp" and not run.closed:
            self._milp()
        if self.tables.loose and method != "local" and not (run.closed or run.message):
            run.message = "the bounds on the inputs may be too wide for a proof: tighten them"
        if run.solution is None and run.bound == math.inf:
            run.message = explain(self.problem, self.stated, run)

    @property
    def _precision(self) -> float:
        return BestPlan(self.polisher).precision

    def _narrow(self, warm: Floats | None, nested: list[Box]) -> None:
        """Find plans in the nested boxes, and keep only the part of the box that can beat them."""
        problem, run, method = self.problem, self.run, self.run.options.method
        if warm is not None:
            self.polisher.offer(warm)
        if method != "local":
            run.prove(self.tables.floor)
        # Near rest any box is wide, and a controller's steps mostly end with this quick look.
        if self.few and method == "auto" and not run.closed:
            self._paths(_QUICK / 3, prove=True)
        for index, box in enumerate(nested):
            if run.closed or (index > 1 and not is_far_inside(box, self._box)):
                break
            before, inside = run.cutoff, replace(problem, system=problem.dynamics, u_bounds=box)
            thorough = index == 1 or (index > 1 and run.solution is None)
            start = warm if run.solution is None else run.solution
            # If this box takes all its share, no wider one could have been proven with it.
            share = 0.7 if index == 1 else 1 / 3
            _borrow_plan(
                inside, run, method if thorough else "local", start, nest=False, share=share
            )
            if index == 0 or run.objective < before:
                self.focus = box
            if index > 0:
                self.tables = narrowed(self.tables, problem, run.solution, run.objective)
                self.polisher = Polisher(problem, self.tables, run)

    @property
    def _box(self) -> Box:
        return self.tables.low, self.tables.high

    def _start(self, box: Box) -> FirstPlans:
        return FirstPlans(self.problem, box, self.run, compiled_scorer(self.tables))

    def _sample(self, warm: Floats | None) -> None:
        plans = self._start(self._box).plans(warm)
        for plan in plans[: 3 if self.problem.n_scenarios <= 10 else 1]:
            if _has_no_time_to_replay(self.problem, self.run):
                break
            self.polisher.offer(plan)

    def _sample_on(self) -> None:
        """No proof is in reach, so the rest of the budget goes into the plan."""
        run, start, population = self.run, self._start(self.focus), 128
        while run.solution is not None and not run.exhausted():
            if run.seconds_left is None and run.work > _UNPROVABLE:
                break
            plan = start.another(run.solution, population)
            if not _has_no_time_to_replay(self.problem, run):
                self.polisher.offer(plan)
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
            if self._paths(_THOROUGH if N == 1 else 10 * _QUICK, prove=True, tails=tails):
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


def _milder(problem: PlanProblem) -> PlanProblem | None:
    """The problem with its extreme 1-norm weights cut down, if it has any.

    They drown the rest of a convex program in rounding, and far smaller ones give the same plan.
    """
    if problem.power != 1 or not problem.is_affine:
        return None
    weights = np.diagonal(problem.state_rows, axis1=-2, axis2=-1)
    most = _HEAVY * typical(weights.reshape(-1, problem.n_states))
    most = np.where(most > 0, most, np.inf)
    if (weights <= 10 * most).all():
        return None
    return replace(problem, state_cost=np.minimum(weights, most), terminal_cost=None)


def _is_huge(problem: PlanProblem) -> bool:
    return problem.n_scenarios * problem.horizon > _HUGE


def _has_no_time_to_replay(problem: PlanProblem, run: Run[Floats]) -> bool:
    return _is_huge(problem) and run.solution is not None and run.seconds_left == 0


def _perturbation_minimiser(problem: PlanProblem) -> Floats:
    """The solution that minimises the perturbation alone."""
    ends = np.where(problem.linear_cost > 0, problem.low, problem.high)
    return np.where(problem.linear_cost == 0, problem.idle, ends)


def _usable(problem: PlanProblem, warm_start: Any) -> Floats | None:
    """An oracle passes on its last answer, which may belong to another problem."""
    try:
        return np.clip(
            problem.as_solution(warm_start).reshape(problem.low.shape), problem.low, problem.high
        )
    except (InputError, ValueError):
        return None
