"""A system in closed loop, as a stream of rows ((x, u), x⁺)."""

from collections.abc import Iterator

import numpy as np

from pwaopt.core.arrays import check_count
from pwaopt.core.system import PWASystem
from pwaopt.environments.base import BLOCK, Environment
from pwaopt.environments.noise import Noise, feedback_smoothness, joined_smoothness
from pwaopt.numerics.arrays import Floats
from pwaopt.online.dynamics import as_function
from pwaopt.online.history import Round
from pwaopt.online.past import Past


class ControlledSystem(Environment):
    """x⁺ = system(x, u) + `noise`, under u = `gain` x + `exploration`.

    The state starts anywhere in the box `starts`, and starts again after `episode` steps and
    whenever the noiseless next state would leave the box `limits`.
    """

    def __init__(
        self,
        system: PWASystem,
        noise: Noise,
        exploration: Noise,
        starts: tuple[Floats, Floats],
        limits: tuple[Floats, Floats],
        gain: Floats | None = None,
        episode: int | None = None,
    ) -> None:
        self.system, self.noise, self.exploration = system, noise, exploration
        self.starts, self.limits = starts, limits
        self.episode = None if episode is None else check_count(episode, "episode")
        states, inputs = system.n_states, system.n_inputs
        self.gain = np.zeros((inputs, states)) if gain is None else gain
        self.truth = as_function(system)
        self.n_features, self.n_outputs = states + inputs, states
        self.output_names = tuple(f"x{index + 1}" for index in range(states))
        parts = noise.smoothness(states), exploration.smoothness(inputs)
        self.smoothness = (
            joined_smoothness(*parts) if gain is None else feedback_smoothness(*parts, gain)
        )
        widest = np.abs(limits)[np.isfinite(limits)].max() + noise.reach
        self.radius = float(max(widest, np.abs(self.gain).sum() * widest + exploration.reach))

    def stream(self, rng: np.random.Generator, learner: Past) -> Iterator[Round]:
        (low, high), (inputs, states) = self.limits, self.gain.shape
        x, age = None, 0
        while True:
            pushes, shocks = (
                self.exploration(rng, (BLOCK, inputs)),
                self.noise(rng, (BLOCK, states)),
            )
            for push, shock in zip(pushes, shocks, strict=True):
                if x is None:
                    x, age = rng.uniform(*self.starts) + self.noise(rng, (states,)), 0
                u = self.gain @ x + push
                expected, age = self.system.step(x, u), age + 1
                yield np.concatenate([x, u]), expected + shock
                inside = (low <= expected).all() and (expected <= high).all()
                x = expected + shock if inside and age != self.episode else None


def regulator(system: PWASystem) -> Floats:
    """The gain of the linear-quadratic regulator of mode 0, with unit weights."""
    from scipy.linalg import solve_discrete_are

    A, B, R = system.A[0], system.B[0], np.eye(system.n_inputs)
    P = solve_discrete_are(A, B, np.eye(system.n_states), R)
    return np.asarray(-np.linalg.solve(R + B.T @ P @ B, B.T @ P @ A), dtype=float)
