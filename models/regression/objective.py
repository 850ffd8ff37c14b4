"""The objective of a regression model: loss, penalties on slopes, and perturbation."""

from typing import Any

import numpy as np
import pyomo.core as pyo

from pwaopt.core.perturbations import Anchors, Linear
from pwaopt.core.regression.design import Design
from pwaopt.core.regression.spaces import PieceSpace
from pwaopt.models.absolute import without_absolutes
from pwaopt.models.declare import constraint
from pwaopt.models.regression.deductions import Deductions
from pwaopt.models.regression.pieces import dot
from pwaopt.models.regression.regions import SIGNS
from pwaopt.numerics.arrays import Floats
from pwaopt.numerics.deadline import until_deadline

# A solver cannot tell the other rows' costs from zero beside a weight far above this.
_HEAVIEST = 1e6


def add_objective(
    model: Any, design: Design, box: Floats, noise: float, unit: float, known: Deductions | None
) -> None:
    problem = design.problem
    reach = abs(design.regressors) @ box
    slopes = problem.loss_function.slopes
    _add_shares(model, design, reach, range(design.n_rows if slopes else 0, len(design.X)))
    if slopes:
        loss = _loss_of_errors(model, design, reach, noise, slopes, known)
    else:
        loss = _loss_of_shares(model, design)
    penalty = _slope_penalty(model, design, box) if problem.is_penalised else 0
    model.objective = pyo.Objective(expr=loss + (penalty + _perturbation(model, design)) / unit)


def _slope_penalty(model: Any, design: Design, box: Floats) -> Any:
    """Ridge and shrinkage: Σ price[j] · (θ[k, o, j] − centre[o, j])², and a constant for each mode.

    spare[k] = 0  ⇒  charged[k, o, j] ≥ |θ[k, o, j] − centre[o, j]|. A shared slope is charged once.
    """
    shared, space = design.problem.shared_slopes, PieceSpace(design)
    prices, centre = (space.ridge + space.pull).tolist(), space.centre.tolist()
    least, reach = space.penalty(space.centre).tolist(), (box + abs(space.centre)).tolist()
    slopes = [(k, o, j) for k, o, j in model.theta if prices[j] and not (k and j in shared)]
    model.slopes = pyo.Set(initialize=slopes, dimen=3)
    model.charged = pyo.Var(model.slopes, bounds=lambda _, k, o, j: (0, reach[o][j]))

    def spare(k: int, j: int) -> Any:
        return 0 if j in shared else model.spare[k]

    @constraint(model, model.slopes, SIGNS)
    def charged_if_used(m: Any, k: int, o: int, j: int, sign: int) -> Any:
        distance = sign * (m.theta[k, o, j] - centre[o][j])
        return m.charged[k, o, j] >= distance - reach[o][j] * spare(k, j)

    return design.unit * sum(
        prices[j] * model.charged[k, o, j] ** 2 + least[o][j] * (1 - spare(k, j))
        for k, o, j in slopes
    )


def _loss_of_errors(
    model: Any,
    design: Design,
    reach: Floats,
    noise: float,
    slopes: tuple[float, float],
    known: Deductions | None,
) -> Any:
    """Σ w[i] · error[i, o] ** power, for the loss's slopes (a, b) and r = y[i, o] − θ[k, o] · x̄[i]:

    z[i, k] = 1  ⇒  noise · error[i, o] ≥ max(a·r, −b·r).

    With `absorb`, r also lacks the effect of row i's group.
    """
    slope = dict(zip((1, -1), slopes, strict=True))
    y, largest = design.targets.tolist(), abs(design.targets) + reach[:, None]
    effects = [0.0] * len(y)
    if design.problem.absorbed:
        # An effect is a mean of residuals, so it is no larger than they can be.
        (codes, groups), limit = design.problem.groups, float(largest.max())
        model.effect = pyo.Var(range(len(codes)), bounds=(-limit, limit))
        effects, largest = [model.effect[g] for g in groups.tolist()], largest + limit
    big_m = np.minimum(largest[:, None], known.misses if known else np.inf)
    big_m = np.broadcast_to(big_m, (len(y), len(model.modes), len(model.outputs))).tolist()
    rows, summed = list(range(design.n_rows)), 0
    if known and design.problem.loss_function.is_least_squares:
        rows = np.flatnonzero(known.possible.sum(axis=1) > 1).tolist()
        summed = _loss_of_fixed_rows(model, design, noise, known)
    model.error = pyo.Var(rows, model.outputs, domain=pyo.NonNegativeReals)

    @constraint(model, rows, model.modes, model.outputs, SIGNS)
    def residual(m: Any, i: int, k: int, o: int, sign: int) -> Any:
        if known and not known.possible[i, k]:
            return pyo.Constraint.Skip
        miss = y[i][o] - dot(design.regressors[i], m.theta, k, o) - effects[i]
        relief = big_m[i][k][o] * (1 - m.z[i, k])
        return noise * m.error[i, o] >= slope[sign] * (sign * miss - relief)

    weights, power = design.capped_weights(_HEAVIEST).tolist(), design.problem.loss_function.power
    errors = until_deadline(model.error)
    return summed + sum(weights[i] * model.error[i, o] ** power for i, o in errors)


