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

    Attributes
    ----------
    status : {"optimal", "restricted", "feasible", "infeasible", "no_solution"}
        "optimal" means that the objective is within the requested gap of `bound`, and
        "restricted" that it is so only inside `limits`. "feasible" leaves the gap open.
        "infeasible" is a proof that no solution exists, and "no_solution" only that none was found.
    solution : PWAFunction, ndarray or None
        The best fit or plan that was found.
    objective : float
        ``problem.evaluate(solution)``; infinite without a solution.
    bound : float
        No solution has a lower objective. It is minus infinity if nothing was proven.
    gap : float
        The distance from `objective` to `bound`, relative to the objective's size.
    stop : {"finished", "time_limit", "work_limit", "interrupted", "solver_error"}
        Why the search ended.
    restricted_bound : float or None
        A bound that holds for the solutions inside `limits`.
    limits : mapping of str to float
        What the proof had to assume beyond the stated problem, such as a `coef_bound`.
    message : str
        A remark on the data, or the reason why there is no proof or no solution.
    method : str
        The method that was asked for.
    solver : str or None
        The solver that was called; None if pwaopt's own searches did all the work.
    seconds : float
        The time taken, without compiling on first use.
    nodes : int
        The nodes of branch and bound that were visited, a solver's included.
    warm_started : bool
        Whether a warm start was given and suited the problem.
    route : str
        The algorithm that ran last, such as "local", "one_column", "geometric" or "milp".

    Examples
    --------
    >>> from pwaopt import ERMProblem, solve
    >>> result = solve(ERMProblem([0, 1, 2, 3, 4, 5], [0, 1, 2, 9, 8, 7], n_modes=2))
    >>> result.status, result.stop, result.route, result.solver
    ('optimal', 'finished', 'one_column', None)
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
        """Return every attribute but the solution, as a dictionary."""
        return {name: value for name, value in vars(self).items() if name != "solution"}


class Progress(NamedTuple):
    """The state of a running solve."""

    seconds: float
    objective: float
    bound: float
    gap: float
    nodes: int
