"""Smoothed environments for online planning: each round reveals one scenario.

They choose the scenario's mean without seeing the plan, and noise is added after they choose.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np

from pwaopt.core.arrays import check_amount, check_choice, check_count
from pwaopt.core.errors import InputError
from pwaopt.core.planning.noise import ScenarioNoise
from pwaopt.core.planning.problem import PlanProblem
from pwaopt.core.planning.systems import SYSTEM_PARTS, VaryingSystem
from pwaopt.environments.contested import Zone
from pwaopt.numerics.arrays import Floats
from pwaopt.online.past import Past

ENVIRONMENTS = ("steady", "switching", "drifting")
CONTESTED = ("contested_leader", "contested_coin")


@dataclass(frozen=True, eq=False)
class PlanEnvironment:
    """Rounds around the one scenario of `problem`.

    "steady" only adds noise. "switching" multiplies the start by 1 + `drift` and 1 − `drift` in
    turn, for spells that double in length, so that the best plan so far keeps changing.
    "drifting" varies the start, A, B and the boundaries, by round and by step, on waves of
    relative height `drift` and of `period` rounds.
    "contested_leader" and "contested_coin" add the x of a `Zone` of this `width` to the start's
    first entry, and multiply the state's reference by its label.
    """

    problem: PlanProblem
    noise: ScenarioNoise
    kind: str = "steady"
    drift: float = 0.2
    period: int = 500
    width: float = 0.2

    def __post_init__(self) -> None:
        check_choice(self.kind, "environment", ENVIRONMENTS + CONTESTED)
        check_amount(self.drift, "drift")
        check_count(self.period, "period")
        self.noise.draw(self.problem, 0, np.random.default_rng(0))
        if self.kind == "drifting" and not isinstance(self.problem.dynamics, VaryingSystem):
            raise InputError("only a piecewise-affine system can drift")
        if self.zone and not self.problem.state_targets.any():
            raise InputError("a contested stream changes the sign of state_ref, so give one")

    @property
    def zone(self) -> Zone | None:
        labels = self.kind.removeprefix("contested_")
        return Zone(self.width, labels) if self.kind in CONTESTED else None

    @property
    def reveals(self) -> tuple[str, ...]:
        """The names of a round's fields."""
        system = SYSTEM_PARTS if self.kind == "drifting" else ()
        return ("x0", "state_noise", "input_noise", *(("state_ref",) if self.zone else system))

    @property
    def smoothness(self) -> float:
        """σ_dir: one over the largest density of a unit projection of the noise."""
        if self.zone:
            return self.zone.smoothness
        least = min(float(deviation.min()) for deviation in self.noise.deviations(self.problem))
        return math.sqrt(2 * math.pi) * least

    def contested_rounds(
        self, zone: Zone, random: np.random.Generator, past: Past
    ) -> Iterator[tuple[Floats, ...]]:
        def versions(x: Floats) -> tuple[list[Floats], list[Floats]]:
            shared = self.noise.draw(self.problem, len(x), random)
            shared[0][:, 0] += x
            reference = np.repeat(self.problem.state_targets, len(x), axis=0)
            return [*shared, -reference], [*shared, reference]

        return zone.rounds(random, past, versions)

    def rounds(self, random: np.random.Generator) -> Iterator[tuple[Floats, ...]]:
        start = self.problem.starts[0]
        for t in count():
            x0, state, inputs = (field[0] for field in self.noise.draw(self.problem, 1, random))
            if self.kind == "steady":
                yield x0, state, inputs
            elif self.kind == "switching":
                yield x0 + self.drift * (-1) ** t.bit_length() * start, state, inputs
            else:
                phase = 2 * math.pi * t / self.period
                yield x0 + self.drift * math.sin(phase) * start, state, inputs, *self._system(phase)

    def _system(self, phase: float) -> tuple[Floats, ...]:
        system, H = self.problem.dynamics, self.problem.horizon
        assert isinstance(system, VaryingSystem)
        A, B, c, guards = (np.broadcast_to(part[0], (H, *part.shape[2:])) for part in system.parts)
        sine, cosine = (self.drift * wave(phase + np.arange(H)) for wave in (np.sin, np.cos))
        # The boundaries move with the state, by that share of the start.
        moved = guards.copy()
        moved[..., -1] += sine[:, None] * (guards[..., : A.shape[-1]] @ self.problem.starts[0])
        by_step = (slice(None), None, None, None)
        return A * (1 + sine[by_step]), B * (1 + cosine[by_step]), c, moved
