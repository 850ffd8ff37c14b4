"""Whether residuals depend on those of the row before, as in a time series."""

import math

import numpy as np

from pwaopt.numerics.arrays import Floats


def serial_correlation(residuals: Floats) -> float:
    total = np.square(residuals).sum()
    return float((residuals[1:] * residuals[:-1]).sum() / total) if total else 0.0


def is_dependent(residuals: Floats) -> bool:
    """Whether the correlation is positive by more than chance explains."""
    return serial_correlation(residuals) > 2 / math.sqrt(len(residuals))


def memory(residuals: Floats) -> float:
    """The lags that a Bartlett kernel should span (Andrews 1991); 0 for independent rows."""
    if not is_dependent(residuals):
        return 0.0
    carry = min(serial_correlation(residuals), 0.97)
    span = 1.1447 * (len(residuals) * (2 * carry / (1 - carry**2)) ** 2) ** (1 / 3)
    return float(min(span, len(residuals) / 4))
