"""The cut of one box that the marginal likelihood of `evidence` favours."""

import math
from typing import NamedTuple

import numpy as np

from pwaopt.core.tree import threshold_between
from pwaopt.estimators.selection.evidence import INTERCEPT_PRIOR
from pwaopt.numerics.arrays import Floats, Ints
from pwaopt.numerics.cholesky import eliminate
from pwaopt.numerics.compilation import inner, kernel

THRESHOLDS = 28  # tried in each column


class Cut(NamedTuple):
    """`gain` is the logarithm of the odds for this cut against none, under this `noise`."""

    gain: float
    column: int
    threshold: float
    noise: float = 1.0


def best_cut(
    rows: Floats, columns: dict[int, tuple[Floats, Floats]], whole: Floats, least: int
) -> Cut | None:
    """The likeliest cut that leaves `least` rows on each side.

    `rows` is (1, x, residual from the common fit), over the noise's deviation. `columns` has each
    column's values, and some choices for the variances of the slopes after a cut. `whole` has
    those variances before it.

    A column's odds are the mean over its thresholds, so that trying many is no advantage. The
    threshold is their posterior median, which is steadier than the likeliest one.
    """
    count, gram = len(rows), rows.T @ rows
    if count < 2 * least:
        return None
    grid = np.linspace(least, count - least, THRESHOLDS).astype(np.int64)
    everything = np.arange(count)
    before = _scan(rows, gram, everything, np.array([count]), 1 / whole[None])[0, 0]
    cuts = []
    for column, (values, variances) in columns.items():
        order = np.argsort(values, kind="stable")
        ranked = values[order]
        ends = np.searchsorted(ranked, ranked[grid - 1], "right")
        ends = np.unique(np.append(ends, np.searchsorted(ranked, ranked[count - least])))
        if not len(ends := ends[(least <= ends) & (ends <= count - least)]):
            continue
        gains = (before - _scan(rows, gram, order, ends, 1 / variances)) / 2
        odds = np.exp(gains - gains.max()).mean(axis=0)
        end = ends[np.searchsorted(odds.cumsum(), odds.sum() / 2)]
        cuts.append((gains.max() + math.log(odds.mean()), column, ranked[end - 1], ranked[end]))
    if not cuts:
        return None
    gain, column, below, above = max(cuts, key=lambda cut: cut[0])
    return Cut(gain - math.log(len(cuts)), column, threshold_between(below, above))


@kernel
def _scan(rows: Floats, gram: Floats, order: Ints, ends: Ints, precisions: Floats) -> Floats:
    """(priors, ends): −2 log(marginal likelihood) of rows order[:end], plus that of the rest."""
    size = len(gram)
    scores = np.zeros((len(precisions), len(ends)))
    below, work = np.zeros((size, size)), np.zeros((size, size))
    done = 0
    for place in range(len(ends)):
        for i in range(done, ends[place]):
            row = rows[order[i]]
            for a in range(size):
                for b in range(np.uint64(a), np.uint64(size)):
                    below[a, b] += row[a] * row[b]
        done = ends[place]
        for prior in range(len(precisions)):
            for side in range(2 if done < len(rows) else 1):
                for a in range(size):
                    for b in range(size):
                        work[a, b] = gram[a, b] - below[a, b] if side else below[a, b]
                scores[prior, place] += _score(work, precisions[prior])
    return scores


@inner
def _score(gram: Floats, precisions: Floats) -> float:
    """The ridge fit's objective, plus log det(I + prior variances · Gram matrix). It overwrites."""
    total = math.log(1 + INTERCEPT_PRIOR * max(gram[0, 0], 0.0))
    for j in range(len(precisions)):
        gram[j + 1, j + 1] += precisions[j]
    total += eliminate(gram, len(gram) - 1, 1e-12)
    for j in range(len(precisions)):
        total += math.log(max(gram[j + 1, j + 1] / precisions[j], 1.0))
    return total
