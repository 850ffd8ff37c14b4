"""What `solve` promises besides the optimum: limits, starts, statuses and hard input."""

from types import SimpleNamespace

import numba
import numpy as np
import pyomo.environ as pyo
import pytest

from pwaopt import ERMProblem, InputError, pyomo_model, solve, solve_model
from pwaopt.core.function import PWAFunction
from pwaopt.core.partition import Partition
from pwaopt.core.perturbations import Linear
from pwaopt.core.planted import planted
from pwaopt.numerics.clock import Clock

METHODS = ["auto", "milp", "local"]
X_V = np.arange(12.0)
Y_V = abs(X_V - 4.5)


def table(name):
    return np.loadtxt(f"instances/{name}.csv", delimiter=",", skiprows=1).T


@pytest.mark.parametrize(
    ("modes", "breaks", "loss"),
    [(2, [28], 1597457.19), (3, [28, 83], 1552923.62), (4, [28, 68, 83], 1538096.51)],
)
def test_the_nile_breaks_are_strucchanges(modes, breaks, loss):
    year, flow = table("nile")
    result = solve(ERMProblem(year, flow, modes, regress_on=[], min_size=15))
    assert (result.status, round(result.objective, 2)) == ("optimal", loss)
    assert list(np.flatnonzero(np.diff(result.solution.modes(year))) + 1) == breaks


def test_the_lynx_threshold_is_tsdyns():
    y = np.log10(table("lynx")[1])
    lags = np.column_stack([y[1:-1], y[:-2]])
    result = solve(ERMProblem(lags, y[2:], 2, split_on=[1], min_size=17))
    assert result.status == "optimal"
    assert result.objective == pytest.approx(4.34819128, abs=1e-8)
    assert (result.solution.modes(lags) == 0).sum() == 78


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("continuous", [False, True])
@pytest.mark.parametrize(
    ("X", "y"),
    [
        (1.7e9 + 60 * X_V, Y_V),
        (np.datetime64("2024-01-01") + X_V.astype("timedelta64[D]"), Y_V),
        (X_V, 1e-9 * Y_V),
        (X_V, 1e9 * Y_V),
        (X_V.astype(np.uint8), (10 * Y_V).astype(np.int8)),
        (np.column_stack([X_V + 1e8, 1e-8 * (-1) ** X_V]), Y_V),
        (np.column_stack([X_V, 3 * X_V, 0 * X_V + 5, X_V >= 10]), Y_V),
    ],
)
def test_a_v_is_fitted_in_any_units(X, y, method, continuous):
    result = solve(ERMProblem(X, y, 2, continuous=continuous), method)
    assert result.solution.predict(X) == pytest.approx(y, abs=1e-7 * y.max())
    assert list(result.solution.modes(X) != result.solution.modes(X)[0]) == [0] * 5 + [1] * 7
    assert result.status == ("feasible" if method == "local" else "optimal")


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("x", "y", "options", "loss"),
    [
        (range(9), [5, 0, 0, 1, 4, 5, 9, 7, 2], {"regress_on": [], "min_size": 3}, 46.2),
        (range(17), [0] * 7 + [3] * 10, {"regress_on": []}, 0),
        ([0] * 9 + [1, 2, 3, 4, 5], [0] * 9 + [1, 2, 2, 1, 0], {"continuous": True}, 0),
        (range(9), abs(np.arange(9) - 4), {"continuous": True}, 0),
        (range(13), [3, 2, 1, 0, 1, 2, 3, 2, 1, 0, 1, 2, 3], {"continuous": True}, 9.4060606),
        (X_V, Y_V, {"coef_bound": 1e7}, 0),
        ([0, 0.001, 1, 2, 3, 4], [0, 1, 1, 2, 3, 4], {}, 0),
    ],
)
def test_inputs_that_break_other_tools(x, y, options, loss, method):
    assert solve(ERMProblem(x, y, 2, **options), method).objective == pytest.approx(loss, abs=1e-7)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("continuous", [False, True])
