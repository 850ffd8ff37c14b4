"""Any other solver, through Pyomo's own interface to it."""

import logging
import math
import subprocess
import time
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.log import LoggingIntercept
from pyomo.common.tempfiles import TempfileManager

from pwaopt.core.errors import SolverError
from pwaopt.numerics.arrays import Floats
from pwaopt.solvers.checks import FEASIBILITY, INTEGRALITY, checked, judged
from pwaopt.solvers.child import stoppable
from pwaopt.solvers.compiled import CompiledSession, NotQuadratic
from pwaopt.solvers.interrupt import noticing_ctrl_c
from pwaopt.solvers.outer import outer_approximation
from pwaopt.solvers.program import Engine, MatrixProgram, Products
from pwaopt.solvers.reports import read_report
from pwaopt.solvers.session import Answer, Limits, Session

# What each family calls its relative gap, absolute gap and node limit.
_OPTIONS = {
    "cbc": ("ratioGap", "allowableGap", "maxNodes"),
    "cplex": ("mip_tolerances_mipgap", "mip_tolerances_absmipgap", "mip_limits_nodes"),
    "glpk": ("mipgap", None, None),
    "gurobi": ("MIPGap", "MIPGapAbs", "NodeLimit"),
    "highs": ("mip_rel_gap", "mip_abs_gap", "mip_max_nodes"),
    "scip": ("limits/gap", "limits/absgap", "limits/nodes"),
}
# Pyomo's `timelimit` only kills these, which loses their answer.
_TIME_OPTIONS = {"gurobi": "TimeLimit", "cplex": "timelimit"}
# By default CBC skips solutions that gain less than 1e-5, and leaves that out of its bound.
# Its preprocessing gives "optimal" points that break big-M constraints.
_SETTINGS: dict[str, dict[str, Any]] = {
    "cbc": {"increment": 1e-9, "preprocess": "off"},
    "highs": {"mip_feasibility_tolerance": 1e-7},
    "scip": {"numerics/feastol": 1e-7},
}
_LINEAR_ONLY = ("cbc", "glpk", "highs")


def is_installed(name: str) -> bool:
    with LoggingIntercept(level=logging.WARNING):
        return bool(pyo.SolverFactory(name).available(exception_flag=False))


def named_engine(name: str) -> Engine:
    engine: Engine = partial(_solve_program, name)
    # A child process would not know a solver that the user's program has registered.
    if type(pyo.SolverFactory(name)).__module__.startswith("pyomo."):
        engine = partial(stoppable, engine)
    return engine


def named_session(name: str, model: Any) -> Session:
    try:
        return CompiledSession(model, named_engine(name))
    except NotQuadratic:
        if _family(name) in _LINEAR_ONLY:
            raise
        return _NonlinearSession(name, model)


def _family(name: str) -> str:
    return next((family for family in _OPTIONS if family in name), "")


class _NonlinearSession:
    """A model that matrices cannot hold goes to the solver as it is."""

    def __init__(self, name: str, model: Any) -> None:
        self._name, self._model = name, model

    def solve(self, limits: Limits, *, warm: bool = False) -> Answer:
        answer = _call(self._name, self._model, limits, warm=warm)
        (goal,) = self._model.component_data_objects(pyo.Objective, active=True)
        try:
            found = answer.has_solution and _holds(self._model)
            return judged(answer, float(pyo.value(goal)) if found else math.inf)
        except (ArithmeticError, TypeError, ValueError):  # the point is outside a domain
            return judged(answer, math.inf)


def _holds(model: Any) -> bool:
    """Whether the variables' values meet the whole model, once the integers are rounded."""

    def within(lower: float | None, value: float, upper: float | None) -> bool:
        room = FEASIBILITY * max(1.0, abs(value))
        return (lower is None or value >= lower - room) and (upper is None or value <= upper + room)

    for variable in model.component_data_objects(pyo.Var):
        if (value := variable.value) is None or variable.stale:
            continue
        if variable.is_integer():
            variable.set_value(round(value), skip_validation=True)
        if abs(variable.value - value) > INTEGRALITY or not within(variable.lb, value, variable.ub):
            return False
    for group in model.component_data_objects(pyo.SOSConstraint, active=True):
        members = sorted(group.get_items(), key=lambda item: item[1])
        used = [at for at, (member, _) in enumerate(members) if not within(0, member.value, 0)]
        if used and used[-1] - used[0] >= group.level:
            return False
    rows = model.component_data_objects(pyo.Constraint, active=True)
    return all(within(row.lb, row.body(), row.ub) for row in rows)


