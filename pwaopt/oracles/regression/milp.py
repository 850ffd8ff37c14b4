"""Solving the whole Pyomo model in a solver."""

import math
from contextlib import suppress
from typing import Any

import numpy as np
import pyomo.core as pyo

from pwaopt.core.errors import SolverError
from pwaopt.core.function import PWAFunction
from pwaopt.core.partition import Partition
from pwaopt.core.regression.design import Design
from pwaopt.core.regression.problem import ERMProblem
from pwaopt.core.regression.spaces import PieceSpace
from pwaopt.core.tree import TreePartition
from pwaopt.models.regression.changes import snapshot
from pwaopt.models.regression.columns import on_selected
from pwaopt.models.regression.model import Frame, break_symmetry, regression_model
from pwaopt.models.regression.tree import tree_in
from pwaopt.numerics.arrays import Ints
from pwaopt.oracles import work_prices
from pwaopt.oracles.regression import frames
from pwaopt.oracles.regression.column_subsets import on_columns
from pwaopt.oracles.regression.context import Context
from pwaopt.oracles.regression.continuous.joins import function_from_pieces, offer_joined
from pwaopt.oracles.regression.heuristics.local import LocalSearch
from pwaopt.oracles.regression.one_column.box_fits import BoxFits, function_in_leaf
from pwaopt.oracles.regression.one_column.boxes import Sites
from pwaopt.oracles.regression.probing import probe
from pwaopt.oracles.regression.subproblems.solver_fit import fix_modes, values_of
from pwaopt.oracles.regression.trees.local import offer_tree
from pwaopt.oracles.regression.trees.nodes import tree_of
from pwaopt.oracles.run import WORK_LIMIT, Run
from pwaopt.oracles.solver_calls import record_stop, within_time_limit
from pwaopt.solvers.registry import open_session
from pwaopt.solvers.session import Answer, Limits, Session


def solve_whole(context: Context) -> None:
    """Solve from the run's best solution. A box that binds is widened."""
    with within_time_limit(context.run):
        _solve_in_boxes(context)


def _solve_in_boxes(context: Context) -> None:
    design, run = context.design, context.run
    box, margin = _box_around(context, frames.FIRST_BOX), _margin_for(context)
    while True:
        frame, limits = frames.choose_frame(design, box, margin)
        frame = frame._replace(noise=_noise(context), known=probe(context))
        model = regression_model(frame)
        labels = None if run.solution is None else _model_labels(run.solution, design)
        if (
            labels is not None
            and not frame.known
            and design.problem.interchangeable
            and not design.problem.has_free_knots
        ):
            break_symmetry(model, _representatives(design, labels))
        session = open_session(run.options.solver, model)
        warm = labels is not None and _complete_start(model, session, run, labels)
        if run.stop == "interrupted":
            return
        if _search(session, run, frame, limits, warm=warm).has_solution:
            _offer_modes(context, frame, model)
        wider = _box_around(context, box)
        if "coef_bound" not in limits or wider == box or run.closed or run.exhausted():
            return
        box = wider


def stated_model(problem: ERMProblem) -> Any:
    """The model as a user may extend it: no mode is treated differently from another."""
    frame, limits = frames.choose_frame(Design(problem))
    model = regression_model(frame)
    model.objective.expr *= frame.unit
    # A tuple, so that Pyomo takes it as plain data.
    model.stated = (problem, frame, limits, snapshot(model))
    return model


def solve_stated(model: Any, run: Run[PWAFunction]) -> None:
    """Solve a model from `stated_model`, with no refit: it would undo what the user added."""
    _, frame, limits, _ = model.stated
    stated = model.objective.expr
    model.objective.expr = stated / frame.unit
    try:
        with within_time_limit(run):
            session = open_session(run.options.solver, model)
            if _search(session, run, frame, limits, warm=False, strict=True).has_solution:
                run.offer(_function_in(model, frame))
                if run.solution is None:
                    _resolve_continuous(model, frame, run)
    except KeyboardInterrupt:
        run.stop = "interrupted"
    finally:
        model.objective.expr = stated


def _function_in(model: Any, frame: Frame) -> PWAFunction:
    design, labels = frame.design, _labels(model)
    if design.problem.is_segmented:
        sites = Sites(design, PieceSpace(design))
        pieces = values_of(model.theta)[: labels.max() + 1]
        return function_in_leaf(sites, _leaf(model, sites), pieces)
    if design.problem.continuous:
        convex = values_of(model.convex).round() == 1
        return function_from_pieces(design, values_of(model.theta), labels, convex)
    if design.problem.partition == "tree":
        tree, modes = tree_in(model, design.problem)
        return design.function(tree, values_of(model.theta)[modes])
    return design.function(_partition_in(model, frame), values_of(model.theta))


def _model_labels(solution: PWAFunction, design: Design) -> Ints:
    """The model of a tree numbers the modes in the order of the splits that make them."""
    labels = solution.partition.modes(design.X)
    if isinstance(tree := solution.partition, TreePartition):
        return np.argsort([0, *(split.above for split in tree.splits)])[labels]
    return labels


def _partition_in(model: Any, frame: Frame) -> Partition:
    design, labels = frame.design, _labels(model)
    weights = values_of(model.w) @ frame.boundaries.basis.T
    if design.problem.unit_boundaries:
        sizes = abs(weights).max(axis=1, keepdims=True)
        weights /= np.where(sizes > 0, sizes, 1.0)
    partition = design.partition(weights, labels)
    return on_selected(model, partition) if design.problem.chooses_columns else partition


