"""Many rows against one Givens factor (`givens`), sixteen at a time.

Rows are stored as columns here: `values[:, i]` is row i in the factor's order, which is a 1, the
regressors and the targets, and then its weight. In the factor's own coordinates z = U⁻ᵀx, the
rows so far have the diagonal Gram matrix D, and a row's targets become its residuals.
"""

from pwaopt.numerics.arrays import RESOLUTION, Floats
from pwaopt.numerics.compilation import inner
from pwaopt.numerics.givens import RSS
from pwaopt.numerics.lanes import LANES, Lanes, load, repeat, store, total

# Stands in for a pivot of zero: a row that would start it with more than rounding has a huge
# leverage.
LEAST_PIVOT = (RESOLUTION / 1000) ** 2


@inner
def residualise(
    factor: Floats, values: Floats, start: int, z: Floats, place: int
) -> tuple[Lanes, Lanes]:
    """Write the rows from `start` on to `z` at `place`, in the factor's coordinates.

    Returns their leverages zᵀD⁻¹z and their squared residuals, both without weights.
    """
    width = len(factor) - 1
    leverage = squares = repeat(0.0)
    for c in range(factor.shape[1]):
        entry = load(values, c, start)
        for j in range(min(c, width)):
            entry = entry - factor[j, c] * load(z, j, place)
        store(z, c, place, entry)
        if c < width:
            leverage = leverage + entry * entry * (1 / max(factor[c, c], LEAST_PIVOT))
        else:
            squares = squares + entry * entry
    return leverage, squares


@inner
def weighted_gram(z: Floats, size: int, columns: int, gram: Floats) -> None:
    """The upper triangle of Σ t·zzᵀ over `size` rows and the first `columns`; t is z's last row."""
    weights = len(z) - 1
    for a in range(columns):
        for b in range(a, columns, 2):
            one = two = repeat(0.0)
            c = min(b + 1, columns - 1)
            for i in range(0, size, LANES):
                scaled = load(z, weights, i) * load(z, a, i)
                one, two = one + scaled * load(z, b, i), two + scaled * load(z, c, i)
            gram[a, b], gram[a, c] = total(one), total(two)


@inner
def eliminate_pivot(gram: Floats, j: int, columns: int) -> None:
    """One step of Gram = VᵀDV: row j becomes that of V, with D[j] on the diagonal."""
    inverse = 1 / gram[j, j]
    for a in range(j + 1, columns):
        multiple = gram[j, a] * inverse
        for b in range(a, columns):
            gram[a, b] -= multiple * gram[j, b]
        gram[j, a] = multiple


@inner
def absorb(factor: Floats, gram: Floats) -> None:
    """Add rows to the factor, given their `weighted_gram` in its coordinates.

    With D + gram = VᵀD'V, the new factor is D' and VU. If the rows' leverages are small, that
    matrix is well conditioned whatever the data's is, so this is as accurate as rotations.
    """
    width, columns = len(factor) - 1, factor.shape[1]
    for j in range(width):
        if factor[j, j] == 0:  # the rows hold only rounding in this direction
            continue
        factor[j, j] = gram[j, j] = gram[j, j] + factor[j, j]
        eliminate_pivot(gram, j, columns)
        for c in range(j + 1, columns):
            entry = factor[j, c] + gram[j, c]
            for l in range(j + 1, min(c, width)):
                entry += gram[j, l] * factor[l, c]
            factor[j, c] = entry
    for c in range(width, columns):
        factor[RSS] += max(gram[c, c], 0.0)
