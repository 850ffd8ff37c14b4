"""Small pieces of linear algebra and a heap, for use inside kernels."""

import numpy as np

from pwaopt.numerics.arrays import Floats, Ints
from pwaopt.numerics.compilation import inner


@inner
def copy(source: Floats, target: Floats) -> None:
    """`target[:] = source` for contiguous arrays; that form takes seconds to compile."""
    source_entries, target_entries = source.flat, target.flat
    for i in range(source.size):
        target_entries[i] = source_entries[i]


@inner
def add_outer(gram: Floats, rows: Floats, i: int, weight: float) -> None:
    """Add weight · rows[i] rows[i]ᵀ to the upper triangle of `gram`."""
    for a in range(rows.shape[1]):
        scaled = weight * rows[i, a]
        for b in range(a, rows.shape[1]):
            gram[a, b] += scaled * rows[i, b]


@inner
def eliminate(matrix: Floats, pivots: int, ridge: float) -> float:
    """Gaussian elimination on the upper triangle of a symmetric matrix, in place.

    Returns the trace of what is left: for a Gram matrix, the residual sum of squares. The ridge
    makes this fit for heuristics only, never for a bound.
    """
    size = len(matrix)
    for a in range(pivots):
        matrix[a, a] = max(matrix[a, a], 0.0) + ridge
        for b in range(a + 1, size):
            factor = matrix[a, b] / matrix[a, a]
            for c in range(b, size):
                matrix[b, c] -= factor * matrix[a, c]
    left = 0.0
    for a in range(pivots, size):
        left += matrix[a, a]
    return max(left, 0.0)


@inner
def back_substitute(matrix: Floats, solutions: Floats) -> None:
    """After `eliminate`, solve for each column beyond the pivots."""
    count, pivots = solutions.shape
    for column in range(count):
        for a in range(pivots - 1, -1, -1):
            value = matrix[a, pivots + column]
            for b in range(a + 1, pivots):
                value -= matrix[a, b] * solutions[column, b]
            solutions[column, a] = value / matrix[a, a]


@inner
def heapify(keys: Floats, items: Ints, size: int) -> None:
    for place in range(size // 2 - 1, -1, -1):
        _sink(keys, items, size, place)


@inner
def pop(keys: Floats, items: Ints, size: int) -> int:
    """Remove the item with the least key from a heap of `size` items."""
    item: int = items[0]
    keys[0], items[0] = keys[size - 1], items[size - 1]
    _sink(keys, items, size - 1, np.int64(0))
    return item


@inner
def _sink(keys: Floats, items: Ints, size: int, place: int | np.int64) -> None:
    key, item = keys[place], items[place]
    while 2 * place + 1 < size:
        child = 2 * place + 1
        if child + 1 < size and keys[child + 1] < keys[child]:
            child += 1
        if keys[child] >= key:
            break
        keys[place], items[place] = keys[child], items[child]
        place = child
    keys[place], items[place] = key, item
