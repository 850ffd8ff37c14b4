"""A lower bound on a continuous fit whose knots lie in given blocks of rows.

Take the linear spline that agrees with the fit at both ends of each block. It differs from the
fit only inside a block, by a tent of height at most |change of slope| × width / 4. So the fit's
loss is at least the best such spline's, less a slack that shrinks fast with the blocks' width.
The spline must also bend the same way at both ends of a block; the dual of that adds to the bound.
Where the change of slope has no limit, the block's rows are left out instead.
"""

from typing import NamedTuple

import numpy as np

from pwaopt.numerics.arrays import Floats, Ints
from pwaopt.numerics.cholesky import back_substitute, eliminate
from pwaopt.numerics.compilation import helper, kernel
from pwaopt.numerics.dense import copy
from pwaopt.numerics.givens import merge

BOUND, ESTIMATE, WIDEST = range(3)


class Line(NamedTuple):
    """Distinct x in order, with weights and mean y. Gap g lies between x[g] and x[g + 1].

    `factors` is a tree in heap order over all points but the last. For a node, `tents` holds the
    largest product of its residuals with a unit tent, and the largest norm of one.
    `next_gap[g + 1]` is the first gap that leaves enough rows after gap g.
    """

    x: Floats
    y: Floats
    weights: Floats
    factors: Floats
    tents: Floats
    next_gap: Ints


@kernel
def measure_tents(line: Line) -> None:
    for node in range(1, len(line.factors)):
        a, b = span(line, node)
        factor, total, moment = line.factors[node], 0.0, 0.0
        for i in range(b - 1, a, -1):
            moment += total * (line.x[i + 1] - line.x[i])
            total += line.weights[i] * _residual(factor, line.x[i], line.y[i])
            height = (line.x[i] - line.x[a]) * (line.x[b] - line.x[i]) / (line.x[b] - line.x[a])
            line.tents[node, 0] = max(line.tents[node, 0], abs(moment))
            line.tents[node, 1] += line.weights[i] * height**2
        line.tents[node, 1] = np.sqrt(line.tents[node, 1])


@kernel
def bound_boxes(line: Line, boxes: Ints, bend: int, cutoff: float, found: Floats) -> None:
    """For each box, a tree node for each knot: its bound, an estimate, and the knot to split next.

    The bound holds for fits below `cutoff`. The knot is -1 when all blocks are single gaps.
    """
    knots, last = boxes.shape[1], len(line.x) - 1
    ends, row = np.empty(2 * knots + 2, np.int64), np.empty(3)
    parts, slack = np.empty((2 * knots + 2, 3, 3)), np.empty((knots, 2))
    for box in range(len(boxes)):
        nodes, gap = boxes[box], -1
        ends[0], ends[-1] = 0, last
        for j in range(knots):
            a, b = span(line, nodes[j])
            gap = max(a, line.next_gap[gap + 1]) if gap < last else gap
            gap = gap if gap < b else last
            ends[2 * j + 1], ends[2 * j + 2] = max(a, ends[2 * j - 1] if j else 0), b
        for j in range(knots - 2, -1, -1):
            ends[2 * j + 2] = min(ends[2 * j + 2], ends[2 * j + 4])
        found[box, BOUND] = found[box, ESTIMATE] = np.inf
        if gap >= last or line.next_gap[gap + 1] > last:
            continue
        parts.fill(0.0)
        sure = 0.0
        for k in range(0, 2 * knots + 1, 2):
            _gather(line.factors, ends[k], ends[k + 1], parts[k], row)
            sure += parts[k, 2, 0]
        found[box, BOUND] = sure
        if sure < cutoff:
            spline, guess = _spline_bound(line, nodes, ends, parts, slack, bend, cutoff - sure)
            found[box, BOUND], found[box, ESTIMATE] = max(sure, spline), guess
            found[box, WIDEST], most = -1, -1.0
            for j in range(knots):
                a, b = span(line, nodes[j])
                if 2 * nodes[j] < len(line.factors) and slack[j, 1] + 1e-15 * (b - a) > most:
                    found[box, WIDEST], most = j, slack[j, 1] + 1e-15 * (b - a)


