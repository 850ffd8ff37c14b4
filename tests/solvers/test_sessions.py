import itertools
import math
import os
import shutil
import signal
import threading

import numpy as np
import pyomo.environ as pyo
import pytest
from pyomo.gdp import Disjunction

from pwaopt.core.errors import InputError, SolverError
from pwaopt.solvers.registry import BUILT_IN, check_solver, open_session
from pwaopt.solvers.session import Limits

SOLVERS = [*BUILT_IN, "appsi_highs", *filter(shutil.which, ["glpsol"])]
SOLVERS = ["glpk" if name == "glpsol" else name for name in SOLVERS]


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


@pytest.mark.parametrize("solver", BUILT_IN)
def test_a_start_survives_a_time_limit_of_zero(solver):
    model, cost = market_split()
    answer = open_session(solver, model).solve(Limits(seconds=0), warm=True)
    assert answer.termination == "time_limit"
    assert answer.objective <= cost


@pytest.mark.parametrize("solver", BUILT_IN)
def test_a_node_limit_stops_with_a_solution(solver):
    answer = open_session(solver, market_split()[0]).solve(Limits(nodes=5), warm=True)
    assert (answer.termination, answer.has_solution) == ("node_limit", True)


@pytest.mark.parametrize("solver", BUILT_IN)
def test_ctrl_c_returns_the_best_so_far(solver, capfd):
    model, cost = market_split()
    session = open_session(solver, model)
    threading.Timer(1.0, os.kill, (os.getpid(), signal.SIGINT)).start()
    answer = session.solve(Limits(seconds=30), warm=True)
    assert answer.termination == "interrupted"
    assert pyo.value(model.cost) == pytest.approx(answer.objective)
    assert answer.objective < cost
    assert capfd.readouterr() == ("", "")


def test_what_a_solver_would_silently_drop_is_refused():
    m = pyo.ConcreteModel()
    m.x = pyo.Var(bounds=(0, 1))
    m.cost = pyo.Objective(expr=m.x)
    m.huge = pyo.Constraint(expr=1e15 * m.x >= 1)
    with pytest.raises(SolverError, match="too large"):
        open_session("highs", m)
    m.huge.deactivate()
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
