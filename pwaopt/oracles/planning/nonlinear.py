"""Problems that fixed modes do not make convex: sample, then prove with SCIP where it can."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pwaopt.core.arrays import Floats
from pwaopt.core.errors import SolverError
from pwaopt.core.planning import PlanProblem
from pwaopt.oracles.planning.sampling import Score
from pwaopt.oracles.planning.start import Start
from pwaopt.oracles.run import Run

_MAX_MODEL_STEPS = 400
# Entries of the trajectories that are replayed at once.
_BATCH = 2_000_000


def solve_nonlinear(problem: PlanProblem, run: Run[Floats], warm: Floats | None) -> None:
    def scorer(stride: int) -> tuple[Score, float]:
        fewer = problem.scenarios(slice(None, None, stride))
        return partial(_score, fewer), 4e-7 * fewer.n_scenarios * fewer.horizon

    start = Start(problem, run, scorer)
    best, rounds = start.plans(warm)[0], 30 if problem.n_scenarios < 100 else 2
    run.offer(start.everything.descend(best, 3e-3, rounds, finest=1e-7))
    if run.options.method == "local":
        return
    if problem.loss is None:
        run.prove(float(np.minimum(problem.tilt * problem.low, problem.tilt * problem.high).sum()))
    try:
        if not (run.closed or run.exhausted()):
            _prove(problem, run)
    except SolverError as error:
        run.message = f"there is no proof: {error}"


def _score(problem: PlanProblem, plans: Floats) -> tuple[Floats, Floats]:
    size = problem.n_scenarios * problem.horizon * (problem.n_states + problem.n_inputs)
    scores = []
    for part in np.array_split(plans, min(math.ceil(len(plans) * size / _BATCH), len(plans))):
        run = problem.replay(part)
        cost = run.costs.sum(axis=1) + (problem.tilt * part).sum(axis=(1, 2))
        excess = problem.breaches(run.states) - problem.limit_tolerance
        scores.append([cost, excess.clip(0).sum(axis=(1, 2, 3))])
    cost, breach = np.hstack(scores)
    return cost, breach


def _prove(problem: PlanProblem, run: Run[Floats]) -> None:
    from pwaopt.models.planning_nonlinear import MAX_ROOM, nonlinear_model
    from pwaopt.oracles.planning.milp import BADLY_SCALED, WELL_SCALED, call_solver

    if problem.n_scenarios * problem.horizon > _MAX_MODEL_STEPS:
        raise SolverError(f"horizon × scenarios is above {_MAX_MODEL_STEPS}, too many for SCIP")
    model = nonlinear_model(problem)
    if run.options.solver == "highs":
        run.options = replace(run.options, solver="ortools")  # HiGHS takes no products
    answer = call_solver(problem, run, model, 1.0, warm=False)
    if answer.has_solution:
        found = _solution(problem, model)
        for mode in model.mode.values():
            mode.fix()
        for room in (MAX_ROOM / 300, MAX_ROOM / 10):
            if run.bound >= run.cutoff or answer.bound >= run.cutoff or run.exhausted():
                break
            model.room.fix(room)
            if call_solver(problem, run, model, 1.0, warm=False).has_solution:
                run.offer(_solution(problem, model))
        if answer.bound < run.cutoff:
            run.offer(found)
    widths = [variable.ub - variable.lb for variable in model.term.values()]
    sizes = [max(-variable.lb, variable.ub) for variable in model.term.values()]
    small = min((width for width in widths if width > 0), default=1.0) < 1 / WELL_SCALED
    if small or max(sizes, default=0.0) > WELL_SCALED:
        raise SolverError(f"{BADLY_SCALED}, or rescale the problem")
    if answer.bound < math.inf or run.solution is None:
        run.prove(answer.bound)


def _solution(problem: PlanProblem, model: Any) -> Floats:
    values = [variable.value or 0.0 for variable in model.solution.values()]
    return np.reshape(values, problem.low.shape).clip(problem.low, problem.high)
