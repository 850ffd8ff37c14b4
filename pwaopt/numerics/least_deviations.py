"""Least absolute deviations by descent from vertex to vertex, with a bound from the dual."""

import numpy as np

from pwaopt.numerics.arrays import RESOLUTION, Floats, Ints
from pwaopt.numerics.compilation import inner, kernel
from pwaopt.numerics.dense import heapify, pop

# Targets are perturbed by up to this much, so that ties cannot stall the descent.
_JITTER = 1e-10


@inner
def _scattered(i: int) -> float:
    """A number in [-1, 1] that has no pattern in i."""
    mixed = (i + 1) * 2654435761 & 0x7FFFFFFF
    mixed = (mixed ^ mixed >> 15) * 2246822519 & 0x7FFFFFFF
    return (mixed ^ mixed >> 13) / 2**30 - 1


@kernel
def least_deviations(
    rows: Floats, targets: Floats, weights: Floats, linear: Floats, theta: Floats
) -> float:
    """Minimise Σ weights·|targets − rows θ| + linear·θ, starting from `theta`, in place.

    A vertex fits the rows of its `basis` exactly. Each step follows an edge past as many changes of
    a residual's sign as lower the objective (Barrodale and Roberts 1973). `descent` is minus the
    gradient of all terms outside the basis.

    Returns a lower bound: the minimum, up to rounding, or -inf if the descent failed.
    """
    count, width = rows.shape
    residuals, rates = np.empty(count), np.empty(count)
    signs, basis = np.empty(count), np.full(width, -1)
    keys, items = np.empty(count), np.empty(count, np.int64)
    edges, descent = np.zeros((width, width)), np.empty(width)
    mass = 0.0
    for j in range(width):
        edges[j, j], descent[j] = 1.0, -linear[j]
    for i in range(count):
        residuals[i] = targets[i] + _JITTER * _scattered(i)
        for j in range(width):
            residuals[i] -= rows[i, j] * theta[j]
        signs[i] = 1.0 if residuals[i] > 0 else -1.0
        for j in range(width):
            descent[j] += signs[i] * weights[i] * rows[i, j]
            mass += weights[i] * abs(rows[i, j])

    for _ in range(100 * width + 1000):
        edge, gain, steepest, direction = _steepest_edge(edges, descent, weights, basis, mass)
        if edge < 0:
            break
        left = 0
        for i in range(count):
            rate = 0.0
            for j in range(width):
                rate += rows[i, j] * edges[edge, j]
            rates[i] = direction * rate
            keys[left], items[left] = residuals[i] / rates[i], i
            left += signs[i] * rates[i] * weights[i] > 0
        heapify(keys, items, left)
        # A ray can end exactly flat, so a gain that is only rounding must count as none.
        step, entering, flat = 0.0, -1, 0.05 * RESOLUTION * mass * gain / steepest
        while gain > flat:
            if not left:
                return -np.inf
            step, entering = keys[0], pop(keys, items, left)
            left -= 1
            gain -= 2 * weights[entering] * abs(rates[entering])
            sign = -signs[entering] if gain > flat else 0.0
            for j in range(width):
                descent[j] += (sign - signs[entering]) * weights[entering] * rows[entering, j]
            signs[entering] = sign
        leaving, basis[edge] = basis[edge], entering
        for i in range(count):
            residuals[i] -= step * rates[i]
        for j in range(width):
            theta[j] += step * direction * edges[edge, j]
            edges[edge, j] /= direction * rates[entering]
            if leaving >= 0:
                signs[leaving] = -direction
                descent[j] -= direction * weights[leaving] * rows[leaving, j]
        for e in range(width):
            overlap = 0.0
            for j in range(width):
                overlap += rows[entering, j] * edges[e, j]
            for j in range(width):
                edges[e, j] -= (e != edge) * overlap * edges[edge, j]
    else:
        return -np.inf
    return _unperturbed_bound(rows, targets, weights, linear, signs, basis, edges, theta)


@inner
def _steepest_edge(
    edges: Floats, descent: Floats, weights: Floats, basis: Ints, mass: float
) -> tuple[int, float, float, float]:
    """The edge to follow, or -1; the loss's fall along it, that per unit length, and which way.

    Edge e frees basis row e and keeps the others exact, so the loss falls along it at the rate
    |descent·edge| − that row's weight.
    """
    edge, gain, steepest, direction = -1, 0.0, 0.0, 1.0
    for e in range(len(edges)):
        slope, length = 0.0, 0.0
        for j in range(len(edges)):
            slope += descent[j] * edges[e, j]
            length = max(length, abs(edges[e, j]))
        excess = abs(slope) - (weights[basis[e]] if basis[e] >= 0 else 0.0)
        if excess > max(0.1 * RESOLUTION * mass, steepest) * length:
            edge, gain, steepest, direction = e, excess, excess / length, np.sign(slope)
    return edge, gain, steepest, direction


@inner
def _unperturbed_bound(
    rows: Floats,
    targets: Floats,
    weights: Floats,
    linear: Floats,
    signs: Floats,
    basis: Ints,
    edges: Floats,
    theta: Floats,
) -> float:
    """Move θ to fit the basis rows' true targets, and return Σ signs·weights·residuals + linear·θ.

    As |r| ≥ s r for |s| ≤ 1, that sum is nowhere above the objective. When no edge descends, the
    basis rows have such values s that the sum does not depend on θ, so it is a lower bound. Their
    residuals are 0, so those values need not be known. None of this depends on the targets, which
    is why the perturbation does no harm.
    """
    width, bound = len(theta), 0.0
    for e in range(2 * width):  # the second pass mends the rounding of the first
        i = basis[e % width]
        if i >= 0:
            miss = targets[i]
            for j in range(width):
                miss -= rows[i, j] * theta[j]
            for j in range(width):
                theta[j] += miss * edges[e % width, j]
    for j in range(width):
        bound += linear[j] * theta[j]
    for i in range(len(rows)):
        miss = targets[i]
        for j in range(width):
            miss -= rows[i, j] * theta[j]
        bound += signs[i] * weights[i] * miss
    return bound
