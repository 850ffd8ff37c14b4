"""Streams labelled by a fixed PWA function, with inputs that are random or aimed."""

from collections.abc import Iterator

import numpy as np

from pwaopt.core.arrays import check_amount, check_count
from pwaopt.core.function import PWAFunction
from pwaopt.core.planted import planted
from pwaopt.environments.base import BLOCK, Environment
from pwaopt.environments.noise import Noise
from pwaopt.numerics.arrays import Floats
from pwaopt.online.history import Round
from pwaopt.online.past import Past


class Labelled(Environment):
    """x is uniform on the cube of half-width `spread` about `centre`, plus `smoothing`.

    y is truth(x) + `noise` + a corruption of size `corruption`. The corruption does not average
    out: it is the sign of a fast wave in x.
    """

    truth: PWAFunction

    def __init__(
        self,
        truth: PWAFunction,
        noise: Noise,
        smoothing: Noise | None = None,
        corruption: float = 0.0,
        spread: float = 1.0,
        centre: float = 0.0,
    ) -> None:
        self.truth, self.noise, self.smoothing = truth, noise, smoothing or Noise(0.0)
        self.corruption = check_amount(corruption, "corruption")
        self.cube, self.centre = Noise(spread, "uniform"), centre
        self.n_features, self.n_outputs = truth.n_features, truth.pieces.shape[1]
        self.smoothness = max(
            part.smoothness(self.n_features) for part in (self.cube, self.smoothing)
        )
        self.radius = abs(centre) + spread + self.smoothing.reach

    def stream(self, rng: np.random.Generator, learner: Past) -> Iterator[Round]:
        while True:
            shape = (BLOCK, self.n_features)
            X = self.centre + self.cube(rng, shape) + self.smoothing(rng, shape)
            yield from zip(X, self.labels(X, rng), strict=True)

    def labels(self, X: Floats, rng: np.random.Generator) -> Floats:
        values = self.truth.values(X, self.truth.partition.modes(X))
        wave = np.sign(np.sin(7 * X.sum(axis=1, keepdims=True))) / np.sqrt(self.n_outputs)
        return np.asarray(values + self.noise(rng, values.shape) + self.corruption * wave)


class BoundaryAdversary(Labelled):
    """Puts each x on a boundary of the learner's present model, then adds `smoothing`."""

    def __init__(
        self, truth: PWAFunction, noise: Noise, smoothing: Noise, corruption: float = 0.0
    ) -> None:
        super().__init__(truth, noise, smoothing, corruption)
        self.smoothness = smoothing.smoothness(self.n_features)

    def stream(self, rng: np.random.Generator, learner: Past) -> Iterator[Round]:
        while True:
            points = self.cube(rng, (16, self.n_features))
            aim = on_boundary(learner.model, points) if learner.rounds else points[0]
            x = aim + self.smoothing(rng, aim.shape)
            yield x, self.labels(x[None], rng)[0]


def on_boundary(model: PWAFunction, points: Floats) -> Floats:
    """Where the mode changes between the first point and one of another mode, if there is any."""
    grid = np.linspace(0, 1, 256)[:, None]
    for _ in range(4):
        modes = model.partition.modes(points)
        if not (other := int((modes != modes[0]).argmax())):
            break
        points = points[other - 1] + grid * (points[other] - points[other - 1])
    return np.asarray(points[0])


def planted_truth(inputs: int, modes: int, seed: int) -> PWAFunction:
    """Voronoi regions in the unit cube, with standard normal pieces."""
    return planted(2000, inputs, modes, check_count(seed, "model_seed", least=0)).model
