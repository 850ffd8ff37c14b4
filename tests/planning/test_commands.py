import json
from pathlib import Path

import highspy
import numpy as np
import pytest

from pwaopt import InputError, PlanProblem, PolynomialSystem, load, save, solve
from pwaopt.environments.planning import benchmark_problem, noisy_problem
from pwaopt.environments.systems import SYSTEMS
from pwaopt.files.store import read
from tests.cli.shell import pwaopt
from tests.planning.cases import jump, linear

INSTANCES = Path(__file__).parents[2] / "instances"
ROTATION, PENDULUM = (INSTANCES / "planning" / f"{name}.json" for name in ("rotation", "pendulum"))


def edited(folder, source=ROTATION, **changes):
    path = folder / "edited.json"
    path.write_text(json.dumps(json.loads(source.read_text()) | changes))
    return path


@pytest.mark.parametrize("name", [*SYSTEMS, "rotation_scenarios"])
def test_instances_reach_their_best_known_values(name):
    path = INSTANCES / "planning" / f"{name}.json"
    answer, known = pwaopt("solve", path, "--gap", 0.01, "--json").json, read(path).best_known
    assert answer["status"] == "optimal"
    assert answer["bound"] <= known.objective + 1e-9
    assert known.bound <= answer["objective"] == load(path).evaluate(answer["plan"])


@pytest.mark.parametrize(
    "problem",
    [
        benchmark_problem("gear_car"),
        benchmark_problem("pendulum", terminal_set=(np.eye(2), [1, 1]), formulation="hull"),
        noisy_problem("rotation", 3, perturbation=np.ones((6, 1)), x_bounds=(-np.inf, 20)),
        PlanProblem([[jump(1), linear(2, 1)], [linear(1, 3)] * 2], [1], 2, terminal_cost=0),
        PlanProblem(
            PolynomialSystem([[[1]]] * 2, [[[1]]] * 2, [[0], [1]], np.eye(6)[[2, 5]], 2),
            [1],
            3,
            feedback=(-1, 1),
        ),
    ],
)
def test_a_saved_problem_is_the_same_problem(problem, tmp_path):
    save(problem, tmp_path / "p.json")
    again, plan = load(tmp_path / "p.json"), np.full(problem.low.shape, 0.2)
    assert again.evaluate(plan) == problem.evaluate(plan) < np.inf
    assert np.array_equal(again.limits, problem.limits)
    assert again.formulation == problem.formulation


def test_a_python_loss_cannot_be_saved(tmp_path):
    with pytest.raises(InputError, match="Python function"):
        save(benchmark_problem("rotation", loss=lambda x, u: x[0]), tmp_path / "p.json")


def test_an_instance_may_name_a_system_file(tmp_path):
    save(load(ROTATION).system, tmp_path / "model.json")
    answer = pwaopt("solve", edited(tmp_path, system="model.json"), "--json").json
    assert answer["objective"] == pytest.approx(0.837742, abs=1e-6)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"horizn": 3}, "'horizn': unknown field"),
        ({"x0": [1, "2"]}, "'x0[1]'"),
        ({"x0": [1, 2, 3]}, "x0 must have shape (2,)"),
        ({"u_bounds": [None, 1]}, "u_bounds must be finite"),
        ({"norm": "l2"}, "'norm'"),
        ({"horizon": 10**9}, "above the limit"),
        ({"sample": {"scenarios": 10**10}}, "above the limit"),
        ({"sample": {"scenarios": 3, "state": -1}}, "must not be negative"),
        ({"system": "absent.json"}, "absent.json"),
    ],
)
def test_a_bad_field_is_named(changes, message, tmp_path):
    assert message in pwaopt("solve", edited(tmp_path, **changes)).error


def test_solve_writes_the_plan_and_a_plot(tmp_path):
    ran = pwaopt("solve", PENDULUM, "--out", tmp_path / "plan.json", "--plot", tmp_path / "p.svg")
    assert "proven optimal" in ran.out
    assert load(PENDULUM).evaluate(load(tmp_path / "plan.json")) == pytest.approx(421.076076)
    assert "mode 0" in (tmp_path / "p.svg").read_text()


def test_an_infeasible_instance_names_its_step(tmp_path):
    ran = pwaopt("solve", edited(tmp_path, x_bounds=[-0.1, 0.1]))
    assert "infeasible" in ran.out
    assert "at step 1" in ran.out


@pytest.mark.parametrize("suffix", ["lp", "mps"])
def test_a_generated_instance_exports_to_a_program_with_its_optimum(suffix, tmp_path):
    instance, program = tmp_path / "i.json", tmp_path / f"i.{suffix}"
    pwaopt(
        "generate", "planning", "--scenarios", 3, "--horizon", 4, "--norm", "l1", "--out", instance
    )
    assert pwaopt("export", instance, program).status == 0
    highs = highspy.Highs()
    highs.silent()
    highs.readModel(str(program))
    highs.run()
    assert highs.getObjectiveValue() == pytest.approx(solve(load(instance)).objective, rel=2e-4)


def test_control_reports_logs_and_plots(tmp_path):
    log, plot = tmp_path / "run.csv", tmp_path / "run.png"
    answer = pwaopt("control", PENDULUM, "--steps", 30, "--out", log, "--plot", plot, "--json").json
    table = np.genfromtxt(log, delimiter=",", names=True)
    assert (answer["steps"], answer["proven_steps"]) == (30, 30)
    assert table["cost"].sum() == pytest.approx(answer["cost"])
    assert table["x2"].tolist() == [x[1] for x in answer["states"][:-1]]
    assert plot.stat().st_size > 10_000


def test_control_fails_when_there_is_no_plan(tmp_path):
    ran = pwaopt("control", edited(tmp_path, x_bounds=[-0.1, 0.1]), "--steps", 3)
    assert ran.status == 1
    assert "Steps with no plan within the limits" in ran.out


@pytest.mark.parametrize("path", sorted(INSTANCES.glob("online_planning/*")), ids=lambda p: p.stem)
def test_learn_gives_regret_as_an_interval(path):
    answer = pwaopt("learn", path, "--rounds", 30, "--json").json
    assert (answer["rounds"], answer["oracle_calls"]) == (30, 5)
    assert 0 < answer["regret"][0] <= answer["regret"][1] < answer["regret"][0] + 0.01


def test_a_generated_online_instance_can_be_learned(tmp_path):
    path = tmp_path / "online.json"
    pwaopt(
        "generate",
        "online-planning",
        "--system",
        "gear_car",
        "--horizon",
        2,
        "--rounds",
        9,
        "--out",
        path,
    )
    assert pwaopt("learn", path, "--json").json["rounds"] == 9
