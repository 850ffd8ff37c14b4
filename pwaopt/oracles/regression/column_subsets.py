"""Regions on a few columns that the search chooses: one problem for each subset of them."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import combinations, product

import numpy as np

from pwaopt.core.function import PWAFunction
from pwaopt.core.regression.design import centre_of, spread_of
from pwaopt.numerics.arrays import Floats
from pwaopt.oracles import work_prices
from pwaopt.oracles.part_run import PartRun
from pwaopt.oracles.regression.context import Context
from pwaopt.oracles.regression.heuristics.local import LocalSearch
from pwaopt.oracles.regression.patience import GaveUp, Patience
from pwaopt.oracles.regression.trees.squares import BoxSquares

# Subsets are ranked on a sample of this many rows. So many are kept at each step, and a new column
# turns their cut by these angles.
_SAMPLE, _BEAM, _ANGLES = 1000, 3, np.pi / 7 * np.arange(1, 7)
# The local search runs on so many subsets, unless a proof is likely to try them all.
_TRIES = 4
_MOST_SHUFFLED = 100_000


def search_subsets(context: Context, warm: PWAFunction | None, *, doubt_warm: bool) -> None:
    """Offer the local search's fits on the warm start's columns, and on the most promising."""
    problem, run = context.problem, context.run
    if warm is not None and problem.may_split_on(warm.partition):
        columns = [*dict.fromkeys([*warm.partition.used_columns, *problem.split_columns])]
        LocalSearch(on_columns(context, columns[: problem.max_split_columns])).search(warm)
        if not doubt_warm:
            return
    expects_proof = not doubt_warm and max(problem.n_modes, problem.max_split_columns or 0) <= 2
    for subset in _promising_subsets(context)[: 1 if expects_proof else _TRIES]:
        if run.solution is None or not (run.closed or run.exhausted()):
            LocalSearch(on_columns(context, subset)).search()


def prove_subsets(context: Context, prove: Callable[[Context], None]) -> None:
    """Call `prove` on every subset. Each needs only to show that it cannot beat the best so far."""
    problem, run = context.problem, context.run
    size, patience, least = problem.max_split_columns or 0, Patience(run), math.inf
    subsets: Iterable[tuple[int, ...]] = combinations(problem.split_columns, size)
    if (count := math.comb(len(problem.split_columns), size)) <= _MOST_SHUFFLED:
        # In random order, the first few show how long all will take.
        subsets = context.rng.permutation(list(subsets)).tolist()
    try:
        patience.expect(count * work_prices.SUBSET_SETUP(context.design.table.size))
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


def _promising_subsets(context: Context) -> list[frozenset[int]]:
    """Subsets, best first, by the loss of one cut across them. They grow a column at a time."""
    problem = context.problem
    size = max(_SAMPLE, 10 * context.design.width)
    squares = BoxSquares.of(context).sample(context.rng.permutation(len(problem.X))[:size])
    rows, X = np.arange(len(squares.X)), squares.X - centre_of(squares.X)
    X /= spread_of(X)
    min_rows = math.ceil(problem.min_rows * len(rows) / len(problem.X))

    def loss(scores: Floats) -> float:
        if context.run.exhausted():
            return math.inf
        return replace(squares, X=scores[:, None]).best_cut(rows, 0, min_rows)[0]

    found = {frozenset([j]): (loss(X[:, j]), X[:, j]) for j in problem.split_columns}
    for _ in range((problem.max_split_columns or 0) - 1):
        beam, found = sorted(found.items(), key=lambda item: item[1][0])[:_BEAM], {}
        for (subset, (_, scores)), j in product(beam, problem.split_columns):
            if j not in subset and subset | {j} not in found:
                turned = [math.cos(angle) * scores + math.sin(angle) * X[:, j] for angle in _ANGLES]
                found[subset | {j}] = min(((loss(t), t) for t in turned), key=lambda pair: pair[0])
    return sorted(found, key=lambda subset: found[subset][0])
