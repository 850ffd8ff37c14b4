"""How the size of the noise changes from row to row."""

import math
from typing import NamedTuple

import numpy as np

from pwaopt.numerics.arrays import Floats, Ints

_FEWEST_ROWS, _ROWS_PER_TERM, _MOST_TERMS, _SAMPLE = 30, 25, 8, 20_000


class NoiseScale(NamedTuple):
    """The noise's standard deviation is exp(level + terms · coefficients).

    The terms are an indicator for each mode, and then u and |u| for each input and for the fitted
    value. Here u is the value less its `centre`, held within [`low`, `high`].
    """

    level: float
    coefficients: Floats
    centre: Floats
    low: Floats
    high: Floats

    @property
    def varies(self) -> bool:
        return bool(self.coefficients.any())

    def at(self, rows: Floats, modes: Ints, fitted: Floats) -> Floats:
        if not self.varies:
            return np.full(len(rows), math.exp(self.level))
        return np.exp(self.level + self.terms(rows, modes, fitted) @ self.coefficients)

    def terms(self, rows: Floats, modes: Ints, fitted: Floats) -> Floats:
        values = (np.column_stack([rows, fitted]) - self.centre).clip(self.low, self.high)
        indicators = modes[:, None] == np.arange(len(self.coefficients) - 2 * len(self.centre))
        return np.hstack([indicators, values, abs(values)])


def noise_scale(
    rows: Floats, modes: Ints, fitted: Floats, residuals: Floats, n_modes: int, memory: float
) -> NoiseScale:
    """Fit the residuals' sizes, adding one term at a time while a score test calls for it.

    Dependence multiplies the variance of those scores by `memory`. If that is infinite, no term is
    added.
    """
    step, sizes = 1 + len(rows) // _SAMPLE, abs(residuals)
    values = np.column_stack([rows[::step], fitted[::step]])
    low, centre, high = np.quantile(values, [0.005, 0.5, 0.995], axis=0)
    coefficients = np.zeros(n_modes + 2 * len(centre))
    scale = NoiseScale(0.0, coefficients, centre, low - centre, high - centre)
    if memory < math.inf and len(rows) >= _FEWEST_ROWS and sizes[::step].any():
        terms = scale.terms(rows[::step], modes[::step], fitted[::step])
        coefficients[:] = _selected(terms, sizes[::step] / sizes[::step].mean(), memory)
    mean_square = np.square(sizes / scale.at(rows, modes, fitted)).mean()
    return scale._replace(level=math.log(max(mean_square, 1e-300)) / 2)


def _selected(terms: Floats, sizes: Floats, memory: float) -> Floats:
    """The coefficients of a gamma regression with a log link, most of them 0."""
    count, spread = len(sizes), terms.std(axis=0)
    spread[spread == 0] = np.inf
    terms = (terms - terms.mean(axis=0)) / spread
    # Chance alone reaches this with some term about one time in five.
    enough = 2 * memory * math.log(np.isfinite(spread).sum() + 1)
    chosen: list[int] = []
    coefficients, ratios, left = np.zeros(len(spread)), sizes, terms.copy()
    for _ in range(min(_MOST_TERMS, count // _ROWS_PER_TERM)):
        lengths = np.square(left).sum(axis=0)
        scores = np.square((ratios - 1) @ left) / np.where(lengths > 1e-6 * count, lengths, np.inf)
        if scores.max() <= enough * ratios.var():
            break
        chosen.append(best := int(scores.argmax()))
        left -= np.outer(left[:, best], left[:, best] @ left / lengths[best])
        solver = np.linalg.pinv(terms[:, chosen])
        for _ in range(8):
            coefficients[chosen] += (solver @ (ratios - 1)).clip(-0.3, 0.3)
            ratios = sizes * np.exp(-terms @ coefficients)
            ratios /= ratios.mean()
    return np.asarray(coefficients / spread)
