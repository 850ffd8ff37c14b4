"""A bound on what the open rows, which are not yet settled, must add to the loss.

Let mode k's settled rows have the Gram matrix Gₖ, and let open row i have the residual rᵢₖ under
their fit. Moving that fit by Δ costs ΔᵀGₖΔ, and turns the residual into rᵢₖ − a, with a = xᵢᵀΔ.
For any t ≥ 0,

    (r − a)² ≥ r² t / (1 + t) − t a².

Charge row i an amount cᵢ below rᵢₖ² for all its possible modes, and set tᵢₖ = cᵢ / (rᵢₖ² − cᵢ).
Whichever mode the row joins, it then costs at least cᵢ − tᵢₖ a². So if Gₖ − Σᵢ tᵢₖ xᵢxᵢᵀ is
positive definite for every k, no move of the fits pays, and the settled loss plus Σ cᵢ is a bound.

Only a group's first row is charged, which can only weaken the bound.
"""

from typing import NamedTuple

from pwaopt.numerics.arrays import Floats, Ints
from pwaopt.numerics.batches import LEAST_PIVOT, eliminate_pivot, residualise, weighted_gram
from pwaopt.numerics.compilation import inner
from pwaopt.numerics.lanes import (
    LANES,
    at_most,
    holding,
    larger,
    load,
    repeat,
    root,
    select,
    smaller,
    store,
    total,
)
from pwaopt.oracles.regression.geometric.node import WORK, SearchPath
from pwaopt.oracles.regression.subproblems.choices import Choices, possible_modes

# Rows of `Survey.figures`. The first two are m, a row's least r², and √(m · leverage). The others
# are for branching: the mean loss that it would add to its possible modes, and their number.
LEAST, DISCOUNT, MEAN_ADDED, N_POSSIBLE = FIGURES = range(4)
# The squared residual in a mode that a row cannot take.
_IMPOSSIBLE = 1e300
# A row that a fit can reach this easily is not charged.
_MOST_LEVERAGE = 1e3
# Room for the rounding of the test, as a share of Gₖ and of the sum of the charges.
_ROOM = 1e-7


class Survey(NamedTuple):
    """The first open groups of `SearchPath.order`, under the fits of the present node."""

    states: Ints
    modes: Ints  # the possible ones, as bits
    z: Floats  # [mode]: the rows in its factor's coordinates, and last their t
    squares: Floats  # [mode]: weight · r²
    figures: Floats
    gram: Floats


@inner
def take_survey(path: SearchPath, choices: Choices, survey: Survey, depth: int, size: int) -> None:
    """Fill `survey` for the first `size` open groups."""
    factors, values = path.factors[depth], path.values
    for i in range(size):
        survey.states[i] = state = path.states[path.order[i]]
        survey.modes[i] = possible_modes(choices.modes, state)
    for i in range(size, size + LANES):
        survey.states[i] = survey.modes[i] = 0
    for i in range(0, size, LANES):
        weight, least = load(values, len(values) - 1, i), repeat(_IMPOSSIBLE)
        pull = added = count = repeat(0.0)
        unreachable = -1
        for k in range(len(factors)):
            possible = holding(survey.modes, i, 1 << k)
            leverage, square = residualise(factors[k], values, i, survey.z[k], i)
            unreachable &= ~possible | at_most(leverage * larger(weight, 1.0), _MOST_LEVERAGE)
            leverage, square = weight * leverage, weight * square + 1e-100
            added = select(possible, added + square / (1.0 + leverage), added)
            count = select(possible, count + 1.0, count)
            pull = select(possible, pull + leverage / square, pull)
            square = select(possible, square, _IMPOSSIBLE)
            store(survey.squares, k, i, square)
            least = smaller(square, least)
        charged = unreachable & at_most(1.0, count)
        store(survey.figures, LEAST, i, select(charged, least, 0.0))
        store(survey.figures, DISCOUNT, i, select(charged, least * root(pull), 0.0))
        store(survey.figures, MEAN_ADDED, i, added / larger(count, 1.0))
        store(survey.figures, N_POSSIBLE, i, count)
    path.counters[WORK] += (size + LANES) * (4 + len(factors) * (8 + len(values) ** 2 // 8))


@inner
def adds_at_least(path: SearchPath, survey: Survey, depth: int, size: int, amount: float) -> bool:
    """Whether the surveyed rows provably add `amount` to the settled rows' squared loss.

    The charges are cᵢ = max(0, mᵢ − a √(mᵢ · leverageᵢ)), which have the largest sum for a given
    trace of Σₖ Gₖ⁻¹ Σᵢ tᵢₖ xᵢxᵢᵀ. Their sum is convex in a, so Newton's steps from a = 0 keep it
    above `amount`.
    """
    factors, figures, gram, a = path.factors[depth], survey.figures, survey.gram, 0.0
    for _ in range(3):
        charges = slopes = repeat(0.0)
        for i in range(0, size, LANES):
            discount = load(figures, DISCOUNT, i)
            charge = load(figures, LEAST, i) - a * discount
            charges = charges + larger(charge, 0.0)
            slopes = select(at_most(charge, 0.0), slopes, slopes + discount)
        surplus = total(charges) - amount * (1 + _ROOM)
        if a == 0 and not surplus > 0:
            return False
        a += surplus / total(slopes)
    width, weights = factors.shape[1] - 1, len(path.values) - 1
    for k in range(len(factors)):
        path.counters[WORK] += (size + 4 * LANES) * (8 + width**2 // 4)
        z = survey.z[k]
        for i in range(0, size, LANES):
            charge = larger(load(figures, LEAST, i) - a * load(figures, DISCOUNT, i), 0.0)
            t = charge / (load(survey.squares, k, i) - charge)
            store(z, weights, i, -1.0 * t * load(path.values, weights, i))
        weighted_gram(z, size, width, gram)
        for j in range(width):
            gram[j, j] += (1 - _ROOM) * max(factors[k, j, j], LEAST_PIVOT)
            if not gram[j, j] > 0:
                return False
            eliminate_pivot(gram, j, width)
    return True
