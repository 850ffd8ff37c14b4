"""A polyhedron as users state it."""

from typing import Any

import numpy as np

from pwaopt.core.arrays import as_floats
from pwaopt.core.errors import InputError
from pwaopt.numerics.arrays import Floats


def polytope(pair: Any, name: str, size: int) -> Floats:
    """Rows r with r·(x, 1) ≤ 0, from (F, g) with F x ≤ g."""
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise InputError(f"{name} must be a pair (F, g), meaning F x ≤ g")
    F, g = np.atleast_2d(as_floats(pair[0], name)), np.atleast_1d(as_floats(pair[1], name))
    F = F if F.size else np.zeros((0, size))
    if g.ndim != 1 or F.shape != (len(g), size):
        raise InputError(
            f"{name} needs F of shape (rows, {size}) and g of (rows,), not {F.shape} and {g.shape}"
        )
    return np.column_stack([F, -g])
