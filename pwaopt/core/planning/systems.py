"""Dynamics beyond one `PWASystem`: varying by step and scenario, polynomial, or the user's own."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from pwaopt.core.arrays import as_floats, check_count, with_ones
from pwaopt.core.errors import InputError
from pwaopt.core.partition import monomials
from pwaopt.core.system import PWASystem
from pwaopt.numerics.arrays import Floats, Ints

# Takes x and u, indexed by coordinate. Their entries are arrays, or Pyomo expressions.
Formula = Callable[[Any, Any], Any]

MAX_DEGREE = 8
SYSTEM_PARTS = ("A", "B", "c", "guards")


@dataclass(eq=False, init=False)
class VaryingSystem:
    """A `PWASystem` for each scenario and step. Its arrays have those two axes in front.

    Either axis may have length 1, for all scenarios or all steps.

    Parameters
    ----------
    A : array of shape (scenarios, steps, modes, states, states)
        The matrices on the state.
    B : array of shape (scenarios, steps, modes, states, inputs)
        The matrices on the input.
    c : array of shape (scenarios, steps, modes, states)
        The constants.
    guards : array of shape (scenarios, steps, modes, states + inputs + 1)
        The scores of the modes.

    Examples
    --------
    One mode, whose state doubles at the first step and triples at the second:

    >>> from pwaopt import PlanProblem
    >>> A, B = np.reshape([2, 3], (1, 2, 1, 1, 1)), np.ones((1, 1, 1, 1, 1))
    >>> system = VaryingSystem(A, B, np.zeros((1, 1, 1, 1)), np.zeros((1, 1, 1, 3)))
    >>> PlanProblem(system, [1], 2).replay([0, 0]).states.ravel().tolist()
    [1.0, 2.0, 6.0]
    """

    A: Floats
    B: Floats
    c: Floats
    guards: Floats

    def __init__(self, A: Any, B: Any, c: Any, guards: Any) -> None:
        parts = [as_floats(*named) for named in zip((A, B, c, guards), SYSTEM_PARTS, strict=True)]
        try:
            lead = np.broadcast_shapes(*(part.shape[:2] for part in parts))
            first = [part[0, 0] for part in parts]
        except (ValueError, IndexError):
            raise InputError("A, B, c and guards must start with (scenarios, steps)") from None
        PWASystem(*first)
        self.A, self.B, self.c, self.guards = (
            np.broadcast_to(part, lead + part.shape[2:]) for part in parts
        )

    @classmethod
    def of(cls, systems: Any) -> "VaryingSystem":
        """Stack systems. They may differ in their numbers of modes.

        Parameters
        ----------
        systems : PWASystem or list
            One system, a list by step, or a list by scenario of lists by step.
        """
        if isinstance(systems, cls):
            return systems
        grid = np.array(systems, dtype=object, ndmin=2)
        if grid.ndim > 2 or not grid.size or not all(isinstance(s, PWASystem) for s in grid.flat):
            raise InputError(
                "system must be a PWASystem, a list of them by step, or a list of such lists"
            )
        if len({system.B.shape[1:] for system in grid.flat}) > 1:
            raise InputError("the systems differ in their numbers of states or inputs")
        # A repeated mode loses every tie, so it pads a system without changing it.
        modes = np.arange(max(system.n_modes for system in grid.flat))
        parts = (
            np.array([[getattr(s, name)[modes % s.n_modes] for s in row] for row in grid])
            for name in SYSTEM_PARTS
        )
        return cls(*parts)

    @property
    def parts(self) -> tuple[Floats, Floats, Floats, Floats]:
        return self.A, self.B, self.c, self.guards

    @property
    def n_modes(self) -> int:
        return int(self.B.shape[2])

    @property
    def n_states(self) -> int:
        return int(self.B.shape[3])

    @property
    def n_inputs(self) -> int:
        return int(self.B.shape[4])

    def advance(self, step: int, x: Floats, u: Floats) -> tuple[Ints, Floats]:
        """The modes and next states. The last two axes of x and u are scenario and coordinate."""
        step %= self.B.shape[1]
        joined, guards = with_ones(np.concatenate([x, u], axis=-1)), self.guards[:, step]
        scores = joined @ guards[0].T if len(guards) == 1 else (guards @ joined[..., None])[..., 0]
        modes = scores.argmax(axis=-1)
        at = (np.arange(len(guards)), step, modes)
        return modes, (self.A[at] @ x[..., None] + self.B[at] @ u[..., None])[..., 0] + self.c[at]


@dataclass(eq=False)
class NonlinearSystem:
    """x⁺ = pieces[k](x, u), where k is the first argmax of guards(x, u).

    The functions index x and u by coordinate, and are called with arrays and with Pyomo
    expressions. Optimality can be proven if they use only sums, products, whole powers and `abs`.

    Parameters
    ----------
    pieces : list of callables
        Each returns a list with one entry for each state.
    guards : callable
        Returns a list with one score for each piece.
    n_states : int
        The length of x.
    n_inputs : int
        The length of u.

    Examples
    --------
    >>> from pwaopt import PlanProblem
    >>> pieces = [lambda x, u: [x[0] ** 2 + u[0]], lambda x, u: [x[0] / 2]]
    >>> system = NonlinearSystem(pieces, lambda x, u: [0, x[0] - 3], n_states=1, n_inputs=1)
    >>> PlanProblem(system, [2], 2).replay([1, 0]).states.ravel().tolist()
    [2.0, 5.0, 2.5]
    """

    pieces: Sequence[Formula]
    guards: Formula
    n_states: int
    n_inputs: int

    def __post_init__(self) -> None:
        check_count(self.n_states, "n_states")
        check_count(self.n_inputs, "n_inputs")
        listed = isinstance(self.pieces, Sequence) and len(self.pieces) > 0
        if not listed or not all(map(callable, [*self.pieces, self.guards])):
            raise InputError("pieces must be a list of functions of (x, u), and guards one such")

    @property
    def n_modes(self) -> int:
        return len(self.pieces)

    def advance(self, step: int, x: Floats, u: Floats) -> tuple[Ints, Floats]:
        modes = _entries(self.guards, "guards", self.n_modes, x, u).argmax(axis=0)
        after = np.empty_like(x)
        for k, piece in enumerate(self.pieces):
            here = modes == k
            after[here] = _entries(piece, f"piece {k}", self.n_states, x[here], u[here]).T
        return modes, after


def call_on_rows(formula: Formula, x: Floats, u: Floats) -> Any:
    """Call a user's formula on many points at once: each coordinate is a vector."""
    return formula(x.reshape(-1, x.shape[-1]).T, u.reshape(-1, u.shape[-1]).T)


