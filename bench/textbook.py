"""The textbook big-M baseline for regression.

It is the plain formulation on scaled data, with each big-M as tight as the box allows, handed to
the solver with its default search: no start, no symmetry breaking.
"""

from typing import Any

from pwaopt import ERMProblem, PWAFunction, Result, pyomo_model, solve_model


def textbook(problem: ERMProblem, **options: Any) -> Result[PWAFunction]:
    """The options are `solver`, `time_limit` and `gap`."""
    return solve_model(pyomo_model(problem), method="milp", **options)
