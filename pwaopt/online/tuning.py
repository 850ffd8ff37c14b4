"""The tunings that the theorems of Block, Rakhlin and Simchowitz give, without log factors."""

import math
from dataclasses import dataclass, fields
from typing import NamedTuple

from pwaopt.core.arrays import check_amount, check_count


@dataclass(frozen=True)
class Constants:
    """What the theorems know in advance. The rest comes from the problem.

    Parameters
    ----------
    rounds : int
        The horizon T.
    smoothness : float
        The smoothness σ of the inputs.
    radius : float, default 1
        The largest absolute value B of an input.
    lipschitz : float, default 1
        The Lipschitz constant L of the loss.
    loss_range : float, default 1
        The theorems' loss lies in [0, 1], and η is multiplied by this.

    Examples
    --------
    >>> Constants(rounds=1000, smoothness=0.5).radius
    1.0
    """

    rounds: int
    smoothness: float
    radius: float = 1.0
    lipschitz: float = 1.0
    loss_range: float = 1.0

    def __post_init__(self) -> None:
        check_count(self.rounds, "rounds")
        for field in fields(self)[1:]:
            check_amount(getattr(self, field.name), field.name, positive=True)


class Tuning(NamedTuple):
    eta: float
    epoch: int
    anchors: int | None = None


def lazy(eta: float, given: Constants) -> Tuning:
    """η for a loss in [0, 1], with the epoch length n = √η that every theorem pairs with it."""
    return Tuning(eta * given.loss_range, max(1, round(math.sqrt(eta))))


def argmax(given: Constants, modes: int, inputs: int, diameter: float, margin: float) -> Tuning:
    """Corollary F.1: η = (T K d D B / (γ σ))^(2/3)."""
    size = modes * inputs * diameter * max(given.radius, 1) / (margin * given.smoothness)
    return lazy((given.rounds * size) ** (2 / 3), given)


def tournament(
    given: Constants, modes: int, inputs: int, diameter: float, degree: int = 1
) -> Tuning:
    """Corollary 4.1 and Theorem 3: η = (T K² r² d^r D B / σ)^((4r − 2)/(4r − 1))."""
    size = (modes * degree) ** 2 * inputs**degree * diameter * max(given.radius, 1)
    power = (4 * degree - 2) / (4 * degree - 1)
    return lazy((given.rounds * size / given.smoothness) ** power, given)


def gaussian_process(given: Constants) -> Tuning:
    """Appendix D: √T anchors, n = T^(1/5) σ^(2/5) / L^(3/5), η = √(T L³ n³ / √T) / σ."""
    length = (given.rounds * given.smoothness**2 / given.lipschitz**3) ** 0.2
    epoch, anchors = max(1, round(length)), math.ceil(math.sqrt(given.rounds))
    eta = math.sqrt(math.sqrt(given.rounds) * (given.lipschitz * epoch) ** 3) / given.smoothness
    return Tuning(eta * given.loss_range, epoch, anchors)
