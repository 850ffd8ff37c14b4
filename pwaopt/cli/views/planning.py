"""How `pwaopt solve` presents a plan."""

from pathlib import Path
from typing import Any

import numpy as np

from pwaopt.cli.plots.trajectories import draw_trajectories
from pwaopt.core.planning.problem import PlanProblem
from pwaopt.core.result import Result
from pwaopt.files import store
from pwaopt.files.kinds.plan import PlanFile
from pwaopt.numerics.arrays import Floats


def lines(problem: PlanProblem, result: Result[Floats]) -> list[str]:
    plan = problem.as_solution(result.solution)
    if problem.feedback is not None:
        return ["Law u = L (x, 1), clipped to u_bounds; the rows of L:", *map(_numbers, plan)]
    run, several = problem.replay(plan), problem.n_scenarios > 1
    table = [
        (
            "step",
            "input",
            "modes" if several else "mode",
            "mean next state" if several else "next state",
        )
    ]
    for h, inputs in enumerate(plan):
        modes = ",".join(map(str, np.unique(run.modes[:, h])))
        table.append((str(h), _numbers(inputs), modes, _numbers(run.states[:, h + 1].mean(axis=0))))
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["  ".join(map(str.rjust, row, widths)) for row in table]


def content(problem: PlanProblem, result: Result[Floats]) -> dict[str, Any]:
    """With one scenario, its trajectory too."""
    run = problem.replay(result.solution)
    path = {"states": run.states[0], "modes": run.modes[0]} if problem.n_scenarios == 1 else {}
    return {"plan": result.solution, **path}


def draw(problem: PlanProblem, result: Result[Floats], figure: Any) -> None:
    run = problem.replay(result.solution)
    draw_trajectories(figure, run.states, run.inputs, run.modes)


def save(problem: PlanProblem, result: Result[Floats], path: Path) -> None:
    plan = problem.as_solution(result.solution).tolist()
    store.save(PlanFile(plan=plan, status=result.status, objective=result.objective), path)


def _numbers(values: Floats) -> str:
    return " ".join(f"{value:12.6g}" for value in values)
