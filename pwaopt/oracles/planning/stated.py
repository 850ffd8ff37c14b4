"""The Pyomo model that users may extend, and its solve.

A plan cannot go to the `Polisher` here, which knows nothing of the added constraints. So the
solver itself moves the plan inside its modes.
"""

import math
from contextlib import ExitStack
from typing import Any

import numpy as np
import pyomo.core as pyo

from pwaopt.core.planning.problem import PlanProblem
from pwaopt.core.planning.reach import reach
from pwaopt.core.planning.tables import tables_of, with_integers_fixed
from pwaopt.models.planning.affine import PlanningModel
from pwaopt.models.planning.nonlinear import nonlinear_model
from pwaopt.numerics.arrays import Floats, Ints
from pwaopt.oracles.planning.milp import BADLY_SCALED, WELL_SCALED, call_solver, failing_steps
from pwaopt.oracles.planning.modes.relaxation import Relaxation, fits_dense
from pwaopt.oracles.planning.nonlinear import solve_built
from pwaopt.oracles.run import Run

# How far inside its guards and its limits a plan is put, in turn.
_MARGINS = ((2e-7, 2e-7), (2e-7, 0.0), (1e-5, 1e-5), (1e-5, 0.0))


def stated_model(problem: PlanProblem) -> Any:
    built = None
    if problem.is_affine:
        tables = tables_of(problem)._replace(low=problem.low.copy(), high=problem.high.copy())
        built = PlanningModel(tables, reach(tables), problem.formulation)
        built.hold(problem.rules.held)
    model = nonlinear_model(problem) if built is None else built.model
    # A tuple, so that Pyomo takes it as plain data.
    model.stated = (problem, built)
    return model


def solve_stated(model: Any, run: Run[Floats]) -> None:
    """The variables are left at the solver's last plan, and the constraints as they were."""
    (problem, built), run.route = model.stated, "milp"
    try:
        if built is None:
            solve_built(problem, run, model)
        else:
            _solve(problem, built, run)
    except KeyboardInterrupt:
        run.stop = "interrupted"
    finally:
        if built is not None:
            built.forget_exclusions()


def _solve(problem: PlanProblem, built: PlanningModel, run: Run[Floats]) -> None:
    boxes, model = built.boxes, built.model
    sizes = np.abs(np.append([boxes.x_low, boxes.x_high], [boxes.u_low, boxes.u_high]))
    is_trusted = 1 / WELL_SCALED < sizes.max() <= WELL_SCALED or boxes.blocked is not None
    run.message = "" if is_trusted else f"{BADLY_SCALED}, or rescale the problem"
    while not run.exhausted():
        answer = call_solver(problem, run, model, 1.0, warm=False)
        run.prove(answer.bound if is_trusted else -math.inf)
        if not answer.has_solution:
            return
        modes, plan = built.modes(), problem.admissible(built.plan())
        _offer(problem, built, run, modes)
        if run.closed or not fits_dense(built.tables):
            return
        relaxation = Relaxation(with_integers_fixed(built.tables, problem, plan), run.spend)
        if (program := relaxation.program(modes)) is None or relaxation.has_no_interior(program):
            built.exclude(failing_steps(relaxation, modes))
            continue
        _move_inside(problem, built, run, modes)
        if run.solution is None:
            run.message = "the solver's plan breaks a limit or changes a mode when it is replayed"
        return


def _offer(problem: PlanProblem, built: PlanningModel, run: Run[Floats], modes: Ints) -> None:
    """Only with the model's own modes does a plan have the states that the user constrained."""
    plan = problem.admissible(built.plan())
    if (problem.replay(plan).modes == modes).all():
        run.offer(plan)


def _move_inside(problem: PlanProblem, built: PlanningModel, run: Run[Floats], modes: Ints) -> None:
    model = built.model
    with ExitStack() as undo:
        for variable in model.component_data_objects(pyo.Var):
            if variable.is_integer() and not variable.fixed and variable.value is not None:
                variable.fix()
                undo.callback(variable.unfix)
        undo.callback(model.margins.clear)
        for margins in _MARGINS:
            if run.closed or run.stop == "interrupted":
                return
            built.keep_inside(modes, *margins)
            if call_solver(problem, run, model, 1.0, warm=False).has_solution:
                _offer(problem, built, run, modes)
