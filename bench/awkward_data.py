"""Tables, logs and planning problems unlike the planted workload, in five shapes."""

from typing import Any

import numpy as np
from scipy.signal import lfilter

from pwaopt import PlanProblem, PWASystem
from pwaopt.numerics.arrays import Floats
from pwaopt.online.simulation import simulate

SHAPES = ("correlated", "heavy tails", "unequal modes", "weak signal", "no structure")
_JUMPS = {"weak signal": 0.1, "no structure": 0.0}


def draw(shape: str, rows: int, inputs: int, seed: int) -> tuple[Floats, Floats]:
    """Two modes, split along the sum of the inputs."""
    rng = np.random.default_rng([seed, rows, inputs])
    x = (
        rng.standard_t(2, (rows, inputs))
        if shape == "heavy tails"
        else rng.normal(size=(rows, inputs))
    )
    if shape == "correlated":
        x[:, 1:] = x[:, :1] + 0.05 * x[:, 1:]
    score = x.sum(axis=1)
    upper = score > np.quantile(score, 0.97 if shape == "unequal modes" else 0.5)
    jump = _JUMPS.get(shape, 1.0)
    return x, x[:, 0] + jump * upper * (1 - 2 * x[:, -1]) + 0.1 * rng.normal(size=rows)


def draw_system(shape: str, seed: int) -> PWASystem:
    """Two states, one input and two stable modes, with a random boundary."""
    rng = np.random.default_rng([seed, SHAPES.index(shape)])
    A = np.array([0.85 * a / np.linalg.norm(a, 2) for a in rng.normal(size=(2, 2, 2))])
    B, c = rng.normal(size=(2, 2, 1)), 0.3 * rng.normal(size=(2, 2))
    for part in (A, B, c):
        part[1] += (1 - _JUMPS.get(shape, 1.0)) * (part[0] - part[1])
    guards = np.array([[0.0, 0, 0, 0], [*rng.normal(size=2), 0, 0]])
    pushes = rng.normal(size=(2000, 1))
    visited = simulate(PWASystem(A, B, c, guards), [0, 0], pushes).states[0] @ guards[1, :2]
    guards[1, -1] = -np.quantile(visited, 0.97 if shape == "unequal modes" else 0.5)
    return PWASystem(A, B, c, guards)


def draw_signal(shape: str, size: tuple[int, ...], rng: np.random.Generator) -> Floats:
    """Noise of about unit size, with time along the last axis but one."""
    white = rng.standard_t(2, size) if shape == "heavy tails" else rng.normal(size=size)
    return lfilter([0.3], [1, -0.95], white, axis=-2) if shape == "correlated" else white


def draw_log(shape: str, steps: int, seed: int) -> tuple[Floats, Floats]:
    """The states and inputs of one run."""
    rng = np.random.default_rng([seed, steps])
    u, shocks = draw_signal(shape, (steps, 1), rng), 0.05 * rng.normal(size=(1, steps, 2))
    return simulate(draw_system(shape, seed), [0, 0], u, noise=lambda *_: shocks).states[0, :-1], u


def draw_plan(shape: str, scenarios: int, horizon: int, seed: int, **options: Any) -> PlanProblem:
    """Bring the state from far out towards the origin."""
    rng = np.random.default_rng([seed, scenarios, horizon])
    return PlanProblem(
        draw_system(shape, seed),
        x0=[2, -2] + 0.1 * rng.normal(size=(scenarios, 2)),
        horizon=horizon,
        state_noise=0.1 * draw_signal(shape, (scenarios, horizon, 2), rng),
        **options,
    )
