"""A solver that Pyomo knows, but that misreports in some way."""

import math
import shutil
import signal
from contextlib import suppress

import numpy as np
import pyomo.environ as pyo
import pytest
from pyomo.opt import SolverResults

from pwaopt import ERMProblem, pyomo_model, solve, solve_model
from pwaopt.solvers.registry import open_session
from pwaopt.solvers.reports import read_report
from pwaopt.solvers.session import Limits, SolverFailure

Condition = pyo.TerminationCondition
X = np.arange(8.0)
PROBLEM = ERMProblem(
    X, abs(X - 3.5) + 0.3 * np.sin(5 * X), 2, loss="absolute", coef_bound=10, margin=0.01
)


@pytest.fixture
def fake():
    """Register HiGHS under another name, with `distort` applied to its results."""

    def register(distort, *, persistent=False):
        class Fake:
            def __init__(self, **_):
                self.model = None

            def available(self, exception_flag=True):
                return True

            def solve(self, model, **_):
                assert not persistent or self.model is model
                results = pyo.SolverFactory("appsi_highs").solve(model, load_solutions=False)
                distort(results)
                return results

        if persistent:
            Fake.set_instance = lambda self, model: setattr(self, "model", model)
        pyo.SolverFactory.register("fake")(Fake)
        return "fake"

    yield register
    pyo.SolverFactory.unregister("fake")


def saying(condition=None, bound=None, every_value=None):
    def distort(results):
        if condition is not None:
            results.solver.termination_condition = condition
        if bound is not None:
            results.problem.lower_bound = bound(results.problem.upper_bound)
        if every_value is not None:
            for entry in results.solution(0).variable.values():
                entry["Value"] = every_value

    return distort


def crash(_):
    raise RuntimeError("no licence")


def test_a_persistent_solver_is_given_its_model(fake):
    assert solve_model(pyomo_model(PROBLEM), solver=fake(saying(), persistent=True)).gap < 1e-4


@pytest.mark.parametrize(
    ("condition", "stop"),
    [
        (Condition.optimal, "finished"),
        (Condition.maxTimeLimit, "time_limit"),
        (Condition.maxEvaluations, "work_limit"),
        (Condition.other, "solver_error"),
    ],
)
def test_the_bound_and_the_reason_are_the_solvers(fake, condition, stop):
    result = solve(PROBLEM, "milp", fake(saying(condition, lambda best: best / 2)), time_limit=600)
    assert (result.status, result.stop) == ("feasible", stop)
    assert result.bound == pytest.approx(result.objective / 2, rel=1e-3)


@pytest.mark.parametrize(
    ("distort", "cause"),
    [
        (saying(bound=lambda _: -math.inf), "no bound"),
        (saying(bound=lambda best: 2 * best), "disproves"),
        (saying(Condition.infeasible), "disproves"),
        (saying(Condition.internalSolverError), "internalSolverError"),
        (saying(every_value=0.5), "breaks"),
        (saying(every_value=0.0), "breaks"),
        (saying(every_value=math.nan), "breaks"),
        (crash, "no licence"),
    ],
)
def test_a_false_report_proves_nothing_and_keeps_the_start(fake, distort, cause):
    result = solve(PROBLEM, "milp", fake(distort), time_limit=600)
    assert (result.status, result.bound) == ("feasible", 0)
    assert result.objective <= solve(PROBLEM, "local").objective * (1 + 1e-9)
    assert result.stop == ("finished" if cause == "no bound" else "solver_error")
    assert cause in result.message


@pytest.mark.parametrize("condition", [Condition.intermediateNonInteger, Condition.maxTimeLimit])
def test_a_fractional_point_is_no_solution(fake, condition):
    solver = fake(saying(condition, lambda _: 0.0, every_value=0.5))
    assert solve_model(pyomo_model(PROBLEM), solver=solver).status == "no_solution"


def test_ctrl_c_counts_though_the_solver_swallows_it(fake):
    def swallow(results):
        with suppress(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
        results.solver.termination_condition = Condition.error

    result = solve_model(pyomo_model(PROBLEM), solver=fake(swallow))
    assert (result.status, result.stop) == ("feasible", "interrupted")


def test_a_nonlinear_constraint_is_checked_too(fake):
    m = pyo.ConcreteModel()
    m.x = pyo.Var(bounds=(0, 9))
    m.row, m.cost = pyo.Constraint(expr=pyo.exp(m.x) >= 10), pyo.Objective(expr=m.x)
    session = open_session(fake(lambda _: m.row.activate()), m)
    m.row.deactivate()
    assert session.solve(Limits())[:2] == ("error", False)


def test_a_built_in_solvers_failure_keeps_the_start(monkeypatch):
    def fail(*_):
        raise SolverFailure("numerical trouble")

    monkeypatch.setattr("pwaopt.solvers.highs._run", fail)
    result = solve(ERMProblem(X, PROBLEM.y, 2), "milp")
    assert (result.status, result.stop) == ("feasible", "solver_error")
    assert result.message == "numerical trouble"


@pytest.mark.parametrize(
    ("family", "log", "bound"),
    [
        ("glpk", "\n+ 601: mip = 3.1e+01 >=   2.5e+01  19% (9; 5)\nTIME LIMIT EXCEEDED;", 25),
        ("cbc", "Result - Stopped on time limit\nLower bound:   0.124\n", 0.1235),
    ],
)
def test_the_bound_at_a_time_limit_is_read_from_the_log(family, log, bound):
    results = SolverResults()
    results.solver.termination_condition = Condition.feasible
    answer = read_report(family, family, results, log, Limits(1), is_late=True)
    assert (answer.termination, answer.bound) == ("time_limit", pytest.approx(bound))


@pytest.mark.parametrize(
    ("solver", "command"), [("cbc", "cbc"), ("glpk", "glpsol"), ("scip", "scip")]
)
@pytest.mark.parametrize("seed", range(3))
def test_installed_solvers_prove_the_optimum(solver, command, seed):
    """CBC's preprocessing gives false points on these, and its rounding breaks the margin."""
    if not shutil.which(command):
        pytest.skip(f"{command} is not installed")
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, 9)
    y = abs(x) + 0.2 * rng.normal(size=9)
    problem = ERMProblem(x, y, 2, loss="absolute", coef_bound=10, margin=0.01)
    result = solve_model(pyomo_model(problem), solver=solver)
    assert result.status == "optimal"
    assert result.objective == pytest.approx(solve(problem).objective, rel=2e-4)


def test_an_exception_in_progress_reaches_the_caller():
    def progress(_):
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        solve_model(pyomo_model(PROBLEM), progress=progress)
