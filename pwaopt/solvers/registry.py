"""Solvers by name. Each is imported only when it is used."""

import logging
from typing import Any

from pwaopt.core.errors import InputError
from pwaopt.solvers.session import Session

BUILT_IN = ("highs", "ortools")


def check_solver(name: str) -> None:
    if name in BUILT_IN:
        return
    from pyomo.common.log import LoggingIntercept
    from pyomo.environ import SolverFactory

    with LoggingIntercept(level=logging.WARNING):
        usable = isinstance(name, str) and SolverFactory(name).available(exception_flag=False)
    if not usable:
        raise InputError(
            f"unknown solver {name!r}: choose highs, ortools, or an installed one that Pyomo knows"
        )


def open_session(name: str, model: Any) -> Session:
    """Load a Pyomo model that minimises. Later changes to anything but bounds are not seen."""
    from pwaopt.solvers.program import Program

    program = Program.of(model)
    if name == "ortools":
        from pwaopt.solvers.scip import ScipEngine

        return program.session(ScipEngine())
    if name == "highs":
        from pwaopt.solvers.highs import HighsEngine

        return program.session(HighsEngine())
    from pwaopt.solvers.named import NamedEngine

    return program.session(NamedEngine(name))
