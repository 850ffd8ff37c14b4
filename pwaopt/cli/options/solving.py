"""How to solve a problem."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, Any

from pwaopt.cli.options import Gap, Method, Seed, Solver, TimeLimit, described
from pwaopt.core.errors import InputError


@dataclass
class SolvingOptions:
    """The options of `solve`, under the same names."""

    method: Method = "auto"
    solver: Solver = "highs"
    time_limit: TimeLimit = None
    gap: Gap = 1e-4
    seed: Seed = 0


@dataclass
class StepSolvingOptions(SolvingOptions):
    """The same, where each step of a run has a problem."""

    time_limit: Annotated[float | None, described("SECONDS", "For each step.")] = None


@dataclass
class WorkerOptions:
    """Where a proof runs."""

    jobs: Annotated[int, described("COUNT", "Threads for a proof; -1 for every core.")] = 1
    scheduler: Annotated[str | None, described("ADDRESS", "Prove on this Dask cluster.")] = None

    @contextmanager
    def keywords(self) -> Iterator[dict[str, Any]]:
        """The options of `solve` that these stand for, while the cluster is connected."""
        if self.scheduler is None:
            yield {"n_jobs": self.jobs}
            return
        from importlib.util import find_spec

        from pwaopt.benchmark.cluster import connected

        if find_spec("distributed") is None:
            raise InputError("--scheduler needs Dask: pip install 'pwaopt[bench]'")
        with connected(self.scheduler, 0) as client:
            yield {"n_jobs": self.jobs, "executor": client.get_executor(pure=False)}
