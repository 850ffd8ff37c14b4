"""A bound and a solution for polynomial boundaries in one column."""

import math
from dataclasses import replace

import numpy as np

from pwaopt.core.function import PWAFunction, at_zero
from pwaopt.core.regression.problem import ERMProblem
from pwaopt.oracles.regression.context import Context
from pwaopt.oracles.regression.one_column.search import OneColumn
from pwaopt.oracles.run import Run

_MOST_SEGMENTS = 7


def bound_by_segments(context: Context) -> None:
    """Curved boundaries cut one column into few segments: let each have a piece of its own.

    Two scores of this degree cross at most `degree` times, so there are at most
    `degree · C(n_modes, 2) + 1` segments, and the best fit with that many is a lower bound. The
    best fit with one segment for each mode is a solution.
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
