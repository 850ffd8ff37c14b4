"""Each kind of bound, and each formulation, against replayed plans."""

import math

import numpy as np
import pyomo.core as pyo
import pytest

from pwaopt import solve
from pwaopt.core.planning.reach import reach
from pwaopt.core.planning.tables import tables_of
from pwaopt.environments.planning import benchmark_problem, noisy_problem
from pwaopt.models.planning.affine import PlanningModel
from pwaopt.oracles.options import Options
from pwaopt.oracles.planning.heuristics.rollout import score_plans
from pwaopt.oracles.planning.modes.polish import Polisher
from pwaopt.oracles.planning.modes.windows import tail_bounds
from pwaopt.oracles.run import Run
from pwaopt.oracles.solve import pyomo_model
from pwaopt.solvers.registry import open_session
from pwaopt.solvers.session import Limits
from tests.planning import fuzz


def random_plans(problem, count=200):
    return np.random.default_rng(0).uniform(problem.low, problem.high, (count, *problem.low.shape))


@pytest.mark.parametrize("seed", range(30))
def test_reachable_boxes_hold_every_feasible_trajectory(seed):
    problem = fuzz.random_problems(seed)[1]
    plans = random_plans(problem, 50)
    costs = np.array([problem.evaluate(plan) for plan in plans])
    ceiling = np.median(costs)
    boxes = reach(tables_of(problem), ceiling)
    for plan in plans[(costs <= ceiling) & (costs < math.inf)]:
        run = problem.replay(plan)
        assert boxes.blocked is None
        assert ((boxes.x_low <= run.states) & (run.states <= boxes.x_high)).all()
        assert ((boxes.u_low <= plan) & (plan <= boxes.u_high)).all()
        assert np.take_along_axis(boxes.possible, run.modes[..., None], axis=-1).all()


@pytest.mark.parametrize("name", ["rotation", "cart_pole", "gear_car"])
@pytest.mark.parametrize("norm", ["l1", "squared"])
def test_compiled_scores_are_the_replayed_costs(name, norm):
    problem = noisy_problem(name, 7, norm=norm)
    plans = random_plans(problem)
    cost, breach = score_plans(tables_of(problem), plans)
    run = problem.replay(plans)
    assert cost == pytest.approx(run.costs.sum(axis=1))
    assert breach == pytest.approx(problem.breaches(run.states).clip(0).sum(axis=(1, 2, 3)))


@pytest.mark.parametrize(("name", "horizon"), [("rotation", 4), ("rotation", 10), ("gear_car", 4)])
@pytest.mark.parametrize("norm", ["l1", "squared"])
def test_a_box_bound_is_below_its_plans_and_meets_them_as_it_shrinks(name, horizon, norm):
    problem = noisy_problem(name, 40, horizon=horizon, norm=norm, x_bounds=None, perturbation=3.0)
    for size in (1, 0.3, 0.03, 1e-9):
        for bound, costs in fuzz.bounded_boxes(problem, size, np.random.default_rng(1)):
            assert bound <= costs.min() + 1e-9
            assert size > 1e-9 or bound == pytest.approx(costs.min())


def test_tail_bounds_are_below_the_optimal_plans_tails():
    problem = noisy_problem("rotation", 1, horizon=14, norm="l1")
    tables, search = tables_of(problem), Run(problem, Options())
    search.offer(solve(problem).solution)
    run = problem.replay(search.solution)
    bounds, prices = tail_bounds(tables, reach(tables), Polisher(problem, tables, search), 1e-9, 1)
    tails = bounds + (prices * run.states[0]).sum(axis=1)
    actual = problem.step_costs(run.states[:, 1:], run.inputs)[0, ::-1].cumsum()[::-1]
    assert (tails[:-1] <= actual).all()
    assert tails[2] > 0.4 * actual[2]


@pytest.mark.parametrize("formulation", ["bigm", "hull"])
@pytest.mark.parametrize("norm", ["l1", "squared"])
@pytest.mark.parametrize(("name", "scenarios"), [("rotation", 5), ("gear_car", 2), ("pendulum", 1)])
def test_the_searchs_plan_satisfies_the_whole_model(name, scenarios, norm, formulation):
    changes = {"norm": norm, "formulation": formulation, "perturbation": 0.3}
    problem = noisy_problem(name, scenarios, 0.001 * scenarios**2, horizon=4, **changes)
    result, tables = solve(problem), tables_of(problem)
    built, run = PlanningModel(tables, reach(tables), formulation), problem.replay(result.solution)
    built.load(result.solution, run.states, run.modes)
    assert pyo.value(built.model.objective) == pytest.approx(result.objective)
    assert min(row.slack() for row in built.model.component_data_objects(pyo.Constraint)) > -1e-9


@pytest.mark.parametrize("formulation", ["bigm", "hull"])
@pytest.mark.parametrize("solver", ["highs", "ortools"])
@pytest.mark.parametrize("norm", ["l1", "squared"])
def test_the_whole_model_alone_reaches_the_optimum(norm, solver, formulation):
    problem = noisy_problem("rotation", 2, horizon=4, norm=norm, formulation=formulation)
    answer = open_session(solver, pyomo_model(problem)).solve(Limits(gap=1e-6))
    assert answer.objective == pytest.approx(solve(problem, gap=1e-7).objective, rel=1e-5)


def test_the_whole_model_of_a_blocked_problem_is_infeasible():
    model = pyomo_model(benchmark_problem("rotation", x_bounds=(-0.01, 0.01)))
    assert open_session("highs", model).solve(Limits()).termination == "infeasible"
