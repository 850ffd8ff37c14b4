"""HiGHS, through highspy."""

import math
import time
from typing import Any

import highspy
import numpy as np

from pwaopt.core.errors import SolverError
from pwaopt.numerics.arrays import Floats
from pwaopt.solvers.interrupt import run_interruptibly
from pwaopt.solvers.outer import outer_approximation
from pwaopt.solvers.program import MatrixProgram
from pwaopt.solvers.session import Answer, Limits, SolverFailure, Termination

_Status = highspy.HighsModelStatus
_TERMINATIONS: dict[Any, Termination] = {
    _Status.kOptimal: "optimal",
    _Status.kModelEmpty: "optimal",
    _Status.kInfeasible: "infeasible",
    _Status.kUnbounded: "unbounded",
    _Status.kUnboundedOrInfeasible: "unbounded",
    _Status.kTimeLimit: "time_limit",
    _Status.kSolutionLimit: "node_limit",
    _Status.kInterrupt: "interrupted",
}
_PROVING = {
    "mip_heuristic_effort": 0.0,
    "mip_heuristic_run_rins": False,
    "mip_heuristic_run_rens": False,
    "mip_heuristic_run_root_reduced_cost": False,
    "mip_heuristic_run_feasibility_jump": False,
}
_FEW_CUTS = {
    "mip_allow_cut_separation_at_nodes": False,
    "mip_allow_restart": False,
    "mip_lp_age_limit": 0,
    "mip_pool_soft_limit": 1,
}


def solve_with_highs(
    program: MatrixProgram, limits: Limits, start: Floats | None
) -> tuple[Answer, Floats | None]:
    """HiGHS has no mixed-integer quadratic solver, so squares go through outer approximation."""
    if program.row_products:
        raise SolverError("HiGHS cannot take quadratic constraints: use solver 'ortools'")
    if program.products:
        return outer_approximation(program, limits, start, _run)
    return _run(program, limits, start)


def _run(
    program: MatrixProgram, limits: Limits, start: Floats | None
) -> tuple[Answer, Floats | None]:
    began, highs = time.perf_counter(), highspy.Highs()
    discrete = bool(program.integer.any())
    options: dict[str, Any] = {
        "output_flag": False,
        "mip_rel_gap": float(limits.gap),
        "mip_abs_gap": float(limits.abs_gap),
        "mip_feasibility_tolerance": 1e-7,
        "primal_feasibility_tolerance": 1e-7 if discrete else 1e-9,
        **({} if limits.nodes is None else {"mip_max_nodes": limits.nodes}),
        **(_PROVING if limits.prove else {}),
        **({} if limits.cuts else _FEW_CUTS),
    }
    for name, value in options.items():
        if highs.setOptionValue(name, value) == highspy.HighsStatus.kError:
            raise SolverError(f"HiGHS rejected {name} = {value}")
    _load(highs, program)
    if start is not None and discrete:
        highs.setSolution(len(start), np.arange(len(start), dtype=np.int32), start)
    if (seconds := limits.after(began).seconds) is not None:
        highs.setOptionValue("time_limit", float(seconds))
    figures: list[tuple[float, float]] = []

    def note(event: Any) -> None:
        figures[:] = [(event.data_out.mip_primal_bound, event.data_out.mip_dual_bound)]

    def show() -> None:
        if figures and limits.watch:
            limits.watch(*figures.pop())

    if limits.watch:
        highs.cbMipInterrupt.subscribe(note)
    if keep := limits.found:
        highs.cbMipImprovingSolution.subscribe(
            lambda event: keep(np.array(event.data_out.mip_solution))
        )
    highs.HandleUserInterrupt = True
    _, interrupted = run_interruptibly(highs.run, highs.cancelSolve, show)

    status, info = highs.getModelStatus(), highs.getInfo()
    if status not in _TERMINATIONS:
        if interrupted:
            return Answer("interrupted"), None
        raise SolverFailure(f"HiGHS stopped with: {highs.modelStatusToString(status)}")
    termination = _TERMINATIONS[status]
    found = info.primal_solution_status == highspy.SolutionStatus.kSolutionStatusFeasible
    x = np.array(highs.getSolution().col_value) if found or termination == "optimal" else None
    objective = math.inf if x is None else program.objective(x)
    bound = objective if termination == "optimal" else -math.inf
    if termination == "infeasible":
        bound = math.inf
    elif discrete and termination != "unbounded":
        bound = info.mip_dual_bound
    termination = "interrupted" if interrupted else termination
    return Answer(termination, x is not None, objective, bound, max(info.mip_node_count, 0)), x


def _load(highs: highspy.Highs, program: MatrixProgram) -> None:
    lp = highspy.HighsLp()
    lp.num_row_, lp.num_col_ = program.matrix.shape
    lp.col_cost_, lp.offset_ = program.cost, program.offset
    lp.col_lower_, lp.col_upper_ = program.lower, program.upper
    lp.row_lower_, lp.row_upper_ = program.row_lower, program.row_upper
    lp.a_matrix_.format_ = highspy.MatrixFormat.kRowwise
    lp.a_matrix_.start_ = program.matrix.indptr
    lp.a_matrix_.index_ = program.matrix.indices
    lp.a_matrix_.value_ = program.matrix.data
    if program.integer.any():
        lp.integrality_ = [highspy.HighsVarType(int(flag)) for flag in program.integer]
    if highs.passModel(lp) == highspy.HighsStatus.kError:
        raise SolverFailure("HiGHS rejected the model")
