"""Expectation propagation on the weights of an argmax gate.

A row leaves one Gaussian site on the score difference between its mode and each rival. Its `mark`
holds, for K modes: K shares of the pieces, K site precisions, K site shifts, and its mode.
"""

import math

from pwaopt.numerics.arrays import Floats
from pwaopt.numerics.compilation import strict_helper

SETTLED = 4.0  # a score difference of this many deviations is no longer in doubt
NEGLIGIBLE = 1e-2  # a smaller change of a site, in deviations, is not worth an update


@strict_helper
def normal_cdf(z: float) -> float:
    return 0.5 * math.erfc(-z / math.sqrt(2.0))


@strict_helper
def score_moments(gate: Floats, modes: int, terms: Floats, moments: Floats) -> None:
    """moments[k, l] is the covariance of scores k and l; moments[-1, k] is a mean.

    moments[-1, -1] is the variance of the noise on a difference of scores.
    """
    g = len(terms)
    moments[-1, -1] = gate[-2, 0]
    for k in range(modes):
        mean = 0.0
        for a in range(g):
            mean += gate[-1, k * g + a] * terms[a]
        moments[-1, k] = mean
        for rival in range(k + 1):
            total = 0.0
            for a in range(g):
                for b in range(g):
                    total += terms[a] * gate[k * g + a, rival * g + b] * terms[b]
            moments[k, rival] = moments[rival, k] = total


@strict_helper
def cavity(
    moments: Floats, k: int, rival: int, precision: float, shift: float
) -> tuple[float, float]:
    """Mean and variance of score k less the rival's, without the row's own site."""
    variance = max(moments[k, k] + moments[rival, rival] - 2 * moments[k, rival], 1e-15)
    kept = max(1 - precision * variance, 1e-3)
    return (moments[-1, k] - moments[-1, rival] - variance * shift) / kept, variance / kept


@strict_helper
def mode_chances(moments: Floats, modes: int, mark: Floats, chances: Floats) -> None:
    """The probability of each mode, up to a factor: that it beats every rival."""
    count, own = len(chances), int(mark[-1])
    for k in range(modes):
        chances[k] = 1.0
    for k in range(modes):
        for other in range(k):
            high, low = (other, k) if other == own else (k, other)
            here = 1.0 if high == own else 0.0
            precision, shift = here * mark[count + low], here * mark[2 * count + low]
            mean, variance = cavity(moments, high, low, precision, shift)
            doubt = normal_cdf(-min(abs(mean) / math.sqrt(variance + moments[-1, -1]), 8.0))
            chances[high] *= 1 - doubt if mean > 0 else doubt
            chances[low] *= doubt if mean > 0 else 1 - doubt


@strict_helper
def shift_gate(
    gate: Floats,
    modes: int,
    terms: Floats,
    k: int,
    rival: int,
    precision: float,
    shift: float,
    lever: Floats,
) -> None:
    """Add a change of one site to the posterior."""
    g, size = len(terms), modes * len(terms)
    for i in range(size):
        total = 0.0
        for a in range(g):
            total += (gate[i, k * g + a] - gate[i, rival * g + a]) * terms[a]
        lever[i] = total
    mean, variance = 0.0, 0.0
    for a in range(g):
        mean += (gate[-1, k * g + a] - gate[-1, rival * g + a]) * terms[a]
        variance += (lever[k * g + a] - lever[rival * g + a]) * terms[a]
    divisor = max(1 + precision * variance, 1e-3)
    for i in range(size):
        gate[-1, i] += lever[i] * (shift - precision * mean) / divisor
        step = lever[i] * precision / divisor
        for c in range(size):
            gate[i, c] -= step * lever[c]


@strict_helper
def change_mode(
    gate: Floats, modes: int, terms: Floats, mark: Floats, mode: int, lever: Floats
) -> None:
    """Give a row another mode, and take back the sites that it left under the old one."""
    count, own = len(mark) // 3, int(mark[-1])
    for rival in range(modes):
        precision, shift = mark[count + rival], mark[2 * count + rival]
        if precision != 0 or shift != 0:
            shift_gate(gate, modes, terms, own, rival, -precision, -shift, lever)
            mark[count + rival] = mark[2 * count + rival] = 0.0
    mark[-1] = mode


@strict_helper
def refit_sites(
    gate: Floats,
    modes: int,
    terms: Floats,
    mark: Floats,
    fits: Floats,
    moments: Floats,
    lever: Floats,
) -> bool:
    """Match each site's moments, given the row's likelihood under each piece.

    `moments` must be current. Returns whether any rival is still in doubt.
    """
    count, own, doubtful = len(mark) // 3, int(mark[-1]), False
    stale = False
    for rival in range(modes):
        if rival == own:
            continue
        had_precision, had_shift = mark[count + rival], mark[2 * count + rival]
        mean, variance = cavity(moments, own, rival, had_precision, had_shift)
        if had_shift == 0 and mean > SETTLED * math.sqrt(variance + moments[-1, -1]):
            continue
        if stale:
            score_moments(gate, modes, terms, moments)
            mean, variance = cavity(moments, own, rival, had_precision, had_shift)
        doubtful = True
        odds = min(fits[rival] / fits[own], 1e6)
        deviation = math.sqrt(variance + moments[-1, -1])
        z = mean / deviation
        mass = odds + (1 - odds) * normal_cdf(z)
        pull = (1 - odds) * math.exp(-0.5 * z * z) / (math.sqrt(2 * math.pi) * mass)
        # A site that would widen the posterior only moves it, which keeps the covariance valid.
        narrowing = min(max(pull * (pull + z), 0.0), 0.9) * variance / deviation**2
        precision = narrowing / (variance * (1 - narrowing))
        shift = (mean + pull * variance / deviation) * (1 / variance + precision) - mean / variance
        if z > SETTLED:
            precision = shift = 0.0
        change = precision - had_precision
        moved = abs(change) * variance + abs(shift - had_shift - change * mean) * variance**0.5
        stale = moved > NEGLIGIBLE or z > SETTLED
        if stale:
            shift_gate(gate, modes, terms, own, rival, change, shift - had_shift, lever)
            mark[count + rival], mark[2 * count + rival] = precision, shift
    return doubtful