@pytest.mark.parametrize("y", [2 * X_V + 1, 0 * X_V + 0.1])
@pytest.mark.parametrize("X", [X_V, np.column_stack([X_V, np.sin(X_V)])])
def test_nothing_to_find_uses_one_mode(X, y, method, continuous):
    result = solve(ERMProblem(X, y, 3, continuous=continuous), method)
    assert result.objective < 1e-20
    assert result.solution.n_modes == 1


def test_dependent_columns_are_reported():
    result = solve(ERMProblem(np.column_stack([X_V, 3 * X_V]), Y_V))
    assert "rank 2 of 3" in result.message
    assert abs(result.solution.coefficients).max() < 10


def test_a_proof_inside_an_unstated_box_is_only_restricted():
    data = planted(16, 2, 2, seed=0)
    result = solve(ERMProblem(data.x, data.y), "milp")
    assert (result.status, result.bound) == ("restricted", 0)
    assert set(result.limits) == {"coef_bound", "margin"}
    assert result.restricted_bound == pytest.approx(result.objective, rel=1e-4)


def test_a_solver_named_through_pyomo_finishes_a_squared_fit():
    """Its tolerance is looser than the built-in solvers', so it ignores the smallest tangents."""
    problem = ERMProblem(*planted(14, 1, 2, seed=0)[:2])
    result = solve(problem, "milp", "appsi_highs", time_limit=30)
    assert result.status == "restricted"
    assert result.objective == pytest.approx(solve(problem).objective)


def test_a_steep_piece_outside_the_box_is_never_called_optimal():
    problem = ERMProblem([0, 0.001, 1, 2, 3, 4], [0, 1, 1, 2, 3, 4], 2, loss="absolute")
    result = solve_model(pyomo_model(problem), method="milp")
    assert result.objective > 0.1
    assert result.status == "restricted"
    assert solve_model(pyomo_model(problem)).objective < 1e-9


def test_detail_finer_than_the_resolution_is_never_called_optimal():
    x = np.array([0, 1e-13, 2e-13, 3e-13, 1, 2, 3, 4, 5, 6.0]) * 1e4
    y = [0, 1, 2, 3, 9, 9.1, 9, 9.1, 9, 9.1]
    result = solve(ERMProblem(np.column_stack([x, np.arange(10) % 2 * 0.0]), y, 2))
    assert result.bound <= 0.014


def test_the_same_input_gives_the_same_answer_and_is_left_alone():
    data = planted(150, 6, 4, seed=0, noise=1.0)
    X, state = data.x.copy(), np.random.get_state()[1].copy()  # noqa: NPY002
    first, second = (solve(ERMProblem(X, data.y, 4)) for _ in range(2))
    assert (first.status, first.stop) == ("feasible", "work_limit")
    assert (first.objective, first.bound, first.nodes) == (
        second.objective,
        second.bound,
        second.nodes,
    )
    assert (data.x == X).all()
    assert (np.random.get_state()[1] == state).all()  # noqa: NPY002


def test_stopped_early_the_bound_is_valid_and_useful(monkeypatch):
    data = planted(3000, 2, 5, seed=4)
    problem = ERMProblem(data.x, data.y, 5)
    monkeypatch.setattr("pwaopt.oracles.regression.geometric.search._FIRST_DIVE", 0.02)
    monkeypatch.setattr("pwaopt.oracles.run.WORK_LIMIT", 0.15)
    result = solve(problem)
    assert result.stop == "work_limit"
    assert 0.02 * result.objective < result.bound < result.objective <= data.loss


def test_ctrl_c_keeps_the_best_model_and_bound():
    data, seen = planted(2000, 4, 4, seed=0), []

    def press_once_searching(progress):
        seen.append(progress)
        if progress.nodes and not any(earlier.nodes for earlier in seen[:-1]):
            raise KeyboardInterrupt

    result = solve(ERMProblem(data.x, data.y, 4), progress=press_once_searching)
    assert (result.status, result.stop) == ("feasible", "interrupted")
    assert 0 <= result.bound < result.objective <= 1.01 * data.loss


