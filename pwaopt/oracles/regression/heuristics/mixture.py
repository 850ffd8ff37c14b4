"""Expectation-maximisation for affine pieces behind a softmax gate (a mixture of experts).

Row i has mode k with the prior probability p[k] = softmax(scores · gates[i])[k]. Its targets are
then normal about piece k, with that mode's variance. The posterior q[k] is proportional to p[k]
times that density.
"""

import numpy as np

from pwaopt.numerics.arrays import Floats, Ints
from pwaopt.numerics.cholesky import back_substitute, eliminate
from pwaopt.numerics.compilation import helper, kernel
from pwaopt.numerics.dense import add_outer, copy

# A mode whose score trails by this much has no say in a row.
_NEGLIGIBLE = 9.0
GRAM_RIDGE = 1e-7


@kernel
def assign(gates: Floats, scores: Floats, labels: Ints, leads: Floats) -> None:
    """Each row's argmax mode, and its lead over the runner-up."""
    for i in range(len(gates)):
        best, second, winner = -np.inf, -np.inf, 0
        for k in range(len(scores)):
            score = 0.0
            for j in range(gates.shape[1]):
                score += scores[k, j] * gates[i, j]
            second = max(second, min(score, best))
            winner = k if score > best else winner
            best = max(score, best)
        labels[i], leads[i] = winner, best - second


@kernel
def add_grams(table: Floats, weights: Floats, labels: Ints, grams: Floats) -> None:
    """Add each row to the Gram matrix of its label."""
    for i in range(len(table)):
        add_outer(grams[labels[i]], table, i, weights[i])


@kernel
def regress(grams: Floats, pieces: Floats, losses: Floats) -> None:
    """Least squares for each Gram matrix, with a slight ridge. The losses are no bounds."""
    work = np.empty(grams.shape[1:])
    for k in range(len(grams)):
        copy(grams[k], work)
        losses[k] = eliminate(work, pieces.shape[2], GRAM_RIDGE)
        back_substitute(work, pieces[k])


@kernel
def expectation_maximisation(
    gates: Floats,
    table: Floats,
    weights: Floats,
    labels: Ints,
    scores: Floats,
    pieces: Floats,
    variances: Floats,
    penalty: float,
    steps: int,
) -> None:
    """Improve `scores`, `pieces` and `variances` in place, one Newton step on the gate a round.

    Given `labels`, the modes are known: only the gate moves, towards the widest gap.
    """
    modes, terms = scores.shape
    outputs, width = pieces.shape[1:]
    grams = np.empty((modes, table.shape[1], table.shape[1]))
    curvatures = np.empty((modes, modes, terms, terms))
    gradient, sizes = np.empty((modes, terms)), np.empty(modes)
    for _ in range(steps):
        grams.fill(0.0)
        curvatures.fill(0.0)
        gradient.fill(0.0)
        _expect(
            gates, table, weights, labels, scores, pieces, variances, grams, curvatures, gradient
        )
        _newton_step(scores, gradient, curvatures, penalty)
        if len(labels):
            continue
        pooled, total = 1e-12, 1e-12
        for k in range(modes):
            sizes[k] = grams[k, width - 1, width - 1]
            variances[k] = eliminate(grams[k], width, 1e-3)
            back_substitute(grams[k], pieces[k])
            pooled, total = pooled + variances[k], total + sizes[k]
        for k in range(modes):
            # A pooled prior keeps a mode from collapsing onto the few rows that it interpolates.
            prior = 4.0 * width
            variances[k] = (variances[k] + prior * pooled / total) / (sizes[k] + prior) / outputs


