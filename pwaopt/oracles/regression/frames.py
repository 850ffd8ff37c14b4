"""The box and margin of a big-M model: the user's if stated and safe, else chosen from the data."""

import numpy as np

from pwaopt.core.errors import InputError
from pwaopt.core.regression.design import Design
from pwaopt.core.regression.spaces import BoundarySpace
from pwaopt.models.regression.model import Frame

# On scaled data. Solvers bend constraints by 1e-7, so beyond these their proofs cannot be trusted.
FIRST_BOX, WIDEST_BOX = 10.0, 1e3
FIRST_MARGIN, NARROWEST_MARGIN = 1e-4, 1e-6
MAX_CONSTRAINTS = 1_000_000


def constraint_count(design: Design) -> int:
    modes = design.problem.n_modes
    return len(design.X) * modes * (modes + 2 * design.problem.data_shape[1])


def choose_frame(
    design: Design, box: float = FIRST_BOX, margin: float = FIRST_MARGIN
) -> tuple[Frame, dict[str, float]]:
    """A frame, and the limits in it that the user did not state, both on scaled data."""
    if (count := constraint_count(design)) > MAX_CONSTRAINTS:
        raise InputError(
            f"the Pyomo model would have {count:,} constraints, above the limit of "
            f"{MAX_CONSTRAINTS:,}: use fewer rows, or method 'auto'"
        )
    problem, limits = design.problem, {}
    largest = np.maximum(-problem.lower, problem.upper)
    with np.errstate(invalid="ignore"):
        at_centre = largest[-1] + largest[:-1] @ abs(design.origin) + abs(design.level).max()
    stated = np.append(largest[:-1] * design.spread, at_centre) / design.height
    unsafe = ~(stated <= WIDEST_BOX)
    if unsafe.any():
        limits["coef_bound"] = box
    space = BoundarySpace.of(design)
    if not (problem.continuous or problem.is_segmented or problem.partition == "tree"):
        reach = abs(space.rows) @ space.upper
        stated_rows = (space.margins >= 1e-7 * reach)[: design.n_rows]
        # Beside a stated margin, anchors get none: one on a boundary may then take either mode,
        # which can only lower the bound.
        if not stated_rows.all() or (len(design.X) > design.n_rows and not problem.margin):
            floor = np.where(space.margins > 0, 1e-7 * reach, margin * abs(space.rows).max(axis=1))
            space = space._replace(margins=np.maximum(space.margins, floor))
            limits["margin"] = float(space.margins.max())
    elif problem.continuous is True and not problem.has_free_knots and problem.n_modes > 2:
        limits["convex_or_concave"] = 1.0
    return Frame(design, np.where(unsafe, box, stated), space), limits