@pytest.mark.parametrize("method", METHODS)
def test_a_warm_start_survives_a_time_limit_of_zero(method):
    data = planted(200, 2, 3, seed=0)
    problem = ERMProblem(data.x, data.y, 3)
    result = solve(problem, method, time_limit=0, warm_start=data.model)
    assert result.warm_started
    assert result.objective <= data.loss * (1 + 1e-12)
    assert solve(problem, method, time_limit=0).solution is not None


def test_a_warm_start_with_a_spare_mode_is_merged_down():
    data = planted(1000, 2, 3, seed=0)
    generous = solve(ERMProblem(data.x, data.y, 4), "local")
    result = solve(ERMProblem(data.x, data.y, 3), "local", warm_start=generous)
    assert result.warm_started
    assert (result.solution.n_modes, result.objective <= 1.01 * data.loss) == (3, True)


def test_compiling_does_not_count_against_a_time_limit(monkeypatch):
    ticks = iter([0.0, 5.0, 20.0, 21.0])
    monkeypatch.setattr("pwaopt.numerics.clock.time", SimpleNamespace(perf_counter=ticks.__next__))
    monkeypatch.setattr("pwaopt.numerics.compilation.CLOCK", clock := Clock())
    began = clock.now()
    assert numba.njit(lambda x: len(range(x)))(1) == 1
    assert clock.now() - began == 6.0


@pytest.mark.parametrize("size", [(1000, 2, 3), (5000, 4, 4)])
def test_local_reaches_the_planted_loss(size):
    for seed in range(5):
        data = planted(*size, seed)
        assert solve(ERMProblem(data.x, data.y, size[2]), "local").objective <= 1.01 * data.loss


def test_a_boundary_sits_in_the_middle_of_its_gap():
    X = np.array([[x, z] for x in (0, 1, 2, 8, 9, 10) for z in (0, 1, 2)], dtype=float)
    model = solve(ERMProblem(X, X[:, 0] > 5, 2, regress_on=[])).solution
    assert model.predict([[4.8, 0], [4.8, 2], [5.2, 0], [5.2, 2]]) == pytest.approx([0, 0, 1, 1])


def test_a_user_can_extend_the_pyomo_model():
    model = pyomo_model(ERMProblem(X_V, Y_V, 2, loss="absolute", coef_bound=10, margin=0.1))
    model.gentle = pyo.Constraint(model.modes, rule=lambda m, k: m.coefficient[k, 0, 0] >= -0.5)
    result = solve_model(model)
    same = solve(ERMProblem(X_V, Y_V, 2, loss="absolute", slope_bounds={0: (-0.5, None)}))
    assert result.status == "optimal"
    assert result.objective == pytest.approx(same.objective, rel=1e-4) == pyo.value(model.objective)
    assert result.solution.coefficients[:, 0, 0].min() == pytest.approx(-0.5)


@pytest.mark.parametrize("solver", ["highs", "ortools"])
def test_a_users_own_losses_match_the_named_ones(solver):
    data = planted(10, 1, 2, seed=3)
    own = {"squared": lambda f, y: (f - y) ** 2, "absolute": [lambda f, y: abs(f - y)] * 2}
    for name, loss in own.items():
        named = solve(ERMProblem(data.x, data.y, loss=name, coef_bound=3, margin=1e-3))
        result = solve(
            ERMProblem(data.x, data.y, loss=loss, coef_bound=3, margin=1e-3), solver=solver
        )
        assert result.status == "optimal"
        assert result.objective == pytest.approx(named.objective, rel=1e-3)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("partition", ["argmax", "tournament"])
