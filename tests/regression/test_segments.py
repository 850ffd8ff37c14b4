import numpy as np
import pyomo.environ as pyo
import pytest

from pwaopt import ERMProblem, InputError, load, pyomo_model, save, solve, solve_model
from tests.regression import segment_fuzz


@pytest.mark.parametrize("first", range(0, 120, 30))
def test_the_search_proves_the_optimum_of_brute_force(first):
    outcomes = {segment_fuzz.check(seed) for seed in range(first, first + 30)}
    assert outcomes <= {("optimal", True), ("infeasible", True)}


def test_the_pyomo_model_alone_reaches_the_optimum_of_brute_force():
    solved = 0
    for seed in range(60):
        X, y, modes, options = segment_fuzz.draw(seed)
        if modes > 3 or len(y) > 7 or "ridge" in options:
            continue
        options |= {} if "absorb" in options else {"loss": "absolute", "quantile": None}
        options = {name: value for name, value in options.items() if value is not None}
        best = segment_fuzz.optimum(X, y, modes, **options)
        result = solve_model(pyomo_model(ERMProblem(X, y, modes, **options)), gap=1e-6)
        assert result.objective >= best - 1e-5
        solved += result.objective == pytest.approx(best, abs=1e-4)
    assert solved >= 20


def ramp(rows=300, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 100, rows)
    return x, 10 + 0.5 * x.clip(30, 70) + rng.normal(size=rows)


def test_flat_ends_beat_a_fine_grid_of_knots():
    x, y = ramp()
    result = solve(ERMProblem(x, y, 3, continuous=True, flat=[0, -1]), gap=0)
    grid = [x.clip(a, b) for a in np.arange(25, 35, 0.2) for b in np.arange(65, 75, 0.2)]
    best = min(len(y) * y.var() * (1 - np.corrcoef(clipped, y)[0, 1] ** 2) for clipped in grid)
    assert result.status == "optimal"
    assert best * 0.999 < result.objective <= best
    assert result.solution.pieces[[0, 2], 0, 0].tolist() == [0, 0]


@pytest.mark.parametrize("continuous", [False, True, "concave"])
def test_under_a_limit_that_does_not_bind_the_other_routes_have_the_same_optimum(continuous):
    x, y = ramp(90, seed=1)
    options = {"continuous": continuous, "min_size": 3}
    limited = solve(ERMProblem(x.round(), y, 4, piece_slopes={0: (-99, 99)}, **options))
    assert (limited.route, limited.status) == ("segments", "optimal")
    free = solve(ERMProblem(x.round(), y, 4, **options))
    assert limited.objective == pytest.approx(free.objective, rel=2e-4)


def test_a_function_that_breaks_a_constraint_is_infeasible():
    x, y = ramp(60)
    free = solve(ERMProblem(x, y, 3, continuous=True)).solution
    stated = [{"flat": [0]}, {"knots": [50]}, {"through": [(0, 0)]}, {"piece_slopes": {1: (1, 2)}}]
    for options in stated:
        problem = ERMProblem(x, y, 3, continuous=True, **options)
        assert problem.evaluate(free) == np.inf
        assert solve(problem, warm_start=free).objective > ERMProblem(x, y, 3).evaluate(free)
        assert solve(problem, "local").status == "feasible"


def test_a_users_constraint_joins_the_stated_ones():
    x, y = ramp(12)
    problem = ERMProblem(x, y, 2, loss="absolute", continuous=True, flat=[-1], coef_bound=100)
    model = pyomo_model(problem)
    model.gentle = pyo.Constraint(expr=model.coefficient[0, 0, 0] <= 0.1)
    assert solve_model(model).solution.pieces[:, 0, 0] == pytest.approx([0.1, 0])


def panel(firms, years, seed):
    rng = np.random.default_rng(seed)
    firm = np.repeat(np.arange(firms), years)
    level = rng.normal(size=firms)[firm]
    q, z = (level + rng.normal(size=(2, len(firm)))).round(1)
    y = 3 * level + z * (1 + 0.3 * (q > -0.5) - 0.4 * (q > 1)) + rng.normal(size=len(firm))
    return np.column_stack([q, z, firm]), y


@pytest.mark.parametrize(("seed", "shared"), [(0, []), (1, [0])])
def test_a_panel_has_the_optimum_of_indicator_columns(seed, shared):
    X, y = panel(12, 5, seed)
    options = {"split_on": [0], "regress_on": [0, 1], "shared": shared, "absorb": 2, "min_size": 4}
    result = solve(ERMProblem(X, y, 3, **options), gap=1e-8)
    assert (result.status, result.route) == ("optimal", "panel")
    assert result.objective == pytest.approx(segment_fuzz.optimum(X, y, 3, **options))
    assert result.solution.effects.values.mean() == pytest.approx(0, abs=1e-9)


def test_the_scan_and_the_search_agree_on_a_panel_with_many_gaps():
    X, y = panel(25, 6, 2)
    X[:, 0] += np.arange(len(y)) * 1e-4
    options = {"split_on": [0], "regress_on": [1], "absorb": 2, "min_size": 40}
    scan = solve(ERMProblem(X, y, 3, **options))
    search = solve(ERMProblem(X, y, 3, slope_bounds={1: (-99, 99)}, **options))
    assert (scan.route, search.route, search.status) == ("panel", "segments", "optimal")
    assert scan.objective == pytest.approx(search.objective)


def test_the_local_search_finds_four_regimes_in_a_panel():
    X, y = panel(60, 8, 3)
    y += 3 * np.digitize(X[:, 0], [-0.95, 0.05, 1.05])
    problem = ERMProblem(X, y, 4, split_on=[0], regress_on=[1], absorb=2, min_size=10)
    modes = solve(problem, "local").solution.modes(X)
    assert (modes == np.digitize(X[:, 0], [-0.95, 0.05, 1.05])).all()


def test_instances_and_effects_are_stored(tmp_path):
    for seed in range(12):
        X, y, modes, options = segment_fuzz.draw(seed)
        save(problem := ERMProblem(X, y, modes, **options), tmp_path / "problem.json")
        result = solve(problem)
        assert solve(load(tmp_path / "problem.json")).objective == pytest.approx(result.objective)
        if result.solution is not None:
            save(result.solution, tmp_path / "function.json")
            assert problem.evaluate(load(tmp_path / "function.json")) == result.objective


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"flat": [0], "split_on": None}, "one column"),
        ({"flat": [2]}, "at least 3"),
        ({"flat": ["last"]}, "by its number"),
        ({"flat": [0], "regress_on": [1]}, "regress on the split column"),
        ({"flat": [0], "slope_bounds": {0: (1, 2)}}, "no room"),
        ({"knots": [99]}, "both sides"),
        ({"knots": [0, 0]}, "different numbers"),
        ({"through": [(0, 0)]}, "4 numbers"),
        ({"absorb": 2, "loss": "absolute"}, "squared loss"),
        ({"absorb": 0}, "cannot be in split_on"),
        ({"knots": [0], "margin": 0.1}, "excludes a margin"),
    ],
)
def test_bad_statements_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        ERMProblem(*panel(4, 5, 0), **{"split_on": [0]} | options)
