"""Piecewise-affine models built around a mixed-integer oracle."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pwaopt.core.errors import InputError as InputError
    from pwaopt.core.function import PWAFunction as PWAFunction
    from pwaopt.core.planning.problem import PlanProblem as PlanProblem
    from pwaopt.core.planning.systems import NonlinearSystem as NonlinearSystem
    from pwaopt.core.planning.systems import PolynomialSystem as PolynomialSystem
    from pwaopt.core.planning.systems import VaryingSystem as VaryingSystem
    from pwaopt.core.regression.problem import ERMProblem as ERMProblem
    from pwaopt.core.result import Result as Result
    from pwaopt.core.system import PWASystem as PWASystem
    from pwaopt.oracles.oracle import Oracle as Oracle
    from pwaopt.oracles.solve import pyomo_model as pyomo_model
    from pwaopt.oracles.solve import solve as solve
    from pwaopt.oracles.solve import solve_model as solve_model

__version__ = "0.2.0"

# Names load on first use: `pwaopt --help` must not pay for numba, Pyomo or scikit-learn.
_HOMES = {
    "ERMProblem": "core.regression.problem",
    "InputError": "core.errors",
    "LazyFTPL": "online.ftpl",
    "NonlinearSystem": "core.planning.systems",
    "OnlinePWA": "online.learner",
    "Oracle": "oracles.oracle",
    "PWAClassifier": "estimators.classifier",
    "PWAFunction": "core.function",
    "PWARegressor": "estimators.regressor",
    "PWASystem": "core.system",
    "PlanProblem": "core.planning.problem",
    "PolynomialSystem": "core.planning.systems",
    "Result": "core.result",
    "VaryingSystem": "core.planning.systems",
    "load": "files.store",
    "pyomo_model": "oracles.solve",
    "save": "files.store",
    "solve": "oracles.solve",
    "solve_model": "oracles.solve",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'pwaopt' has no attribute {name!r}")
    return getattr(import_module(f"pwaopt.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
