"""Projection onto the stable set {A : AᵀPA ⪯ P} (equation G.2 of the first paper)."""

from typing import Any

import numpy as np

from pwaopt.core.arrays import as_floats
from pwaopt.core.errors import InputError
from pwaopt.core.system import PWASystem
from pwaopt.numerics.arrays import Floats

MAX_STEPS = 20_000


def lyapunov_matrix(P: Any, states: int | None = None) -> Floats:
    matrix = np.atleast_2d(as_floats(P, "lyapunov"))
    states = len(matrix) if states is None else states
    if matrix.shape != (states, states):
        raise InputError(f"lyapunov must have shape {(states, states)}, not {matrix.shape}")
    symmetric = np.abs(matrix - matrix.T).max() <= 1e-9 * np.abs(matrix).max()
    if not symmetric or np.linalg.eigvalsh(matrix)[0] <= 0:
        raise InputError("lyapunov must be symmetric and positive definite")
    return matrix


def project_stable(A: Any, P: Any = None) -> Floats:
    """The nearest matrix to A, in Frobenius norm, that does not increase xᵀPx. P defaults to I.

    In P's eigenbasis, C = P^½ A P^-½ rescales each entry, the set is the unit ball of C's spectral
    norm, and the distance is a weighted one. ADMM alternates between the two.
    """
    matrix = np.atleast_2d(as_floats(A, "A"))
    if matrix.shape != (len(matrix),) * 2:
        raise InputError(f"A must be square, not of shape {matrix.shape}")
    sizes, axes = np.linalg.eigh(
        np.eye(len(matrix)) if P is None else lyapunov_matrix(P, len(matrix))
    )
    stretch = np.sqrt(sizes[:, None] / sizes)
    wanted, weights = axes.T @ matrix @ axes * stretch, stretch**-2
    if np.linalg.norm(wanted, 2) <= 1:
        return matrix
    inside, dual, penalty = _clipped(wanted), np.zeros_like(wanted), 1.0
    for step in range(MAX_STEPS):
        near = (weights * wanted + penalty * (inside - dual)) / (weights + penalty)
        before, inside = inside, _clipped(near + dual)
        dual += near - inside
        apart, moved = np.linalg.norm(near - inside), np.linalg.norm(inside - before)
        if max(apart, moved) < 1e-12:
            break
        if step % 20 == 0 and step < MAX_STEPS // 2 and max(apart, moved) > 5 * min(apart, moved):
            factor = 2.0 if apart > moved else 0.5
            penalty, dual = penalty * factor, dual / factor
    return np.asarray(axes @ (inside / stretch) @ axes.T)


def stabilised(system: PWASystem, P: Any = None, gains: Any = None) -> PWASystem:
    """The system with each A projected; under `gains`, each closed loop A + B K."""
    loops = np.zeros_like(system.A) if gains is None else system.B @ mode_gains(gains, system)
    A = [project_stable(A + loop, P) - loop for A, loop in zip(system.A, loops, strict=True)]
    return PWASystem(A, system.B, system.c, system.guards)


def mode_gains(gains: Any, system: PWASystem) -> Floats:
    """One (inputs, states) matrix for each mode; a single matrix serves all."""
    matrices, shape = as_floats(gains, "gains"), (system.n_modes, system.n_inputs, system.n_states)
    if matrices.shape not in (shape, shape[1:]):
        raise InputError(f"gains must have shape {shape} or {shape[1:]}, not {matrices.shape}")
    return np.broadcast_to(matrices, shape)


def _clipped(matrix: Floats) -> Floats:
    left, singular, right = np.linalg.svd(matrix)
    return np.asarray(left * np.minimum(singular, 1) @ right)