@helper
def span(line: Line, node: int) -> tuple[int, int]:
    """The node covers the gaps from the first number up to, but not including, the second."""
    leaves, size = len(line.factors) // 2, 1
    while node * size < leaves:
        size *= 2
    start = node * size - leaves
    return start, min(start + size, len(line.x) - 1)


@helper
def _spline_bound(
    line: Line, nodes: Ints, ends: Ints, parts: Floats, slack: Floats, bend: int, room: float
) -> tuple[float, float]:
    """parts[k] is the factor of the points from ends[k] up to ends[k + 1]; odd k are blocks."""
    knots, x = len(nodes), line.x
    # place[k] numbers the distinct ends. Ends inside overlapping blocks take no part.
    place, points, size = np.empty(len(ends), np.int64), np.empty(len(ends), np.int64), 0
    for k in range(len(ends)):
        inside = ends[k] > ends[k + 1] if k % 2 == 0 else ends[k] < ends[k - 1]
        if not inside and (size == 0 or ends[k] > points[size - 1]):
            points[size], size = ends[k], size + 1
        place[k] = -1 if inside else size - 1
    system = np.zeros((size + 1 + 2 * knots, size + 1 + 2 * knots))
    guess = 0.0
    for j in range(knots):
        k, left, right, node = 2 * j + 1, parts[2 * j], parts[2 * j + 2], nodes[j]
        slack[j, 0], slack[j, 1] = -1.0, line.factors[node, 2, 0]
        if ends[k - 1] < ends[k] and ends[k + 1] < ends[k + 2]:
            for side in range(2):
                for step in range(2):
                    a = k - 1 + side + step
                    weight = (2 * step - 1) / (x[ends[a + 1]] - x[ends[a]])
                    system[place[a + 1], size + 1 + 2 * j + side] += weight
                    system[place[a], size + 1 + 2 * j + side] -= weight
        if left[1, 1] > 0 and right[1, 1] > 0:
            change = abs(right[1, 2] - left[1, 2]) + np.sqrt(room / left[1, 1] + room / right[1, 1])
            if 2 * change * line.tents[node, 0] < slack[j, 1] or room == np.inf:
                slack[j, 0] = change
                copy(line.factors[node], parts[k])
        if slack[j, 0] < 0:
            guess += slack[j, 1]
            if place[k] >= 0:
                _point(line, ends[k], parts[k])
    _point(line, ends[-1], parts[-1])

    for k in range(len(ends)):
        if parts[k, 0, 0] > 0:
            _add_stretch(system, size, place[k], parts[k], x, points)
    rights = system[:size, size:].copy()
    eliminate(system, size, 0.0)
    solved = np.empty((1 + 2 * knots, size))
    back_substitute(system, solved)

    loss, reduction, tents = 0.0, 0.0, 0.0
    for k in range(len(ends)):
        if parts[k, 0, 0] > 0:
            misfit = _misfit(solved[0], place[k], parts[k], x, points)
            loss += parts[k, 2, 0] + misfit
            if k % 2 and k < 2 * knots and slack[k // 2, 0] >= 0:
                change, node = slack[k // 2, 0], nodes[k // 2]
                lost = 2 * change * (line.tents[node, 0] + line.tents[node, 1] * np.sqrt(misfit))
                slack[k // 2, 1] = lost if line.tents[node, 1] else 0.0
                reduction += slack[k // 2, 1]
                tents += (change * line.tents[node, 1]) ** 2 if line.tents[node, 1] else 0.0
    kinks = np.zeros((2 * knots + 1, 2 * knots))
    for a in range(2 * knots + 1):
        for b in range(2 * knots):
            for i in range(size):
                kinks[a, b] += solved[a, i] * rights[i, 1 + b]
    extra = _cost_of_bending(kinks, bend)
    bound = loss - reduction + max(0.0, np.sqrt(extra) - np.sqrt(tents)) ** 2
    return (bound if bound == bound else 0.0), loss + extra + guess


@helper
def _cost_of_bending(kinks: Floats, bend: int) -> float:
    """A lower bound on the loss added by making each pair of kinks agree in sign.

    Row 0 holds the kinks and the others their covariance. Any multipliers give a valid bound.
    """
    count = kinks.shape[1]
    pull, signs = np.empty(count), np.empty(count)
    best = np.inf
    for pattern in range(1 if bend else 1 << count // 2):
        for i in range(count):
            natural = 1.0 if kinks[0, i] + kinks[0, i ^ 1] >= 0 else -1.0
            signs[i] = bend if bend else (-natural if pattern >> i // 2 & 1 else natural)
        pull.fill(0.0)
        value = 0.0
        for _ in range(8):
            before = value
            for i in range(0, count, 2):
                p, q, r = kinks[1 + i, i], kinks[1 + i, i + 1], kinks[2 + i, i + 1]
                if p <= 0 or value >= best:
                    continue
                u, v = -signs[i] * kinks[0, i], -signs[i] * kinks[0, i + 1]
                for j in range(count):
                    if j // 2 != i // 2:
                        u -= signs[i] * signs[j] * pull[j] * kinks[1 + j, i]
                        v -= signs[i] * signs[j] * pull[j] * kinks[1 + j, i + 1]
                a, b = pull[i], pull[i + 1]
                value -= 2 * (a * u + b * v) - (p * a * a + 2 * q * a * b + r * b * b)
                determinant = p * r - q * q + 1e-13 * p * r
                a, b = (r * u - q * v) / determinant, (p * v - q * u) / determinant
                if a < 0 or b < 0:
                    a, b = max(u, 0.0) / p, max(v, 0.0) / r
                    a, b = (a, 0.0) if a * u > b * v else (0.0, b)
                value += 2 * (a * u + b * v) - (p * a * a + 2 * q * a * b + r * b * b)
                value -= 1e-15 * (p * a * a + r * b * b)
                pull[i], pull[i + 1] = a, b
            if value <= before * (1 + 1e-6):
                break
        best = min(best, value)
        if best <= 0:
            break
    return max(best, 0.0)


@helper
def _gather(factors: Floats, start: int, stop: int, total: Floats, row: Floats) -> None:
    start, stop = start + len(factors) // 2, stop + len(factors) // 2
    while start < stop:
        if start & 1:
            merge(total, factors[start], row)
        if stop & 1:
            merge(total, factors[stop - 1], row)
        start, stop = (start + 1) // 2, stop // 2


@helper
def _point(line: Line, i: int, factor: Floats) -> None:
    factor[0, 0], factor[0, 1], factor[0, 2] = line.weights[i], line.x[i], line.y[i]


@helper
def _residual(factor: Floats, x: float, y: float) -> float:
    return float(y - factor[0, 2] - factor[1, 2] * (x - factor[0, 1]))


@helper
def _position(
    at: int, size: int, factor: Floats, x: Floats, points: Ints
) -> tuple[int, float, float]:
    """The spline's stretch that holds these points, its width, and how far along their mean is."""
    at = min(at, size - 2)
    width = x[points[at + 1]] - x[points[at]]
    return at, width, (factor[0, 1] - x[points[at]]) / width


@helper
def _add_stretch(
    system: Floats, size: int, at: int, factor: Floats, x: Floats, points: Ints
) -> None:
    at, width, along = _position(at, size, factor, x, points)
    weight, stiffness = factor[0, 0], factor[1, 1] / width**2
    system[at, at] += weight * (1 - along) ** 2 + stiffness
    system[at, at + 1] += weight * along * (1 - along) - stiffness
    system[at + 1, at + 1] += weight * along**2 + stiffness
    system[at, size] += weight * (1 - along) * factor[0, 2] - stiffness * width * factor[1, 2]
    system[at + 1, size] += weight * along * factor[0, 2] + stiffness * width * factor[1, 2]


@helper
def _misfit(values: Floats, at: int, factor: Floats, x: Floats, points: Ints) -> float:
    """The spline's loss on these points, above that of their own line."""
    at, width, along = _position(at, len(values), factor, x, points)
    rise = values[at + 1] - values[at]
    level = values[at] + along * rise - factor[0, 2]
    return float(factor[0, 0] * level**2 + factor[1, 1] * (rise / width - factor[1, 2]) ** 2)
