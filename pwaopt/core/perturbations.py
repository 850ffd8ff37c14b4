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

    Parameters
    ----------
    pieces : array-like of shape (modes, outputs, regressors + 1)
        The price of each coefficient.
    boundaries : array-like of shape (scores, terms + 1)
        The price of each boundary weight. Each boundary vector then has max-norm 1.

    Examples
    --------
    >>> from pwaopt import ERMProblem
    >>> shapes = ERMProblem([0, 1], [0, 1]).parameter_shapes
    >>> term = Linear(*(-np.ones(shape) for shape in shapes))
    >>> ERMProblem([0, 1], [0, 1], coef_bound=1, perturbation=term).perturbation_range
    16.0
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
    """Σ weights[i] · f(points[i]). Standard normal weights give a Gaussian process.

    Parameters
    ----------
    points : array-like of shape (anchors, columns)
        Where the function is evaluated.
    weights : array-like of shape (anchors,) or (anchors, outputs)
        The weight of each value.

    Examples
    --------
    >>> from pwaopt.core.planted import planted
    >>> function = planted(50, 1, 2, seed=0).model
    >>> Anchors([0.5], [2.0])(function) == 2 * function.predict([0.5]).item()
    True
    """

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
