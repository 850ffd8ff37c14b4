"""Turn the weights, bounds and signals of a planning problem into arrays of one shape each."""

from typing import Any

import numpy as np

from pwaopt.core.arrays import as_floats
from pwaopt.core.errors import InputError
from pwaopt.numerics.arrays import Floats


def spread(array: Floats, name: str, shape: tuple[int, ...]) -> Floats:
    """`array`, repeated along the leading axes of `shape` that it lacks."""
    if array.ndim == 1 and shape[-1] == 1 and len(shape) > 1:
        array = array[:, None]
    try:
        return np.broadcast_to(array, shape)
    except ValueError:
        raise InputError(f"{name} has shape {array.shape}, which does not fit {shape}") from None


def signal(values: Any, name: str, shape: tuple[int, ...]) -> Floats:
    """A reference or a noise: zero if not given."""
    return spread(as_floats(0.0 if values is None else values, name), name, shape)


def interval(bounds: Any, name: str, shape: tuple[int, ...]) -> tuple[Floats, Floats]:
    """(low, high), where None stands for no bound."""
    try:
        low, high = (
            np.where(np.equal(np.array(side, dtype=object), np.array(None)), end, side).astype(
                float
            )
            for side, end in zip(bounds, (-np.inf, np.inf), strict=True)
        )
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a pair (low, high) of numbers or arrays") from None
    low, high = spread(low, name, shape), spread(high, name, shape)
    if not ((low <= high) & (low < np.inf) & (high > -np.inf)).all():
        raise InputError(f"{name} must have low ≤ high in every coordinate, and no NaN")
    return low, high


def cost_rows(weights: Any, name: str, norm: str, shape: tuple[int, int, int]) -> Floats:
    """Matrices C, by scenario and step, for which the cost of v is |Cv|₁ or |Cv|₂².

    Weights with an odd number of axes, or none, are diagonals; the others are matrices.
    """
    array, size = as_floats(weights, name), shape[-1]
    if array.ndim in (0, 1, 3):
        if (array < 0).any():
            raise InputError(f"{name} must not be negative")
        spread(array, name, shape if array.ndim == 3 else (size,))
        rows = (array if norm == "l1" else np.sqrt(array))[..., None] * np.eye(size)
    elif norm == "l1" or array.shape[-2:] != (size, size):
        raise InputError(
            f"{name} has shape {array.shape}: give a number, {size} weights, a square matrix if "
            "the norm is squared, or one of the last two with the axes (scenarios, steps) in front"
        )
    else:
        rows = _square_root((array + array.swapaxes(-1, -2)) / 2, name)
    return spread(rows, name, (*shape, size))


def _square_root(matrix: Floats, name: str) -> Floats:
    # A unit diagonal keeps coordinates of very different scales accurate.
    units = np.sqrt(np.abs(np.diagonal(matrix, axis1=-2, axis2=-1)))
    units = np.where(units > 0, units, 1.0)[..., None, :]
    values, vectors = np.linalg.eigh(matrix / units / units.swapaxes(-1, -2))
    if (values < -1e-9).any():
        raise InputError(f"{name} must be positive semidefinite")
    root: Floats = np.sqrt(values.clip(0))[..., None] * vectors.swapaxes(-1, -2) * units
    return root


def polytope(pair: Any, name: str, size: int) -> Floats:
    """Rows r with r·(x, 1) ≤ 0, from (F, g) with F x ≤ g."""
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise InputError(f"{name} must be a pair (F, g), meaning F x ≤ g")
    F, g = np.atleast_2d(as_floats(pair[0], name)), np.atleast_1d(as_floats(pair[1], name))
    if g.ndim != 1 or F.shape != (len(g), size):
        raise InputError(
            f"{name} needs F of shape (rows, {size}) and g of (rows,), not {F.shape} and {g.shape}"
        )
    return np.column_stack([F, -g])
