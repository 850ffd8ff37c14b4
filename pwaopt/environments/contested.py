"""Streams with a contested zone, on which a constant and the unperturbed leader both fail.

Half of the rounds draw x from [−1, 1], and half from a narrow zone at an unknown place. Outside
the zone, labels follow a threshold in it. Inside, they change only when the learner has called its
oracle, so that calls are what the learner pays with.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from pwaopt.core.arrays import check_amount, check_choice, check_count
from pwaopt.core.errors import InputError
from pwaopt.environments.base import BLOCK, Environment
from pwaopt.numerics.arrays import Floats
from pwaopt.online.history import History, Round
from pwaopt.online.past import Past
from pwaopt.oracles.oracle import Oracle

# Given x for some rounds, their fields with the label −1, and with the label 1.
Versions = Callable[[Floats], tuple[list[Floats], list[Floats]]]
# An interval's second end lies this far from the zone's centre.
_INTERVAL = 0.7


@dataclass(frozen=True)
class Zone:
    """With `labels` "leader", each label in the zone is the one that costs the unperturbed leader
    more. With "coin", one fair coin labels the whole zone. With `is_interval`, the labels outside
    change sign a second time, which one affine boundary cannot follow.
    """

    width: float
    labels: str
    is_interval: bool = False

    def __post_init__(self) -> None:
        check_choice(self.labels, "labels", ("leader", "coin"))
        if check_amount(self.width, "width", positive=True) > 1:
            raise InputError(f"the zone's width must be at most 1, not {self.width}")

    @property
    def smoothness(self) -> float:
        """One over the density of x in the zone."""
        return 1 / (0.5 / self.width + 0.25)

    def rounds(self, rng: np.random.Generator, past: Past, versions: Versions) -> Iterator[Round]:
        """It keeps its own record of the rounds, so that a resumed run draws the same ones."""
        centre, coin = rng.uniform(-0.5, 0.5), rng.choice([-1.0, 1.0])
        seen, oracle, leader = History(), Oracle(gap=1e-6), past.task.fallback()
        while True:
            near = centre + self.width * rng.uniform(-0.5, 0.5, BLOCK)
            x = np.where(rng.random(BLOCK) < 0.5, near, rng.uniform(-1, 1, BLOCK))
            coins, (minus, plus) = rng.choice([-1.0, 1.0], BLOCK), versions(x)
            is_inside, labels = abs(x - centre) <= self.width / 2, self._outside(x - centre, centre)
            for i in range(BLOCK):
                has_called = past.called_after(len(seen) - 1)
                if self.labels == "coin":
                    coin = coins[i] if has_called else coin
                    label = coin if is_inside[i] else labels[i]
                else:
                    if has_called and len(seen) > 1:
                        known = History(*(column[:-1] for column in seen.columns))
                        leader = oracle(past.task.problem(known)).solution
                    if has_called or not i:
                        low, high = (past.task.losses(leader, History(*v)) for v in (minus, plus))
                        labels = np.where(is_inside, np.where(high > low, 1.0, -1.0), labels)
                    label = labels[i]
                revealed = tuple(column[i] for column in (plus if label > 0 else minus))
                seen.append(revealed)
                yield revealed

    def _outside(self, offset: Floats, centre: float) -> Floats:
        is_beyond = self.is_interval & (offset * np.sign(centre) < -_INTERVAL)
        return np.where((offset > 0) != is_beyond, 1.0, -1.0)


class Contested(Environment):
    """The zone lies along the first input. Any others are uniform on [−1, 1].

    y is the label, plus `slope` times the sum of those others.
    """

    def __init__(self, zone: Zone, inputs: int = 1, slope: float = 0.0) -> None:
        self.zone, self.slope = zone, check_amount(slope, "slope")
        self.n_features, self.smoothness = check_count(inputs, "inputs"), zone.smoothness
        self.classifies = not slope or inputs == 1

    def stream(self, rng: np.random.Generator, learner: Past) -> Iterator[Round]:
        def versions(x: Floats) -> tuple[list[Floats], list[Floats]]:
            X = np.column_stack([x, rng.uniform(-1, 1, (len(x), self.n_features - 1))])
            trend = self.slope * X[:, 1:].sum(axis=1, keepdims=True)
            return [X, trend - 1], [X, trend + 1]

        return self.zone.rounds(rng, learner, versions)
