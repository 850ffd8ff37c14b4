"""No solver is taken at its word: its point is checked, and its bound against known points."""

import math
import time

import numpy as np

from pwaopt.numerics.arrays import Floats
from pwaopt.solvers.program import Engine, MatrixProgram
from pwaopt.solvers.session import Answer, Limits, SolverFailure

# A little above what solvers allow themselves. A breach is relative to the size of its terms.
FEASIBILITY, INTEGRALITY = 2e-6, 1.1e-5
_OVERSHOOT = 1e-5


def checked(
    engine: Engine,
    program: MatrixProgram,
    limits: Limits,
    start: Floats | None,
    stated: MatrixProgram | None = None,
) -> tuple[Answer, Floats | None]:
    """Solve `program`. The point must meet `stated`, if `program` is a relaxation of that."""
    stated, began = stated or program, time.perf_counter()
    answer, x = _attempt(engine, program, limits, start)
    if x is not None and _is_integral(program, x):
        x = program.rounded(x) if limits.strict else x
        if not _is_feasible(stated, x) and program.integer.any() and _may_go_on(answer):
            # A large coefficient magnifies a nearly integral value: solve for the rest again.
            rest = limits.after(began)._replace(watch=None, found=None)
            again, x = _attempt(engine, program.with_integers_of(x), rest, None)
            if not _may_go_on(again):
                answer = answer._replace(termination=again.termination)
    elif x is not None:
        x = None
    if x is not None and not _is_feasible(stated, x):
        x = None
    answer = judged(answer, math.inf if x is None else program.objective(x))
    if start is None or not (_is_integral(stated, start) and stated.admits(start)):
        return answer, x
    if (start < stated.lower).any() or (start > stated.upper).any() or stated.row_products:
        return answer, x
    if program.objective(start) < answer.objective:
        return judged(answer, program.objective(start)), start
    return answer, x


def judged(answer: Answer, objective: float) -> Answer:
    """What is left of `answer`, given the objective of the best point that passed the checks."""
    found = objective < math.inf
    if answer.termination == "optimal" and not found:
        fault = "the solver's point breaks a constraint or is not integral: rescale the model"
    elif answer.bound > objective + _OVERSHOOT * max(1.0, abs(objective)):
        claim = "claim of infeasibility" if answer.bound == math.inf else "bound"
        fault = f"a feasible point disproves the solver's {claim}"
    else:
        bound = min(answer.bound, objective)
        return answer._replace(has_solution=found, objective=objective, bound=bound)
    if answer.termination == "interrupted":
        return Answer("interrupted", found, objective, nodes=answer.nodes)
    return Answer("error", found, objective, nodes=answer.nodes, message=fault)


def _attempt(
    engine: Engine, program: MatrixProgram, limits: Limits, start: Floats | None
) -> tuple[Answer, Floats | None]:
    try:
        return engine(program, limits, start)
    except SolverFailure as failure:
        return Answer("error", message=str(failure)), None


def _may_go_on(answer: Answer) -> bool:
    return answer.termination not in ("interrupted", "time_limit")


def _is_integral(program: MatrixProgram, x: Floats) -> bool:
    return bool(np.isfinite(x).all() and (abs(x - program.rounded(x)) <= INTEGRALITY).all())


def _is_feasible(program: MatrixProgram, x: Floats) -> bool:
    rows, sizes = program.matrix @ x, abs(program.matrix) @ abs(x)
    for row, products in program.row_products.items():
        terms = [q * x[i] * x[j] for i, j, q in products]
        rows[row] += sum(terms)
        sizes[row] += sum(map(abs, terms))
    breaches = (
        np.maximum(program.row_lower - rows, rows - program.row_upper) / np.maximum(sizes, 1),
        np.maximum(program.lower - x, x - program.upper) / np.maximum(abs(x), 1),
    )
    return all((breach <= FEASIBILITY).all() for breach in breaches)
