"""Small array operations and a binary heap, for use inside kernels."""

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
def heapify(keys: Floats, items: Ints, size: int) -> None:
    """Arrange the first `size` keys, and their items, as a heap with the least key first."""
    for place in range(size // 2 - 1, -1, -1):
        _sink(keys, items, size, place)


@inner
def pop(keys: Floats, items: Ints, size: int) -> int:
    """Remove the item with the least key from a heap of `size` items."""
    item: int = items[0]
    keys[0], items[0] = keys[size - 1], items[size - 1]
    _sink(keys, items, size - 1, 0)
    return item


@inner
def _sink(keys: Floats, items: Ints, size: int, place: int) -> None:
    """Move the entry at `place` down the heap until no child has a smaller key."""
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
