import numpy as np
import pyomo.environ as pyo
import pytest

from pwaopt import ERMProblem, InputError, pyomo_model, solve, solve_model
from pwaopt.core.losses.piecewise import convex_pieces
from pwaopt.core.planted import planted
from tests.regression import rival_fuzz, user_model_fuzz

X = np.arange(8.0)
Y = abs(X - 3.5) + 0.3 * np.sin(5 * X)


def small(**options):
    stated = {"loss": "absolute", "coef_bound": 10, "margin": 0.01} | options
    return pyomo_model(ERMProblem(X, Y, 2, **stated))


def assert_solved_in_place(model, result):
    for row in model.component_data_objects(pyo.Constraint, active=True):
        assert min(row.lslack(), row.uslack()) > -1e-5, row.name
    assert pyo.value(model.objective) == pytest.approx(result.objective, rel=1e-5)


def huber(f, y):
    excess = abs(f - y) - 0.1
    return (f - y) ** 2 - ((excess + abs(excess)) / 2) ** 2


@pytest.mark.parametrize("seed", [0, 1, 2, 3, 5, 6, 7, 8])
def test_small_problems_match_brute_force(seed):
    assert user_model_fuzz.check(seed, "ortools" if seed % 4 == 3 else "highs")[0] == "optimal"


@pytest.mark.parametrize("seed", range(1, 5))
def test_larger_problems_agree_with_another_route(seed):
    assert rival_fuzz.check(seed) == ("optimal", "optimal")


def ratio(m):
    m.own = pyo.Constraint(expr=m.coefficient[1, 0, 0] == 2 * m.coefficient[0, 0, 0])


def one_flat_piece(m):
    m.flat = pyo.Var(m.modes, domain=pyo.Binary)
    m.own = pyo.ConstraintList()
    m.own.add(sum(m.flat.values()) >= 1)
    for k in m.modes:
        for sign in (-1, 1):
            m.own.add(sign * m.coefficient[k, 0, 0] <= 10 * (1 - m.flat[k]))


def in_a_block(m):
    m.part = pyo.Block()
    m.part.most = pyo.Param(initialize=0.2, mutable=True)
    m.part.own = pyo.Constraint(m.modes, rule=lambda b, k: m.coefficient[k, 0, 0] <= b.most)


def in_a_disc(m):
    m.own = pyo.Constraint(expr=sum(m.coefficient[k, 0, 0] ** 2 for k in m.modes) <= 0.5)


def on_a_size(m):
    m.own = pyo.Constraint(expr=m.size[0] == 2)


def on_a_size_through_a_variable(m):
    m.count = pyo.Var(bounds=(1, 2))
    m.own = pyo.Constraint(expr=m.count == m.size[0])


def on_an_error(m):
    m.own = pyo.Constraint(expr=sum(m.error[i, 0] for i in (0, 1, 6, 7)) <= 0)


def fixed_modes(m):
    m.z[0, 0].fix(1)
    m.z[5, 0].fix(1)


def replaced_formula(m):
    m.one_mode[0].set_value(m.z[0, 0] + m.z[5, 0] + m.z[0, 1] / 2 == 2)


def new_objective(m):
    m.objective.expr += m.theta[0, 0, 0]


CHANGES = {
    "solver_search": [ratio, one_flat_piece, in_a_block, in_a_disc],
    "milp": [
        *(on_a_size, on_a_size_through_a_variable, on_an_error, fixed_modes, replaced_formula),
        lambda m: m.theta[0, 0, 0].fix(0.1),
        lambda m: [m.theta[k, 0, 0].setub(0.1) for k in m.modes],
        lambda m: [setattr(m.theta[k, 0, 0], "domain", pyo.NonNegativeReals) for k in m.modes],
        lambda m: [m.w[k, 0].fix(0) for k in m.modes],
    ],
}


@pytest.mark.parametrize(
    ("route", "change"), [(route, change) for route in CHANGES for change in CHANGES[route]]
)
def test_a_change_binds_and_gives_what_the_whole_model_gives(route, change):
    solver, model = "ortools" if change is in_a_disc else "highs", small()
    change(model)
    result = solve_model(model, solver=solver)
    assert (result.route, result.status) == (route, "optimal")
    assert_solved_in_place(model, result)
    whole = solve_model(model, solver=solver, method="milp")
    assert result.objective == pytest.approx(whole.objective, rel=2e-4)
    assert result.objective > 1.01 * solve(model.stated[0]).objective


