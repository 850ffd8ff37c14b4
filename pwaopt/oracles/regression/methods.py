"""Which route each method takes on a regression problem."""

from typing import Any

import numpy as np

from pwaopt.core.design import RESOLUTION
from pwaopt.core.function import PWAFunction
from pwaopt.core.regression import ERMProblem
from pwaopt.oracles.regression.candidates import Candidates
from pwaopt.oracles.regression.diagnosis import is_resolved, rank_note
from pwaopt.oracles.run import Run


def run_method(problem: ERMProblem, run: Run[PWAFunction], warm_start: Any) -> None:
    candidates = Candidates(problem, run)
    warm = _usable(problem, warm_start)
    run.message, run.warm_started = rank_note(candidates.design), warm is not None
    if warm is not None:
        run.offer(warm)
    if run.options.method == "local":
        _local(candidates, warm)
        return
    run.prove(candidates.floor)
    try:
        (_auto if run.options.method == "auto" else _milp)(candidates, warm)
    finally:
        if not run.limits and not is_resolved(candidates.design):
            run.prove_inside(run.bound, {"resolution": RESOLUTION})
            run.bound = candidates.floor


def whole_model(problem: ERMProblem) -> Any:
    from pwaopt.oracles.regression.milp import stated_model

    return stated_model(problem)


def _local(candidates: Candidates, warm: PWAFunction | None) -> Any:
    from pwaopt.oracles.regression.local import LocalSearch

    local = LocalSearch(candidates)
    local.search(warm)
    return local


def _milp(candidates: Candidates, warm: PWAFunction | None) -> None:
    from pwaopt.oracles.regression.milp import solve_whole

    _local(candidates, warm)
    if not candidates.run.closed:
        solve_whole(candidates)


def _auto(candidates: Candidates, warm: PWAFunction | None) -> None:
    from pwaopt.oracles.regression.one_column import OneColumn
    from pwaopt.oracles.regression.search import Search
    from pwaopt.oracles.regression.walk import can_walk

    problem, design, run = candidates.problem, candidates.design, candidates.run
    if not candidates.pieces.has_closed_form or (problem.partition != "argmax" and problem.margin):
        _milp(candidates, warm)
        return
    one_column = problem.n_terms == 1 and problem.interchangeable and problem.loss == "squared"
    if one_column and problem.perturbation is None:
        # With constraints this solves a relaxation, which is often enough.
        OneColumn(candidates).solve()
        if run.closed or (candidates.pieces.free and candidates.has_plain_boundaries):
            return
    local = _local(candidates, warm)
    if run.closed:
        return
    if problem.n_modes == 1 or not len(design.X) or not problem.split_columns:
        _without_search(candidates)
    elif can_walk(design):
        Search(local).prove()
    else:
        run.stop = "work_limit"


def _without_search(candidates: Candidates) -> None:
    """All rows share one mode."""
    rows, bounds = np.arange(len(candidates.design.X)), []
    for mode in range(1 if candidates.problem.interchangeable else candidates.problem.n_modes):
        labels = np.full(len(rows), mode)
        bound = candidates.pieces.fit(labels)[0]
        if candidates.problem.unit_boundaries:
            bound += candidates.boundaries.bound(rows[:0], labels[:0], effort=20_000)
        bounds.append(bound)
    candidates.run.prove(min(bounds))


def _usable(problem: ERMProblem, start: Any) -> PWAFunction | None:
    """The warm start, if its regions mean something here."""
    if not isinstance(start, PWAFunction) or start.n_features != problem.X.shape[1]:
        return None
    if start.partition.kind == "argmax":
        return start if start.n_modes <= problem.n_modes else None
    return start if (problem.partition, problem.n_modes) == ("tournament", start.n_modes) else None
