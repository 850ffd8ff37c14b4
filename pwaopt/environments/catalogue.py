"""The environments that an instance file can name. Each function's arguments are its parameters."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from pwaopt.core.arrays import check_amount, check_choice
from pwaopt.core.errors import InputError
from pwaopt.core.system import PWASystem
from pwaopt.environments.base import Environment
from pwaopt.environments.contested import Contested, Zone
from pwaopt.environments.noise import Noise
from pwaopt.environments.streams import BoundaryAdversary, Labelled, planted_truth
from pwaopt.environments.systems import benchmark, interval_guards
from pwaopt.environments.thresholds import Bisection, LeaderSwitching
from pwaopt.environments.trajectories import ControlledSystem, regulator
from pwaopt.online.dynamics import function_of


def planted(
    inputs: int = 2,
    modes: int = 3,
    model_seed: int = 0,
    noise: float = 0.1,
    smoothing: float = 0.0,
    kind: str = "gaussian",
    corruption: float = 0.0,
    spread: float = 1.0,
) -> Environment:
    truth = planted_truth(inputs, modes, model_seed)
    return Labelled(truth, Noise(noise), Noise(smoothing, kind), corruption, spread)


def boundary_adversary(
    inputs: int = 2,
    modes: int = 3,
    model_seed: int = 0,
    noise: float = 0.1,
    smoothing: float = 0.1,
    kind: str = "gaussian",
    corruption: float = 0.0,
) -> Environment:
    truth = planted_truth(inputs, modes, model_seed)
    return BoundaryAdversary(truth, Noise(noise), Noise(smoothing, kind), corruption)


def bisection(smoothing: float = 0.0, kind: str = "gaussian") -> Environment:
    return Bisection(Noise(smoothing, kind))


def leader_switching() -> Environment:
    return LeaderSwitching()


def contested(
    width: float = 0.2,
    labels: str = "leader",
    interval: bool = False,
    inputs: int = 1,
    slope: float = 0.0,
) -> Environment:
    check_choice(interval, "interval", (False, True))
    return Contested(Zone(width, labels, interval), inputs, slope)


def thin_region(
    position: float = 0.5, width: float = 1e-6, jump: float = 1.0, noise: float = 0.1
) -> Environment:
    """Lower bound B.2: x⁺ = u, plus `jump` where x is within `width` above 1 + `position`."""
    edge = 1 + check_amount(position, "position")
    guards = [[0, 0, 0], [2, 0, -2 * edge - check_amount(width, "width")], [1, 0, -edge]]
    system = PWASystem(np.zeros((3, 1, 1)), np.ones((3, 1, 1)), [[0], [0], [jump]], guards)
    return _driven(system, Noise(noise), reach=edge + 2)


def closed_loop(
    system: str = "rotation",
    noise: float = 0.1,
    exploration: float = 0.5,
    kind: str = "gaussian",
    feedback: bool = False,
    episode: int | None = None,
) -> Environment:
    """A benchmark system, with or without the regulator of its first mode."""
    chosen = benchmark(system)
    low, high = (np.where(np.isfinite(side), side, chosen.x0) for side in chosen.x_bounds)
    gain = regulator(chosen.system) if feedback else None
    noises = Noise(noise, kind), Noise(exploration, kind)
    return ControlledSystem(chosen.system, *noises, (low, high), chosen.x_bounds, gain, episode)


def three_segments() -> Environment:
    """From Ferrari-Trecate's HIT toolbox. The outer segments lie on one line."""
    return _segments([-1, 2], [(1, 0.2), (-1, 2), (1, 0.2)], -4, 4)


def five_segments() -> Environment:
    """From the HIT toolbox."""
    return _segments([-1, 2, 4, 6], [(1, 0.2), (-1, 2), (1, -1), (0, 2), (2, -10)], -4, 8)


def wedge_arx() -> Environment:
    """From the HIT toolbox: y⁺ = −(0.6 y + 0.3 u) inside a wedge, and its negative outside."""
    signs = np.array([1.0, 1.0, -1.0])[:, None, None]
    guards = [[-0.2, -1, -0.8], [-0.2, 1, -0.8], [0, 0, 0]]
    return _driven(PWASystem(0.6 * signs, 0.3 * signs, np.zeros((3, 1)), guards), Noise(0.1), 2)


def three_mode_arx() -> Environment:
    A, B = np.array([[0.5, -0.4, -0.3], [-1, 1, 0.5]])[..., None, None]
    system = PWASystem(A, B, [[-0.5], [1.5], [-1.7]], [[0, 0, 0], [-4, 1, -10], [5, 1, -6]])
    return _driven(system, Noise(0.2, "uniform"), 4)


ENVIRONMENTS: dict[str, Callable[..., Environment]] = {
    make.__name__: make
    for make in (
        planted,
        boundary_adversary,
        bisection,
        leader_switching,
        contested,
        thin_region,
        closed_loop,
        three_segments,
        five_segments,
        wedge_arx,
        three_mode_arx,
    )
}


def environment(name: str, parameters: Mapping[str, Any]) -> Environment:
    check_choice(name, "environment", ENVIRONMENTS)
    known = inspect.signature(ENVIRONMENTS[name]).parameters
    if unknown := parameters.keys() - known.keys():
        listed = ", ".join(known) or "none"
        raise InputError(f"{name} has no parameter {min(unknown)!r}: it has {listed}")
    return ENVIRONMENTS[name](**parameters)


def _segments(
    cuts: list[float], lines: list[tuple[float, float]], low: float, high: float
) -> Environment:
    truth = function_of(np.array(lines, float)[:, None], interval_guards(np.array(cuts)), flat=True)
    return Labelled(truth, Noise(0.1), spread=(high - low) / 2, centre=(high + low) / 2)


def _driven(system: PWASystem, noise: Noise, reach: float) -> Environment:
    """One state, driven by an input that is uniform on ±`reach`."""
    start, limit = np.zeros(1), np.full(1, 5.0 * reach)
    return ControlledSystem(system, noise, Noise(reach, "uniform"), (start, start), (-limit, limit))