def _resolve_continuous(model: Any, frame: Frame, run: Run[PWAFunction]) -> None:
    """Compute the reals again for the solver's integers. CBC, for one, prints only eight digits."""
    variables = model.component_data_objects(pyo.Var)
    free = [v for v in variables if v.is_integer() and not v.fixed and v.value is not None]
    try:
        for variable in free:
            variable.fix()
        with suppress(SolverError):  # HiGHS takes no nonlinear constraint
            if run.call(open_session("highs", model), Limits(gap=1e-7)).has_solution:
                run.offer(_function_in(model, frame))
    finally:
        for variable in free:
            variable.unfix()
    if run.solution is None:
        run.message = "the solver's point meets the constraints only to within its tolerance"


def _search(
    session: Session,
    run: Run[PWAFunction],
    frame: Frame,
    limits: dict[str, float],
    *,
    warm: bool,
    strict: bool = False,
) -> Answer:
    design = frame.design

    def watch(objective: float, bound: float) -> None:
        run.report(frame.unit * objective, frame.unit * bound)

    nodes = None
    if run.options.time_limit is None:
        nodes = math.ceil(
            WORK_LIMIT / work_prices.REGRESSION_SOLVER_NODE(frames.constraint_count(design))
        )
    # The run's gap is not always relative to the objective, so an absolute one is passed on.
    relative = 0.0 if design.problem.perturbation and warm else 0.9 * run.options.gap
    absolute = 0.0 if not warm else 0.5 * run.tolerance / frame.unit
    shown = watch if run.options.progress else None
    given = Limits(None, relative, absolute, nodes, warm, shown, cuts=not warm, strict=strict)
    answer = run.call(session, given, warm=warm)
    # The model may lack the solutions that probing found to be no better than its cutoff.
    bound = min(frame.unit * answer.bound, frame.known.cutoff if frame.known else math.inf)
    if answer.termination == "infeasible" and run.solution is not None:
        run.message = "the solver's model excludes the solution found, so there is no proof"
    elif limits:
        run.prove_inside(bound, limits)
    else:
        run.prove(bound)
    record_stop(run, answer)
    return answer


def _complete_start(model: Any, session: Session, run: Run[PWAFunction], labels: Ints) -> bool:
    """Let the solver find the other variables for these modes. SCIP drops an inexact start."""
    free = [variable for variable in model.z.values() if not variable.fixed]
    fix_modes(model, labels)
    answer = run.call(session, Limits(gap=1e-6, nodes=200))
    for variable in free:
        variable.unfix()
    return answer.has_solution


def _offer_modes(context: Context, frame: Frame, model: Any) -> None:
    """Keep the solver's regions, and compute the rest again without its tolerances."""
    if context.problem.is_segmented:
        fits = BoxFits(context)
        fits.offer(_leaf(model, fits.sites))
    elif context.problem.continuous:
        offer_joined(context, _labels(model), values_of(model.convex).round() == 1)
    elif context.problem.partition == "tree":
        offer_tree(context, tree_of(tree_in(model, context.problem)[0]))
    elif context.problem.chooses_columns:
        partition = _partition_in(model, frame)
        part = on_columns(context, partition.columns)
        LocalSearch(part).offer(part.design.gate_weights(partition))
    else:
        design = context.design
        partition = design.partition(values_of(model.w) @ frame.boundaries.basis.T, _labels(model))
        LocalSearch(context).offer(design.gate_weights(partition))


def _leaf(model: Any, sites: Sites) -> Ints:
    """The gaps and bends that the solver chose for the knots of a segmented problem."""
    labels = _labels(model)
    points = values_of(model.point_mode).argmax(axis=1)
    convex = values_of(model.convex).round() if sites.problem.continuous else None
    return sites.leaf(labels, points, convex)


def _representatives(design: Design, labels: Ints) -> list[int]:
    """For each mode in turn, its row furthest from the other modes' centre."""
    used = np.unique(labels)
    if used.max(initial=0) >= len(used):
        return []
    centre = design.gates.mean(axis=0)
    reach = [design.gates @ (design.gates[labels == k].mean(axis=0) - centre) for k in used]
    return [int(np.where(labels == k, reach[k], -np.inf).argmax()) for k in used]


def _box_around(context: Context, box: float) -> float:
    """`box`, widened until the best solution so far is well inside it."""
    if (best := context.run.solution) is not None:
        largest = abs(context.design.scaled_pieces(best.pieces, best.origin)).max()
        while box < min(1.01 * largest, frames.WIDEST_BOX):
            box *= 10
    return box


def _noise(context: Context) -> float:
    """Three typical residuals of the best solution so far, on scaled data."""
    best, design = context.run.solution, context.design
    loss = design.problem.loss_function
    if best is None or not design.n_rows or not loss.is_residual:
        return 1.0
    residual = design.problem.row_losses(best).mean() ** (1 / loss.power)
    return float(np.clip(3 * residual / design.height, 1e-3, 1.0))


def _margin_for(context: Context) -> float:
    """A margin that the best solution so far can keep."""
    best = context.run.solution
    if (
        best is None
        or best.n_modes < 2
        or context.problem.continuous
        or context.problem.is_segmented
        or best.partition.kind == "tree"
    ):
        return frames.FIRST_MARGIN
    room = context.boundaries.room(*context.every_choice(best.partition))
    if context.problem.unit_boundaries:
        room = 0.0
    return float(np.clip(room / 2, frames.NARROWEST_MARGIN, frames.FIRST_MARGIN))


def _labels(model: Any) -> Ints:
    return np.asarray(values_of(model.z).argmax(axis=1))
