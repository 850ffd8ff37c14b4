"""Polynomial boundaries, the user's own pieces and losses, and feedback laws, against grids."""

from itertools import product

import numpy as np
import pytest

from pwaopt import InputError, NonlinearSystem, PlanProblem, PolynomialSystem, solve
from pwaopt.environments.planning import benchmark_problem, noisy_problem
from tests.planning.cases import jump, linear


def best_on_grid(problem, points):
    axes = np.linspace(problem.low.ravel(), problem.high.ravel(), points).T
    plans = np.array(list(product(*axes))).reshape(-1, *problem.low.shape)
    run = problem.replay(plans)
    costs = run.costs.sum(axis=1) + (plans * problem.linear_cost).sum(axis=(1, 2))
    return costs[(problem.breaches(run.states) <= 0).all(axis=(1, 2, 3))].min()


def proven(problem, points=201):
    result = solve(problem)
    assert (result.status, result.solver) == ("optimal", "ortools"), result.message
    grid = best_on_grid(problem, points)
    assert result.bound <= grid + 1e-6
    assert grid - 0.05 <= result.objective <= grid + 2e-4 * abs(grid)
    return result


@pytest.mark.parametrize("norm", ["l1", "squared"])
def test_a_circular_boundary(norm):
    guards = np.zeros((2, 10))
    guards[1, [3, 6, 9]] = 1, 1, -1  # x₀² + x₁² > 1
    A = [[[0.5, 1], [0, 0.5]], [[0.9, 0], [0.4, 0.9]]]
    system = PolynomialSystem(A, [[[0], [1]]] * 2, [[0, 0], [0.3, 0]], guards, degree=2)
    problem = PlanProblem(system, [[0.6, 0.9], [0.7, 0.5]], 2, norm=norm)
    assert problem.replay([0, 0]).modes[:, 0].tolist() == [1, 0]
    proven(problem)


def test_a_cubic_boundary_is_met_from_the_right_side():
    guards = np.zeros((2, 10))
    guards[0, [5, 9]] = 1, -0.125  # x³ ≥ 1/8 jumps, and takes the tie
    system = PolynomialSystem([[[1]]] * 2, [[[1]]] * 2, [[5], [0]], guards, degree=3)
    problem = PlanProblem(system, [0.0], 2, input_cost=0, state_ref=1)
    assert proven(problem).objective == pytest.approx(0.5, abs=1e-4)


def test_polynomial_pieces_and_a_loss_of_the_users():
    pieces = [lambda x, u: [x[0] ** 3 - x[0] * u[0] + u[0]], lambda x, u: [abs(x[0] - u[0]) / 2]]
    system = NonlinearSystem(pieces, lambda x, u: [0, x[0] - 0.2], n_states=1, n_inputs=1)
    proven(
        PlanProblem(
            system,
            [[-0.5], [0.4]],
            2,
            loss=lambda x, u: (x[0] ** 2 - 0.5) ** 2 - 0.1 * u[0],
            x_bounds=(-1, 1),
        )
    )


def test_a_loss_that_restates_the_norm_gives_the_same_optimum():
    plain = noisy_problem("rotation", 2, horizon=3, norm="l1")
    own = noisy_problem(
        "rotation", 2, horizon=3, loss=lambda x, u: abs(x[0]) + abs(x[1]) + 0.1 * abs(u[0])
    )
    result = solve(own)
    assert result.status == "optimal"
    assert result.objective == pytest.approx(solve(plain).objective, rel=2e-4)


@pytest.mark.parametrize(
    "function", [np.sin, np.tanh, lambda x: 1 / (2 + x), lambda x: np.maximum(x, 0)]
)
def test_other_functions_get_a_plan_and_no_claim(function):
    system = NonlinearSystem([lambda x, u: [function(x[0]) + u[0]]], lambda x, u: [0], 1, 1)
    problem = PlanProblem(system, [[0.5], [0.9]], 2)
    result = solve(problem)
    assert result.status == "feasible"
    assert result.message.startswith("there is no proof")
    assert result.objective <= best_on_grid(problem, 201) + 1e-4


def test_a_feedback_law():
    noise = np.random.default_rng(0).normal(0, 0.2, (3, 2, 1))
    problem = PlanProblem(jump(0.3), [[-1.5], [0.4], [1]], 2, state_noise=noise, feedback=(-2, 2))
    result = proven(problem)
    assert result.solution.shape == (1, 2)
    assert np.abs(problem.replay(result.solution).inputs).max() <= 1


def test_feedback_beats_any_plan_under_noise():
    stated = {"x0": [0, 0], "horizon": 4, "norm": "l1"}
    law = solve(noisy_problem("rotation", 40, feedback=(-2, 2), **stated), "local")
    assert law.objective < solve(noisy_problem("rotation", 40, **stated), gap=0.01).bound


def test_an_infeasible_nonlinear_problem_says_so():
    problem = PlanProblem(linear(2, 1), [2.0], 3, x_bounds=(None, 7.5), feedback=(-1, 1))
    assert solve(problem).status == "infeasible"


def test_huge_scales_get_no_claim():
    problem = benchmark_problem(
        "rotation", horizon=2, u_bounds=(-1e7, 1e7), x_bounds=None, loss=lambda x, u: x[0] ** 2
    )
    result = solve(problem)
    assert result.status == "feasible"
    assert "no proof" in result.message


def test_a_piece_of_the_wrong_size_is_named():
    system = NonlinearSystem([lambda x, u: [x[0]]], lambda x, u: [0], 2, 1)
    with pytest.raises(InputError, match="piece 0 must return a list of 2 entries"):
        solve(PlanProblem(system, [0, 0], 2))
