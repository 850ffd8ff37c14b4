"""The options that every method takes."""

from collections.abc import Callable
from dataclasses import dataclass

from pwaopt.core.arrays import check_amount, check_choice, check_count
from pwaopt.core.result import Progress
from pwaopt.solvers.registry import check_solver

METHODS = ("auto", "milp", "local")


@dataclass(frozen=True)
class Options:
    """See `solve`."""

    method: str = "auto"
    solver: str = "highs"
    time_limit: float | None = None
    gap: float = 1e-4
    abs_gap: float = 0.0
    seed: int = 0
    progress: Callable[[Progress], None] | None = None

    def __post_init__(self) -> None:
        check_choice(self.method, "method", METHODS)
        check_solver(self.solver)
        if self.time_limit is not None:
            check_amount(self.time_limit, "time_limit")
        check_amount(self.gap, "gap")
        check_amount(self.abs_gap, "abs_gap")
        check_count(self.seed, "seed", least=0)
