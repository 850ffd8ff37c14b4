import _thread
import itertools
import math
import shutil
import signal
import threading
import time
from functools import partial
from importlib.util import find_spec

import numpy as np
import pyomo.environ as pyo
import pytest
from pyomo.gdp import Disjunction

from pwaopt.core.errors import InputError, SolverError
from pwaopt.solvers import child
from pwaopt.solvers.compiled import CompiledSession
from pwaopt.solvers.interrupt import run_interruptibly
from pwaopt.solvers.registry import BUILT_IN, check_solver, open_session
from pwaopt.solvers.session import Limits


def optional(name, is_there):
    return pytest.param(name, marks=pytest.mark.skipif(not is_there, reason=f"needs {name}"))


CBC, GLPK, SCIP = (
    optional(name, shutil.which(command))
    for name, command in [("cbc", "cbc"), ("glpk", "glpsol"), ("scip", "scip")]
)
NAMED = ["appsi_highs", CBC, GLPK, SCIP, optional("scip_persistent", find_spec("pyscipopt"))]
SOLVERS = [*BUILT_IN, *NAMED]


@pytest.fixture(params=["here", "in a child"])
def anywhere(request, monkeypatch):
    if request.param == "in a child":
        monkeypatch.setattr(child, "LARGE", 0)
        monkeypatch.setattr(child, "_GRACE_SECONDS", 60)


def subset_selection(seed):
    """Least squares with two of four coefficients, and its optimum by enumeration."""
    rng = np.random.default_rng(seed)
    A, b = rng.normal(size=(8, 4)), rng.normal(size=8)
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(4), bounds=(-10, 10))
    m.z = pyo.Var(range(4), domain=pyo.Binary)
    m.on = pyo.Constraint(range(4), [-1, 1], rule=lambda m, j, s: s * m.x[j] <= 10 * m.z[j])
    m.two = pyo.Constraint(expr=sum(m.z.values()) <= 2)
    m.cost = pyo.Objective(
        expr=sum((sum(A[i, j] * m.x[j] for j in range(4)) - b[i]) ** 2 for i in range(8))
    )
    pairs = itertools.combinations(range(4), 2)
    return m, min(np.linalg.lstsq(A[:, pair], b)[1][0] for pair in pairs)


def market_split():
    """A small program that takes any solver hours, with a feasible start in its variables."""
    A = np.random.default_rng(0).integers(0, 100, (6, 50))
    half = A.sum(axis=1) // 2
    m = pyo.ConcreteModel()
    m.z = pyo.Var(range(50), domain=pyo.Binary, initialize=0)
    m.slack = pyo.Var(range(6), bounds=(0, None), initialize=lambda _, i: float(half[i]))
    m.split = pyo.Constraint(
        range(6), rule=lambda m, i: sum(A[i, j] * m.z[j] for j in m.z) + m.slack[i] == half[i]
    )
    m.cost = pyo.Objective(expr=sum(m.slack.values()))
    return m, float(half.sum())


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("seed", range(2))
def test_squares_match_enumeration_in_silence(solver, seed, capfd):
    model, optimum = subset_selection(seed)
    answer = open_session(solver, model).solve(Limits(gap=1e-5))
    assert answer.termination == "optimal"
    assert pyo.value(model.cost) == pytest.approx(optimum, rel=2e-5)
    assert optimum * (1 - 3e-5) <= answer.bound <= optimum * (1 + 1e-6)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_session_follows_bounds_and_fixings(solver):
    m = pyo.ConcreteModel()
    m.x = pyo.Var(bounds=(0, 5))
    m.z = pyo.Var(domain=pyo.Binary)
    m.z.fix(0)
    m.cover = pyo.Constraint(expr=m.x + 2 * m.z >= 2.54)
    m.cost = pyo.Objective(expr=m.x + m.z + 1)
    session = open_session(solver, m)
    assert session.solve(Limits()).objective == pytest.approx(3.54)
    m.z.unfix()
    assert session.solve(Limits()).objective == pytest.approx(2.54)
    m.x.setub(0.5)
    answer = session.solve(Limits())
    assert (answer.termination, answer.bound) == ("infeasible", math.inf)


def cover():
    """A program whose first bound is 1.4% below its optimum."""
    rng = np.random.default_rng(0)
    A = rng.integers(1, 100, (5, 40))
    costs = rng.integers(1, 100, 40) + A.mean(axis=0)
    m = pyo.ConcreteModel()
    m.z = pyo.Var(range(40), domain=pyo.Binary)
    m.half = pyo.Constraint(
        range(5), rule=lambda m, i: sum(A[i, j] * m.z[j] for j in m.z) >= A[i].sum() / 2
    )
    m.cost = pyo.Objective(expr=1000 + sum(costs[j] * m.z[j] for j in m.z))
    return m, 2592.2


