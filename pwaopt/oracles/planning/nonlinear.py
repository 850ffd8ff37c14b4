"""Problems that fixed modes do not make convex: sample, then prove with SCIP where it can."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from pwaopt.core.errors import SolverError
from pwaopt.core.planning.problem import PlanProblem
from pwaopt.numerics.arrays import Floats
from pwaopt.oracles.planning.heuristics.start import replaying_scorer, sampled_plan
from pwaopt.oracles.run import Run

_MAX_MODEL_STEPS = 400


def solve_nonlinear(problem: PlanProblem, run: Run[Floats], warm: Floats | None) -> None:
    plan = sampled_plan(problem, run, replaying_scorer(problem), warm)
    if run.solution is None or not run.exhausted():
        run.offer(plan)
    if run.options.method == "local":
        return
    if problem.loss is None:
        run.prove(
            float(
                np.minimum(
                    problem.linear_cost * problem.low, problem.linear_cost * problem.high
                ).sum()
            )
        )
    try:
        if not (run.closed or run.exhausted()):
            _prove(problem, run)
    except SolverError as error:
        run.message = f"there is no proof: {error}"


def _prove(problem: PlanProblem, run: Run[Floats]) -> None:
    from pwaopt.models.planning.nonlinear import nonlinear_model

    if problem.n_scenarios * problem.horizon > _MAX_MODEL_STEPS:
        raise SolverError(f"horizon × scenarios is above {_MAX_MODEL_STEPS}, too many for SCIP")
    run.route = "milp"
    solve_built(problem, run, nonlinear_model(problem))


def solve_built(problem: PlanProblem, run: Run[Floats], model: Any) -> None:
    """Solve a model from `nonlinear_model`, and then move its plan inside its modes."""
    from pwaopt.models.planning.nonlinear import MAX_ROOM
    from pwaopt.oracles.planning.milp import BADLY_SCALED, WELL_SCALED, call_solver

    if run.options.solver == "highs":
        run.options = replace(run.options, solver="ortools")  # HiGHS takes no products
    answer = call_solver(problem, run, model, 1.0, warm=False)
    if answer.has_solution:
        found = _solution(problem, model)
        for mode in (free := [mode for mode in model.mode.values() if not mode.fixed]):
            mode.fix()
        for room in (MAX_ROOM / 300, MAX_ROOM / 10):
            if run.bound >= run.cutoff or answer.bound >= run.cutoff or run.exhausted():
                break
            model.room.fix(room)
            if call_solver(problem, run, model, 1.0, warm=False).has_solution:
                run.offer(_solution(problem, model))
        model.room.fix(0.0)
        for mode in free:
            mode.unfix()
        if answer.bound < run.cutoff:
            run.offer(found)
    widths = [variable.ub - variable.lb for variable in model.term.values()]
    variables = [*model.term.values(), *model.solution.values()]
    sizes = [max(-variable.lb, variable.ub) for variable in variables]
    small = min((width for width in widths if width > 0), default=1.0) < 1 / WELL_SCALED
    if small or max(sizes, default=0.0) > WELL_SCALED:
        run.message = f"there is no proof: {BADLY_SCALED}, or rescale the problem"
    elif answer.bound < math.inf or run.solution is None:
        run.prove(answer.bound)


def _solution(problem: PlanProblem, model: Any) -> Floats:
    values = [variable.value or 0.0 for variable in model.solution.values()]
    return problem.admissible(np.reshape(values, problem.low.shape).clip(problem.low, problem.high))
