"""A piecewise-affine dynamical system."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from pwaopt.core.arrays import as_floats, check_amount, with_ones
from pwaopt.core.dynamics import pieces_and_guards
from pwaopt.core.errors import InputError
from pwaopt.core.function import PWAFunction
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
    spans : array of shape (modes, 2, states + inputs), optional
        For a fitted system, the lowest and highest (x, u) in each mode's data. A `Controller`
        stays within them. An infinite end, or None, is no limit.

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
    spans: Floats | None = None

    def __init__(self, A: Any, B: Any, c: Any, guards: Any, spans: Any = None) -> None:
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
        self.spans = None if spans is None else checked_spans(spans, modes, states + inputs)

    @classmethod
    def from_regions(cls, A: Any, B: Any, c: Any, regions: Any) -> Self:
        """The system whose mode k holds where H (x, u) ≤ h, for the k-th pair (H, h).

        A shared boundary belongs to the region listed first. Faces that bound all regions together
        are dropped, so state those as `x_bounds` and `u_bounds`. Where a boundary ends in the
        middle of another, regions are cut further, and the system has several modes for one.

        Parameters
        ----------
        A, B, c : arrays
            The pieces, as in `PWASystem`.
        regions : list of (H, h)
            H has a column for each state and each input.

        Raises
        ------
        InputError
            If regions overlap or leave a hole. The message names a point.

        Examples
        --------
        >>> sides = [([[1, 0]], [2]), ([[-1, 0]], [-2])]
        >>> system = PWASystem.from_regions([[[1]], [[0.5]]], [[[1]]] * 2, [[0]] * 2, sides)
        >>> system.step(np.array([[2.0], [3.0]]), np.zeros((2, 1))).tolist()
        [[2.0], [1.5]]
        """
        from pwaopt.core.guards import guards_of_regions

        shape = as_floats(B, "B").shape
        pieces = cls(A, B, c, np.zeros((*shape[:1], sum(shape[1:]) + 1)))
        guards, modes = guards_of_regions(regions, shape[0], sum(shape[1:]))
        return cls(pieces.A[modes], pieces.B[modes], pieces.c[modes], guards)

    @classmethod
    def from_continuous(cls, A: Any, B: Any, c: Any, guards: Any, dt: float) -> Self:
        """Sample ẋ = A[k] x + B[k] u + c[k] exactly, with the input and the mode held over a step.

        Parameters
        ----------
        A, B, c, guards : arrays
            As in `PWASystem`, with the pieces in continuous time.
        dt : float
            The length of a step.

        Examples
        --------
        >>> A, B = [[[0, 1], [0, 0]]], [[[0], [1]]]
        >>> cart = PWASystem.from_continuous(A, B, [[0, 0]], [[0, 0, 0, 0]], dt=2)
        >>> cart.B.ravel().round(9).tolist()
        [2.0, 2.0]
        """
        from scipy.linalg import expm

        rates, dt = cls(A, B, c, guards), check_amount(dt, "dt", positive=True)
        pieces, m = np.dstack([rates.A, rates.B, rates.c]), rates.n_states
        maps = expm(dt * np.pad(pieces, ((0, 0), (0, rates.n_inputs + 1), (0, 0))))[:, :m]
        return cls(maps[..., :m], maps[..., m:-1], maps[..., -1], rates.guards)

    @classmethod
    def from_model(cls, model: Any) -> "PWASystem":
        """The system of a fitted model, with the range of its data.

        A tree or a tournament may need several of the system's modes for one of its own.

        Parameters
        ----------
        model : lag model, Identified, PWARegressor, fitted model or PWAFunction
            Unless it is a lag model, it must predict the next state from the state and then the
            inputs.

        Examples
        --------
        >>> from pwaopt import PWARegressor
        >>> fitted = PWARegressor(1).fit([[0, 0], [1, 0], [0, 1], [1, 1]], [0, 0.5, 1, 1.5])
        >>> PWASystem.from_model(fitted).A.round(6).tolist()
        [[[0.5]]]
        """
        for name in ("model", "model_"):
            model = getattr(model, name, model)
        if isinstance(model, PWASystem):
            return model
        if hasattr(model, "state_space"):
            return cls.from_model(model.state_space())
        if not isinstance(function := getattr(model, "function", model), PWAFunction):
            raise InputError(f"a {type(model).__name__} is not a fitted model")
        if (m := function.pieces.shape[1]) > function.n_features:
            raise InputError(
                f"the model has {m} targets, so its first {m} inputs must be the state"
            )
        pieces, guards, modes = pieces_and_guards(function)
        spans = getattr(model, "spans", None)
        parts = pieces[..., :m], pieces[..., m:-1], pieces[..., -1], guards
        return cls(*parts, None if spans is None else spans[modes])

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


def checked_spans(spans: Any, modes: int, size: int) -> Floats:
    """Spans as an array, in which an absent end is infinite."""
    ends = np.array(spans, dtype=float)
    if ends.shape != (modes, 2, size):
        raise InputError(f"spans must have shape {(modes, 2, size)}, not {ends.shape}")
    return np.where(np.isnan(ends), [[-np.inf], [np.inf]], ends)