@pytest.mark.parametrize("solver", SOLVERS)
def test_reaching_the_gap_is_optimal_with_the_solvers_bound(solver):
    model, optimum = cover()
    answer = open_session(solver, model).solve(Limits(60, gap=0.012))
    assert answer.termination == "optimal"
    assert 0.987 * answer.objective <= answer.bound <= optimum + 1e-6


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_start_survives_a_time_limit_of_zero(solver):
    model, cost = market_split()
    answer = open_session(solver, model).solve(Limits(seconds=0), warm=True)
    assert answer.termination == "time_limit"
    assert answer.objective <= cost


@pytest.mark.parametrize("solver", [solver for solver in SOLVERS if solver is not GLPK])
def test_a_node_limit_keeps_the_solution_and_the_bound(solver):
    model = market_split()[0]
    model.cost.expr += 7
    answer = open_session(solver, model).solve(Limits(nodes=5), warm=True)
    assert (answer.termination, answer.has_solution) == ("node_limit", True)
    assert answer.bound == pytest.approx(7, abs=1e-3)


@pytest.mark.parametrize("solver", [CBC, GLPK, SCIP])
def test_a_time_limit_is_named(solver):
    answer = open_session(solver, market_split()[0]).solve(Limits(seconds=0.3))
    assert answer.termination == "time_limit"
    assert answer.bound <= 1e-6


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("integers", [False, True])
def test_infeasible_rows_are_proven(solver, integers):
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(3), bounds=(0, 5), domain=pyo.Integers if integers else pyo.Reals)
    m.pairs = pyo.Constraint(range(3), rule=lambda m, i: m.x[i] + m.x[(i + 1) % 3] >= 2)
    m.total = pyo.Constraint(expr=sum(m.x.values()) <= 2.5)
    m.cost = pyo.Objective(expr=m.x[0])
    answer = open_session(solver, m).solve(Limits())
    assert (answer.termination, answer.bound) == ("infeasible", math.inf)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("tiny", [1e-10, 1e-14])
@pytest.mark.parametrize(
    ("row", "cost", "optimum"),
    [
        (lambda m, tiny: tiny * m.w >= 1, lambda m, tiny: m.x, 0),
        (lambda m, tiny: tiny * m.w + m.x >= 3, lambda m, tiny: m.x + 2 * tiny * m.w, 5),
        (lambda m, tiny: tiny * m.x >= tiny / 2, lambda m, tiny: m.x, 0.5),
        (lambda m, tiny: m.w <= 1 / tiny, lambda m, tiny: m.x - tiny * m.w, -1),
    ],
)
def test_tiny_coefficients_count(solver, tiny, row, cost, optimum):
    m = pyo.ConcreteModel()
    m.x, m.w = pyo.Var(bounds=(0, 1)), pyo.Var(bounds=(0, None))
    m.row, m.cost = pyo.Constraint(expr=row(m, tiny)), pyo.Objective(expr=cost(m, tiny))
    answer = open_session(solver, m).solve(Limits())
    assert answer.termination == "optimal"
    assert (pyo.value(m.cost), answer.bound) == pytest.approx((optimum, optimum), abs=1e-6)


@pytest.mark.parametrize("solver", BUILT_IN)
def test_an_entry_that_no_scaling_saves_proves_nothing_false(solver):
    m = pyo.ConcreteModel()
    m.x, m.n = pyo.Var(bounds=(0, 1)), pyo.Var(domain=pyo.NonNegativeIntegers)
    m.row, m.cost = pyo.Constraint(expr=1e-10 * m.n + m.x >= 2), pyo.Objective(expr=m.x)
    answer = open_session(solver, m).solve(Limits())
    assert (answer.termination, answer.has_solution, answer.bound) == ("error", False, -math.inf)
    assert "rescale" in answer.message


@pytest.mark.parametrize("solver", [SCIP])
def test_a_nonlinear_model_goes_to_a_solver_that_takes_it(solver):
    m = pyo.ConcreteModel()
    m.x = pyo.Var(bounds=(0, 9), domain=pyo.Integers)
    m.row, m.cost = pyo.Constraint(expr=pyo.exp(m.x) >= 10), pyo.Objective(expr=m.x)
    assert open_session(solver, m).solve(Limits())[:4] == ("optimal", True, 3, 3)


def press_ctrl_c_below(cost):
    def watch(objective, bound):
        if objective < cost:
            signal.raise_signal(signal.SIGINT)

    return watch


