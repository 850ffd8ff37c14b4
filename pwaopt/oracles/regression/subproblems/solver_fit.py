"""The best pieces for given modes, from the Pyomo model with its modes fixed."""

from typing import Any

import numpy as np

from pwaopt.core.function import PWAFunction
from pwaopt.core.regression.design import Design
from pwaopt.models.regression.model import regression_model
from pwaopt.numerics.arrays import Floats, Ints
from pwaopt.numerics.deadline import until_deadline
from pwaopt.oracles.regression import frames
from pwaopt.oracles.run import Run
from pwaopt.oracles.solver_calls import within_time_limit
from pwaopt.solvers.registry import open_session
from pwaopt.solvers.session import Limits


def fit_by_solver(design: Design, run: Run[PWAFunction], labels: Ints) -> Floats | None:
    """The best pieces for these modes, under a loss that has no fit of its own."""
    with within_time_limit(run):
        model = regression_model(frames.choose_frame(design, frames.WIDEST_BOX)[0], regions=False)
        for name in ("large_if_used", "empty_if_unused"):
            model.del_component(name)
        fix_modes(model, labels)
        answer = run.call(open_session(run.options.solver, model), Limits(gap=1e-7, nodes=2000))
        if answer.has_solution:
            return values_of(model.theta)
        if answer.termination == "error" and run.solution is None:
            run.message = answer.message
    return None


def fix_modes(model: Any, labels: Ints) -> None:
    for (i, k), variable in until_deadline(model.z.items()):
        if not variable.fixed:
            variable.fix(int(labels[i] == k))


def values_of(variable: Any) -> Floats:
    shape = [len(axis) for axis in variable.index_set().subsets()]
    return np.array([entry.value or 0.0 for entry in variable.values()], dtype=float).reshape(shape)
