"""The routes for regression problems. `ROUTES`, at the end, is their table."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pwaopt.core.function import PWAFunction
from pwaopt.core.regression.problem import ERMProblem
from pwaopt.numerics.arrays import RESOLUTION
from pwaopt.oracles.regression.column_subsets import prove_subsets
from pwaopt.oracles.regression.context import Context
from pwaopt.oracles.regression.continuous.envelopes import bends_of
from pwaopt.oracles.regression.continuous.knots import Knots
from pwaopt.oracles.regression.diagnosis import is_resolved, rank_note, rounding_of_weights
from pwaopt.oracles.regression.geometric.parallel import search_for
from pwaopt.oracles.regression.geometric.state import is_searchable
from pwaopt.oracles.regression.heuristics.sampled import offer_from_sample, offer_if_instant
from pwaopt.oracles.regression.likelihood_knots import LikelihoodKnots, has_likelihood_knots
from pwaopt.oracles.regression.one_column.box_search import BoxSearch
from pwaopt.oracles.regression.one_column.panels import PanelScan, is_scannable
from pwaopt.oracles.regression.one_column.search import OneColumn
from pwaopt.oracles.regression.segment_bound import bound_by_segments
from pwaopt.oracles.regression.start import find_start
from pwaopt.oracles.regression.thorough import search_thoroughly
from pwaopt.oracles.regression.threshold.scan import ThresholdScan, is_threshold
from pwaopt.oracles.regression.threshold.tournaments import (
    is_line_tournament,
    solve_line_tournament,
)
from pwaopt.oracles.regression.trees.exact import TreeSearch
from pwaopt.oracles.regression.trees.intervals import IntervalSearch
from pwaopt.oracles.regression.trees.local import search_trees
from pwaopt.oracles.regression.trees.one_column import as_intervals
from pwaopt.oracles.route import Route, follow
from pwaopt.oracles.run import Run
from pwaopt.oracles.solver_calls import within_time_limit
from pwaopt.oracles.watchdog import watched

# Rows × (columns × modes)² from which the watchdog is worth its millisecond. Steps of plain least
# squares solve no linear program, and stay short on far larger problems.
_LONG_STEPS, _LONG_PLAIN_STEPS, _MANY_PLAIN_ROWS = 500_000, 50_000_000, 50_000


@dataclass
class RouteInput:
    """What every route is given.

    On a large problem a route runs in the watchdog's thread. Solvers keep the time limit and hear
    Ctrl-C by themselves, but only in the caller's thread, so a route leaves them to `solver_step`.
    """

    problem: ERMProblem
    run: Run[PWAFunction]
    context: Context
    warm: PWAFunction | None
    solver_step: Callable[[Context], None] | None = None


def run_method(problem: ERMProblem, run: Run[PWAFunction], warm_start: Any) -> None:
    """Follow `ROUTES`, under the watchdog if a single step could overrun the time limit."""
    warm = _usable(problem, warm_start)
    run.warm_started, run.route = warm is not None, "local"
    if warm is not None:
        run.offer(warm)
    is_watched = problem.loss_function.has_fit and _has_long_steps(problem)
    needs_early_solution = is_watched and run.options.time_limit is not None
    needs_early_solution &= not problem.is_segmented  # a sample need not meet its constraints
    task: RouteInput | None = None

    def search(own: Run[PWAFunction]) -> None:
        nonlocal task
        if needs_early_solution:
            offer_from_sample(problem, own, find_start)
        task = RouteInput(problem, own, Context(problem, own), warm)
        own.message = rank_note(task.context.design)
        if own.options.method != "local":
            own.prove(task.context.floor)
        follow(ROUTES, task, own)

    try:
        if needs_early_solution:
            offer_if_instant(problem, run, find_start)
        if is_watched:
            watched(run, search)
        else:
            search(run)
        if task and task.solver_step and run.stop == "finished":
            task.context.run = run
            task.solver_step(task.context)
    finally:
        if task:
            _allow_for_rounding(task.context, run)


def whole_model(problem: ERMProblem) -> Any:
    from pwaopt.oracles.regression.milp import stated_model

    return stated_model(problem)


def _has_long_steps(problem: ERMProblem) -> bool:
    """Whether one step of a search could take a good part of a second."""
    columns = problem.n_terms + len(problem.regress_columns) + problem.targets.shape[1]
    # Bends and faces are tried in patterns, whose number grows fast with the modes.
    if (problem.continuous or problem.unit_boundaries) and problem.n_modes > 3:
        return True
    size = len(problem.X) * (columns * problem.n_modes) ** 2
    return size > _LONG_STEPS and not (
        size <= _LONG_PLAIN_STEPS
        and len(problem.X) <= _MANY_PLAIN_ROWS
        and _is_plain_least_squares(problem)
        and problem.has_free_pieces
        and not (problem.continuous or problem.margin or problem.unit_boundaries)
    )


def _is_plain_least_squares(problem: ERMProblem) -> bool:
    is_squared = problem.loss_function.is_least_squares
    return is_squared and problem.interchangeable and not problem.perturbation


def _allow_for_rounding(context: Context, run: Run[PWAFunction]) -> None:
    """Take back what the arithmetic cannot vouch for."""
    design = context.design
    if run.bound > -math.inf and run.bound > (floor := context.floor):
        run.bound = max(run.bound - rounding_of_weights(design), floor)
        if not is_resolved(design):
            run.prove_inside(run.bound, {"resolution": RESOLUTION})
            run.bound = floor


def _local(task: RouteInput) -> None:
    find_start(task.context, task.warm, doubt_warm=True)


def _local_alone(task: RouteInput) -> None:
    _local(task)
    search_thoroughly(task.context)


def _local_before_proof(task: RouteInput) -> None:
    # A proof that stalls starts the local search afresh by itself.
    is_last_search = task.warm is not None and not is_searchable(task.context.design)
    find_start(task.context, task.warm, doubt_warm=is_last_search)


def _has_own_loss(task: RouteInput) -> bool:
    return task.run.options.method == "auto" and not task.problem.loss_function.has_fit


def _solver_search(task: RouteInput) -> None:
    """The whole model takes a loss that is not convex, and any gap that rounding leaves."""
    from pwaopt.oracles.regression.solver_search import search_with_solver, solver_context

    run = task.run
    with within_time_limit(run):
        if context := solver_context(task.problem, run):
            search_with_solver(context, task.warm)
    if run.solution is None or not (run.closed or run.exhausted()):
        run.route = "milp"
        _milp(task)


def _needs_solver(task: RouteInput) -> bool:
    """Only the whole model handles any loss of the user's own, or a margin in a tournament."""
    problem = task.problem
    has_margins = problem.partition != "argmax" and bool(problem.margin)
    return task.run.options.method == "milp" or not problem.loss_function.has_fit or has_margins


