"""A partition's regions, spelt out: as intervals of one column, or as inequalities."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pwaopt.core.errors import InputError
from pwaopt.core.function import PWAFunction, at_zero
from pwaopt.core.partition import Partition, lift, matches, most_wins, outcome_wins
from pwaopt.core.polyhedra import Polyhedron
from pwaopt.core.tree import TreePartition
from pwaopt.numerics.arrays import Bools, Floats

TOLERANCE = 1e-9
# A linear program cannot tell a sliver this thin from nothing.
SLIVER = 1e-6


class Cut(NamedTuple):
    """A threshold between two modes. `closed` says that the value itself is `below`'s."""

    value: float
    below: int
    above: int
    closed: bool


class Cell(NamedTuple):
    """Points of `mode`: `faces @ (monomials of (x - origin), 1)` is ≥ 0, or > 0 if `strict`."""

    mode: int
    faces: Floats
    strict: Bools


def has_thresholds(partition: Partition) -> bool:
    return len(partition.columns) == 1 and partition.degree == 1


def cuts(partition: Partition) -> list[Cut]:
    """The thresholds, in order, of a partition on one column."""
    lines = partition.weights
    if partition.kind == "argmax":
        lines = np.array([lines[k] - lines[m] for k, m in matches(len(lines))]).reshape(-1, 2)
    lines = lines[lines[:, 0] != 0]
    crossings = np.unique(partition.origin - lines[:, 1] / lines[:, 0])
    if not len(crossings):
        return []

    def modes_at(values: Floats) -> list[int]:
        rows = np.broadcast_to(values[:, None], (len(values), partition.columns[0] + 1))
        return [int(mode) for mode in partition.modes(rows)]

    reach = 1 + np.ptp(crossings) + np.abs(crossings).max()
    ends = np.r_[crossings[0] - reach, crossings, crossings[-1] + reach]
    sides = pairwise(modes_at((ends[:-1] + ends[1:]) / 2))
    return [
        Cut(float(value), below, above, at == below)
        for value, (below, above), at in zip(crossings, sides, modes_at(crossings), strict=True)
        if below != above
    ]


def snapped(cut: Cut, ends: Mapping[int, Floats]) -> Cut:
    """A cut within rounding of a mode's first or last row, put exactly there."""
    values = np.array(list(ends.values()))
    reach = 1e-8 * np.ptp(values) + 1e-11 * abs(cut.value)
    last = ends[cut.below][1] if cut.below in ends else -np.inf
    first = ends[cut.above][0] if cut.above in ends else np.inf
    value, closed = (last, True) if cut.value - last <= first - cut.value else (first, False)
    # Rows that are close together, or beside a far one, still have a threshold between them.
    is_at_row = abs(value - cut.value) <= min(reach, abs(first - last) / 100)
    return cut._replace(value=float(value), closed=closed) if is_at_row else cut


def intervals(function: PWAFunction, cuts: list[Cut]) -> list[Polyhedron]:
    """The regions between the thresholds of one column, in the order of their modes."""
    axis = np.eye(function.n_features)[function.partition.columns[0]]
    regions = []
    for place, mode in enumerate([cuts[0].below, *(cut.above for cut in cuts)]):
        faces = [(-axis, -cut.value, cut.closed) for cut in cuts[:place][-1:]]
        faces += [(axis, cut.value, not cut.closed) for cut in cuts[place:][:1]]
        regions.append(Polyhedron(mode, *map(np.array, zip(*faces, strict=True))))
    return sorted(regions, key=lambda region: region.mode)


