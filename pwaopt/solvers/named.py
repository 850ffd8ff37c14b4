"""Any other solver, through Pyomo's own interface to it."""

import logging
import math
from functools import partial
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.log import LoggingIntercept

from pwaopt.core.arrays import Floats
from pwaopt.core.errors import SolverError
from pwaopt.solvers.outer import outer_approximation
from pwaopt.solvers.program import CompiledSession, Program
from pwaopt.solvers.session import Answer, Limits, Session, Termination

# What each family calls its time limit, relative gap and node limit.
_OPTIONS = {
    "cbc": ("seconds", "ratioGap", "maxNodes"),
    "cplex": ("timelimit", "mip_tolerances_mipgap", "mip_limits_nodes"),
    "glpk": ("tmlim", "mipgap", None),
    "gurobi": ("TimeLimit", "MIPGap", "NodeLimit"),
    "highs": ("time_limit", "mip_rel_gap", "mip_max_nodes"),
    "scip": ("limits/time", "limits/gap", "limits/nodes"),
}
_LINEAR_ONLY = ("cbc", "glpk", "highs")
_LOCAL_ONLY = ("ipopt", "bonmin", "conopt", "knitro", "snopt", "minos")
_Condition = pyo.TerminationCondition
_TERMINATIONS: dict[Any, Termination] = {
    _Condition.optimal: "optimal",
    _Condition.globallyOptimal: "optimal",
    _Condition.infeasible: "infeasible",
    _Condition.unbounded: "unbounded",
    _Condition.infeasibleOrUnbounded: "unbounded",
    _Condition.userInterrupt: "interrupted",
}


def is_installed(name: str) -> bool:
    with LoggingIntercept(level=logging.WARNING):
        return bool(pyo.SolverFactory(name).available(exception_flag=False))


def named_session(name: str, model: Any) -> Session:
    if any(family in name for family in _LINEAR_ONLY):
        return CompiledSession(model, partial(_solve_program, name))
    return _DirectSession(name, model)


class _DirectSession:
    def __init__(self, name: str, model: Any) -> None:
        self._name, self._model = name, model

    def solve(self, limits: Limits, *, warm: bool = False) -> Answer:
        name, model = self._name, self._model
        solver = pyo.SolverFactory(name)
        seconds = None if limits.seconds is None else max(1, math.ceil(limits.seconds))
        keywords: dict[str, Any] = {"load_solutions": False}
        names = next((names for family, names in _OPTIONS.items() if family in name), None)
        if names is None:
            keywords["timelimit"] = seconds
        else:
            given = zip(names, (seconds, limits.gap, limits.nodes), strict=True)
            keywords["options"] = {key: value for key, value in given if key and value is not None}
        if warm and getattr(solver, "warm_start_capable", bool)():
            keywords["warmstart"] = True
        try:
            with LoggingIntercept(level=logging.WARNING):
                results = solver.solve(model, **keywords)
                if found := len(results.solution) > 0 and _is_feasible(results):
                    results.solver.status = pyo.SolverStatus.ok
                    model.solutions.load_from(results)
        except KeyboardInterrupt:
            return Answer("interrupted")
        except Exception as error:
            raise SolverError(f"solver {name!r} failed: {error}") from error
        stopped: Termination = "node_limit" if seconds is None else "time_limit"
        termination = _TERMINATIONS.get(results.solver.termination_condition, stopped)
        (goal,) = model.component_data_objects(pyo.Objective, active=True)
        objective = float(pyo.value(goal)) if found else math.inf
        bound = -math.inf
        if not any(family in name for family in _LOCAL_ONLY):
            bound = _bound(termination, objective, results.problem.lower_bound, limits.gap)
        return Answer(termination, found, objective, bound)


def _is_feasible(results: Any) -> bool:
    return str(results.solution(0).status) not in ("infeasible", "unbounded", "error", "failure")


def _bound(termination: Termination, objective: float, reported: Any, gap: float) -> float:
    """Interfaces differ in what they report as the bound, so it counts only with a proof."""
    if termination == "infeasible":
        return math.inf
    if termination != "optimal" or objective == math.inf:
        return -math.inf
    proven = objective - gap * abs(objective)
    return max(proven, reported) if isinstance(reported, float) and reported < objective else proven


def _solve_program(
    name: str, program: Program, limits: Limits, start: Floats | None
) -> tuple[Answer, Floats | None]:
    if program.row_products:
        raise SolverError(f"solver {name!r} cannot take quadratic constraints: use 'ortools'")
    if program.products:
        return outer_approximation(program, limits, start, partial(_solve_program, name))
    model = _as_pyomo(program, start)
    exact = limits if program.integer.any() else limits._replace(gap=0.0)
    answer = _DirectSession(name, model).solve(exact, warm=start is not None)
    x = np.array([variable.value for variable in model.x.values()], dtype=float)
    return answer, x if answer.has_solution else None


def _as_pyomo(program: Program, start: Floats | None) -> Any:
    first = np.clip(0.0, program.lower, program.upper) if start is None else start
    model = pyo.ConcreteModel()
    model.x = pyo.Var(
        range(len(program.cost)),
        domain=lambda _, j: pyo.Integers if program.integer[j] else pyo.Reals,
        bounds=lambda _, j: (float(program.lower[j]), float(program.upper[j])),
    )
    for variable, value in zip(model.x.values(), first.tolist(), strict=True):
        variable.set_value(value, skip_validation=True)
    matrix = program.matrix

    def row(_: Any, i: int) -> Any:
        entries = range(matrix.indptr[i], matrix.indptr[i + 1])
        body = sum(
            (float(matrix.data[e]) * model.x[matrix.indices[e]] for e in entries), 0 * model.x[0]
        )
        return float(program.row_lower[i]), body, float(program.row_upper[i])

    model.rows = pyo.Constraint(range(matrix.shape[0]), rule=row)
    costs = sum(cost * model.x[j] for j, cost in enumerate(program.cost.tolist()))
    model.objective = pyo.Objective(expr=program.offset + costs)
    return model
