"""Terms that follow-the-perturbed-leader adds to a regression objective."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pwaopt.core.arrays import as_floats, as_table
from pwaopt.core.errors import InputError
from pwaopt.core.function import PWAFunction
from pwaopt.numerics.arrays import Floats


@dataclass(eq=False, init=False)
class Linear:
    """⟨pieces, θ.coefficients⟩ + ⟨boundaries, θ.partition.weights⟩.

    The exponential perturbation is `Linear(-η ξ, -η ξ')`, in `problem.parameter_shapes`.
    """

    pieces: Floats
    boundaries: Floats

    def __init__(self, pieces: Any, boundaries: Any) -> None:
        self.pieces = as_floats(pieces, "the perturbation's pieces")
        self.boundaries = as_floats(boundaries, "the perturbation's boundaries")

    def __call__(self, function: PWAFunction) -> float:
        on_pieces = (self.pieces * function.coefficients).sum()
        return float(on_pieces + (self.boundaries * function.partition.weights).sum())


@dataclass(eq=False, init=False)
class Anchors:
    """Σ weights[i] · f(points[i]). Standard normal weights give a Gaussian process."""

    points: Floats
    weights: Floats

    def __init__(self, points: Any, weights: Any) -> None:
        self.points = as_table(points, "the anchor points")
        self.weights = as_table(weights, "the anchor weights")
        if len(self.points) != len(self.weights):
            raise InputError(f"{len(self.points)} anchors have {len(self.weights)} weights")

    def __call__(self, function: PWAFunction) -> float:
        values = function.values(self.points, function.partition.modes(self.points))
        return float(np.sum(self.weights * values))
