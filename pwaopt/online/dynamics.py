"""A PWA function of (state, input) as a dynamical system, and back."""

import numpy as np

from pwaopt.core.dynamics import dense
from pwaopt.core.errors import InputError
from pwaopt.core.function import PWAFunction
from pwaopt.core.partition import Partition
from pwaopt.core.system import PWASystem
from pwaopt.numerics.arrays import Floats


def dense_pieces(function: PWAFunction, centre: Floats | None = None) -> Floats:
    """The pieces as maps of (x − centre, 1), of shape (modes, outputs, features + 1)."""
    return dense(function.pieces, function.regress_on, function.origin, function.n_features, centre)


def dense_guards(function: PWAFunction, centre: Floats | None = None) -> Floats:
    """The scores as maps of (x − centre, 1), of shape (modes, features + 1)."""
    if not (regions := function.partition).has_guards:
        raise InputError("only an affine argmax partition can be written as guards")
    return dense(regions.weights, regions.columns, regions.origin, function.n_features, centre)


def function_of(pieces: Floats, guards: Floats, *, flat: bool = False) -> PWAFunction:
    """The function with these dense pieces and guards."""
    count = guards.shape[1] - 1
    columns, origin = tuple(range(count)), np.zeros(count)
    return PWAFunction(Partition(guards, columns, origin), pieces, columns, origin, count, flat)


def as_system(function: PWAFunction) -> PWASystem:
    """The system x⁺ = function(x, u)."""
    return PWASystem.from_model(function)


def as_function(system: PWASystem) -> PWAFunction:
    """The map from (x, u) to x⁺."""
    pieces = np.concatenate([system.A, system.B, system.c[..., None]], axis=2)
    return function_of(pieces, system.guards)