def _loss_of_fixed_rows(model: Any, design: Design, noise: float, known: Deductions) -> Any:
    """A few squares for each mode: with [x̄ y] = QR on its fixed rows, Σ r² = ‖R·(θ, −1)‖²."""
    width, is_fixed = design.width, known.possible.sum(axis=1) == 1
    table = design.table * np.sqrt(design.capped_weights(_HEAVIEST))[:, None] / noise
    factors = np.zeros((len(model.modes), table.shape[1], table.shape[1]))
    for factor, is_own in zip(factors, known.possible.T, strict=True):
        factor[:] = np.linalg.qr(np.vstack([table[is_own & is_fixed], factor]), mode="r")
    entries = (model.modes, model.outputs, model.regressors)
    model.summary = pyo.Var(*entries)

    @constraint(model, *entries)
    def summarised(m: Any, k: int, o: int, r: int) -> Any:
        row = factors[k, r]
        return m.summary[k, o, r] == dot(row[:width], m.theta, k, o) - float(row[width + o])

    return float(np.square(factors[:, width:]).sum()) + sum(s**2 for s in model.summary.values())


def _add_shares(model: Any, design: Design, reach: Floats, rows: range) -> None:
    """share[i, k, o] = z[i, k] · θ[k, o] · x̄[i], for rows whose value enters the objective."""
    big_m = reach.tolist()
    entries = (rows, model.modes, model.outputs)
    model.share = pyo.Var(*entries, bounds=lambda _, i, k, o: (-big_m[i], big_m[i]))

    @constraint(model, *entries, SIGNS)
    def share_if_in(m: Any, i: int, k: int, o: int, sign: int) -> Any:
        value = dot(design.regressors[i], m.theta, k, o)
        return sign * (m.share[i, k, o] - value) <= big_m[i] * (1 - m.z[i, k])

    @constraint(model, *entries, SIGNS)
    def zero_if_out(m: Any, i: int, k: int, o: int, sign: int) -> Any:
        return sign * m.share[i, k, o] <= big_m[i] * m.z[i, k]


def _loss_of_shares(model: Any, design: Design) -> Any:
    """Σ g_k(share, y) − (1 − z) g_k(0, y): each row pays its own mode's loss alone."""
    y, weights, total = design.targets.tolist(), design.weights.tolist(), 0
    g = design.problem.loss_function.term
    for i, k, o in until_deadline(model.share):
        if i < design.n_rows:
            total += weights[i] * (
                g(model.share[i, k, o], y[i][o], k) - (1 - model.z[i, k]) * g(0.0, y[i][o], k)
            )
    return without_absolutes(model, total)


def _perturbation(model: Any, design: Design) -> Any:
    term = design.problem.perturbation
    if isinstance(term, Linear):
        on_pieces = sum(float(term.pieces[key]) * entry for key, entry in model.coefficient.items())
        vectors = getattr(model, "vectors", ())
        return on_pieces + sum(dot(term.boundaries[v], model.w, v) for v in vectors)
    if isinstance(term, Anchors):
        return float(term.weights.sum(axis=0) @ design.level) + sum(
            float(term.weights[i - design.n_rows, o] * design.height) * share
            for (i, _, o), share in model.share.items()
            if i >= design.n_rows
        )
    return 0
