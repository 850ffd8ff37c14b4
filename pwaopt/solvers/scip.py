"""OR-Tools: SCIP through MathOpt. CP-SAT is never used, since it puts reals on a grid."""

import ctypes
import math
import time
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import ortools
from ortools.math_opt import model_pb2
from ortools.math_opt.python import mathopt
from ortools.util.python.solve_interrupter import SolveInterrupter

from pwaopt.numerics.arrays import Floats
from pwaopt.solvers.interrupt import run_interruptibly
from pwaopt.solvers.program import MatrixProgram, Products
from pwaopt.solvers.session import Answer, Limits, SolverFailure, Termination

_Reason = mathopt.TerminationReason
_TERMINATIONS: dict[Any, Termination] = {
    _Reason.OPTIMAL: "optimal",
    _Reason.INFEASIBLE: "infeasible",
    _Reason.UNBOUNDED: "unbounded",
    _Reason.INFEASIBLE_OR_UNBOUNDED: "unbounded",
    mathopt.Limit.TIME: "time_limit",
    mathopt.Limit.NODE: "node_limit",
    mathopt.Limit.INTERRUPTED: "interrupted",
}

# Given an interrupter, OR-Tools makes SCIP print a harmless error on every solve, and has no
# option against it. Real failures still arrive as exceptions. OR-Tools 10 sets a printer of its
# own during its first solve, so that solve must come first.
mathopt.solve(mathopt.Model(), mathopt.SolverType.GSCIP)
for _library in Path(ortools.__file__).parent.glob(".libs/*scip*"):
    ctypes.CDLL(str(_library)).SCIPmessageSetErrorPrinting(None, None)


def solve_with_scip(
    program: MatrixProgram, limits: Limits, start: Floats | None
) -> tuple[Answer, Floats | None]:
    began = time.perf_counter()
    model = mathopt.Model.from_model_proto(_proto(program))
    variables = list(model.variables())
    hints = []
    if start is not None:
        values = dict(zip(variables, start.tolist(), strict=True))
        hints.append(mathopt.SolutionHint(variable_values=values))
    interrupter = SolveInterrupter()

    def work() -> Any:
        try:
            return mathopt.solve(
                model,
                mathopt.SolverType.GSCIP,
                params=_parameters(limits.after(began), has_squares=bool(program.products)),
                model_params=mathopt.ModelSolveParameters(solution_hints=hints),
                interrupter=interrupter,
            )
        except Exception as error:  # MathOpt hides the real error behind an AttributeError
            raise SolverFailure(f"OR-Tools failed: {error.__context__ or error}") from error

    result, interrupted = run_interruptibly(work, interrupter.interrupt)
    end = result.termination
    termination = _TERMINATIONS.get(end.reason) or _TERMINATIONS.get(end.limit)
    if termination is None:
        raise SolverFailure(f"OR-Tools stopped with: {end.reason.name} {end.detail}")
    found = result.has_primal_feasible_solution()
    x = np.array(result.variable_values(variables)) if found else None
    objective = math.inf if x is None else program.objective(x)
    bound = math.inf if termination == "infeasible" else end.objective_bounds.dual_bound
    termination = "interrupted" if interrupted else termination
    return Answer(termination, found, objective, bound, result.solve_stats.node_count), x


def _parameters(limits: Limits, *, has_squares: bool) -> Any:
    parameters = mathopt.SolveParameters(
        time_limit=None if limits.seconds is None else timedelta(seconds=min(limits.seconds, 1e9)),
        node_limit=limits.nodes,
        relative_gap_tolerance=limits.gap,
        absolute_gap_tolerance=limits.abs_gap,
        heuristics=mathopt.Emphasis.OFF if limits.prove else None,
        cuts=None if limits.cuts else mathopt.Emphasis.OFF,
    )
    parameters.gscip.bool_params["misc/catchctrlc"] = False
    parameters.gscip.real_params["numerics/feastol"] = 1e-7
    # Substituting a squared variable away turns separate squares into one dense, slow quadratic.
    parameters.gscip.bool_params["presolving/donotaggr"] = has_squares
    parameters.gscip.bool_params["presolving/donotmultaggr"] = has_squares
    return parameters


def _proto(program: MatrixProgram) -> Any:
    proto = model_pb2.ModelProto()
    proto.variables.ids.extend(range(len(program.cost)))
    proto.variables.lower_bounds.extend(program.lower)
    proto.variables.upper_bounds.extend(program.upper)
    proto.variables.integers.extend(program.integer.tolist())
    proto.objective.offset = program.offset
    _fill_vector(proto.objective.linear_coefficients, program.cost)
    _fill_matrix(proto.objective.quadratic_coefficients, program.products)

    linear = np.setdiff1d(np.arange(program.matrix.shape[0]), list(program.row_products))
    proto.linear_constraints.ids.extend(range(len(linear)))
    proto.linear_constraints.lower_bounds.extend(program.row_lower[linear])
    proto.linear_constraints.upper_bounds.extend(program.row_upper[linear])
    entries = program.matrix[linear].sorted_indices().tocoo()
    triples = zip(entries.row.tolist(), entries.col.tolist(), entries.data.tolist(), strict=True)
    _fill_matrix(proto.linear_constraint_matrix, list(triples))
    for number, (row, products) in enumerate(program.row_products.items()):
        constraint = proto.quadratic_constraints[number]
        constraint.lower_bound = program.row_lower[row]
        constraint.upper_bound = program.row_upper[row]
        _fill_vector(constraint.linear_terms, program.matrix[[row]].toarray()[0])
        _fill_matrix(constraint.quadratic_terms, products)
    return proto


def _fill_vector(vector: Any, dense: Floats) -> None:
    vector.ids.extend(np.flatnonzero(dense).tolist())
    vector.values.extend(dense[dense != 0])


def _fill_matrix(matrix: Any, triples: Products) -> None:
    matrix.row_ids.extend(row for row, _, _ in triples)
    matrix.column_ids.extend(column for _, column, _ in triples)
    matrix.coefficients.extend(value for _, _, value in triples)
