"""The terminal cost and set of a linear-quadratic regulator.

Inside the set, the regulator of the target's mode keeps that mode and all limits for ever, at the
terminal cost. So a plan that ends there can be extended by a step at a lower cost, which makes the
closed loop feasible and stable (Mayne, Rawlings, Rao and Scokaert 2000).
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from pwaopt.core.errors import InputError
from pwaopt.numerics.arrays import Floats

_MOST_ROWS = 2_000


class NoRegulator(InputError):
    """The target has no terminal cost and set."""

    def __init__(self, reason: str) -> None:
        super().__init__(f'terminal="lqr" {reason}')


class Regulator(NamedTuple):
    """The cost from a deviation e on is eᵀ·cost·e, wherever region·(e, 1) ≤ 0."""

    cost: Floats
    region: Floats


def regulator(A: Floats, B: Floats, weights: Floats, limits: Floats) -> Regulator:
    """For e⁺ = A e + B v, with the stage cost (e, v)ᵀ·weights·(e, v) and limits·(e, v, 1) ≤ 0."""
    return _regulator(*(tuple(map(tuple, part.tolist())) for part in (A, B, weights, limits)))


# A controller states the same problem at every step.
@lru_cache(maxsize=32)
def _regulator(*parts: tuple[tuple[float, ...], ...]) -> Regulator:
    from scipy.linalg import solve_discrete_are

    from pwaopt.numerics.polytopes import invariant_set, unit_rows

    A, B, weights, limits = map(np.array, parts)
    n = len(A)
    Q, S, R = weights[:n, :n], weights[:n, n:], weights[n:, n:]
    try:
        P = np.asarray(solve_discrete_are(A, B, Q, R, s=S), dtype=float)
        gain = -np.linalg.solve(R + B.T @ P @ B, B.T @ P @ A + S.T)
        is_stable = np.abs(np.linalg.eigvals(A + B @ gain)).max() < 1 - 1e-9
    except ValueError:
        is_stable = False
    if not is_stable:
        raise NoRegulator("finds no stabilising gain for the target's mode and these costs")
    if not len(limits):
        return Regulator(P, np.zeros((0, n + 1)))
    rows = unit_rows(np.column_stack([limits[:, :n] + limits[:, n:-1] @ gain, limits[:, -1]]))
    if (rows[:, -1] >= -1e-12 * np.abs(rows[:, -1]).max(initial=0)).any():
        raise NoRegulator(
            "needs a target strictly inside one mode and the limits: on a boundary, "
            'use terminal="riccati" or terminal_state'
        )
    if (region := invariant_set(A + B @ gain, rows, _MOST_ROWS)) is None:
        raise NoRegulator(f"needs more than {_MOST_ROWS} rows for its set: try a longer time step")
    return Regulator(P, region)
