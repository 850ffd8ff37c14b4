"""Which route each method takes on a regression problem."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from pwaopt.core.function import PWAFunction, at_zero
from pwaopt.core.regression.problem import ERMProblem
from pwaopt.numerics.arrays import RESOLUTION
from pwaopt.oracles.regression.context import Context
from pwaopt.oracles.regression.continuous.envelopes import bends_of, start_envelopes
from pwaopt.oracles.regression.continuous.knots import Knots
from pwaopt.oracles.regression.diagnosis import is_resolved, rank_note, rounding_of_weights
from pwaopt.oracles.regression.geometric.search import Search
from pwaopt.oracles.regression.geometric.state import can_walk
from pwaopt.oracles.regression.heuristics.local import LocalSearch
from pwaopt.oracles.regression.heuristics.sampled import offer_from_sample, offer_if_instant
from pwaopt.oracles.regression.one_column.search import OneColumn
from pwaopt.oracles.run import Run
from pwaopt.oracles.watchdog import watched

_MOST_SEGMENTS = 7
_LONG_STEPS = 500_000


def run_method(problem: ERMProblem, run: Run[PWAFunction], warm_start: Any) -> None:
    warm, method = _usable(problem, warm_start), run.options.method
    run.warm_started = warm is not None
    if warm is not None:
        run.offer(warm)
    is_named = isinstance(problem.loss, str)
    needs_solver = not is_named or (problem.partition != "argmax" and problem.margin)
    is_watched = is_named and _has_long_steps(problem)
    prepared: list[Context] = []

    def search(own: Run[PWAFunction]) -> None:
        if is_watched and own.options.time_limit is not None:
            offer_from_sample(problem, own, _start)
        prepared.append(context := Context(problem, own))
        own.message = rank_note(context.design)
        if method != "local":
            own.prove(context.floor)
        if method == "auto" and not needs_solver:
            _auto(context, warm)
            return
        if method == "milp":
            from pwaopt.oracles.regression.frames import choose_frame

            choose_frame(context.design)  # refuses a model that is too large
        _start(context, warm, doubt_warm=True)

    try:
        if is_watched:
            if run.options.time_limit is not None:
                offer_if_instant(problem, run, _start)
            watched(run, search)
        else:
            search(run)
        if (method == "milp" or (method == "auto" and needs_solver)) and run.stop == "finished":
            prepared[0].run = run
            _milp(prepared[0])
    finally:
        if prepared:
            _allow_for_rounding(prepared[0], run)


def whole_model(problem: ERMProblem) -> Any:
    from pwaopt.oracles.regression.milp import stated_model

    return stated_model(problem)


def _has_long_steps(problem: ERMProblem) -> bool:
    """Whether one step of a search could take a good part of a second."""
    columns = problem.n_terms + len(problem.regress_columns) + problem.targets.shape[1]
    # Bends and faces are tried in patterns, whose number grows fast with the modes.
    has_patterns = (problem.continuous or problem.unit_boundaries) and problem.n_modes > 3
    return bool(has_patterns or len(problem.X) * (columns * problem.n_modes) ** 2 > _LONG_STEPS)


def _allow_for_rounding(context: Context, run: Run[PWAFunction]) -> None:
    """Take back what the arithmetic cannot vouch for."""
    design = context.design
    if run.bound > -math.inf and run.bound > (floor := context.floor):
        run.bound = max(run.bound - rounding_of_weights(design), floor)
        if not is_resolved(design):
            run.prove_inside(run.bound, {"resolution": RESOLUTION})
            run.bound = floor


def _start(context: Context, warm: PWAFunction | None = None, *, doubt_warm: bool = False) -> None:
    if context.problem.has_free_knots:
        Knots(context).start()
    elif context.problem.continuous:
        start_envelopes(context)
    else:
        LocalSearch(context).search(warm, doubt_warm=doubt_warm)


def _milp(context: Context) -> None:
    from pwaopt.oracles.regression import frames, milp

    if frames.constraint_count(context.design) > frames.MAX_CONSTRAINTS:
        context.run.stop = "work_limit"
    elif not (context.run.closed or context.run.exhausted()):
        milp.solve_whole(context)


def _auto(context: Context, warm: PWAFunction | None) -> None:
    problem, design, run = context.problem, context.design, context.run
    if problem.has_free_knots:
        knots = Knots(context)
        knots.start()
        if not run.closed:
            knots.prove()
        return
    is_plain = problem.interchangeable and problem.loss == "squared" and not problem.perturbation
    if is_plain and problem.n_terms == 1:
        # With constraints this solves a relaxation, which is often enough.
        OneColumn(context).solve()
        if run.closed or (context.pieces.free and context.has_plain_boundaries):
            return
    elif is_plain and len(problem.split_columns) == 1:
        _bound_by_segments(context)
    # A proof that stalls starts the local search afresh by itself.
    _start(context, warm, doubt_warm=warm is not None and not can_walk(design))
    if run.closed:
        return
    if problem.n_modes == 1 or not len(design.X) or not problem.split_columns:
        _prove_one_region(context)
    elif run.exhausted():
        return
    elif not can_walk(design):
        run.stop = "work_limit"
    elif problem.continuous:
        _prove_envelopes(context)
    else:
        Search(context, run.prove).prove()


def _bound_by_segments(context: Context) -> None:
    """Curved boundaries cut one column into few segments: let each have a piece of its own.

    One segment for each mode is a solution.
    """
    problem, run = context.problem, context.run

    def solved(segments: int) -> Run[PWAFunction]:
        free = ERMProblem(
            problem.X,
            problem.y,
            segments,
            split_on=problem.split_columns,
            regress_on=problem.regress_columns,
            min_size=problem.min_rows if segments == problem.n_modes else 1,
            sample_weight=problem.weights,
        )
        own = Run(free, replace(run.options, time_limit=run.seconds_left, progress=None))
        OneColumn(Context(free, own)).solve()
        run.spend(own.work)
        return own

    if straight := solved(problem.n_modes).solution:
        lines = at_zero(
            straight.partition.weights, straight.partition.origin - context.design.split_origin
        )
        context.offer(context.design.partition(np.insert(lines, [1] * (problem.degree - 1), 0, 1)))
    if 1 < (most := problem.degree * math.comb(problem.n_modes, 2) + 1) <= _MOST_SEGMENTS:
        relaxed = solved(most)
        run.prove(min(relaxed.bound, relaxed.objective))


def _prove_one_region(context: Context) -> None:
    """All rows share one mode."""
    problem, rows = context.problem, np.arange(len(context.design.X))
    modes = range(1 if problem.interchangeable else problem.n_modes)
    bound = min(context.pieces.fit(np.full(len(rows), mode))[0] for mode in modes)
    if problem.unit_boundaries:
        bound += context.boundaries.bound(rows[:0], rows[:0], effort=20_000)
    context.run.prove(bound)


def _prove_envelopes(context: Context) -> None:
    """Two continuous pieces are convex or concave. More can be neither, which no search covers."""
    problem, run = context.problem, context.run
    bounds = dict.fromkeys(bends_of(problem.continuous), 0.0)
    is_complete = problem.continuous is not True or problem.n_modes == 2
    for convex in bounds:

        def record(bound: float, convex: bool = convex) -> None:
            bounds[convex] = bound
            if is_complete:
                run.prove(min(bounds.values()))
            else:
                run.prove_inside(min(bounds.values()), {"convex_or_concave": 1.0})

        Search(context, record, convex).prove()


def _usable(problem: ERMProblem, start: Any) -> PWAFunction | None:
    """The warm start, if its regions mean something here."""
    if not isinstance(start, PWAFunction) or start.n_features != problem.X.shape[1]:
        return None
    if start.partition.kind == "argmax":
        return start
    return start if (problem.partition, problem.n_modes) == ("tournament", start.n_modes) else None