def _entries(formula: Formula, name: str, count: int, x: Floats, u: Floats) -> Floats:
    entries, points = call_on_rows(formula, x, u), x.shape[:-1]
    if not hasattr(entries, "__len__") or len(entries) != count:
        raise InputError(f"{name} must return a list of {count} entries")
    vectors = [np.broadcast_to(entry, math.prod(points)) for entry in entries]
    return np.array(vectors, dtype=float).reshape(count, *points)


class PolynomialSystem(NonlinearSystem):
    """Affine pieces, and guards with one weight for each monomial of (x, u) and one for 1.

    Monomials come lowest degree first: x₀, u₀, x₀², x₀u₀, u₀² for one state and one input.

    Parameters
    ----------
    A, B, c : arrays
        The pieces, as in `PWASystem`.
    guards : array of shape (modes, monomials + 1)
        The weights of each mode's score, with the constant last.
    degree : int
        The highest degree of a monomial, at most 8.

    Examples
    --------
    A state that halves where x² > 1:

    >>> from pwaopt import PlanProblem
    >>> guards = [[0, 0, 0, 0, 0, 0], [0, 0, 1, 0, 0, -1]]
    >>> system = PolynomialSystem([[[1]], [[0.5]]], [[[1]], [[1]]], [[0], [0]], guards, degree=2)
    >>> PlanProblem(system, [-2], 2).replay([0, 0]).states.ravel().tolist()
    [-2.0, -1.0, -1.0]
    """

    def __init__(self, A: Any, B: Any, c: Any, guards: Any, degree: int) -> None:
        B = as_floats(B, "B")
        if B.ndim != 3:
            raise InputError(f"B must have shape (modes, states, inputs), not {B.shape}")
        modes, states, inputs = B.shape
        self.affine = PWASystem(A, B, c, np.zeros((modes, states + inputs + 1)))
        self.degree = check_count(degree, "degree", most=MAX_DEGREE)
        self.weights = as_floats(guards, "guards")
        shape = (modes, math.comb(states + inputs + degree, degree))
        if self.weights.shape != shape:
            raise InputError(f"guards must have shape {shape}, not {self.weights.shape}")
        maps = np.concatenate([self.affine.A, B, self.affine.c[..., None]], axis=-1)
        pieces = [partial(polynomials, rows, 1) for rows in maps]
        super().__init__(pieces, partial(polynomials, self.weights, degree), states, inputs)


def polynomials(rows: Floats, degree: int, x: Any, u: Any) -> list[Any]:
    """Each row's weighted sum of the monomials of (x, u), and of 1."""
    joined = [*x, *u]
    terms = [*(math.prod(joined[i] for i in term) for term in monomials(len(joined), degree)), 1]
    return [sum(w * term for w, term in zip(row, terms, strict=True) if w) for row in rows.tolist()]
