"""The state and input at which a system rests on its target."""

from typing import Any, NamedTuple

import numpy as np

from pwaopt.core.arrays import with_ones
from pwaopt.core.system import PWASystem
from pwaopt.numerics.arrays import Bools, Floats, Ints


class Equilibria(NamedTuple):
    """By target: the point (x, u), its mode, and whether it meets the target in that mode."""

    points: Floats
    modes: Ints
    are_exact: Bools


def relevant_states(system: PWASystem, watched: Any) -> Bools:
    """The `watched` states and all that act on them. A car's position may drift as it cruises."""
    relevant = watched | np.ptp(system.guards[:, : system.n_states], axis=0).astype(bool)
    for _ in range(system.n_states):
        relevant = relevant | system.A[:, relevant].any(axis=(0, 1))
    return np.asarray(relevant)


def equilibria(
    system: PWASystem,
    tracked: Floats,
    targets: Floats,
    shifts: Floats,
    near: Floats,
    u_box: tuple[Floats, Floats],
) -> Equilibria:
    """Solve x = A x + B u + c + shift, with `tracked`·x nearest the target, for rows of each.

    What this leaves free is put nearest to the point `near`, inputs first. Each mode gives one
    answer, and the one that lies in its own mode, within the inputs' box and on the target wins.
    """
    from scipy.linalg import null_space

    m, d = system.n_states, system.n_inputs
    at_rest = relevant_states(system, tracked.any(axis=0))
    aim, inputs = np.pad(tracked, ((0, 0), (0, d))), np.eye(m + d)[m:]
    points, faults = [], []
    for k in range(system.n_modes):
        balance = np.hstack([np.eye(m) - system.A[k], -system.B[k]])[at_rest]
        drive = (system.c[k] + shifts)[:, at_rest]
        z, free = near.copy(), np.eye(m + d)
        for rows, wanted in ((balance, drive), (aim, targets), (inputs, near[:, m:])):
            acting = rows @ free
            acting[np.abs(acting) < 1e-13 * np.abs(rows).max(initial=0)] = 0.0
            z += (wanted - z @ rows.T) @ (free @ np.linalg.pinv(acting, 1e-12)).T
            free = free @ null_space(acting, 1e-12) if acting.size else free
        scores, size = (
            with_ones(z) @ system.guards.T,
            1e-9 * (np.abs(z) + np.abs(near).max() + 1e-9),
        )
        lag = scores.max(axis=1) - scores[:, k] - with_ones(size) @ np.abs(system.guards[k]) * 1e-9
        errors = (
            np.abs(z @ balance.T - drive) - size @ np.abs(balance.T),
            lag[:, None],
            np.abs(z[:, m:] - z[:, m:].clip(*u_box)) - size[:, m:],
            np.abs(z @ aim.T - targets) - size @ np.abs(aim.T),
        )
        points.append(z)
        faults.append([error.clip(0).sum(axis=1) for error in errors])
    ranks = np.array(faults).transpose(1, 0, 2)
    modes, each = np.lexsort(ranks[::-1], axis=0)[0], np.arange(len(targets))
    are_exact = ranks[:, modes, each].sum(axis=0) == 0
    return Equilibria(np.array(points)[modes, each], modes, are_exact)
