"""PWA regression as a mixed-integer program: assign each row a mode, and fit each mode's piece.

Rows i, modes k and l, outputs o, regressors j. The data is the design's: centred and scaled.
`model.coefficient[k, o, j]` is a piece's coefficient in the user's own units.
"""

from typing import Any, NamedTuple

import numpy as np
import pyomo.core as pyo

from pwaopt.core.regression.design import Design
from pwaopt.core.regression.spaces import BoundarySpace
from pwaopt.models.declare import constraint, expression
from pwaopt.models.regression.deductions import Deductions, add_deductions
from pwaopt.models.regression.joins import add_joins, add_order
from pwaopt.models.regression.objective import add_objective
from pwaopt.models.regression.pieces import add_pieces
from pwaopt.models.regression.regions import add_regions
from pwaopt.models.regression.segments import add_segments
from pwaopt.models.regression.tree import add_tree
from pwaopt.numerics.arrays import Floats


class Frame(NamedTuple):
    """What a big-M model needs: a box |θ[j]| ≤ box[j] on scaled pieces, and margins.

    Errors are counted in units of `noise`, so that a solver's absolute tolerances stay small
    beside a close fit's loss.
    """

    design: Design
    box: Floats
    boundaries: BoundarySpace
    noise: float = 1.0
    known: Deductions | None = None

    @property
    def unit(self) -> float:
        """The user's objective is the model's times this."""
        return self.design.unit * self.noise**self.design.problem.loss_function.power


def regression_model(frame: Frame, *, regions: bool = True) -> Any:
    """Without `regions`, any assignment is allowed: fix one to fit pieces to given modes."""
    design, problem = frame.design, frame.design.problem
    model = pyo.ConcreteModel("pwa_regression")
    model.rows = pyo.Set(initialize=range(len(design.X)))
    model.modes = pyo.Set(initialize=range(problem.n_modes))
    model.outputs = pyo.Set(initialize=range(design.targets.shape[1]))
    add_assignment(model, design.n_rows, problem.min_rows)
    if frame.known:
        add_deductions(model, frame.known)
    if problem.is_penalised or problem.separation:
        add_spare_modes(model, allowed=not problem.counts_every_mode)
    add_pieces(model, design, frame.box)
    if problem.continuous:
        add_joins(model, design, frame.box)
    elif problem.is_segmented:
        add_order(model, design)
    elif regions and problem.partition == "tree":
        add_tree(model, problem)
    elif regions:
        add_regions(model, problem, frame.boundaries)
    if problem.is_segmented:
        add_segments(model, design, frame.box)
    add_objective(model, design, frame.box, frame.noise, frame.unit, frame.known)
    return model


def add_assignment(model: Any, n_rows: int, min_rows: int) -> None:
    """z[i, k] = 1 puts row i in mode k. A mode in use holds at least `min_rows` rows."""
    model.z = pyo.Var(model.rows, model.modes, domain=pyo.Binary)

    @constraint(model, model.rows)
    def one_mode(m: Any, i: int) -> Any:
        return sum(m.z[i, k] for k in m.modes) == 1

    @expression(model, model.modes)
    def size(m: Any, k: int) -> Any:
        return sum(m.z[i, k] for i in range(n_rows))

    if min_rows > 1:
        model.used = pyo.Var(model.modes, domain=pyo.Binary)

        @constraint(model, model.modes)
        def large_if_used(m: Any, k: int) -> Any:
            return m.size[k] >= min_rows * m.used[k]

        @constraint(model, model.modes)
        def empty_if_unused(m: Any, k: int) -> Any:
            return m.size[k] <= n_rows * m.used[k]


def add_spare_modes(model: Any, *, allowed: bool) -> None:
    """spare[k] = 1 leaves mode k empty, and frees it of the penalties and the separation."""
    model.spare = pyo.Var(model.modes, domain=pyo.Binary, bounds=(0, int(allowed)))

    @constraint(model, model.modes)
    def empty_if_spare(m: Any, k: int) -> Any:
        return sum(m.z[i, k] for i in m.rows) + max(len(m.rows), 1) * m.spare[k] <= len(m.rows)


def break_symmetry(model: Any, rows: Any) -> None:
    """Number interchangeable modes by first use: the r-th of `rows` takes a mode up to r."""
    for place, i in enumerate(np.asarray(rows).tolist()):
        for k in range(place + 1, len(model.modes)):
            model.z[i, k].fix(0)
