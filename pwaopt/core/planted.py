"""Synthetic regression data with a known piecewise-affine model behind it."""

from typing import NamedTuple

import numpy as np

from pwaopt.core.arrays import check_amount, check_count
from pwaopt.core.errors import InputError
from pwaopt.core.function import PWAFunction
from pwaopt.core.partition import Partition
from pwaopt.numerics.arrays import Floats

SMALLEST_SHARE = 0.05
TEST_ROWS = 20_000
_ATTEMPTS = 10_000


class Planted(NamedTuple):
    """Training rows, test rows, and the model whose noisy values they hold."""

    x: Floats
    y: Floats
    x_test: Floats
    y_test: Floats
    model: PWAFunction

    def truth(self, points: Floats) -> Floats:
        """The model's values at `points`, without noise."""
        return self.model.predict(points)

    @property
    def loss(self) -> float:
        """The planted model's squared loss on the training rows."""
        return float(((self.y - self.truth(self.x)) ** 2).sum())


def planted(n: int, d: int, modes: int, seed: int, noise: float = 0.1) -> Planted:
    """Draw inputs uniform on [-1, 1]^d, Voronoi regions, and standard normal coefficients.

    Parameters
    ----------
    n, d, modes : int
        The numbers of training rows, inputs and modes. Each mode gets at least 5% of the rows.
    seed : int
        The same arguments always give the same data.
    noise : float, default 0.1
        The standard deviation of the normal noise in the targets.

    Returns
    -------
    Planted
        The training rows `x` and `y`, 20,000 test rows `x_test` and `y_test`, and the `model`.

    Examples
    --------
    >>> data = planted(100, 2, 3, seed=0)
    >>> data.x.shape, data.model.n_modes
    ((100, 2), 3)
    """
    for name, value in (("rows", n), ("inputs", d), ("modes", modes)):
        check_count(value, name)
    check_amount(noise, "noise")
    rng = np.random.default_rng([check_count(seed, "seed", least=0), n, d, modes])
    x = rng.uniform(-1, 1, (n, d))
    partition = _voronoi(x, modes, rng)
    pieces = np.column_stack([rng.normal(size=(modes, d)), rng.normal(size=modes)])
    model = PWAFunction(partition, pieces[:, None], partition.columns, partition.origin, d)

    def observe(points: Floats) -> Floats:
        return model.predict(points) + noise * rng.normal(size=len(points))

    y = observe(x)
    x_test = rng.uniform(-1, 1, (TEST_ROWS, d))
    return Planted(x, y, x_test, observe(x_test), model)


def _voronoi(x: Floats, modes: int, rng: np.random.Generator) -> Partition:
    n, d = x.shape
    for _ in range(_ATTEMPTS if modes <= min(n, 1 / SMALLEST_SHARE) else 0):
        sites = rng.uniform(-1, 1, (modes, d))
        weights = np.column_stack([sites, -(sites**2).sum(axis=1) / 2])
        partition = Partition(weights, tuple(range(d)), np.zeros(d))
        if np.bincount(partition.modes(x), minlength=modes).min() >= SMALLEST_SHARE * n:
            return partition
    raise InputError(f"found no {modes} regions with {SMALLEST_SHARE:.0%} of the rows each")
