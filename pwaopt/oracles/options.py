"""The options that every method takes."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace

from pwaopt.core.arrays import check_amount, check_choice, check_count
from pwaopt.core.errors import InputError
from pwaopt.core.result import Progress
from pwaopt.solvers.registry import check_solver

METHODS = ("auto", "milp", "local")
MOST_THREADS = 1024
IS_BRIEF = ContextVar("is_brief", default=False)


@contextmanager
def brief_searches() -> Iterator[None]:
    """Inside this block, method "local" leaves out its long hunt for the last few per cent.

    It is for callers that solve many problems, and care for predictions more than for the loss.
    """
    token = IS_BRIEF.set(True)
    try:
        yield
    finally:
        IS_BRIEF.reset(token)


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
    n_jobs: int = 1
    executor: Executor | None = None

    def __post_init__(self) -> None:
        check_choice(self.method, "method", METHODS)
        check_solver(self.solver)
        if self.time_limit is not None:
            check_amount(self.time_limit, "time_limit")
        check_amount(self.gap, "gap")
        check_amount(self.abs_gap, "abs_gap")
        check_count(self.seed, "seed", least=0)
        if self.n_jobs != -1:
            check_count(self.n_jobs, "n_jobs (unless -1)", most=MOST_THREADS)
        if self.executor is not None and not isinstance(self.executor, Executor):
            raise InputError(
                "executor must be a concurrent.futures.Executor, such as a Dask client's "
                f"get_executor(), not {type(self.executor).__name__}"
            )

    @property
    def threads(self) -> int:
        return (os.cpu_count() or 1) if self.n_jobs == -1 else self.n_jobs

    @property
    def is_parallel(self) -> bool:
        return self.executor is not None or self.threads > 1

    @property
    def alone(self) -> "Options":
        """The options for a solve that is itself one of several tasks."""
        return replace(self, n_jobs=1, executor=None, progress=None) if self.is_parallel else self
