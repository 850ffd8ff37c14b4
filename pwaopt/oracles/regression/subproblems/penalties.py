"""Ridge and shrinkage as rows, from which a search's least-squares factors can start."""

import numpy as np

from pwaopt.core.regression.design import Design
from pwaopt.core.regression.spaces import PieceSpace
from pwaopt.numerics.arrays import Floats
from pwaopt.numerics.givens import factors_of


def penalty_factor(design: Design) -> Floats:
    """The Givens factor of rows whose squared loss is what a piece pays for slopes of its own."""
    if not design.problem.is_penalised:
        return np.zeros((design.width + 1, design.table.shape[1]))
    space = PieceSpace(design)
    pulled, pulls = space.prior_rows()
    rows, weights = np.vstack([pulled, np.eye(*pulled.shape)]), np.array([pulls, space.ridge[:-1]])
    weights[:, list(design.problem.shared_slopes)] = 0.0
    labels = np.zeros(len(rows), dtype=np.int64)
    return np.asarray(factors_of(rows, weights.ravel(), labels, 1, design.width)[0])