@pytest.mark.usefixtures("anywhere")
def test_ctrl_c_returns_the_best_so_far(capfd):
    model, cost = market_split()
    answer = open_session("highs", model).solve(Limits(watch=press_ctrl_c_below(cost)), warm=True)
    assert answer.termination == "interrupted"
    assert pyo.value(model.cost) == pytest.approx(answer.objective)
    assert answer.objective < cost
    assert capfd.readouterr() == ("", "")


def test_ctrl_c_stops_scip(monkeypatch, capfd):
    def interrupted(work, cancel):
        return run_interruptibly(work, cancel, lambda: signal.raise_signal(signal.SIGINT))

    monkeypatch.setattr("pwaopt.solvers.scip.run_interruptibly", interrupted)
    answer = open_session("ortools", market_split()[0]).solve(Limits(), warm=True)
    assert (answer.termination, answer.has_solution) == ("interrupted", True)
    assert capfd.readouterr() == ("", "")


def test_ctrl_c_is_seen_without_a_signal_that_ends_a_wait():
    """`interrupt_main` only sets a flag, which is all that Ctrl-C does on Windows."""
    cancelled = threading.Event()

    def work():
        time.sleep(0.1)
        _thread.interrupt_main()
        return cancelled.wait(60)

    assert run_interruptibly(work, cancelled.set) == (True, True)


@pytest.mark.usefixtures("anywhere")
def test_an_exception_in_watch_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        open_session("highs", market_split()[0]).solve(Limits(watch=lambda *_: 1 / 0))


@pytest.mark.parametrize("solver", ["highs", "ortools", CBC])
def test_a_child_process_gives_the_same_answer(solver, monkeypatch, capfd):
    monkeypatch.setattr(child, "LARGE", 0)
    model, optimum = subset_selection(0) if solver in BUILT_IN else cover()
    answer = open_session(solver, model).solve(Limits(gap=1e-5))
    assert (answer.objective, answer.bound) == pytest.approx((optimum, optimum), rel=3e-5)
    assert capfd.readouterr() == ("", "")


class Engine:
    """An engine for a child process, which cannot import this module."""

    def __init__(self, source):
        self.source = source

    def __reduce__(self):
        return eval, (f"lambda program, limits, start: {self.source}",)


@pytest.mark.parametrize("ending", ["time_limit", "interrupted", "error"])
def test_a_child_that_is_deaf_or_dies_leaves_what_it_found(ending, monkeypatch):
    monkeypatch.setattr(child, "LARGE", 0)
    last = "__import__('os')._exit(9)" if ending == "error" else "sum(range(10**15))"
    deaf = Engine(f"(limits.found(program.upper), limits.watch(1e4, 2000), {last})")
    if ending == "time_limit":
        poll = child._Child.poll

        def expire_once_heard(self):
            self._end = 0 if self.figures[1] == 2000 else math.inf
            poll(self)

        monkeypatch.setattr(child._Child, "poll", expire_once_heard)
    watch = press_ctrl_c_below(math.inf) if ending == "interrupted" else None
    session = CompiledSession(cover()[0], partial(child.stoppable, deaf))
    answer = session.solve(Limits(600, watch=watch))
    assert (answer.termination, answer.has_solution) == (ending, True)
    assert answer.bound == (-math.inf if ending == "error" else 2000)


def test_what_a_solver_would_silently_drop_is_refused():
    m = pyo.ConcreteModel()
    m.x = pyo.Var(bounds=(0, 1))
    m.cost = pyo.Objective(expr=m.x)
    m.huge = pyo.Constraint(expr=1e15 * m.x >= 1)
    with pytest.raises(SolverError, match="too large"):
        open_session("highs", m)
    m.huge.deactivate()
    m.y = pyo.Var(range(2), bounds=(0, 1))
    m.one = pyo.SOSConstraint(var=m.y, sos=1)
    with pytest.raises(SolverError, match="ordered set"):
        open_session("highs", m)
    m.either = Disjunction(expr=[[m.x >= 0.5], [m.x >= 0.7]])
    with pytest.raises(SolverError, match="disjunction"):
        open_session("highs", m)


def test_only_ortools_takes_non_convex_constraints():
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(2), bounds=(0, 4))
    m.product = pyo.Constraint(expr=m.x[0] * m.x[1] >= 4)
    m.cost = pyo.Objective(expr=m.x[0] + m.x[1])
    assert open_session("ortools", m).solve(Limits()).objective == pytest.approx(4, rel=1e-3)
    with pytest.raises(SolverError, match="ortools"):
        open_session("highs", m).solve(Limits())


def test_an_unknown_solver_is_named_in_silence(capfd):
    with pytest.raises(InputError, match="unknown solver 'nope'"):
        check_solver("nope")
    assert capfd.readouterr() == ("", "")
