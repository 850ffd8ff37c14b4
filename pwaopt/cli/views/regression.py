"""A solved regression instance."""

from pathlib import Path
from typing import Any

from pwaopt.core.function import PWAFunction
from pwaopt.core.regression.problem import ERMProblem
from pwaopt.core.result import Result
from pwaopt.estimators.fitting import model_of
from pwaopt.estimators.printing.formulas import mode_lines, mode_records, problem_line
from pwaopt.files import store


def lines(problem: ERMProblem, result: Result[PWAFunction]) -> list[str]:
    model = model_of(problem, result)
    return [problem_line(model.problem), "", *mode_lines(model)]


def content(problem: ERMProblem, result: Result[PWAFunction]) -> dict[str, Any]:
    model = model_of(problem, result)
    return {"problem": model.problem, "modes": mode_records(model), "thresholds": model.thresholds}


def draw(problem: ERMProblem, result: Result[PWAFunction], figure: Any) -> None:
    from pwaopt.cli.plots.fits import draw_fit

    draw_fit(figure, model_of(problem, result), problem)


def save(problem: ERMProblem, result: Result[PWAFunction], path: Path) -> None:
    store.save(model_of(problem, result), path)
