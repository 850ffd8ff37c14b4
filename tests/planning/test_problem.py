from dataclasses import replace

import numpy as np
import pytest

from pwaopt import InputError, PlanProblem, PWASystem, solve
from pwaopt.environments.planning import noisy_problem
from pwaopt.environments.systems import rotation
from tests.planning.cases import by_hand, jump, linear

SYSTEM = rotation().system


def test_the_objective_sums_states_after_each_step_and_inputs_with_their_noise():
    random = np.random.default_rng(0)
    x0, w, xi = (
        random.normal(size=(3, 2)),
        random.normal(size=(3, 4, 2)),
        random.normal(size=(3, 4, 1)),
    )
    plan, linear_cost, total = random.uniform(-1, 1, (4, 1)), random.normal(size=(4, 1)), 0.0
    for s, x in enumerate(x0):
        for h in range(4):
            x = SYSTEM.step(x, plan[h] + xi[s, h]) + w[s, h]
            total += np.abs(x) @ [1, 2] + 0.1 * abs(plan[h] + xi[s, h]).sum()
    problem = PlanProblem(
        SYSTEM, x0, 4, (-1, 1), [1, 2], 0.1, "l1", w, xi, perturbation=linear_cost
    )
    assert problem.evaluate(plan) == pytest.approx(total + (linear_cost * plan).sum())


def test_matrices_references_and_a_terminal_cost():
    Q, P = np.array([[2, 1], [1, 3]]), np.array([[5, -1], [-1, 1]])
    plan, refs = np.array([[0.3], [-0.2]]), np.array([[1, 0], [0, 2]])
    errors = by_hand(SYSTEM, [1, 1], plan)[0][1:] - refs
    expected = errors[0] @ Q @ errors[0] + errors[1] @ P @ errors[1] + 4 * ((plan - 0.5) ** 2).sum()
    problem = PlanProblem(
        SYSTEM, [1, 1], 2, (-1, 1), Q, 4, "squared", terminal_cost=P, state_ref=refs, input_ref=0.5
    )
    assert problem.evaluate(plan) == pytest.approx(expected)


def test_systems_and_weights_vary_by_step_and_scenario():
    grid = [[linear(1, 1), jump(5)], [linear(2, 0), linear(0, 3)]]
    weights = np.array([[[1], [10]], [[100], [1000]]])
    problem = PlanProblem(grid, [1.0], 2, state_cost=weights, input_cost=0)
    assert problem.replay([1, 1]).states[:, 1:, 0].tolist() == [[2, 8], [2, 3]]
    assert problem.evaluate([1, 1]) == 2 + 80 + 200 + 3000
    assert problem.scenarios([1]).evaluate([1, 1]) == 3200


@pytest.mark.parametrize(
    "limit",
    [{"x_bounds": (None, 0.5)}, {"terminal_set": ([[2.0]], [1.0])}, {"terminal_state": 0.5}],
)
def test_a_broken_limit_costs_infinity(limit):
    problem = PlanProblem(linear(1, 1), [0.0], 1, **limit)
    assert problem.evaluate([0.5]) == pytest.approx(0.55)
    assert problem.evaluate([0.5 + 2e-6]) == np.inf


def test_inputs_outside_their_bounds_cost_infinity():
    assert PlanProblem(SYSTEM, [1, 1], 1).evaluate([1.001]) == np.inf


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x0": [1, 2, 3]}, r"x0 must have shape \(2,\)"),
        ({"x0": [1, np.nan]}, "x0 has NaN"),
        ({"horizon": 0}, "horizon must be"),
        ({"horizon": 2.5}, "horizon must be"),
        ({"u_bounds": (1, -1)}, "u_bounds must have low ≤ high"),
        ({"u_bounds": (None, 1)}, "u_bounds must be finite"),
        ({"u_bounds": 1}, "u_bounds must be a pair"),
        ({"x_bounds": (np.nan, 1)}, "x_bounds must have low ≤ high"),
        ({"state_cost": -1}, "state_cost must not be negative"),
        ({"state_cost": [1, 2, 3]}, "state_cost has shape"),
        ({"state_cost": np.eye(3)}, "a matrix with 2 columns"),
        ({"state_cost": [[1, 2], [2, 1]], "norm": "squared"}, "positive semidefinite"),
        ({"norm": "l2"}, "unknown norm"),
        ({"loss": "l1"}, "loss must be a function"),
        ({"state_noise": np.zeros((2, 4, 2))}, "state_noise has shape"),
        (
            {"x0": np.ones((5, 2)), "input_noise": np.zeros((4, 3, 1))},
            "x0 has 5, input_noise has 4",
        ),
        ({"system": [SYSTEM] * 2}, "system has 2 steps"),
        ({"system": [SYSTEM, SYSTEM, jump(1)]}, "differ in their numbers of states"),
        ({"system": "rotation"}, "system must be a PWASystem"),
        (
            {"system": PWASystem([np.eye(2)], np.empty((1, 2, 0)), [[0, 0]], [[0, 0, 0]])},
            "no inputs",
        ),
        ({"terminal_set": ([[1]], [1])}, "terminal_set needs F of shape"),
        ({"perturbation": [1, 2]}, "perturbation has shape"),
        ({"horizon": 10**12}, "horizon × inputs is 1000000000000, above the limit"),
        ({"horizon": 2000, "x0": np.ones((1001, 2))}, "horizon × scenarios is 2002000, above"),
        (
            {"system": linear(np.eye(60), np.ones((60, 1))), "x0": np.ones((9000, 60))},
            "coefficients",
        ),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(InputError, match=message):
        PlanProblem(**{"system": SYSTEM, "x0": [1, 1], "horizon": 3} | change)


def test_too_many_scenarios_are_refused_before_they_are_drawn():
    with pytest.raises(InputError, match="horizon × scenarios"):
        noisy_problem("rotation", 10**12)


def test_the_callers_arrays_and_the_global_random_state_are_untouched():
    x0, noise = (
        np.array([[-1, 1]] * 6, dtype=np.int8),
        np.random.default_rng(0).normal(0, 0.1, (6, 3, 2)),
    )
    before = x0.copy(), noise.copy(), np.random.get_state()[1].copy()  # noqa: NPY002
    problem = PlanProblem(SYSTEM, x0, 3, state_noise=noise)
    first, second = solve(problem), solve(replace(problem, x0=x0.astype(float)))
    assert first.solution.tolist() == second.solution.tolist()
    for old, new in zip(before, (x0, noise, np.random.get_state()[1]), strict=True):  # noqa: NPY002
        assert np.array_equal(old, new)