def _milp(task: RouteInput) -> None:
    from pwaopt.oracles.regression.frames import choose_frame

    if task.run.options.method == "milp":
        choose_frame(task.context.design)  # refuses a model that is too large
    _local(task)
    task.solver_step = _solve_whole_model


def _solve_whole_model(context: Context) -> None:
    from pwaopt.oracles.regression import frames, milp
    from pwaopt.solvers.compiled import NotQuadratic

    run = context.run
    if frames.constraint_count(context.design) > frames.MAX_CONSTRAINTS:
        run.stop = "work_limit"
    elif not (run.closed or run.exhausted()):
        try:
            milp.solve_whole(context)
        except NotQuadratic as error:
            # A built-in loss is fitted without the solver, which "auto" needs only for the proof.
            if run.options.method == "milp" or not context.problem.loss_function.has_fit:
                raise
            run.message = f"there is no proof, since the model's {error}"


def _panel(task: RouteInput) -> None:
    PanelScan(task.context).solve()


def _segments(task: RouteInput) -> None:
    BoxSearch(task.context).prove()


def _prove_part(context: Context, *, search: bool = False) -> None:
    """Follow `ROUTES` on a part of the problem, by default from the whole's best solution alone."""
    routes = [route for route in ROUTES if search or route.run is not _local_before_proof]
    context.run.prove(context.floor)
    follow(routes, RouteInput(context.problem, context.run, context, None), context.run)


def _is_tree_of_intervals(task: RouteInput) -> bool:
    return task.problem.partition == "tree" and len(task.problem.split_columns) == 1


def _tree_of_intervals(task: RouteInput) -> None:
    part = as_intervals(task.context)
    _prove_part(part, search=True)
    task.run.prove(part.run.bound)
    task.run.route, task.run.stop, task.run.nodes = part.run.route, part.run.stop, part.run.nodes


def _has_subsets(task: RouteInput) -> bool:
    """A tree's own search limits its columns, but on a single one there are faster searches."""
    problem = task.problem
    is_for_tree = problem.partition == "tree" and problem.max_split_columns != 1
    return problem.chooses_columns and problem.n_modes > 1 and not is_for_tree


def _column_subsets(task: RouteInput) -> None:
    find_start(task.context, task.warm)
    if not task.run.closed:
        prove_subsets(task.context, _prove_part)


def _tree(task: RouteInput) -> None:
    context, run = task.context, task.run
    search_trees(context, task.warm)
    # Under constraints this solves a relaxation, which is often enough.
    if task.problem.loss_function.is_least_squares and not run.closed:
        TreeSearch(context).prove()
    if not (run.closed or run.exhausted()):
        IntervalSearch(context).prove()


def _free_knots(task: RouteInput) -> None:
    knots = Knots(task.context)
    knots.start()
    if not task.run.closed:
        knots.prove()