def test_an_empty_history_goes_to_the_best_corner(method, partition):
    options = {"coef_bound": 2, "partition": partition}
    shapes = ERMProblem([[0, 0]], [0], 3, **options).parameter_shapes
    tilt = Linear(*(-np.random.default_rng(0).exponential(size=shape) for shape in shapes))
    result = solve(ERMProblem(np.empty((0, 2)), [], 3, perturbation=tilt, **options), method)
    assert result.objective == pytest.approx(2 * tilt.pieces.sum() + tilt.boundaries.sum())
    assert result.status == ("feasible" if method == "local" else "optimal")


def test_a_ridge_on_absolute_loss_matches_the_solver():
    data = planted(14, 1, 2, seed=2)
    problem = ERMProblem(data.x, data.y, loss="absolute", ridge=0.8, coef_bound=5, margin=1e-3)
    exact, mixed = solve(problem), solve(problem, "milp", "ortools")
    assert exact.status == mixed.status == "optimal"
    assert exact.objective == pytest.approx(mixed.objective, rel=2e-4)


def test_monotone_and_continuous_never_falls():
    result = solve(ERMProblem(X_V, Y_V, 3, continuous=True, monotone={0: 1}))
    assert result.status == "optimal"
    assert np.diff(result.solution.predict(np.linspace(-1, 12, 500))).min() > -1e-7


@pytest.mark.parametrize(
    ("modes", "shape"),
    [(3, lambda a, b: np.clip(a + b, -0.5, 0.5)), (4, lambda a, b: abs(a) - abs(b))],
)
def test_continuous_fits_may_bend_both_ways(modes, shape):
    rng = np.random.default_rng(0)
    X, noise = rng.uniform(-1, 1, (400, 2)), 0.05 * rng.normal(size=400)
    result = solve(ERMProblem(X, shape(*X.T) + noise, modes, continuous=True), "local")
    assert result.objective <= noise @ noise
    path = np.linspace([-1, -0.7], [1, 0.9], 20_000)
    assert abs(np.diff(result.solution.predict(path))).max() < 1e-3


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y": np.where(X_V == 7, np.nan, Y_V)}, "y has NaN at row 7"),
        ({"X": np.where(X_V == 2, np.inf, X_V)[:, None]}, "infinite value at row 2, column 0"),
        ({"y": Y_V[:5]}, "12 rows but y has 5"),
        ({"X": [["a"]] * 12}, "array of numbers"),
        ({"min_size": 20}, "20 needed, 12 present"),
        ({"X": [], "y": []}, "1 needed, 0 present"),
        ({"split_on": ["z"]}, "unknown column 'z'"),
        ({"n_modes": 0}, "n_modes must be"),
        ({"n_modes": 1000}, "above the limit"),
        ({"X": np.ones((12, 30)), "degree": 5}, "boundary terms, above the limit"),
        ({"loss": "huber"}, "unknown loss"),
        ({"monotone": {0: 1}}, "needs continuous=True"),
        ({"sample_weight": -X_V}, "negative"),
        ({"perturbation": Linear(np.ones((2, 1, 2)), np.ones((2, 2)))}, "give coef_bound"),
        ({"perturbation": Linear([1], [1]), "coef_bound": 1}, "has shapes"),
    ],
)
def test_bad_input_names_its_cause(changes, message):
    with pytest.raises(InputError, match=message):
        ERMProblem(**{"X": X_V, "y": Y_V} | changes)


def test_a_steep_piece_does_not_hide_a_jump():
    x = np.array([0, 1, 2 - 2e-10, 2, 2 + 2e-10, 3, 4])
    problem = ERMProblem(x, [1, 1, 1, 0, 1, 1, 1], 3, continuous=True, monotone={0: 1})
    regions = Partition(np.array([[0, 0], [1, 1e-10], [2, 0]]), (0,), np.array([2.0]))

    def function(height):
        pieces = np.array([[[0, 1.0]], [[1e9, height]], [[0, 1.2]]])
        return PWAFunction(regions, pieces, (0,), np.array([2.0]), 1)

    assert problem.evaluate(function(0.0)) == np.inf
    assert problem.evaluate(function(1.1)) == pytest.approx(1.1**2 + 3 * 0.2**2)
