"""Expectation propagation on the weights of an argmax gate.

The gate gives each mode k a score wₖᵀt, where t are a row's `terms`, and the highest score wins. A
`gate` array holds the Gaussian posterior of all weights: their covariance, then the rows NOISE and
MEAN. A row of data multiplies the posterior by a Gaussian factor exp(shift · s − precision · s²/2),
called a site, for each difference s between the score of its mode and that of a rival.

A row's `factors` record all that it has added to a model, so that it can be taken back: blocks of K
numbers for its weight in each piece and its sites' PRECISIONS and SHIFTS, then its own
ROW_WEIGHT, and its MODE.
"""

import math

from pwaopt.numerics.arrays import Floats
from pwaopt.numerics.compilation import strict_helper

# Kernels are called in every round, and each further array argument makes the call slower. So
# related quantities share an array, at these positions.
NOISE, MEAN = -2, -1  # rows of `gate`; gate[NOISE, 0] is the variance of a score difference's noise
PRECISIONS, SHIFTS = 1, 2  # blocks of `factors`
ROW_WEIGHT, MODE = -2, -1  # entries of `factors`
SCORE_NOISE = -1  # the entry of moments[MEAN] that repeats gate[NOISE, 0]

SETTLED = 4.0  # a score difference of this many deviations is no longer in doubt
NEGLIGIBLE = 1e-2  # a smaller change of a site, in deviations, is not worth an update


@strict_helper
def normal_cdf(z: float) -> float:
    """Φ(z), the probability that a standard normal variable is below z."""
    return 0.5 * math.erfc(-z / math.sqrt(2.0))


@strict_helper
def score_moments(gate: Floats, modes: int, terms: Floats, moments: Floats) -> None:
    """Set moments[k, l] to the covariance of scores k and l, and moments[MEAN, k] to a mean."""
    g = len(terms)
    moments[MEAN, SCORE_NOISE] = gate[NOISE, 0]
    for k in range(modes):
        mean = 0.0
        for a in range(g):
            mean += gate[MEAN, k * g + a] * terms[a]
        moments[MEAN, k] = mean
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
    """Mean and variance of score k less the rival's, without the row's own site.

    Dividing N(μ, v) by the site gives the mean (μ − v · shift) / c and the variance v / c, where
    c = 1 − v · precision.
    """
    variance = max(moments[k, k] + moments[rival, rival] - 2 * moments[k, rival], 1e-15)
    kept = max(1 - precision * variance, 1e-3)
    return (moments[MEAN, k] - moments[MEAN, rival] - variance * shift) / kept, variance / kept


@strict_helper
def mode_probabilities(moments: Floats, modes: int, factors: Floats, probabilities: Floats) -> None:
    """The probability of each mode, up to a factor: that it beats every rival.

    The comparisons count as independent, so it is the product of Φ(mean / deviation) of each.
    """
    count, own = len(probabilities), int(factors[MODE])
    for k in range(modes):
        probabilities[k] = 1.0
    for k in range(modes):
        for other in range(k):
            high, low = (other, k) if other == own else (k, other)
            here = 1.0 if high == own else 0.0
            precision = here * factors[PRECISIONS * count + low]
            shift = here * factors[SHIFTS * count + low]
            mean, variance = cavity(moments, high, low, precision, shift)
            tail = normal_cdf(
                -min(abs(mean) / math.sqrt(variance + moments[MEAN, SCORE_NOISE]), 8.0)
            )
            probabilities[high] *= 1 - tail if mean > 0 else tail
            probabilities[low] *= tail if mean > 0 else 1 - tail


@strict_helper
def update_gate(
    gate: Floats,
    modes: int,
    terms: Floats,
    k: int,
    rival: int,
    precision: float,
    shift: float,
    gain: Floats,
) -> None:
    """Add a change of one site to the posterior N(m, Σ), by a rank-one update.

    Let aᵀw be the score difference, and c = 1 + precision · aᵀΣa. Then m grows by
    Σa (shift − precision · aᵀm) / c, and Σ falls by (Σa)(Σa)ᵀ precision / c.
    """
    g, size = len(terms), modes * len(terms)
    for i in range(size):
        total = 0.0
        for a in range(g):
            total += (gate[i, k * g + a] - gate[i, rival * g + a]) * terms[a]
        gain[i] = total
    mean, variance = 0.0, 0.0
    for a in range(g):
        mean += (gate[MEAN, k * g + a] - gate[MEAN, rival * g + a]) * terms[a]
        variance += (gain[k * g + a] - gain[rival * g + a]) * terms[a]
    divisor = max(1 + precision * variance, 1e-3)
    for i in range(size):
        gate[MEAN, i] += gain[i] * (shift - precision * mean) / divisor
        step = gain[i] * precision / divisor
        for c in range(size):
            gate[i, c] -= step * gain[c]


@strict_helper
def change_mode(
    gate: Floats, modes: int, terms: Floats, factors: Floats, mode: int, gain: Floats
) -> None:
    """Give a row another mode, and take back the sites that it left under the old one."""
    count, own = len(factors) // 3, int(factors[MODE])
    for rival in range(modes):
        precision, shift = factors[PRECISIONS * count + rival], factors[SHIFTS * count + rival]
        if precision != 0 or shift != 0:
            update_gate(gate, modes, terms, own, rival, -precision, -shift, gain)
            factors[PRECISIONS * count + rival] = factors[SHIFTS * count + rival] = 0.0
    factors[MODE] = mode


@strict_helper
def refit_sites(
    gate: Floats,
    modes: int,
    terms: Floats,
    factors: Floats,
    likelihoods: Floats,
    moments: Floats,
    gain: Floats,
) -> bool:
    """Match each site's moments, given the row's likelihood under each piece.

    The exact factor of a score difference s is Φ(s) + odds · Φ(−s), in units of its noise, with
    the odds of the rival's piece against the row's own. The new site gives the cavity the mean
    and variance that this factor would. `moments` must be current.
    Returns whether any rival is still in doubt.
    """
    count, own, uncertain = len(factors) // 3, int(factors[MODE]), False
    stale = False
    for rival in range(modes):
        if rival == own:
            continue
        had_precision, had_shift = (
            factors[PRECISIONS * count + rival],
            factors[SHIFTS * count + rival],
        )
        mean, variance = cavity(moments, own, rival, had_precision, had_shift)
        if had_shift == 0 and mean > SETTLED * math.sqrt(variance + moments[MEAN, SCORE_NOISE]):
            continue
        if stale:
            score_moments(gate, modes, terms, moments)
            mean, variance = cavity(moments, own, rival, had_precision, had_shift)
        uncertain = True
        odds = min(likelihoods[rival] / likelihoods[own], 1e6)
        deviation = math.sqrt(variance + moments[MEAN, SCORE_NOISE])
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
            update_gate(gate, modes, terms, own, rival, change, shift - had_shift, gain)
            factors[PRECISIONS * count + rival], factors[SHIFTS * count + rival] = precision, shift
    return uncertain
