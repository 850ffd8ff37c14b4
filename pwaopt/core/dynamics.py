"""The arrays of a system, from a fitted function of its state and input."""

import numpy as np

from pwaopt.core.errors import InputError
from pwaopt.core.function import PWAFunction, at_zero
from pwaopt.numerics.arrays import Floats, Ints


def dense(
    maps: Floats, columns: tuple[int, ...], origin: Floats, size: int, centre: Floats | None = None
) -> Floats:
    """Maps of (x[columns] − origin, 1) as maps of (x − centre, 1), for x of this size."""
    whole = np.zeros((*maps.shape[:-1], size + 1))
    shift = origin if centre is None else origin - centre[list(columns)]
    whole[..., [*columns, -1]] = at_zero(maps, shift)
    return whole


def pieces_and_guards(function: PWAFunction) -> tuple[Floats, Floats, Ints]:
    """Both as maps of (x, 1), and the function's mode for each. A mode may take several guards."""
    partition, size = function.partition, function.n_features
    if partition.degree != 1:
        raise InputError("a PWASystem has flat boundaries: fit the model with degree=1")
    guards, modes = partition.weights, np.arange(function.n_modes)
    if not partition.has_guards:
        from pwaopt.core.guards import guards_of_cells

        def mode_at(point: Floats) -> int:
            row = np.zeros((1, size))
            row[0, list(partition.columns)] = point + partition.origin
            return int(partition.modes(row)[0])

        guards, modes = guards_of_cells(-partition.weights, mode_at, partition.weights[:0])
    pieces = dense(function.pieces[modes], function.regress_on, function.origin, size)
    return pieces, dense(guards, partition.columns, partition.origin, size), modes
