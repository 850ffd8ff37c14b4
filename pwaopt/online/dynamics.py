"""A PWA function of (state, input) as a dynamical system, and back."""

import numpy as np

from pwaopt.core.errors import InputError
from pwaopt.core.function import PWAFunction, at_zero
from pwaopt.core.partition import Partition
from pwaopt.core.system import PWASystem


def dense(function: PWAFunction) -> tuple[np.ndarray, np.ndarray]:
    """Pieces (modes, outputs, features + 1) and guards (modes, features + 1), as maps of (x, 1)."""
    regions, width = function.partition, function.n_features + 1
    if regions.kind != "argmax" or regions.degree != 1:
        raise InputError("only an affine argmax partition can be written as guards")
    pieces = np.zeros((*function.pieces.shape[:2], width))
    pieces[..., [*function.regress_on, -1]] = function.coefficients
    guards = np.zeros((function.n_modes, width))
    guards[:, [*regions.columns, -1]] = at_zero(regions.weights, regions.origin)
    return pieces, guards


def function_of(pieces: np.ndarray, guards: np.ndarray, *, flat: bool = False) -> PWAFunction:
    """The inverse of `dense`."""
    count = guards.shape[1] - 1
    columns, origin = tuple(range(count)), np.zeros(count)
    return PWAFunction(Partition(guards, columns, origin), pieces, columns, origin, count, flat)


def as_system(function: PWAFunction) -> PWASystem:
    """The system x⁺ = function(x, u)."""
    pieces, guards = dense(function)
    states = pieces.shape[1]
    return PWASystem(pieces[..., :states], pieces[..., states:-1], pieces[..., -1], guards)


def as_function(system: PWASystem) -> PWAFunction:
    """The map from (x, u) to x⁺."""
    pieces = np.concatenate([system.A, system.B, system.c[..., None]], axis=2)
    return function_of(pieces, system.guards)
