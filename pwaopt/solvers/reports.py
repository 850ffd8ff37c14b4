"""Why a solver stopped and what it proved, from Pyomo's results and the solver's own log."""

import math
import re
from numbers import Real
from typing import Any

from pyomo.opt import TerminationCondition as Condition

from pwaopt.solvers.session import Answer, Limits, Termination

_TERMINATIONS: dict[Any, Termination] = {
    Condition.optimal: "optimal",
    Condition.globallyOptimal: "optimal",
    Condition.locallyOptimal: "optimal",
    Condition.infeasible: "infeasible",
    Condition.unbounded: "unbounded",
    Condition.infeasibleOrUnbounded: "unbounded",
    Condition.userInterrupt: "interrupted",
    Condition.maxTimeLimit: "time_limit",
    Condition.maxEvaluations: "node_limit",
    Condition.maxIterations: "node_limit",
}
# These say nothing of the reason, but the solver has not failed.
_UNEXPLAINED = (Condition.other, Condition.feasible, Condition.intermediateNonInteger)
# What Pyomo's interfaces leave in the log.
_PHRASES: dict[str, dict[str, Termination]] = {
    "cbc": {"Result - Stopped on node": "node_limit", "Result - Stopped on time": "time_limit"},
    "glpk": {
        "MIP GAP TOLERANCE REACHED": "optimal",
        "TIME LIMIT EXCEEDED": "time_limit",
        "HAS NO (PRIMAL |INTEGER )?FEASIBLE SOLUTION": "infeasible",
    },
    "scip": {"gap limit reached": "optimal", "infeasible or unbounded": "unbounded"},
}
_NODES = r"(?:Enumerated nodes|Solving Nodes) *: *(\d+)"
_NUMBER = r"([-+]?\d+\.?\d*(?:e[-+]?\d+)?)"
_LOCAL_ONLY = ("ipopt", "bonmin", "conopt", "knitro", "snopt", "minos")


def read_report(
    name: str, family: str, results: Any, log: str, limits: Limits, *, is_late: bool
) -> Answer:
    """The solver's claims, without its point. `is_late` says that its time limit has passed."""
    condition = results.solver.termination_condition
    logged = (end for phrase, end in _PHRASES.get(family, {}).items() if re.search(phrase, log))
    termination = next(logged, _TERMINATIONS.get(condition))
    is_global = not any(local in name for local in _LOCAL_ONLY)
    bound = _bound(family, results, log) if is_global else -math.inf
    if condition == Condition.locallyOptimal or not (termination or condition in _UNEXPLAINED):
        bound = -math.inf
    nodes = int(_last(_NODES, log, 0))
    if termination is None and condition in _UNEXPLAINED:
        best = _number(results.problem.upper_bound, math.inf)
        if best - bound <= max(limits.abs_gap, limits.gap * abs(best)) < math.inf:
            termination = "optimal"
        elif is_late:
            termination = "time_limit"
    if termination == "infeasible" and is_late:
        # CBC says "infeasible" when its time ends in presolve.
        return Answer("time_limit", nodes=nodes)
    if termination == "infeasible" and is_global:
        return Answer("infeasible", bound=math.inf, nodes=nodes)
    if termination == "unbounded":
        return Answer("unbounded", nodes=nodes)
    if termination in (None, "infeasible"):
        said = (results.solver.message, results.solver.termination_message)
        detail = next((f" ({' '.join(t.split())})" for t in said if isinstance(t, str) and t), "")
        message = f"solver {name!r} stopped with: {condition}{detail}"
        return Answer("error", bound=bound, nodes=nodes, message=message)
    is_bare = termination == "optimal" and bound == -math.inf
    message = f"solver {name!r} reported no bound, so there is no proof" if is_bare else ""
    return Answer(termination or "error", bound=bound, nodes=nodes, message=message)


def _bound(family: str, results: Any, log: str) -> float:
    bound = _number(results.problem.lower_bound, -math.inf)
    if family == "scip":
        bound = _last(rf"Dual Bound *: *{_NUMBER}", log, bound)
    elif family == "glpk" and "TIME LIMIT EXCEEDED" in log:
        bound = _last(rf"\n\+.* >= +{_NUMBER}", log, -math.inf)
    elif family == "glpk" and bound == -math.inf:
        bound = _last(rf"\n\+.* >= +{_NUMBER}", log, bound)
    elif family == "cbc" and "Lower bound:" in log:
        bound = _cbc_bound(log)
    return bound if abs(bound) < 1e19 else -math.inf


def _cbc_bound(log: str) -> float:
    """CBC's summary has three decimals. The lines before it have more, where they agree with it."""
    summary = _last(rf"Lower bound: *{_NUMBER}", log, -math.inf)
    gap = _last(rf"Exiting as integer gap of {_NUMBER}", log, math.inf)
    finer = (
        _last(rf"Objective value: *{_NUMBER}", log, -math.inf) - gap,
        _last(rf"Partial search .*best possible {_NUMBER}", log, -math.inf),
    )
    return next((bound for bound in finer if abs(bound - summary) <= 5e-4), summary - 5e-4)


def _last(pattern: str, log: str, default: float) -> float:
    found = re.findall(pattern, log)
    return float(found[-1]) if found else default


def _number(value: Any, default: float) -> float:
    return float(value) if isinstance(value, Real) and math.isfinite(value) else default
