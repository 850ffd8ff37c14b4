"""How far the training rows lie from a partition's boundaries."""

from dataclasses import replace

import numpy as np

from pwaopt.core.function import PWAFunction
from pwaopt.core.partition import Partition, lift, matches
from pwaopt.numerics.arrays import Bools, Floats, Ints

# A boundary moves off a row by about this share of the rows' extent.
STEP = 1e-10
# A row is on a boundary if it lies within this share of a step.
TIE = 1e-2


def extents(faces: Floats, partition: Partition, widths: Floats) -> Floats:
    """About how much each face's value varies over inputs of these widths."""
    sizes = np.where(widths > 0, widths, 1.0)[None, list(partition.columns)]
    return np.asarray(np.abs(faces[..., :-1]) @ lift(sizes, partition.degree)[0])


def margin(partition: Partition, rows: Floats) -> float:
    """The least value of any boundary on any row, as a share of that boundary's extent."""
    widths, least = np.ptp(rows, axis=0), 1.0
    terms = lift(rows[:, partition.columns] - partition.origin, partition.degree)
    faces = list(weights := partition.weights)
    if partition.kind == "argmax":
        faces = [weights[k] - weights[m] for k, m in matches(len(weights))]
    for face in faces:
        if extent := float(extents(face, partition, widths)):
            least = min(least, float(np.abs(terms @ face[:-1] + face[-1]).min()) / extent)
    return least


def untied(function: PWAFunction, rows: Floats) -> PWAFunction:
    """The function with its boundaries moved just off the rows that they pass through.

    A continuous fit often has a knot at a row. Rounding would choose that row's mode, and would
    choose differently in `modes`, in a polyhedron and in a printed inequality.
    """
    partition = function.partition
    if partition.kind == "tree":  # its comparisons involve no rounding
        return function
    scores, weights = partition.scores(rows), partition.weights.copy()
    labels = partition.modes(rows)
    # On a column with a large offset, a step must also outlast the rounding of that offset.
    widths = np.ptp(rows, axis=0) + 1e-4 * np.abs(rows[0])
    if partition.kind == "argmax":
        sizes = extents(weights[:, None] - weights, partition, widths)
        step = STEP * sizes.max()
        if not (_tied(scores, TIE * step + 1e-14 * abs(scores).max()) & (sizes[labels] > 0)).any():
            return function
        # Only differences count, and a large common part would round the step away.
        weights -= weights[0].copy()
        scores = replace(partition, weights=weights).scores(rows)
        weights[:, -1] += step * _ranks(labels, _tied(scores, TIE * step))
    else:
        steps = STEP * extents(weights, partition, widths)
        tied = np.abs(scores) < TIE * steps
        if not tied.any():
            return function
        votes = np.where(scores >= 0, 1, -1).sum(axis=0, where=tied)
        weights[:, -1] += np.where(votes >= 0, steps, -steps) * tied.any(axis=0)
    moved = replace(partition, weights=weights)
    before, after = (function.values(rows, modes) for modes in (labels, moved.modes(rows)))
    is_same = np.allclose(after, before, rtol=1e-13, atol=1e-6 * np.ptp(before, axis=0))
    return replace(function, partition=moved) if is_same else function


def _tied(scores: Floats, tolerance: float) -> Bools:
    return np.asarray(scores.max(axis=1, keepdims=True) - scores <= tolerance)


def _ranks(labels: Ints, tied: Bools) -> Floats:
    """A different number for each mode, higher for the one that holds most of their tied rows."""
    count = tied.shape[1]
    held = np.array([tied[labels == mode].sum(axis=0) for mode in range(count)])
    ranks = np.zeros(count)
    for _ in range(count):
        ranks = np.where(held > held.T, ranks + 1, 0).max(axis=1)
    return np.asarray(ranks - np.arange(count) / count)
