"""The counting oracle that learners call."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from pwaopt.core.errors import InputError
from pwaopt.core.result import Problem, Result, Solution
from pwaopt.oracles.options import METHODS, Options
from pwaopt.oracles.plugins import ORACLE_GROUP, load
from pwaopt.oracles.run import Run
from pwaopt.oracles.solve import solve

OracleFunction = Callable[[Any, Any], Any]


@dataclass(frozen=True)
class Call:
    """One line of an oracle's log. A call that raised has status "failed"."""

    seconds: float
    status: str
    objective: float
    bound: float
    warm_started: bool

    @property
    def error(self) -> float:
        """How far from optimal the answer can be: the papers' oracle error."""
        return self.objective - self.bound


class Oracle:
    """Solves problems, counts and logs the calls, and starts each from the last answer.

    `method` is one of `solve`'s, the name of a plug-in, or a callable
    `(problem, warm_start) -> result`, which may also return a bare solution. The other options
    are `solve`'s. With `warm_start=False` every call is cold.
    """

    def __init__(
        self, method: str | OracleFunction = "auto", *, warm_start: bool = True, **options: Any
    ) -> None:
        self.method = method
        self.warm_start = warm_start
        self.options = options
        self.log: list[Call] = []
        self.last_solution: Any = None
        if unknown := options.keys() - Options.__dataclass_fields__.keys():
            raise InputError(f"unknown oracle option {min(unknown)!r}")
        self._checked = Options(**options)
        self._function = method if callable(method) else _named(method, options)

    @property
    def calls(self) -> int:
        return len(self.log)

    @property
    def seconds(self) -> float:
        return sum(call.seconds for call in self.log)

    def __call__(
        self, problem: Problem[Solution], warm_start: Solution | None = None, *, cold: bool = False
    ) -> Result[Solution]:
        """Solve from `warm_start`, else from the last answer; from nothing if `cold`."""
        start = self.last_solution if warm_start is None else warm_start
        if cold or not self.warm_start:
            start = None
        began = time.perf_counter()
        outcome = ("failed", math.inf, -math.inf, start is not None)
        try:
            result: Result[Solution] = self._function(problem, start)
            used = start is not None
            if self.method in METHODS:
                used = result.warm_started
            else:
                result = self._verified(problem, result, used)
            outcome = (result.status, result.objective, result.bound, used)
        finally:
            self.log.append(Call(time.perf_counter() - began, *outcome))
        if result.solution is not None:
            self.last_solution = result.solution
        return result

    def _verified(self, problem: Problem[Solution], answer: Any, warm: bool) -> Result[Solution]:
        """Put a foreign answer through the final check: its objective is never taken on trust."""
        run = Run(problem, self._checked)
        if (solution := getattr(answer, "solution", answer)) is not None:
            run.offer(solution)
        if (bound := getattr(answer, "bound", None)) is not None:
            run.prove(bound)
        run.warm_started, run.route = warm, "external"
        checked = run.result()
        if not isinstance(answer, Result):
            return checked
        claimed = (answer.objective, answer.bound, answer.gap)
        found = (checked.objective, checked.bound, checked.gap)
        holds = all(
            math.isclose(*pair, rel_tol=1e-6, abs_tol=1e-12)
            for pair in zip(claimed, found, strict=True)
        )
        is_empty_claim = answer.status == "optimal" and not checked.gap < 1
        return answer if holds and not is_empty_claim else checked


def _builtin(
    problem: Problem[Solution], start: Solution | None, **options: Any
) -> Result[Solution]:
    return solve(problem, warm_start=start, **options)


def _named(name: str, options: dict[str, Any]) -> OracleFunction:
    if name in METHODS:
        return partial(_builtin, method=name, **options)
    return load(ORACLE_GROUP, name)
