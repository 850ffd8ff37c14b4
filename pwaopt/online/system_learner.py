"""Algorithm 4: learning to simulate, and its regret."""

from typing import Any, NamedTuple

import numpy as np

from pwaopt.core.arrays import as_table, check_count
from pwaopt.core.errors import InputError
from pwaopt.core.system import PWASystem
from pwaopt.numerics.arrays import Floats
from pwaopt.online.dynamics import as_system
from pwaopt.online.learner import OnlinePWA
from pwaopt.online.measures import confusion
from pwaopt.online.simulation import Feedback, Paths, Sampler, simulate
from pwaopt.online.stability import lyapunov_matrix, mode_gains, stabilised


class OnlineSystem:
    """Algorithm 4: learns x⁺ from (x, u) with an `OnlinePWA`, and simulates with what it knows.

    With `lyapunov`, each mode's A is projected onto the stable set; under `feedback`, each closed
    loop. The other options are `OnlinePWA`'s.
    """

    def __init__(
        self,
        n_modes: int = 2,
        *,
        lyapunov: Any = None,
        feedback: Feedback | None = None,
        **options: Any,
    ) -> None:
        self.lyapunov = None if lyapunov is None else lyapunov_matrix(lyapunov)
        self.feedback = feedback
        if options.get("preset") == "paper" and feedback is None:
            options["lyapunov"] = lyapunov
        self.learner = OnlinePWA(n_modes, **options)

    @property
    def system(self) -> PWASystem:
        system = as_system(self.learner.model)
        if self.lyapunov is None:
            return system
        stable = stabilised(system, self.lyapunov, self._gains(system))
        if self.learner.preset == "paper":
            return stable
        # The offsets take up the change, so that each mode still fits at its states' mean.
        x, u = self._latest(system)
        modes = system.modes(x, u)
        for k in np.unique(modes):
            stable.c[k] += (system.A[k] - stable.A[k]) @ x[modes == k].mean(axis=0)
        return stable

    def learn_step(self, x: Any, u: Any, following: Any) -> None:
        self.learn_trajectory([np.atleast_1d(x), np.atleast_1d(following)], [np.atleast_1d(u)])

    def learn_trajectory(self, states: Any, inputs: Any = None) -> Floats:
        """Learn each step in turn. Returns the one-step predictions made along the way."""
        x = as_table(states, "states")
        u = x[:, :0] if inputs is None else as_table(inputs, "inputs")
        if len(x) - len(u) not in (0, 1):
            raise InputError(f"states has {len(x)} steps but inputs has {len(u)}")
        return self.learner.learn_many(np.hstack([x[:-1], u[: len(x) - 1]]), x[1:])

    def simulate(self, x0: Any, inputs: Any, **options: Any) -> Paths:
        """See `simulate`."""
        return simulate(self.system, x0, inputs, gains=self.feedback, **options)

    def _latest(self, system: PWASystem) -> list[Floats]:
        X, _ = self.learner.predictor.training_rows(self.learner.history)
        return np.hsplit(X[-2000:], [system.n_states])

    def _gains(self, system: PWASystem) -> Floats | None:
        """For each learned mode, the gain that was in force on most of its latest rows."""
        if self.feedback is None:
            return None
        gains, switching = self.feedback
        x, u = self._latest(system)
        count = max(system.n_modes, switching.n_modes)
        shared = confusion(system.modes(x, u), switching.modes(x, u), count)
        return np.asarray(mode_gains(gains, switching)[shared[: system.n_modes].argmax(axis=1)])


class SimulationRegret(NamedTuple):
    """Per episode, W₂² from true to simulated paths, and between two samples of true paths.

    An estimate of W₂² from samples is biased upward; `floor` is what a perfect model scores.
    """

    distances: Floats
    floor: Floats

    @property
    def excess(self) -> float:
        return float(self.distances.sum() - self.floor.sum())


def simulation_regret(
    learner: OnlineSystem,
    truth: PWASystem,
    *,
    episodes: int,
    horizon: int,
    noise: Sampler,
    starts: Sampler,
    inputs: Sampler,
    samples: int = 64,
    seed: int = 0,
) -> SimulationRegret:
    """Each episode draws a start and open-loop inputs; the learner simulates, then sees one path.

    The learner's sample and the floor's share their noise, so that their difference is sharp.
    """
    rng = np.random.default_rng(seed)
    figures = np.empty((2, check_count(episodes, "episodes")))
    blank = PWASystem(0 * truth.A, 0 * truth.B, 0 * truth.c, truth.guards)
    for episode in range(episodes):
        x0, plan = starts(rng, (truth.n_states,)), inputs(rng, (horizon, truth.n_inputs))
        model = learner.system if learner.learner.rounds else blank
        own, shared = rng.integers(2**62, size=2).tolist()
        true, guessed, again = (
            simulate(
                system, x0, plan, noise=noise, samples=samples, gains=learner.feedback, seed=key
            )
            for system, key in ((truth, own), (model, shared), (truth, shared))
        )
        figures[:, episode] = [wasserstein(true.states, other.states) for other in (guessed, again)]
        learner.learn_trajectory(true.states[0], true.inputs[0])
    return SimulationRegret(*figures)


def wasserstein(first: Floats, second: Floats) -> float:
    """The squared Wasserstein-2 distance between two equally large samples of trajectories."""
    from scipy.optimize import linear_sum_assignment
    from scipy.spatial.distance import cdist

    costs = cdist(first.reshape(len(first), -1), second.reshape(len(second), -1), "sqeuclidean")
    return float(costs[linear_sum_assignment(costs)].mean()) if np.isfinite(costs).all() else np.inf
