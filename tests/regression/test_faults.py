"""Spare modes, extreme rows, nearly dependent columns and bad warm starts."""

import numpy as np
import pytest

from pwaopt import ERMProblem, pyomo_model, solve, solve_model
from pwaopt.core.planted import planted
from tests.regression import fuzz, relations

METHODS = ["auto", "milp", "local", "model"]


def solved(problem, method):
    return solve_model(pyomo_model(problem)) if method == "model" else solve(problem, method)


def two_modes(seed, n=60):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, (n, 2))
    return x, np.where(x.sum(1) > 0.3, 2 - x[:, 0], x[:, 1]) + 0.1 * rng.normal(size=n)


def test_all_options_together_match_brute_force():
    for seed in range(40):
        assert fuzz.check(seed, "mixed")[1], seed


def test_related_problems_agree_beyond_brute_force():
    statuses = {relations.check(seed, relations=2) for seed in range(20, 35)}
    assert "optimal" in statuses


@pytest.mark.parametrize("seed", [940, 2523])
def test_related_problems_agree_beside_an_extreme_input(seed):
    assert abs(relations.draw(seed)["X"]).max() > 1e8
    relations.check(seed)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("options", [{}, {"continuous": True}, {"partition": "tournament"}])
def test_a_spare_mode_pays_no_ridge(method, options):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 7)
    y = x + 0.1 * rng.normal(size=7)
    result = solved(ERMProblem(x, y, 3, ridge=5, slope_bounds={0: (1, 2)}, **options), method)
    one_line = 5 + 7 * np.var(y - x)
    assert result.objective == pytest.approx(one_line, rel=2e-4)
    assert max(result.bound, result.restricted_bound or 0) <= one_line * (1 + 1e-6)
    assert result.status == "optimal" or method != "auto"


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("modes", [3, 4])
def test_a_spare_mode_needs_no_separation(method, modes):
    x = np.linspace(-1, 0.9, 8)
    result = solved(ERMProblem(x, abs(x), modes, separation=1.2, coef_bound=5), method)
    assert result.objective < 1e-6


@pytest.mark.parametrize("loss", ["squared", "absolute"])
@pytest.mark.parametrize("seed", range(3))
def test_an_extreme_weight_does_not_widen_the_gap(seed, loss):
    x, y = two_modes(seed, 40)
    row = np.arange(40) == x[:, 0].argmax()
    firm = solve(ERMProblem(x, y, loss=loss, sample_weight=np.where(row, 1e6, 1)))
    for weight in (1e9, 1e15) if loss == "squared" else (1e9,):
        result = solve(ERMProblem(x, y, loss=loss, sample_weight=np.where(row, weight, 1)))
        assert result.status == firm.status == "optimal"
        assert result.objective == pytest.approx(firm.objective, rel=2e-4)


@pytest.mark.parametrize("seed", range(3))
def test_an_extreme_target_does_not_widen_the_gap(seed):
    x, y = two_modes(seed, 40)
    row = np.arange(40) == x[:, 0].argmax()
    far, near = (solve(ERMProblem(x, np.where(row, value, y), 3)) for value in (999_999_999, 1e3))
    assert far.status == near.status == "optimal"
    assert far.objective == pytest.approx(near.objective, rel=2e-4)


@pytest.mark.parametrize("seed", range(3))
def test_an_extreme_input_does_not_lift_a_constrained_bound(seed):
    x, y = two_modes(seed, 16)
    options = {"slope_bounds": {0: (None, -0.25)}, "split_on": [0]}
    rest = solve(ERMProblem(x[1:], y[1:], 2, **options))
    for far in (99_999_999, 999_999_999):
        x[0, 0] = far
        result = solve(ERMProblem(x, y, 3, **options))
        # The far row can have the third mode to itself.
        assert 0.8 * result.objective < result.bound <= rest.objective * (1 + 1e-6)
        assert result.objective <= rest.objective * 1.001


@pytest.mark.parametrize("options", [{}, {"loss": "absolute"}, {"split_on": [0]}, {"shared": [0]}])
@pytest.mark.parametrize("closeness", [1e-10, 1e-11])
def test_nearly_dependent_columns_do_not_lift_the_bound(closeness, options):
    """The same problem in well-conditioned columns gives the optimum."""
    statuses = []
    for seed in range(15):
        w, x, z, y = np.random.default_rng(seed).normal(size=(4, 12))
        close = x + closeness * z
        best = solve(ERMProblem(np.column_stack([w, x, (close - x) / closeness]), y, **options))
        result = solve(ERMProblem(np.column_stack([w, x, close]), y, **options))
        assert result.bound <= best.objective * (1 + 2e-15 / closeness) + 1e-9, seed
        statuses.append(result.status)
    assert ("restricted" if "shared" in options else "optimal") in statuses


@pytest.mark.parametrize("partition", ["argmax", "tournament"])
def test_a_stuck_warm_start_is_left(partition):
    x = np.random.default_rng(0).uniform(0, 1, 400)
    options = {"loss": "zero_one", "partition": partition, "regress_on": []}
    warm = solve(ERMProblem(x, np.ones(400), **options), "local")
    for cut in (0.2, 0.5, 0.8):
        problem = ERMProblem(x, np.where(x > cut, 1.0, -1.0), **options)
        assert solve(problem, "local", warm_start=warm).objective == 0


@pytest.mark.parametrize("rows", [200, 2000])
def test_a_warm_start_from_other_data_does_as_well_as_a_cold_one(rows):
    for seed in range(4):
        problem = ERMProblem(*planted(rows, 2, 4, seed)[:2], 4)
        warm = solve(problem, "local", warm_start=planted(rows, 2, 4, seed + 10).model)
        assert warm.objective <= 1.05 * solve(problem, "local").objective
