"""Missing inputs: what stands in for them, and how much such a row counts."""

import math
from dataclasses import dataclass, field

import numpy as np

from pwaopt.numerics.arrays import Floats, Ints

RIDGE = 1e-3  # on the correlations, since indicators and lags can be collinear
LEAST_TRUST = 1e-6
LOSS_MEMORY = 100  # rows


@dataclass(eq=False)
class Imputer:
    """Fills a gap with its linear prediction from the row's other inputs.

    `loss` is the recent mean loss on the `count` rows with gaps. `unseen` lists the inputs that
    have had no value yet.
    """

    mean: Floats
    covariance: Floats
    unseen: Ints = field(default_factory=lambda: np.arange(0))
    loss: float = 0.0
    count: int = 0

    @staticmethod
    def empty(features: int) -> "Imputer":
        return Imputer(np.zeros(features), np.zeros((features, features)), np.arange(features))

    def fit(self, X: Floats) -> None:
        known = ~np.isnan(X)
        counts = known.sum(axis=0)
        self.unseen = np.flatnonzero(counts == 0)
        # Measured from one of its values, the mean of a constant column is exact.
        first = np.nan_to_num(X[known.argmax(axis=0), np.arange(X.shape[1])])
        self.mean = first + np.nansum(X - first, axis=0) / np.maximum(counts, 1)
        scaled = np.where(known, X - self.mean, 0.0) / np.sqrt(np.maximum(counts, 1))
        self.covariance = scaled.T @ scaled

    def fill(self, X: Floats) -> None:
        """Replace each NaN of a table in place: x₁ = μ₁ + Σ₁₂ Σ₂₂⁻¹ (x₂ − μ₂)."""
        gaps = np.isnan(X)
        patterns: dict[bytes, list[int]] = {}
        for row in np.flatnonzero(gaps.any(axis=1)).tolist():
            patterns.setdefault(gaps[row].tobytes(), []).append(row)
        spread = np.sqrt(self.covariance.diagonal())
        for rows in patterns.values():
            absent, given = gaps[rows[0]], ~gaps[rows[0]] & (spread > 0)
            cross = self.covariance[given] / spread[given, None]
            correlation = cross[:, given] / spread[given] + RIDGE * np.eye(len(cross))
            slopes = np.linalg.solve(correlation, cross[:, absent]) / spread[given, None]
            block = X[rows]
            block[:, absent] = self.mean[absent] + (block[:, given] - self.mean[given]) @ slopes
            X[rows] = block

    def trust(self, usual_loss: float) -> float:
        """The weight of a row with gaps: it counts less by as much as it is predicted worse."""
        return max(usual_loss / self.loss, LEAST_TRUST) if self.loss > usual_loss else 1.0

    def record(self, loss: float) -> None:
        self.count += 1
        self.loss += (loss - self.loss) / min(self.count, LOSS_MEMORY)


def has_gaps(x: Floats) -> bool:
    return math.isnan(sum(x.tolist()))