def _likelihood_knots(task: RouteInput) -> None:
    find_start(task.context)
    LikelihoodKnots(task.context).prove()


def _splits_one_column(task: RouteInput) -> bool:
    """Whether this is least squares on segments of one column, constraints aside."""
    return _is_plain_least_squares(task.problem) and len(task.problem.split_columns) == 1


def _has_intervals(task: RouteInput) -> bool:
    return _splits_one_column(task) and task.problem.n_terms == 1


def _has_free_intervals(task: RouteInput) -> bool:
    context = task.context
    return _has_intervals(task) and context.pieces.free and context.has_plain_boundaries


def _has_curves_in_one_column(task: RouteInput) -> bool:
    return _splits_one_column(task) and task.problem.n_terms > 1


def _line_tournament(task: RouteInput) -> None:
    solve_line_tournament(task.context)


def _threshold(task: RouteInput) -> None:
    ThresholdScan(task.context).solve()


def _one_column(task: RouteInput) -> None:
    OneColumn(task.context).solve()


def _has_one_region(task: RouteInput) -> bool:
    problem = task.problem
    return problem.n_modes == 1 or not len(task.context.design.X) or not problem.split_columns


def _prove_one_region(task: RouteInput) -> None:
    """All rows share one mode."""
    context = task.context
    problem, rows = context.problem, np.arange(len(context.design.X))
    modes = range(1 if problem.interchangeable else problem.n_modes)
    bound = min(context.pieces.fit(np.full(len(rows), mode))[0] for mode in modes)
    if problem.unit_boundaries:
        bound += context.boundaries.bound(rows[:0], rows[:0], effort=20_000)
    context.run.prove(bound)


def _is_out_of_reach(task: RouteInput) -> bool:
    return task.run.exhausted() or not is_searchable(task.context.design)


def _give_up_proof(task: RouteInput) -> None:
    if not task.run.exhausted():
        task.run.stop = "work_limit"


def _prove_envelopes(task: RouteInput) -> None:
    """Two continuous pieces are convex or concave. More can be neither, which no search covers."""
    problem, run = task.problem, task.run
    bounds = dict.fromkeys(bends_of(problem.continuous), 0.0)
    is_complete = problem.continuous is not True or problem.n_modes == 2
    for convex in bounds:

        def record(bound: float, convex: bool = convex) -> None:
            bounds[convex] = bound
            if is_complete:
                run.prove(min(bounds.values()))
            else:
                run.prove_inside(min(bounds.values()), {"convex_or_concave": 1.0})

        search_for(run.options)(task.context, record, convex).prove()


def _geometric(task: RouteInput) -> None:
    search_for(task.run.options)(task.context, task.run.prove).prove()


def _usable(problem: ERMProblem, start: Any) -> PWAFunction | None:
    """The warm start, if its regions mean something here."""
    if not isinstance(start, PWAFunction) or start.n_features != problem.X.shape[1]:
        return None
    if "tree" in (start.partition.kind, problem.partition):
        return start if start.partition.kind == problem.partition else None
    if start.partition.kind == "argmax":
        return start
    return start if (problem.partition, problem.n_modes) == ("tournament", start.n_modes) else None


# The first row that accepts a problem solves it, so each row sees only what those above it left.
ROUTES: tuple[Route[RouteInput], ...] = (
    Route("local", lambda task: task.run.options.method == "local", _local_alone),
    Route("solver_search", _has_own_loss, _solver_search),
    Route("milp", _needs_solver, _milp),
    Route("panel", lambda task: is_scannable(task.problem, task.run), _panel),
    Route("segments", lambda task: task.problem.is_segmented, _segments),
    Route("free_knots", lambda task: has_likelihood_knots(task.problem), _likelihood_knots),
    Route("column_subsets", _has_subsets, _column_subsets),
    Route("one_column", _is_tree_of_intervals, _tree_of_intervals),
    Route("tree", lambda task: task.problem.partition == "tree", _tree),
    Route("free_knots", lambda task: task.problem.has_free_knots, _free_knots),
    Route("threshold", lambda t: is_line_tournament(t.problem), _line_tournament, final=False),
    Route("threshold", lambda task: is_threshold(task.problem), _threshold, final=False),
    Route("one_column", _has_free_intervals, _one_column),
    # With constraints the same search solves a relaxation, which is often enough.
    Route("one_column", _has_intervals, _one_column, final=False),
    Route(
        "segment_bound",
        _has_curves_in_one_column,
        lambda task: bound_by_segments(task.context),
        final=False,
    ),
    # The rows below this one start from its solution.
    Route("local", lambda _: True, _local_before_proof, final=False),
    Route("one_region", _has_one_region, _prove_one_region),
    Route("local", _is_out_of_reach, _give_up_proof),
    Route("envelopes", lambda task: task.problem.continuous, _prove_envelopes),
    Route("geometric", lambda _: True, _geometric),
)
