import numpy as np
import pytest

from pwaopt import ERMProblem, solve
from pwaopt.core.perturbations import Anchors, Linear
from pwaopt.oracles.regression import routes
from pwaopt.oracles.regression.threshold.scan import is_threshold
from pwaopt.oracles.regression.threshold.sides import square_fits
from tests.regression import brute, fuzz
from tests.regression.thresholds import draw_line_tournament, draw_threshold


@pytest.mark.parametrize("seed", range(40))
def test_the_scan_agrees_with_brute_force(seed):
    assert fuzz.check(seed, "threshold") == ("optimal", True)


@pytest.mark.parametrize("seed", range(16))
def test_tournaments_agree_with_brute_force(seed):
    assert fuzz.check(seed, "line_tournament") == ("optimal", True)


@pytest.mark.parametrize("seed", range(16))
@pytest.mark.parametrize("draw", [draw_threshold, draw_line_tournament])
def test_a_scan_alone_proves_what_the_geometric_search_proves(draw, seed, monkeypatch):
    X, y, modes, options = draw(np.random.default_rng(seed), rows=16)
    problem = ERMProblem(X, y, modes, **options)
    scanned = solve(problem, gap=1e-7)
    others = tuple(route for route in routes.ROUTES if route.name != "threshold")
    monkeypatch.setattr(routes, "ROUTES", others)
    searched = solve(problem, gap=1e-7)
    slack = 1e-6 * problem.gap_scale(scanned.solution, scanned.objective) + 1e-12
    assert (scanned.route, scanned.status) == ("threshold", "optimal")
    assert searched.bound - slack <= scanned.objective <= searched.objective + slack


def test_running_bounds_are_the_least_squares_in_a_box():
    rng = np.random.default_rng(0)
    rows, y, prices = brute.ones(rng.normal(size=(30, 2))), rng.normal(size=30), np.zeros((30, 3))
    first, box = np.array([9.0, -3.0, 1.0]), np.array([[-0.5] * 3, [0.5] * 3])
    bounds, _ = square_fits(rows, y, np.ones(30), prices, first, box)
    exact = [
        brute.piece_loss(rows[:i], y[:i], np.ones(i), "squared", *box, first) for i in range(3, 31)
    ]
    assert (bounds[3:] <= exact).all()
    assert bounds[3:] == pytest.approx(exact, abs=1e-8)


@pytest.mark.parametrize("term", [Linear(-np.ones((2, 1, 1)), -np.eye(2)), Anchors([0.5], [3.0])])
def test_a_problem_without_rows_costs_what_its_perturbation_can(term):
    problem = ERMProblem(np.empty((0, 1)), [], loss="zero_one", perturbation=term)
    result = solve(problem, gap=0)
    least = -4 if isinstance(term, Linear) else -3
    assert (result.status, result.objective) == ("optimal", pytest.approx(least))


def test_neighbouring_floats_are_parted():
    x = 1e9 + np.spacing(1e9) * np.arange(4)
    assert solve(ERMProblem(x, [-1, -1, -1, 1], loss="zero_one")).objective == 0


@pytest.mark.parametrize("option", [{"margin": 0.1}, {"degree": 2}, {"n_modes": 3}])
def test_other_options_leave_the_scan(option):
    assert not is_threshold(ERMProblem([0, 1, 2], [1, -1, 1], loss="zero_one", **option))
