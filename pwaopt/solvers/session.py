"""What every solver offers: a model loaded once and solved as often as its bounds change."""

import math
import time
from collections.abc import Callable
from typing import Literal, NamedTuple, Protocol

from pwaopt.core.errors import SolverError
from pwaopt.numerics.arrays import Floats

Termination = Literal[
    "optimal", "infeasible", "unbounded", "time_limit", "node_limit", "interrupted", "error"
]


class SolverFailure(SolverError):
    """A solver took the model and failed on it. A session answers "error" in place of raising."""


class Limits(NamedTuple):
    """When a solver stops. Seconds are wall-clock; a node limit is repeatable.

    `prove` says that the start is probably optimal, so heuristics are wasted on it.
    `watch` is told the objective and the bound as they move, by solvers that can, and `found`
    each better point. Without `cuts`, the solver spends little on cutting planes. With `strict`,
    the point must still be feasible once its integers are rounded.
    """

    seconds: float | None = None
    gap: float = 1e-4
    abs_gap: float = 0.0
    nodes: int | None = None
    prove: bool = False
    watch: Callable[[float, float], None] | None = None
    cuts: bool = True
    strict: bool = False
    found: Callable[[Floats], None] | None = None

    def after(self, began: float) -> "Limits":
        """What is left of these limits, which were given at `began` by `time.perf_counter`."""
        if self.seconds is None:
            return self
        return self._replace(seconds=max(self.seconds - (time.perf_counter() - began), 0.0))


class Answer(NamedTuple):
    """Why the solver stopped, and whether it put a solution into the model's variables.

    `message` says what went wrong, or why there is no proof.
    """

    termination: Termination
    has_solution: bool = False
    objective: float = math.inf
    bound: float = -math.inf
    nodes: int = 0
    message: str = ""


class Session(Protocol):
    def solve(self, limits: Limits, *, warm: bool = False) -> Answer:
        """Minimise under the variables' present bounds; from their present values if `warm`."""
