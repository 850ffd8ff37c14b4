"""Noise, and the directional smoothness that it gives.

σ_dir is one over the largest density of any projection on a unit vector.
"""

import math
from dataclasses import dataclass

import numpy as np

from pwaopt.core.arrays import check_amount, check_choice
from pwaopt.numerics.arrays import Floats

KINDS = ("gaussian", "ball", "uniform")


@dataclass(frozen=True)
class Noise:
    """Random vectors of mean zero.

    Parameters
    ----------
    size : float
        A Gaussian's deviation, a ball's radius, or a cube's half-width.
    kind : {"gaussian", "ball", "uniform"}, default "gaussian"
        The distribution: normal, uniform in a ball, or uniform in a cube.

    Examples
    --------
    >>> Noise(0.1, "ball")(np.random.default_rng(0), (5, 2)).shape
    (5, 2)
    """

    size: float
    kind: str = "gaussian"

    def __post_init__(self) -> None:
        check_amount(self.size, "the size of the noise")
        check_choice(self.kind, "noise", KINDS)

    def __call__(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
        """Independent vectors along the last axis."""
        if self.kind == "uniform":
            return self.size * rng.uniform(-1, 1, shape)
        normal = rng.standard_normal(shape)
        if self.kind == "ball" and shape[-1]:
            radii = rng.random((*shape[:-1], 1)) ** (1 / shape[-1])
            normal *= radii / np.linalg.norm(normal, axis=-1, keepdims=True)
        return self.size * normal

    def smoothness(self, dimension: int) -> float:
        """The directional smoothness σ_dir.

        Parameters
        ----------
        dimension : int
            The length of a vector.

        Returns
        -------
        float
            One over the largest density of a projection on a unit vector.

        Examples
        --------
        >>> Noise(0.5, "uniform").smoothness(1)
        1.0
        """
        if self.kind == "gaussian":
            return math.sqrt(2 * math.pi) * self.size
        if self.kind == "uniform":
            # The largest slice through a cube is √2 times a face.
            return self.size * (2 if dimension == 1 else math.sqrt(2))
        ratio = math.lgamma((dimension + 1) / 2) - math.lgamma(dimension / 2 + 1)
        return self.size * math.sqrt(math.pi) * math.exp(ratio)

    @property
    def reach(self) -> float:
        """A bound on a coordinate; for a Gaussian, four deviations."""
        return self.size * (4 if self.kind == "gaussian" else 1)


def joined_smoothness(first: float, second: float) -> float:
    """Of two vectors side by side, each smooth given the other (Lemma C.4)."""
    return min(first, second) / math.sqrt(2)


def feedback_smoothness(state: float, exploration: float, gain: Floats) -> float:
    """Of (x, K x + v), from that of x and of the exploration noise v (Lemma C.5)."""
    return min(state, exploration) / math.hypot(1 + np.linalg.norm(gain, 2), 1)
