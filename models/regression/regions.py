"""Regions: a row's mode must be the one that the boundaries give it."""

from typing import Any

import numpy as np
import pyomo.core as pyo

from pwaopt.core.partition import matches
from pwaopt.core.regression.problem import ERMProblem
from pwaopt.core.regression.spaces import BoundarySpace
from pwaopt.models.declare import constraint, expression
from pwaopt.models.regression.columns import add_sparse_scores
from pwaopt.models.regression.pieces import dot

SIGNS = (-1, 1)


def add_regions(model: Any, problem: ERMProblem, space: BoundarySpace) -> None:
    """w[v] · x̄ is a score: of mode v for argmax, of match v for a tournament."""
    model.vectors = pyo.Set(initialize=range(problem.parameter_shapes[1][0]))
    model.terms = pyo.Set(initialize=range(len(space.upper)))
    upper = space.upper.tolist()
    model.w = pyo.Var(model.vectors, model.terms, bounds=lambda _, v, t: (-upper[t], upper[t]))
    if problem.partition == "argmax":
        _add_argmax(model, space, problem.separates_used_modes)
    else:
        _add_matches(model, space)
        _add_winner(model, problem)
    if problem.chooses_columns:
        add_sparse_scores(model, problem, space.upper)
    if problem.unit_boundaries:
        _add_unit_norm(model)
    if problem.separation:
        _add_separation(model, problem.separation)


def _add_argmax(model: Any, space: BoundarySpace, has_spares: bool) -> None:
    """z[i, k] = 1  ⇒  (w[k] − w[l]) · x̄[i] ≥ margin, for every other l that is not spare."""
    margin = space.margins.tolist()
    big_m = (space.margins + 2 * abs(space.rows) @ space.upper).tolist()

    @constraint(model, model.rows, model.modes, model.modes)
    def argmax(m: Any, i: int, k: int, l: int) -> Any:
        if k == l:
            return pyo.Constraint.Skip
        lead = dot(space.rows[i], m.w, k) - dot(space.rows[i], m.w, l)
        return lead >= margin[i] - big_m[i] * (1 - m.z[i, k] + (m.spare[l] if has_spares else 0))


def _add_matches(model: Any, space: BoundarySpace) -> None:
    """upset[i, v] = 1  ⇒  w[v] · x̄[i] ≤ −margin: the higher mode wins. Otherwise ≥ margin."""
    margin = space.margins.tolist()
    big_m = (space.margins + abs(space.rows) @ space.upper).tolist()
    model.upset = pyo.Var(model.rows, model.vectors, domain=pyo.Binary)

    @constraint(model, model.rows, model.vectors, SIGNS)
    def match(m: Any, i: int, v: int, sign: int) -> Any:
        lost = m.upset[i, v] if sign > 0 else 1 - m.upset[i, v]
        return sign * dot(space.rows[i], m.w, v) >= margin[i] - big_m[i] * lost


def _add_winner(model: Any, problem: ERMProblem) -> None:
    if (table := problem.rule_table) is not None:

        @constraint(model, model.rows, range(len(table)))
        def user_rule(m: Any, i: int, outcome: int) -> Any:
            differences = (
                1 - m.upset[i, v] if outcome >> v & 1 else m.upset[i, v] for v in m.vectors
            )
            return m.z[i, table[outcome]] >= 1 - sum(differences)

        return
    pairs = list(enumerate(matches(problem.n_modes)))

    @expression(model, model.rows, model.modes)
    def wins(m: Any, i: int, k: int) -> Any:
        return sum(
            m.upset[i, v] if k == pair[1] else 1 - m.upset[i, v] for v, pair in pairs if k in pair
        )

    @constraint(model, model.rows, model.modes, model.modes)
    def most_wins(m: Any, i: int, k: int, l: int) -> Any:
        if k == l:
            return pyo.Constraint.Skip
        return m.wins[i, k] - m.wins[i, l] >= int(l < k) - len(m.modes) * (1 - m.z[i, k])


def _add_unit_norm(model: Any) -> None:
    """Each w[v] lies on one face of the cube: some entry is ±1."""
    model.face = pyo.Var(model.vectors, model.terms, SIGNS, domain=pyo.Binary)

    @constraint(model, model.vectors)
    def one_face(m: Any, v: int) -> Any:
        return sum(m.face[v, :, :]) == 1

    @constraint(model, model.vectors, model.terms, SIGNS)
    def on_face(m: Any, v: int, t: int, sign: int) -> Any:
        return sign * m.w[v, t] >= 2 * m.face[v, t, sign] - 1


def _add_separation(model: Any, gamma: float) -> None:
    """Any two modes' slopes differ by at least γ in some entry, unless one mode is spare."""
    model.pairs = pyo.Set(initialize=matches(len(model.modes)), dimen=2)
    slopes = np.arange(len(model.terms) - 1).tolist()
    model.apart = pyo.Var(model.pairs, slopes, SIGNS, domain=pyo.Binary)

    @constraint(model, model.pairs)
    def one_difference(m: Any, k: int, l: int) -> Any:
        return sum(m.apart[k, l, :, :]) >= 1 - m.spare[k] - m.spare[l]

    @constraint(model, model.pairs, slopes, SIGNS)
    def separated(m: Any, k: int, l: int, t: int, sign: int) -> Any:
        return sign * (m.w[k, t] - m.w[l, t]) >= gamma - (2 + gamma) * (1 - m.apart[k, l, t, sign])
