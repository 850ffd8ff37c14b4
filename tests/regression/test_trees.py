"""Trees, a limit on split columns, and shrinkage, against brute force and each other."""

from functools import cache

import numpy as np
import pytest

from pwaopt import ERMProblem, InputError, pyomo_model, solve, solve_model
from pwaopt.core.function import PWAFunction
from pwaopt.core.tree import TreePartition
from pwaopt.oracles.options import Options
from pwaopt.oracles.regression.context import Context
from pwaopt.oracles.regression.trees.exact import TreeSearch
from pwaopt.oracles.regression.trees.intervals import IntervalSearch
from pwaopt.oracles.run import Run
from tests.regression import brute


def small(seed, rows=(8, 13), modes=(2, 6)):
    """Noise, often on a grid, so that no greedy choice helps and many cuts tie."""
    rng = np.random.default_rng(seed)
    n, d, count = int(rng.integers(*rows)), int(rng.integers(2, 4)), int(rng.integers(*modes))
    X = rng.integers(0, 4, (n, d)).astype(float) if seed % 2 else rng.normal(size=(n, d))
    chances = {
        "regress_on": (0.8, [0] * (seed % 3 == 0)),
        "min_size": (0.6, int(rng.integers(2, 2 + n // 5))),
        "sample_weight": (0.3, np.append(1.0, rng.integers(0, 4, n - 1))),
        "max_split_columns": (0.3, int(rng.integers(1, 3))),
        "shrinkage": (0.3, 0.7),
        "ridge": (0.2, 0.3),
    }
    options = {name: value for name, (chance, value) in chances.items() if rng.random() < chance}
    return X, rng.normal(size=n), count, options | {"partition": "tree"}


def searched(search, problem):
    """An exact search on its own, with no local search to find the answer for it."""
    run = Run(problem, Options(gap=0, time_limit=600))
    run.prove(0.0)
    search(Context(problem, run)).prove()
    return run.result()


@pytest.mark.parametrize("seed", range(40))
def test_the_recursion_matches_brute_force(seed):
    X, y, modes, options = small(seed, (7, 11) if seed % 2 else (6, 8))
    result = searched(TreeSearch, ERMProblem(X, y, modes, **options))
    best = brute.optimum(X, y, modes, **options)
    assert (result.objective, result.bound) == pytest.approx((best, best), abs=1e-8)


@pytest.mark.parametrize("seed", range(6))
def test_the_recursion_matches_a_table_of_all_boxes(seed):
    """Rows enough for bounds to prune, on a grid so that the boxes are few."""
    rng = np.random.default_rng(seed)
    n, d, modes = rng.integers(30, 120), 2 + seed % 2, int(rng.integers(3, 6))
    X, least = rng.integers(0, (9, 4)[seed % 2], (n, d)), int(rng.integers(1, n // modes))
    y, A = rng.standard_t(3, n) + np.sin(X.sum(axis=1)), brute.ones(X[:, :1])

    @cache
    def best(rows, boxes):
        own = np.array(rows)
        if len(rows) < boxes * least:
            return np.inf
        if boxes == 1:
            return np.square(y[own] - A[own] @ np.linalg.lstsq(A[own], y[own])[0]).sum()
        cuts = (x <= value for x in X[own].T for value in np.unique(x)[:-1])
        sides = [(tuple(own[is_low]), tuple(own[~is_low])) for is_low in cuts]
        costs = (best(a, k) + best(b, boxes - k) for a, b in sides for k in range(1, boxes))
        return min(costs, default=np.inf)

    expected = min(best(tuple(range(n)), boxes) for boxes in range(1, modes + 1))
    problem = ERMProblem(X, y, modes, partition="tree", regress_on=[0], min_size=least)
    result = searched(TreeSearch, problem)
    assert (result.objective, result.bound) == pytest.approx((expected, expected))


@pytest.mark.parametrize("seed", range(8))
def test_the_two_exact_searches_agree(seed):
    X, y, modes, options = small(seed, (20, 30), (3, 4 + seed % 2))
    problem = ERMProblem(X[:, :2], y, modes, **options)
    fast, general = (searched(search, problem) for search in (TreeSearch, IntervalSearch))
    assert (fast.status, general.status) == ("optimal", "optimal")
    assert fast.objective == pytest.approx(general.objective)


@pytest.mark.parametrize("method", ["auto", "milp"])
@pytest.mark.parametrize(
    "options",
    [
        {"partition": "tree", "loss": "absolute"},
        {"partition": "tree", "shared": [0], "shrinkage": 0.5},
        {"partition": "tree", "slope_bounds": {0: (0.5, 2)}, "shrinkage": 2.0, "ridge": 0.4},
        {"partition": "tree", "max_split_columns": 1, "loss": "absolute", "min_size": 2},
        {"partition": "tree", "split_on": [1]},
        {"max_split_columns": 1},
        {"max_split_columns": 2, "loss": "absolute", "regress_on": []},
        {"max_split_columns": 1, "degree": 2, "loss": "absolute"},
        {"split_on": [1], "loss": "absolute", "shrinkage": 0.5, "shrink_to": {0: 1.0}},
    ],
    ids=str,
)
def test_each_method_matches_brute_force(options, method):
    rng = np.random.default_rng(1)
    X, y = rng.integers(0, 4, (7, 3)).astype(float), rng.normal(size=7)
    options, modes = {"regress_on": [0]} | options, 2 + ("partition" in options)
    result = solve(ERMProblem(X, y, modes, **options), method, gap=1e-5)
    assert result.status in ("optimal", "restricted" * (method == "milp"))
    assert result.objective == pytest.approx(brute.optimum(X, y, modes, **options), abs=1e-4)


@pytest.mark.parametrize("options", [{"partition": "tree"}, {"max_split_columns": 1}], ids=str)
def test_a_users_constraint_holds(options):
    X = np.column_stack([np.arange(8.0) % 3, np.arange(8.0)])
    options = options | {"loss": "absolute", "regress_on": [], "coef_bound": 20}
    model = pyomo_model(ERMProblem(X, 10.0 * (X[:, 1] > 3), **options))
    for k in model.modes:
        model.coefficient_bounds[k, 0, 0].set_value(model.coefficient[k, 0, 0] <= 7)
    result = solve_model(model)
    assert result.objective == pytest.approx(12, abs=1e-4)
    assert result.solution.partition.columns == (1,)


def checkerboard(rows, columns, seed=0):
    """Four boxes, of which no single cut gains anything."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (rows, columns))
    return X, np.sign(X[:, 1] * X[:, 3]) + 0.05 * rng.normal(size=rows)


@pytest.mark.parametrize("rows", [400, 100_000])
def test_the_local_search_finds_a_checkerboard(rows):
    X, y = checkerboard(rows, 5)
    result = solve(ERMProblem(X, y, 4, partition="tree", regress_on=[], min_size=20), "local")
    assert result.solution.partition.columns == (1, 3)
    assert result.objective < 1.2 * 0.05**2 * rows


def test_a_warm_start_is_refined_and_one_of_another_class_is_ignored():
    X, y = checkerboard(300, 4)
    problem = ERMProblem(X, y, 4, partition="tree", regress_on=[])
    rough = TreePartition([(0, 1, 0.3, 1), (0, 3, -0.2, 2), (1, 3, 0.1, 3)])
    start = PWAFunction(rough, np.zeros((4, 1, 1)), (), np.zeros(0), 4)
    refined = solve(problem, "local", warm_start=start)
    assert refined.warm_started
    assert refined.objective < 1
    assert not solve(ERMProblem(X, y, regress_on=[]), "local", warm_start=refined).warm_started


def test_the_search_chooses_the_columns_of_an_oblique_boundary():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 7))
    y = np.where(X[:, 2] > X[:, 5], 2 + X[:, 0], -X[:, 0]) + 0.1 * rng.normal(size=200)
    problem = ERMProblem(X, y, max_split_columns=2, regress_on=[0])
    local, proven = solve(problem, "local"), solve(problem)
    assert (proven.status, proven.route) == ("optimal", "column_subsets")
    assert local.solution.partition.columns == proven.solution.partition.columns == (2, 5)
    assert problem.evaluate(solve(ERMProblem(X, y, regress_on=[0]), "local").solution) == np.inf


def test_a_hopeless_proof_is_dropped_early():
    rng = np.random.default_rng(0)
    problem = ERMProblem(rng.normal(size=(500, 8)), rng.normal(size=500), 6, partition="tree")
    run = Run(problem, Options())
    run.offer(solve(ERMProblem(problem.X, problem.y, 2, partition="tree")).solution)
    TreeSearch(Context(problem, run)).prove()
    assert (run.stop, run.bound) == ("work_limit", -np.inf)
    assert run.work < 1


@pytest.mark.parametrize("loss", ["squared", "absolute"])
@pytest.mark.parametrize("partition", ["argmax", "tree"])
def test_shrinkage_does_not_depend_on_units(loss, partition):
    X, y = checkerboard(25, 4)
    options = {"loss": loss, "partition": partition, "split_on": [1, 3], "shrinkage": 3.0}
    units = np.array([1e-4, 1, 1e3, 7])
    plain = solve(ERMProblem(X, y, **options), gap=0).solution
    weights = np.full(len(y), 1e3)
    other = ERMProblem(X * units + 5, 100 * y - 3, sample_weight=weights, **options)
    predicted = solve(other, gap=0).solution.predict(other.X)
    assert predicted == pytest.approx(100 * plain.predict(X) - 3, abs=0.1)


@pytest.mark.parametrize(
    "penalty", [{"shrinkage": 20.0}, {"ridge": 3.0, "shrinkage": 5.0}], ids=str
)
def test_the_dynamic_program_is_exact_under_penalties(penalty):
    X, y = checkerboard(150, 4)
    options = {"split_on": [1], "min_size": 4, **penalty}
    result = solve(ERMProblem(X, y, 4, **options), gap=0)
    tree = searched(TreeSearch, ERMProblem(X, y, 4, partition="tree", **options))
    assert (result.status, result.route) == ("optimal", "one_column")
    assert result.objective == pytest.approx(tree.objective)


def test_strong_shrinkage_leaves_the_common_slopes_and_free_levels():
    X, y = checkerboard(200, 4)
    solution = solve(ERMProblem(X, y, 4, partition="tree", shrinkage=1e10), "local").solution
    common = np.linalg.lstsq(brute.ones(X), y)[0][:-1]
    assert solution.coefficients[:, 0, :-1] == pytest.approx(np.tile(common, (4, 1)), abs=1e-6)
    assert np.ptp(solution.coefficients[:, 0, -1]) > 1.8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"partition": "tree", "degree": 2}, "excludes a degree"),
        ({"partition": "tree", "margin": 0.1}, "excludes a degree, margin"),
        ({"partition": "tree", "continuous": True}, "continuous needs affine argmax"),
        ({"max_split_columns": 0}, "max_split_columns"),
        ({"max_split_columns": 1, "continuous": True}, "name the columns with split_on"),
        ({"shrinkage": -1}, "shrinkage"),
        ({"shrinkage": {1: 1}, "regress_on": [0]}, "do not regress on"),
        ({"shrinkage": 1, "shrink_to": [1, 2]}, "must be a mapping"),
        ({"shrinkage": 1, "shrink_to": {0: [1, 2]}}, "one for each output"),
    ],
)
def test_a_refusal_names_its_cause(options, message):
    with pytest.raises(InputError, match=message):
        ERMProblem(np.eye(2), np.ones(2), **options)
