"""How to solve a problem."""

from dataclasses import dataclass
from typing import Annotated

from pwaopt.cli.options import Gap, Method, Seed, Solver, TimeLimit, described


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
