"""A regression model that a user may extend, and the choice of a route for it."""

from dataclasses import fields
from typing import Any

import numpy as np

from pwaopt.core.function import PWAFunction
from pwaopt.core.regression.problem import ERMProblem
from pwaopt.models.regression.changes import constraints_on_pieces
from pwaopt.models.regression.values import set_values
from pwaopt.oracles.regression.milp import solve_stated
from pwaopt.oracles.regression.solver_search import (
    SolverContext,
    search_with_solver,
    solver_context,
)
from pwaopt.oracles.run import Run
from pwaopt.oracles.solver_calls import within_time_limit


class _ConstrainedProblem(ERMProblem):
    """A problem with a user's constraints on its pieces, which may tell the modes apart."""

    @property
    def interchangeable(self) -> bool:
        return False

    @property
    def has_constrained_pieces(self) -> bool:
        return True


def solve_user_model(model: Any, run: Run[PWAFunction]) -> None:
    """Search if the user has only constrained the pieces. Otherwise the solver gets the model."""
    run.route, context = "milp", None
    try:
        with within_time_limit(run):
            if run.options.method == "auto" and (context := _context_of(model, run)):
                search_with_solver(context)
    except KeyboardInterrupt:
        run.stop = "interrupted"
    # Rounding can leave a finished search with a gap, which the whole model may close.
    if run.stop == "finished" and not (context and (run.closed or _is_nonlinear(run))):
        run.route = "milp"
        solve_stated(model, run)
    if context and context.solution is not None and context.solution is run.solution:
        _load(model, context, context.solution)


def _is_nonlinear(run: Run[PWAFunction]) -> bool:
    return isinstance(run.problem, ERMProblem) and run.problem.loss_function.has_link


def _context_of(model: Any, run: Run[PWAFunction]) -> SolverContext | None:
    problem, *_, built = model.stated
    if (added := constraints_on_pieces(model, built)) is None:
        return None
    options = {field.name: getattr(problem, field.name) for field in fields(problem)}
    return solver_context(_ConstrainedProblem(**options), run, model, added)


def _load(model: Any, context: SolverContext, solution: PWAFunction) -> None:
    """Leave the solution in the model's variables, as a solver would."""
    session, boundaries = context.pieces.session, context.boundaries
    session.load(context.point)
    rows, labels = context.every_choice(solution.partition)
    widest = boundaries.partition(rows, labels) or solution.partition
    w = np.linalg.lstsq(boundaries.space.basis, widest.weights.T)[0].T.astype(float)
    theta = session.theta(context.point).reshape(solution.pieces.shape)
    set_values(model, context.design, labels, theta, w)