@pytest.mark.parametrize(
    "change",
    [
        new_objective,
        lambda m: m.residual[0, 0, 0, 1].deactivate(),
        lambda m: m.coefficient_bounds.deactivate(),
        lambda m: m.del_component("argmax"),
        lambda m: m.coefficient[0, 0, 0].set_value(3 * m.theta[0, 0, 0]),
    ],
)
def test_a_relaxed_model_or_another_objective_goes_to_the_solver_whole(change):
    change(model := small())
    assert solve_model(model).route == "milp"


@pytest.mark.parametrize("options", [{"ridge": 0.3, "min_size": 2}, {"loss": huber}])
def test_a_clone_is_searched_and_holds_its_solution(options):
    ratio(model := small(**options))
    result = solve_model(clone := model.clone())
    assert (result.route, result.status) == ("solver_search", "optimal")
    assert_solved_in_place(clone, result)
    fixed_modes(clone := small().clone())
    assert solve_model(clone).route == "milp"


@pytest.mark.parametrize("solver", ["highs", "ortools"])
def test_impossible_constraints_are_proven_so(solver):
    model = small()
    model.own = pyo.Constraint(expr=model.coefficient[1, 0, 0] >= 11)
    assert solve_model(model, solver=solver).status == "infeasible"


@pytest.mark.parametrize("solver", ["highs", "ortools"])
def test_many_rows_are_proven_under_a_constraint_that_binds(solver):
    data = planted(600, 2, 2, seed=1)
    model = pyomo_model(ERMProblem(data.x, data.y, 2))
    model.own = pyo.Constraint(expr=model.coefficient[0, 0, 1] == model.coefficient[1, 0, 1])
    result, same = solve_model(model, solver=solver), solve(ERMProblem(data.x, data.y, shared=[1]))
    assert (result.status, result.route, result.solver) == ("optimal", "solver_search", solver)
    assert result.objective == pytest.approx(same.objective, rel=1e-4)
    assert result.objective > 1.05 * data.loss


def test_a_ridge_is_charged_once_beside_a_constraint():
    x, y, *_ = planted(60, 2, 2, seed=1)
    model = pyomo_model(ERMProblem(x, y, ridge=0.5))
    model.own = pyo.Constraint(model.modes, rule=lambda m, k: m.coefficient[k, 0, 0] >= 2)
    result = solve_model(model)
    same = solve(ERMProblem(x, y, ridge=0.5, slope_bounds={0: (2, None)}))
    assert (result.status, result.route, result.message) == ("optimal", "solver_search", "")
    assert result.objective == pytest.approx(same.objective, rel=1e-4)


def test_a_stopped_search_keeps_a_valid_bound(monkeypatch):
    data = planted(200, 2, 2, seed=1, noise=0.3)
    problem = ERMProblem(data.x, data.y, loss=lambda f, y: (f - y) ** 2, coef_bound=10)
    monkeypatch.setattr("pwaopt.oracles.run.WORK_LIMIT", 0.3)
    monkeypatch.setattr("pwaopt.oracles.regression.solver_search._DIVE", 0.0)
    result = solve(problem)
    assert (result.status, result.stop) == ("feasible", "work_limit")
    assert result.bound <= solve(ERMProblem(data.x, data.y)).objective <= result.objective * 1.0001


def test_a_users_loss_holds_in_large_units():
    data = planted(40, 2, 2, seed=2)
    result = solve(ERMProblem(data.x, 1e6 * data.y, loss=lambda f, y: abs(f - y), coef_bound=1e8))
    named = solve(ERMProblem(data.x, data.y, loss="absolute"))
    assert (result.status, result.route) == ("optimal", "solver_search")
    assert result.objective == pytest.approx(1e6 * named.objective, rel=2e-4)


def test_only_a_convex_loss_is_searched():
    def capped(f, y):
        return (abs(f - y) + 1 - abs(abs(f - y) - 1)) / 2

    for loss in (capped, lambda f, y: -f * f, lambda f, y: f**3, lambda f, y: abs(f * f - 1)):
        assert convex_pieces(loss, Y) is None
    assert solve(ERMProblem(X[:5], Y[:5], loss=capped, coef_bound=3, margin=0.1)).route == "milp"
    misses = np.tile(np.linspace(-1, 1, 41), (len(Y), 1))
    values = convex_pieces(huber, Y).at(misses)[0]
    assert values == pytest.approx(huber(Y[:, None] + misses, Y[:, None]))


def test_a_users_model_has_no_local_method():
    with pytest.raises(InputError, match="method"):
        solve_model(small(), method="local")
