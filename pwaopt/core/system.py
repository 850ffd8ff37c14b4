"""A piecewise-affine dynamical system."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pwaopt.core.arrays import as_floats, with_ones
from pwaopt.core.errors import InputError
from pwaopt.numerics.arrays import Floats, Ints


@dataclass(eq=False, init=False)
class PWASystem:
    """x⁺ = A[k] x + B[k] u + c[k], where k is the first argmax of guards @ (x, u, 1).

    Parameters
    ----------
    A : array of shape (modes, states, states)
        Each mode's matrix on the state.
    B : array of shape (modes, states, inputs)
        Each mode's matrix on the input.
    c : array of shape (modes, states)
        Each mode's constant.
    guards : array of shape (modes, states + inputs + 1)
        Each mode's score. The highest wins, and a tie goes to the lowest mode.

    Examples
    --------
    A state that halves above zero, and stays put below it:

    >>> system = PWASystem([[[0.5]], [[1]]], [[[1]], [[1]]], [[0], [0]], [[1, 0, 0], [0, 0, 0]])
    >>> system.step(np.array([[4.0], [-4.0]]), np.zeros((2, 1))).tolist()
    [[2.0], [-4.0]]
    """

    A: Floats
    B: Floats
    c: Floats
    guards: Floats

    def __init__(self, A: Any, B: Any, c: Any, guards: Any) -> None:
        self.A, self.B = as_floats(A, "A"), as_floats(B, "B")
        self.c, self.guards = as_floats(c, "c"), as_floats(guards, "guards")
        if self.B.ndim != 3 or 0 in self.B.shape[:2]:
            raise InputError(f"B must have shape (modes, states, inputs), not {self.B.shape}")
        modes, states, inputs = self.B.shape
        shapes = {
            "A": (modes, states, states),
            "c": (modes, states),
            "guards": (modes, states + inputs + 1),
        }
        for name, shape in shapes.items():
            if (found := getattr(self, name).shape) != shape:
                raise InputError(f"{name} must have shape {shape} to match B, not {found}")

    @property
    def n_modes(self) -> int:
        return len(self.B)

    @property
    def n_states(self) -> int:
        return int(self.B.shape[1])

    @property
    def n_inputs(self) -> int:
        return int(self.B.shape[2])

    def modes(self, x: Floats, u: Floats) -> Ints:
        """The mode of each state and input.

        Parameters
        ----------
        x : array of shape (..., states)
            The states.
        u : array of shape (..., inputs)
            The inputs, with the same leading axes.
        """
        joined = with_ones(np.concatenate([x, u], axis=-1))
        return np.asarray((joined @ self.guards.T).argmax(axis=-1))

    def step(self, x: Floats, u: Floats) -> Floats:
        """The next state, without noise.

        Parameters
        ----------
        x : array of shape (..., states)
            The states.
        u : array of shape (..., inputs)
            The inputs, with the same leading axes.
        """
        k = self.modes(x, u)
        return np.asarray((self.A[k] @ x[..., None] + self.B[k] @ u[..., None])[..., 0] + self.c[k])
