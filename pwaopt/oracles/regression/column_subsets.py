"""Regions on a few columns that the search chooses: one problem for each subset of them."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import combinations

import numpy as np

from pwaopt.core.function import PWAFunction
from pwaopt.core.regression.problem import ERMProblem
from pwaopt.oracles import work_prices
from pwaopt.oracles.part_run import PartRun
from pwaopt.oracles.regression.context import Context
from pwaopt.oracles.regression.heuristics.local import LocalSearch
from pwaopt.oracles.regression.patience import GaveUp, Patience
from pwaopt.oracles.regression.trees.squares import BoxSquares
from pwaopt.oracles.run import Run

# The local search tries this many subsets, among those of the best few columns more than needed.
_TRIES, _SPARE_COLUMNS = 6, 3
# Columns are ranked on a sample of this many rows.
_SAMPLE = 4000
_MOST_SHUFFLED = 100_000


def search_subsets(context: Context, warm: PWAFunction | None, *, doubt_warm: bool) -> None:
    """Offer the local search's fits on the warm start's columns, and on the most promising."""
    problem, run = context.problem, context.run
    size = problem.max_split_columns or 0
    if warm is not None and problem.may_split_on(warm.partition):
        columns = [*dict.fromkeys([*warm.partition.used_columns, *problem.split_columns])][:size]
        LocalSearch(on_columns(context, columns)).search(warm)
        if not doubt_warm:
            return
    ranked = _ranked_columns(context)
    places = sorted(combinations(range(min(size + _SPARE_COLUMNS, len(ranked))), size), key=sum)
    for subset in places[:_TRIES]:
        if run.solution is None or not (run.closed or run.exhausted()):
            LocalSearch(on_columns(context, [ranked[place] for place in subset])).search()


def prove_subsets(context: Context, prove: Callable[[Context], None]) -> None:
    """Call `prove` on every subset. Each needs only to show that it cannot beat the best so far."""
    problem, run = context.problem, context.run
    size, patience, least = problem.max_split_columns or 0, Patience(run), math.inf
    subsets: Iterable[tuple[int, ...]] = combinations(problem.split_columns, size)
    if (count := math.comb(len(problem.split_columns), size)) <= _MOST_SHUFFLED:
        # In random order, the first few show how long all will take.
        subsets = context.rng.permutation(list(subsets)).tolist()
    try:
        for subset in subsets:
            patience.advance(1 / count)
            part = on_columns(context, subset)
            prove(part)
            run.nodes += part.run.nodes
            least = min(least, part.run.bound)
            if part.run.stop != "finished" and not part.run.closed:
                run.stop = part.run.stop
                return
    except GaveUp:
        return
    run.prove(least)


def on_columns(context: Context, columns: Iterable[int]) -> Context:
    """The problem with regions on these columns. Its solutions reach the context's run."""
    problem = context.problem.splitting_on(sorted(columns))
    context.run.spend(work_prices.SUBSET_SETUP(context.design.table.size))
    return Context(problem, PartRun(problem, context.run))


def _ranked_columns(context: Context) -> list[int]:
    """The split columns, best first: by one cut on each, and by a fit on all of them, in turn."""
    problem, columns = context.problem, context.problem.split_columns
    rows = context.rng.permutation(len(problem.X))[:_SAMPLE]
    squares = BoxSquares.of(context).sample(rows)
    least = math.ceil(problem.min_rows * len(rows) / len(problem.X))
    everything = np.arange(len(rows))
    alone = sorted(columns, key=lambda j: squares.best_cut(everything, j, least)[0])
    if problem.max_split_columns == 1 or context.run.exhausted():
        return alone
    wide = ERMProblem(
        problem.X[rows],
        problem.targets[rows],
        problem.n_modes,
        split_on=columns,
        regress_on=problem.regress_columns,
        min_size=least,
    )
    own = Run(
        wide, replace(context.run.options, time_limit=context.run.seconds_left, progress=None)
    )
    LocalSearch(Context(wide, own)).search()
    context.run.spend(own.work)
    if own.solution is None:
        return alone
    effects = np.ptp(own.solution.partition.weights[:, :-1], axis=0) * wide.X[:, columns].std(
        axis=0
    )
    together = [columns[j] for j in np.argsort(-effects)]
    return [*dict.fromkeys(j for pair in zip(alone, together, strict=True) for j in pair)]
