"""Controlled systems from the hybrid-control literature, each with its usual task."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pwaopt.core.arrays import check_choice
from pwaopt.core.system import PWASystem
from pwaopt.numerics.arrays import Floats


@dataclass(frozen=True, eq=False)
class Benchmark:
    """A system, its limits, and a task with squared costs.

    Attributes
    ----------
    system : PWASystem
        The dynamics.
    x0 : ndarray
        The start.
    horizon : int
        The number of steps.
    x_bounds, u_bounds : tuple of ndarray
        The limits (low, high) of the states and of the inputs.
    state_cost, input_cost : ndarray
        Each a vector of weights, or a matrix.
    terminal_cost : ndarray or None
        It takes the place of `state_cost` on the last state.
    reference : ndarray or None
        The state to track; None is the origin.
    """

    system: PWASystem
    x0: Floats
    horizon: int
    x_bounds: tuple[Floats, Floats]
    u_bounds: tuple[Floats, Floats]
    state_cost: Floats
    input_cost: Floats
    terminal_cost: Floats | None = None
    reference: Floats | None = None


def interval_guards(cuts: Floats) -> Floats:
    """(slope, offset) of scores whose argmax is the interval of a number among rising cuts."""
    return np.column_stack([np.arange(len(cuts) + 1), -np.cumsum([0.0, *cuts])])


def rotation() -> Benchmark:
    """A contraction that turns left where x₁ ≥ 0, else right (Bemporad and Morari 1999)."""
    cos, sin = math.cos(math.pi / 3), math.sin(math.pi / 3)
    A = 0.8 * np.array([[[cos, -sin], [sin, cos]], [[cos, sin], [-sin, cos]]])
    system = PWASystem(A, [[[0], [1]]] * 2, np.zeros((2, 2)), [[1, 0, 0, 0], [0, 0, 0, 0]])
    return Benchmark(
        system, np.array([-1.0, 1.0]), 6, _box(10, 10), _box(1), np.ones(2), np.ones(1)
    )


def pendulum() -> Benchmark:
    """An inverted pendulum that meets an elastic wall at angle 0.1 (Marcucci and Tedrake)."""
    from scipy.linalg import solve_discrete_are

    system = PWASystem(
        A=[[[1, 0.01], [0.1, 1]], [[1, 0.01], [-0.9, 1]]],
        B=[[[0], [0.01]]] * 2,
        c=[[0, 0], [0, 0.1]],
        guards=[[0, 0, 0, 0], [1, 0, 0, -0.1]],
    )
    riccati = np.asarray(solve_discrete_are(system.A[0], system.B[0], np.eye(2), np.eye(1)), float)
    start = np.array([0.0, 0.8])
    return Benchmark(system, start, 20, _box(0.2, 1.5), _box(4), np.ones(2), np.ones(1), riccati)


def cart_pole() -> Benchmark:
    """A cart-pole whose tip, x₁ − x₂, meets soft walls at ±1 (Marcucci and Tedrake)."""
    step = 0.05
    free = [[0, 0, 1, 0], [0, 0, 0, 1], [0, 10, 0, 0], [0, 20, 0, 0]]
    contact = [*free[:3], [100, -80, 0, 0]]
    system = PWASystem(
        A=np.eye(4) + step * np.array([free, contact, contact]),
        B=step * np.array([[[0], [0], [1], [1]]] * 3),
        c=step * np.array([[0, 0, 0, 0], [0, 0, 0, 100], [0, 0, 0, -100]]),
        guards=[[0, 0, 0, 0, 0, 0], [-1, 1, 0, 0, 0, -1], [1, -1, 0, 0, 0, -1]],
    )
    start, limits = np.array([0.0, 0.0, 2.5, 0.0]), _box(1.5, math.pi / 6, 7, 5)
    return Benchmark(system, start, 10, limits, _box(100), np.ones(4), np.ones(1))


def gear_car() -> Benchmark:
    """Position and speed of a car with six gears and two-piece drag (Corona and De Schutter)."""
    mass, friction, drag_kink = 800.0, 78.4, 22.92
    cuts = np.array([9.235, 12.855, 16.93, drag_kink, 23.315, 32.47])
    traction = [4057, 2945, 2116, 1607, 1607, 1166, 838]
    drag = [(8.595, 0.0)] * 4 + [(37.245, -656.658)] * 3
    guards = np.zeros((7, 4))
    guards[:, [1, 3]] = interval_guards(cuts)
    system = PWASystem(
        A=[[[1, 1], [0, 1 - slope / mass]] for slope, _ in drag],
        B=[[[0], [force / mass]] for force in traction],
        c=[[0, -(offset + friction) / mass] for _, offset in drag],
        guards=guards,
    )
    return Benchmark(
        system,
        x0=np.array([0.0, 5.0]),
        horizon=6,
        x_bounds=(np.array([-math.inf, 3.94]), np.array([math.inf, 45.84])),
        u_bounds=_box(1),
        state_cost=np.array([0.0, 0.1]),
        input_cost=np.ones(1),
        reference=np.array([0.0, 20.0]),
    )


def two_tanks(x: Floats, u: Floats) -> Floats:
    """A plant that is not piecewise affine: a pump fills an upper tank, which drains into a lower.

    The state is the lower level and then the upper one, and each tank drains as the root of its
    level. The pump's flow grows faster than its input, which runs from 0 to 1.
    """
    lower, upper = x
    for _ in range(10):
        falls, leaves = (0.03 * math.sqrt(max(level, 0.0)) for level in (upper, lower))
        lower, upper = lower + falls - leaves, upper + 0.04 * max(u[0], 0.0) ** 1.5 - falls
    return np.array([lower, upper])


SYSTEMS: dict[str, Callable[[], Benchmark]] = {
    "rotation": rotation,
    "pendulum": pendulum,
    "cart_pole": cart_pole,
    "gear_car": gear_car,
}


def benchmark(name: str) -> Benchmark:
    """A controlled system from the literature, with its usual task.

    Parameters
    ----------
    name : {"rotation", "pendulum", "cart_pole", "gear_car"}
        The system.

    Returns
    -------
    Benchmark
        The system, its limits and its costs.

    Examples
    --------
    >>> benchmark("pendulum").system.n_modes
    2
    """
    check_choice(name, "system", SYSTEMS)
    return SYSTEMS[name]()


def _box(*radii: float) -> tuple[Floats, Floats]:
    return -np.array(radii, dtype=float), np.array(radii, dtype=float)
