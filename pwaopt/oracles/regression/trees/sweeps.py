"""The compiled sweep through rows that belong to several boxes."""

import numpy as np

from pwaopt.numerics.arrays import Floats, Ints
from pwaopt.numerics.compilation import kernel
from pwaopt.numerics.dense import copy
from pwaopt.numerics.givens import RSS, add_row


@kernel
def running_losses(
    table: Floats, weights: Floats, prior: Floats, rows: Ints, labels: Ints, n_labels: int
) -> Floats:
    """Entry t is the loss of the first t of `rows`, with one piece for each of their `labels`.

    Each piece's factor starts as `prior`.
    """
    factors = np.empty((n_labels, len(prior), prior.shape[1]))
    for k in range(n_labels):
        copy(prior, factors[k])
    losses, row = np.empty(len(rows) + 1), np.empty(table.shape[1])
    losses[0] = n_labels * prior[RSS]
    for t, i in enumerate(rows):
        losses[t + 1] = losses[t] + add_row(factors[labels[t]], table, i, weights[i], row, True)
    return losses
