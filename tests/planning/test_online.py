from dataclasses import replace

import numpy as np
import pytest

from pwaopt import InputError, LazyFTPL, PlanProblem, PolynomialSystem
from pwaopt.core.planning.noise import ScenarioNoise
from pwaopt.environments.planning import benchmark_problem
from pwaopt.environments.planning_instance import OnlinePlanning
from pwaopt.environments.planning_rounds import ENVIRONMENTS, PlanEnvironment
from pwaopt.online.planning import PlanTask
from pwaopt.online.run import run_online
from pwaopt.online.tuning import Constants
from tests.planning.cases import linear

PROBLEM = benchmark_problem("rotation", horizon=3, norm="l1", x_bounds=None)
NOISE = ScenarioNoise(0.1, 0.1, 0.1)


@pytest.mark.parametrize("kind", ENVIRONMENTS)
def test_regret_is_a_narrow_interval_far_below_that_of_doing_nothing(kind):
    report = run_online(
        OnlinePlanning(PlanEnvironment(PROBLEM, NOISE, kind, period=40)), rounds=150
    )
    low, high = report.figures()["regret"]
    idle = report.learner.hindsight().evaluate(PROBLEM.idle) - (report.losses.sum() - low)
    assert 0 < low <= high <= low + 0.1
    assert high < 0.35 * idle
    assert report.learner.failures == 0
    assert all(call.status == "optimal" for call in report.log)


def test_each_call_sees_earlier_rounds_only_and_a_fresh_perturbation():
    seen = []

    def oracle(problem, start):
        seen.append(problem)
        return problem.idle

    run_online(
        OnlinePlanning(PlanEnvironment(PROBLEM, NOISE)),
        LazyFTPL(PlanTask(PROBLEM), oracle=oracle, epoch=4, eta=2),
        rounds=12,
        regret="none",
    )
    assert [problem.n_scenarios for problem in seen] == [0, 4, 8]
    assert len({problem.linear_cost.tobytes() for problem in seen}) == 3
    assert all((problem.linear_cost < 0).all() for problem in seen)


def test_the_drifting_environment_varies_by_round_and_step():
    instance = OnlinePlanning(PlanEnvironment(PROBLEM, NOISE, "drifting", period=7))
    report = run_online(instance, rounds=5, regret="none")
    hindsight = report.learner.hindsight()
    for varied in (hindsight.dynamics.A[..., 0, 0, 0], hindsight.dynamics.guards[..., 0, -1]):
        assert len(np.unique(varied.round(9))) == 15
    plan, task = np.full((3, 1), 0.3), instance.task()
    each = [task.loss(plan, row) for row in zip(*report.learner.history.columns, strict=True)]
    assert each == pytest.approx(hindsight.replay(plan).costs)


def test_rounds_may_reveal_their_own_costs():
    template = PlanProblem(linear(0, 1), [0.0], 1, input_cost=0, norm="squared")
    learner = LazyFTPL(PlanTask(template, ("state_ref", "state_cost")), eta=0, epoch=1)
    for target, weight in [(0.2, 1.0), (0.8, 2.0)]:
        learner.step((np.array([[target]]), np.array([[weight]])))
    assert learner.play() == pytest.approx(0.6)


def test_a_feedback_law_is_learned_online():
    instance = OnlinePlanning(PlanEnvironment(replace(PROBLEM, feedback=(-1, 1)), NOISE))
    report = run_online(instance, rounds=40, epoch=10)
    assert report.learner.solution.shape == (1, 3)
    assert report.losses[-10:].mean() < 0.7 * report.losses[:10].mean()


def test_the_theorems_tunings():
    given = Constants(rounds=1000, smoothness=0.5, radius=2, lipschitz=3)
    affine = PlanTask(PROBLEM).theory(given)
    assert affine.eta == pytest.approx(3 ** (5 / 3) * 2 ** (4 / 3) * 12_000 ** (2 / 3))
    assert affine.epoch == round(affine.eta**0.5)
    system = PolynomialSystem([[[1]]] * 2, [[[1]]] * 2, [[0], [1]], np.eye(6)[[2, 5]], 2)
    curved = PlanTask(PlanProblem(system, [0], 3)).theory(given)
    assert curved.eta == pytest.approx((12_000 * 16 * 81) ** (6 / 7))
    report = run_online(OnlinePlanning(PlanEnvironment(PROBLEM, NOISE)), rounds=20, preset="theory")
    assert len(report.log) == 1


def test_state_bounds_are_refused():
    with pytest.raises(InputError, match="takes no x_bounds"):
        PlanTask(benchmark_problem("rotation"))
