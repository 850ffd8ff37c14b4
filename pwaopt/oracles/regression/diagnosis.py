"""What the data does to a fit or its proof: dependent columns, and detail finer than floats."""

import numpy as np

from pwaopt.core.regression.design import Design
from pwaopt.numerics.arrays import RESOLUTION, Floats
from pwaopt.numerics.givens import factors_of

# Proofs treat differences near RESOLUTION as rounding. Real detail this close to it voids them.
_FINE = 300 * RESOLUTION
# Fits drop what is below RESOLUTION, which shows in their loss beside a column this slight.
_FINE_DEPENDENCE = 2e4 * RESOLUTION
_SAMPLE = 2000


def rank_note(design: Design) -> str:
    for rows in (slice(_SAMPLE), slice(design.n_rows)):
        table = design.table[rows]
        labels = np.zeros(len(table), dtype=np.int64)
        factor = factors_of(table, np.ones(len(table)), labels, 1, design.width)[0]
        rank = int((factor.diagonal()[: design.width] > 1e-20 * len(table)).sum())
        if rank >= min(design.width, design.n_rows):
            return ""
    return (
        f"with the intercept, the regressors have rank {rank} of {design.width}: "
        "of the slopes that fit equally well, small ones were chosen"
    )


def rounding_of_weights(design: Design) -> float:
    """How far rounding in rows of extreme weight can lift a bound."""
    heavy = design.weights[design.weights > design.heaviest].sum()
    return float(design.unit * heavy * RESOLUTION**design.problem.loss_function.power)


def is_resolved(design: Design) -> bool:
    """Whether distinct values stay distinct after scaling, unlike 1e-9 beside 1e9.

    Distinct regressors must stay distinct too.
    """
    problem = design.problem
    is_tame = problem.ridge or np.isfinite([problem.lower[:-1], problem.upper[:-1]]).all()
    if not is_tame and len(design.nearly_dependent(_FINE_DEPENDENCE)):
        return False
    regressors = zip(problem.regress_columns, design.origin, design.spread, strict=True)
    scalings = {column: (origin, spread) for column, origin, spread in regressors}
    for j, column in enumerate(problem.split_columns):
        scalings.setdefault(column, (design.split_origin[j], design.term_spread[j]))
    return all(_is_resolved(design.X[:, column], *scaling) for column, scaling in scalings.items())


def _is_resolved(column: Floats, origin: float, spread: float) -> bool:
    values = np.unique(column[:: max(1, len(column) // _SAMPLE)])
    if len(values) < 2:
        return True
    if max(column.max() - origin, origin - column.min()) * _FINE > spread:
        return False
    # The search sees a row as a direction, so far from the centre it sees less.
    is_fine = np.diff(np.arctan((values - origin) / spread)) < _FINE
    is_rounding = np.diff(values) <= 1e-15 * np.maximum(abs(values[1:]), abs(origin))
    # Among many random values a few are close by chance.
    return bool((is_fine & ~is_rounding).mean() < 0.01)