@helper
def _expect(
    gates: Floats,
    table: Floats,
    weights: Floats,
    labels: Ints,
    scores: Floats,
    pieces: Floats,
    variances: Floats,
    grams: Floats,
    curvatures: Floats,
    gradient: Floats,
) -> None:
    """The E step: add each row, with weight w and gate z, to the sums that the M step needs.

        grams[k]         += w q[k] · row rowᵀ
        gradient[k]      += w (q[k] − p[k]) · z
        curvatures[k, l] += w p[k] p[l] · z zᵀ,   for k < l

    Modes with a negligible share of a row are skipped. Given `labels`, q is 1 at the label.
    """
    modes, terms = scores.shape
    outputs, width = pieces.shape[1:]
    score, prior, posterior = np.empty(modes), np.empty(modes), np.empty(modes)
    spread, candidates = np.empty(modes), np.empty(modes, np.int64)
    for k in range(modes):
        spread[k] = 0.5 * outputs * np.log(variances[k])
    for i in range(len(gates)):
        top = 0
        for k in range(modes):
            value = 0.0
            for j in range(terms):
                value += scores[k, j] * gates[i, j]
            score[k] = value
            top = k if value > score[top] else top
        count, best, reach = 0, -np.inf, 0.0
        for step in range(modes):
            k = top if step == 0 else (step if step > top else step - 1)
            if len(labels):
                if k != labels[i] and score[top] - score[k] > 2 * _NEGLIGIBLE:
                    continue
                fit = 0.0 if k == labels[i] else -np.inf
            else:
                if score[top] - score[k] > _NEGLIGIBLE + reach:
                    continue
                misfit = 0.0
                for output in range(outputs):
                    residual = table[i, width + output]
                    for j in range(width):
                        residual -= pieces[k, output, j] * table[i, j]
                    misfit += residual * residual * 0.5 / variances[k]
                reach = misfit if step == 0 else reach
                fit = score[k] - misfit - spread[k]
            candidates[count], posterior[count], best = k, fit, max(best, fit)
            count += 1
        if count == 1:
            if not len(labels):
                add_outer(grams[top], table, i, weights[i])
            continue
        prior_sum, posterior_sum = 0.0, 0.0
        for a in range(count):
            prior[a] = np.exp(score[candidates[a]] - score[top]) if a else 1.0
            behind = best - posterior[a]
            posterior[a] = (
                1.0 if behind == 0 else (np.exp(-behind) if behind < _NEGLIGIBLE else 0.0)
            )
            prior_sum, posterior_sum = prior_sum + prior[a], posterior_sum + posterior[a]
        for a in range(count):
            k = candidates[a]
            prior[a], posterior[a] = prior[a] / prior_sum, posterior[a] / posterior_sum
            if posterior[a] > 0 and not len(labels):
                add_outer(grams[k], table, i, weights[i] * posterior[a])
            for j in range(terms):
                gradient[k, j] += weights[i] * (posterior[a] - prior[a]) * gates[i, j]
            for b in range(a):
                l = candidates[b]
                # A row far on the wrong side has no curvature; its secant keeps the step short.
                disagreement = abs(posterior[a] * prior[b] - posterior[b] * prior[a])
                curvature = max(prior[a] * prior[b], disagreement / (4 + abs(score[k] - score[l])))
                if curvature > (0.0 if len(labels) else 1e-3):
                    add_outer(curvatures[min(k, l), max(k, l)], gates, i, weights[i] * curvature)


@helper
def _newton_step(scores: Floats, gradient: Floats, curvatures: Floats, penalty: float) -> None:
    """One Newton step on the gate's log-likelihood, less penalty · ‖slopes‖² / 2.

    Minus the Hessian has the blocks −curvatures[k, l] off the diagonal, and their sums on it.
    """
    modes, terms = scores.shape
    size = modes * terms
    system, step = np.zeros((size + 1, size + 1)), np.empty((1, size))
    for k in range(modes):
        for a in range(terms):
            shrink = penalty if a < terms - 1 else 0.0
            system[k * terms + a, size] = gradient[k, a] - shrink * scores[k, a]
            system[k * terms + a, k * terms + a] += penalty
            for l in range(k + 1, modes):
                for b in range(terms):
                    value = curvatures[k, l, min(a, b), max(a, b)]
                    system[k * terms + a, k * terms + b] += value
                    system[l * terms + a, l * terms + b] += value
                    system[k * terms + a, l * terms + b] -= value
    eliminate(system, size, 0.01 * penalty)
    back_substitute(system, step)
    for k in range(modes):
        for a in range(terms):
            scores[k, a] += step[0, k * terms + a]
