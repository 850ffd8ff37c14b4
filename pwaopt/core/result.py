"""What every oracle takes and returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, NamedTuple, Protocol, TypeVar

Solution = TypeVar("Solution")
Candidate = TypeVar("Candidate", contravariant=True)

Status = Literal["optimal", "restricted", "feasible", "infeasible", "no_solution"]
Stop = Literal["finished", "time_limit", "work_limit", "interrupted", "solver_error"]


class Problem(Protocol[Candidate]):
    """A minimisation problem. `evaluate` is the one definition of its objective."""

    def evaluate(self, solution: Candidate, /) -> float:
        """The objective of `solution`; infinite if it breaks a constraint."""

    def gap_scale(self, solution: Candidate, objective: float, /) -> float:
        """The denominator of the relative gap."""


@dataclass(frozen=True)
class Result(Generic[Solution]):
    """A solution, its evaluated objective, and a bound that holds for the problem as stated.

    Status "restricted" means proven only inside `limits`, where `restricted_bound` holds.
    """

    status: Status
    solution: Solution | None
    objective: float
    bound: float
    gap: float
    stop: Stop = "finished"
    restricted_bound: float | None = None
    limits: Mapping[str, float] = field(default_factory=dict)
    message: str = ""
    method: str = ""
    solver: str | None = None
    seconds: float = 0.0
    nodes: int = 0
    warm_started: bool = False
    route: str = ""

    def figures(self) -> dict[str, Any]:
        """Everything but the solution."""
        return {name: value for name, value in vars(self).items() if name != "solution"}


class Progress(NamedTuple):
    """The state of a running solve."""

    seconds: float
    objective: float
    bound: float
    gap: float
    nodes: int
