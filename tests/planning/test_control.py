from dataclasses import replace

import numpy as np
import pytest

from pwaopt import InputError, Oracle, PlanProblem, PWASystem, solve
from pwaopt.core.planning.noise import ScenarioNoise
from pwaopt.environments.planning import benchmark_problem, noisy_problem
from pwaopt.estimators.identification import identify
from pwaopt.online.control import Controller, closed_loop
from tests.planning.cases import by_hand, linear


def test_the_pendulum_bounces_off_the_wall_and_settles():
    problem = benchmark_problem("pendulum")
    run = closed_loop(problem, 200)
    states, modes = by_hand(problem.system, problem.x0, run.inputs)
    assert run.states == pytest.approx(states)
    assert run.modes.tolist() == modes
    assert set(modes) == {0, 1}
    assert np.abs(states[-1]).max() < 0.01
    assert run.costs.sum() == pytest.approx((states[1:] ** 2).sum() + (run.inputs**2).sum())
    assert (set(run.statuses), run.breaches, run.stop) == ({"optimal"}, 0, "")


def test_each_solve_starts_from_the_shifted_plan():
    starts = []

    def oracle(problem, start):
        starts.append(start)
        return np.array([[0.1], [0.2], [0.3]])

    closed_loop(PlanProblem(linear(1, 1), [0.0], 3), 2, oracle=Oracle(oracle))
    assert starts[0] is None
    assert starts[1].ravel().tolist() == [0.2, 0.3, 0.3]


def test_without_a_plan_the_loop_plays_the_least_breach_and_says_so():
    problem = PlanProblem(linear(1, 1), [0.0], 3, x_bounds=(-2, 2))
    with pytest.warns(RuntimeWarning, match="no plan at step 1 .no plan keeps the state within"):
        run = closed_loop(problem, 4, plant=_pushed())
    assert run.statuses == ["optimal", "infeasible", "infeasible", "infeasible"]
    assert run.inputs[1:, 0] == pytest.approx(-1)
    assert (run.breaches, run.stop) == (4, "")


@pytest.mark.parametrize(("state", "heat"), [(30.4, 0.0), (5.0, 1.0)])
@pytest.mark.parametrize("options", [{}, {"norm": "squared"}, {"loss": lambda x, u: u[0] ** 2}])
def test_a_heater_past_a_limit_works_towards_it(state, heat, options):
    room = PWASystem([[[0.9]]], [[[2.0]]], [[1.0]], [[0, 0, 0]])
    problem = PlanProblem(room, [17.0], 5, (0, 1), state_ref=[20.0], x_bounds=(16, 22), **options)
    controller = Controller(problem, Oracle("local" if "loss" in options else "auto"))
    controller.act([17.0])
    with pytest.warns(RuntimeWarning, match="breaks the limits least"):
        assert controller.act([state]) == pytest.approx([heat], abs=1e-9)
    states = by_hand(room, [state], np.full((5, 1), heat))[0][1:]
    assert controller.breach == pytest.approx(np.abs(states - states.clip(16, 22)).sum())
    controller.act([20.0])
    assert controller.breach == 0


@pytest.mark.parametrize("norm", ["l1", "squared"])
@pytest.mark.filterwarnings("ignore:no plan at step")
def test_a_plant_that_diverges_keeps_the_run_so_far(norm):
    run = closed_loop(PlanProblem(linear(0.5, 1), [1.0], 2, norm=norm), 50, plant=linear(1e40, 1))
    assert "diverged" in run.stop
    assert run.states[:3, 0] == pytest.approx([1, 1e40, 1e80])
    assert len(run.states) - 1 == len(run.inputs) == len(run.statuses) == len(run.costs)
    assert np.isfinite(run.costs).all()


@pytest.mark.parametrize("shape", [(4,), (4, 1), (1, 4, 1), (3, 4, 1)])
@pytest.mark.parametrize("name", ["state_ref", "input_ref"])
def test_a_reference_moves_in_every_shape(name, shape):
    ramp = np.array([0.2, 0.5, 0.6, 0.9])
    given = np.resize(ramp, shape).tolist()
    free = {"input_cost" if name == "state_ref" else "state_cost": 0}
    run = closed_loop(PlanProblem(linear(1, 1), [0.0], 4, **{name: given}, **free), 6)
    followed = run.states[1:] if name == "state_ref" else run.inputs
    assert followed[:, 0] == pytest.approx([*ramp, 0.9, 0.9], abs=1e-6)


def test_a_reference_with_a_value_for_each_state_stays():
    problem = PlanProblem(linear(np.eye(2), np.eye(2)), [0, 0], 2, state_ref=[0.5, -0.5])
    assert closed_loop(problem, 3).states[-1] == pytest.approx([0.5, -0.5], abs=1e-6)


def _pushed():
    plant = linear(1, 1)
    plant.c += 9
    return plant


def test_a_moving_reference_is_tracked():
    problem = PlanProblem(linear(1, 1), [0.0], 3, input_cost=0)
    run = closed_loop(problem, 8, changes=lambda step: {"state_ref": np.sin(step + np.arange(3))})
    assert run.states[1:, 0] == pytest.approx(np.sin(np.arange(8)), abs=1e-6)


def test_scenarios_and_feedback_laws_close_the_loop_too():
    noisy = noisy_problem("rotation", 8, horizon=3)
    for problem, method in [(noisy, "auto"), (replace(noisy, feedback=(-1, 1)), "local")]:
        run = closed_loop(problem, 6, noise=ScenarioNoise(state=0.01), oracle=Oracle(method))
        assert np.abs(run.states[-1]).max() < 0.3


def test_a_bad_state_or_plant_is_named():
    problem = benchmark_problem("pendulum")
    with pytest.raises(InputError, match=r"the state must have shape \(2,\)"):
        Controller(problem).act([1, 2, 3])
    with pytest.raises(InputError, match="the plant has"):
        closed_loop(problem, 5, plant=linear(1, 1))


def test_log_identify_plan_and_run_on_the_true_system():
    true, random = benchmark_problem("pendulum", x0=[0.05, 0.8]), np.random.default_rng(0)
    inputs = list(random.uniform(-4, 4, (40, 25, 1)))
    starts = random.uniform([-0.1, -1], [0.2, 1], (40, 2))
    logs = [by_hand(true.system, x0, u[:-1])[0] for x0, u in zip(starts, inputs, strict=True)]
    model = identify([x + random.normal(0, 1e-4, x.shape) for x in logs], inputs, 2, method="local")
    learned = replace(true, system=model.model)
    plan = solve(learned).solution
    assert set(true.replay(plan).modes[0]) == {0, 1}
    assert true.evaluate(plan) == pytest.approx(solve(true).objective, rel=0.01)
    assert np.abs(closed_loop(learned, 200, plant=true.system).states[-1]).max() < 0.02


def test_a_reference_by_step_moves_on_and_its_end_is_held():
    problem = PlanProblem(linear(1, 1), [0.0], 3, input_cost=0, state_ref=[[0.5], [1], [1.5]])
    assert closed_loop(problem, 5).states[1:, 0] == pytest.approx([0.5, 1, 1.5, 1.5, 1.5], abs=1e-6)