def _call(name: str, model: Any, limits: Limits, *, warm: bool) -> Answer:
    """Solve, and load the solver's point into the model. Nothing is checked yet."""
    if limits.seconds == 0:
        return Answer("time_limit")
    with noticing_ctrl_c() as pressed:
        answer = _ask(name, model, limits, warm=warm)
    return answer._replace(termination="interrupted", message="") if pressed.is_set() else answer


def _ask(name: str, model: Any, limits: Limits, *, warm: bool) -> Answer:
    family, began = _family(name), time.perf_counter()
    keywords = _keywords(family, limits)
    try:
        with LoggingIntercept(level=logging.WARNING), TempfileManager:
            solver = pyo.SolverFactory(name)
            if warm and getattr(solver, "warm_start_capable", bool)():
                keywords["warmstart"] = True
            if hasattr(solver, "set_instance"):
                solver.set_instance(model)
            results = solver.solve(model, load_solutions=False, **keywords)
            if found := len(results.solution) > 0 and len(results.solution(0).variable) > 0:
                results.solver.status = pyo.SolverStatus.ok
                model.solutions.load_from(results)
    except KeyboardInterrupt:
        return Answer("interrupted")
    except subprocess.TimeoutExpired:
        return Answer("time_limit")
    except Exception as error:
        return Answer("error", message=f"solver {name!r} failed: {' '.join(str(error).split())}")
    is_late = time.perf_counter() - began >= keywords.get("timelimit", math.inf)
    log = str(getattr(solver, "_log", ""))
    answer = read_report(name, family, results, log, limits, is_late=is_late)
    return answer._replace(has_solution=found)


def _keywords(family: str, limits: Limits) -> dict[str, Any]:
    keywords: dict[str, Any] = {}
    if family:
        given = zip(_OPTIONS[family], (limits.gap, limits.abs_gap, limits.nodes), strict=True)
        keywords["options"] = {key: value for key, value in given if key and value is not None}
        keywords["options"] |= _SETTINGS.get(family, {})
    if (seconds := limits.seconds) is not None:
        # GLPK takes only whole seconds, and so may a solver that is not listed.
        seconds = min(seconds, 1e6)
        keywords["timelimit"] = max(1, round(seconds)) if family in ("glpk", "") else seconds
        if family in _TIME_OPTIONS:
            keywords["options"][_TIME_OPTIONS[family]] = seconds
    return keywords


def _solve_program(
    name: str, program: MatrixProgram, limits: Limits, start: Floats | None
) -> tuple[Answer, Floats | None]:
    if _family(name) in _LINEAR_ONLY:
        if program.row_products:
            raise SolverError(f"solver {name!r} cannot take quadratic constraints: use 'ortools'")
        if program.products:
            linear = partial(checked, partial(_solve_program, name))
            return outer_approximation(program, limits, start, linear)
    began = time.perf_counter()
    model = _as_pyomo(program, start)
    # Pyomo takes about as long again to write the model, and then to read the answer.
    left = limits.after(began - 2 * (time.perf_counter() - began))
    answer = _call(name, model, left, warm=start is not None)
    x = np.array([variable.value for variable in model.x.values()], dtype=float)
    return answer, x if answer.has_solution else None


def _as_pyomo(program: MatrixProgram, start: Floats | None) -> Any:
    first = np.clip(0.0, program.lower, program.upper) if start is None else start
    model = pyo.ConcreteModel()
    model.x = pyo.Var(
        range(len(program.cost)),
        domain=lambda _, j: pyo.Integers if program.integer[j] else pyo.Reals,
        bounds=lambda _, j: (float(program.lower[j]), float(program.upper[j])),
    )
    x = list(model.x.values())
    for variable, value in zip(x, first.tolist(), strict=True):
        variable.set_value(value, skip_validation=True)

    def quadratic(products: Products) -> Any:
        return sum(q * (x[i] ** 2 if i == j else x[i] * x[j]) for i, j, q in products)

    model.rows = pyo.ConstraintList()
    columns, entries = program.matrix.indices.tolist(), program.matrix.data.tolist()
    for i, span in enumerate(pairwise(program.matrix.indptr.tolist())):
        lower, upper = float(program.row_lower[i]), float(program.row_upper[i])
        if lower > -math.inf or upper < math.inf:
            body = sum((entries[e] * x[columns[e]] for e in range(*span)), 0 * x[0])
            model.rows.add((lower, body + quadratic(program.row_products.get(i, [])), upper))
    costs = sum(cost * x[j] for j, cost in enumerate(program.cost.tolist()))
    model.objective = pyo.Objective(expr=program.offset + costs + quadratic(program.products))
    return model
