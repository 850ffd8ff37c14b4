"""Solvers by name. Each is imported only when it is used."""

from functools import cache, partial
from typing import TYPE_CHECKING, Any

from pwaopt.core.errors import InputError
from pwaopt.solvers.session import Session

if TYPE_CHECKING:  # importing it would load SciPy
    from pwaopt.solvers.program import Engine

BUILT_IN = ("highs", "ortools")


@cache
def check_solver(name: str) -> None:
    if name in BUILT_IN:
        return
    from pwaopt.solvers.named import is_installed

    if not (isinstance(name, str) and is_installed(name)):
        raise InputError(
            f"unknown solver {name!r}: choose highs, ortools, or an installed one that Pyomo knows"
        )


def open_session(name: str, model: Any) -> Session:
    """Load a Pyomo model that minimises. Later changes to anything but bounds are not seen."""
    from pwaopt.solvers.compiled import CompiledSession

    if name in BUILT_IN:
        return CompiledSession(model, engine_of(name))
    from pwaopt.solvers.named import named_session

    return named_session(name, model)


def engine_of(name: str) -> "Engine":
    """The solver as a function of a program's matrices."""
    from pwaopt.solvers.child import stoppable

    if name == "highs":
        from pwaopt.solvers.highs import solve_with_highs

        return partial(stoppable, solve_with_highs)
    if name == "ortools":
        from pwaopt.solvers.scip import solve_with_scip

        return partial(stoppable, solve_with_scip)
    from pwaopt.solvers.named import named_engine

    return named_engine(name)
