"""A PWA function of (state, input) as a dynamical system, and back."""

import numpy as np

from pwaopt.core.arrays import Floats
from pwaopt.core.errors import InputError
from pwaopt.core.function import PWAFunction, at_zero
from pwaopt.core.partition import Partition
from pwaopt.core.system import PWASystem


def dense_pieces(function: PWAFunction) -> Floats:
    """The pieces as maps of (x, 1), of shape (modes, outputs, features + 1)."""
    pieces = np.zeros((*function.pieces.shape[:2], function.n_features + 1))
    pieces[..., [*function.regress_on, -1]] = function.coefficients
    return pieces


def dense_guards(function: PWAFunction) -> Floats:
    """The scores as maps of (x, 1), of shape (modes, features + 1)."""
    regions = function.partition
    if regions.kind != "argmax" or regions.degree != 1:
        raise InputError("only an affine argmax partition can be written as guards")
    guards = np.zeros((function.n_modes, function.n_features + 1))
    guards[:, [*regions.columns, -1]] = at_zero(regions.weights, regions.origin)
    return guards


def function_of(pieces: Floats, guards: Floats, *, flat: bool = False) -> PWAFunction:
    """The function with these dense pieces and guards."""
    count = guards.shape[1] - 1
    columns, origin = tuple(range(count)), np.zeros(count)
    return PWAFunction(Partition(guards, columns, origin), pieces, columns, origin, count, flat)


def as_system(function: PWAFunction) -> PWASystem:
    """The system x⁺ = function(x, u)."""
    pieces, guards = dense_pieces(function), dense_guards(function)
    states = pieces.shape[1]
    return PWASystem(pieces[..., :states], pieces[..., states:-1], pieces[..., -1], guards)


def as_function(system: PWASystem) -> PWAFunction:
    """The map from (x, u) to x⁺."""
    pieces = np.concatenate([system.A, system.B, system.c[..., None]], axis=2)
    return function_of(pieces, system.guards)
