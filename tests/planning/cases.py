"""Small systems that several tests share."""

import numpy as np

from pwaopt import PWASystem

# Every way to reach a proof.
EXACT = [("auto", "highs"), ("milp", "highs"), ("milp", "ortools")]


def jump(size, tie_to_jump=False):
    """x⁺ = x + u, and `size` more where x > 0, or where x ≥ 0 if the tie goes to the jump."""
    order = slice(None, None, -1 if tie_to_jump else 1)
    c, guards = np.array([[0.0], [size]]), np.array([[0, 0, 0], [1, 0, 0]])
    return PWASystem([[[1]], [[1]]], [[[1]], [[1]]], c[order], guards[order])


def linear(A, B):
    A, B = np.atleast_2d(A), np.atleast_2d(B)
    return PWASystem([A], [B], [np.zeros(len(A))], [np.zeros(len(A) + B.shape[1] + 1)])


def by_hand(system, x0, plan):
    """The states and modes of one scenario without noise, from `PWASystem` alone."""
    states, modes = [np.asarray(x0, dtype=float)], []
    for u in plan:
        modes.append(int(system.modes(states[-1], u)))
        states.append(system.step(states[-1], u))
    return np.array(states), modes