def cells(partition: Partition, widths: Floats, margin: float = 1.0) -> list[Cell]:
    """The cells that are not empty, each with only the faces that bound it.

    An argmax has one for a mode; a tournament can have several. `widths` is the extent of each
    input, which puts the faces on one scale. If the rows' `margin` is so small that one may lie
    in a sliver, cells and faces are kept when in doubt.
    """
    doubt = SLIVER if margin < SLIVER else 0.0
    sizes = np.where(widths > 0, widths, 1.0)[None, list(partition.columns)]
    scale = np.append(lift(sizes, partition.degree)[0], 1.0)
    weights, count = partition.weights * scale, partition.n_modes
    if partition.kind == "argmax":
        others = ~np.eye(count, dtype=bool)
        found = [
            Cell(k, (weights[k] - weights)[others[k]], (np.arange(count) < k)[others[k]])
            for k in range(count)
        ]
    else:
        found = list(_outcomes(partition, weights, [], doubt))
    kept = [
        _irredundant(one, doubt) for one in found if not _is_empty(one.faces, one.strict, doubt)
    ]
    return [cell._replace(faces=cell.faces / scale) for cell in kept]


def polyhedra(function: PWAFunction, widths: Floats, margin: float = 1.0) -> list[Polyhedron]:
    """The cells over all the function's inputs, with rows of unit length."""
    partition = function.partition
    if isinstance(partition, TreePartition):
        return partition.polyhedra(function.n_features)
    if partition.degree > 1:
        raise InputError(f"boundaries of degree {partition.degree} do not make polyhedra")
    regions = []
    for mode, faces, strict in cells(partition, widths, margin):
        unit = at_zero(faces, partition.origin) / np.linalg.norm(faces[:, :-1], axis=1)[:, None]
        normals = np.zeros((len(unit), function.n_features))
        normals[:, partition.columns] = -unit[:, :-1]
        regions.append(Polyhedron(mode, normals, unit[:, -1], strict))
    return regions


def _outcomes(
    partition: Partition, weights: Floats, lost: list[bool], doubt: float
) -> Iterator[Cell]:
    """The possible outcomes in which the lower mode `lost` the first matches or not."""
    strict = np.array(lost, dtype=bool)
    faces = np.where(strict[:, None], -1, 1) * weights[: len(lost)]
    if len(lost) == len(weights):
        outcome = sum(1 << int(match) for match in np.flatnonzero(strict))
        table, wins = partition.rule, outcome_wins(outcome, partition.n_modes)
        yield Cell(table[outcome] if table else most_wins(wins), faces, strict)
    elif not _is_empty(faces, strict, doubt):
        for side in (False, True):
            yield from _outcomes(partition, weights, [*lost, side], doubt)


def _room(faces: Floats, strict: Bools) -> float:
    """How far, up to 1, a point that meets all the faces can be inside the strict ones."""
    if len(faces) <= 1:
        return 1.0
    from scipy.optimize import linprog

    unit = faces / np.abs(faces[:, :-1]).max(axis=1, keepdims=True)
    width = faces.shape[1] - 1
    answer = linprog(
        -np.eye(width + 1)[-1],
        A_ub=np.column_stack([-unit[:, :-1], strict]),
        b_ub=unit[:, -1],
        bounds=[(None, None)] * width + [(None, 1)],
    )
    # Unless the solver is sure, there is room: a spare face or cell does no harm.
    return -float(answer.fun or 0.0) if answer.success else -1.0 if answer.status == 2 else 1.0


def _is_empty(faces: Floats, strict: Bools, doubt: float) -> bool:
    flat = ~faces[:, :-1].any(axis=1)
    broken = (faces[:, -1] < 0) | (strict & (faces[:, -1] == 0))
    return bool((flat & broken).any()) or _room(faces[~flat], strict[~flat]) <= -doubt


def _irredundant(cell: Cell, doubt: float) -> Cell:
    """A face is redundant if no point beyond it meets the others."""
    keep = np.asarray(cell.faces[:, :-1].any(axis=1))
    for face in np.flatnonzero(keep):
        beyond = np.arange(len(keep)) == face
        flipped = np.where(beyond[:, None], -cell.faces, cell.faces)
        keep[face] = _room(flipped[keep], beyond[keep]) > TOLERANCE - doubt
    return Cell(cell.mode, cell.faces[keep], cell.strict[keep])
