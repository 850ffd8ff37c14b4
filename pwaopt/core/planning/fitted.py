"""Planning on a fitted model: its system, and the earlier values that a lag model's state holds."""

from functools import partial
from typing import Any

import numpy as np

from pwaopt.core.dynamics import dense
from pwaopt.core.planning.systems import NonlinearSystem, VaryingSystem, polynomials
from pwaopt.core.system import PWASystem
from pwaopt.numerics.arrays import Floats


def system_of(given: Any) -> Any:
    """The system of a fitted model. Anything else is returned as it is."""
    marks = ("state_space", "model", "model_", "function", "regress_on")
    if not any(hasattr(given, name) for name in marks):
        return given
    model = getattr(given, "model", getattr(given, "model_", given))
    regions = getattr(getattr(model, "function", model), "partition", None)
    if regions is None or regions.degree == 1 or regions.kind != "argmax":
        return PWASystem.from_model(model)
    function = getattr(model, "function", model)
    pieces = dense(function.pieces, function.regress_on, function.origin, function.n_features)
    places = np.arange(function.n_features)
    if hasattr(model, "state_pieces"):
        pieces, places = model.state_pieces(pieces)

    def guards(x: Any, u: Any) -> list[Any]:
        z, used = [*x, *u], zip(regions.columns, regions.origin.tolist(), strict=True)
        return polynomials(
            regions.weights, regions.degree, [z[places[j]] - at for j, at in used], []
        )

    m, formulas = pieces.shape[1], [partial(polynomials, rows, 1) for rows in pieces]
    return NonlinearSystem(formulas, guards, m, pieces.shape[2] - m - 1)


def delayed_states(system: VaryingSystem | NonlinearSystem) -> int:
    """The count of last states that only repeat an earlier state or an input, a step later."""
    if not isinstance(system, VaryingSystem):
        return 0
    m = system.n_states
    for i in range(m - 1, 0, -1):
        rows = np.concatenate([system.A[..., i, :], system.B[..., i, :]], axis=-1)
        first = rows[0, 0, 0]
        is_copy = np.count_nonzero(first) == 1 and first.sum() == 1 and not first[i:m].any()
        if not is_copy or (rows != first).any() or system.c[..., i].any():
            return m - 1 - i
    return m - 1


def settled_state(system: Any, outputs: Floats, u: Floats) -> Floats:
    """The states of a lag model whose past stood at these outputs and this input."""
    x = np.zeros((*outputs.shape[:-1], system.n_states))
    x[..., : outputs.shape[-1]] = outputs
    for i in range(outputs.shape[-1], system.n_states):
        x[..., i] = x @ system.A[0, 0, 0, i] + system.B[0, 0, 0, i] @ u
    return x
