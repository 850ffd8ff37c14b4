"""On one column, the boxes of a tree are the intervals that argmax regions make too."""

from dataclasses import replace

import numpy as np

from pwaopt.core.function import PWAFunction
from pwaopt.core.tree import TreePartition, threshold_between
from pwaopt.oracles.part_run import PartRun
from pwaopt.oracles.regression.context import Context


def as_intervals(context: Context) -> Context:
    """The same problem with argmax regions. Its solutions reach the context's run as trees."""
    problem = context.problem.splitting_on(context.problem.split_columns, "argmax")
    (column,), X = problem.split_columns, problem.X
    order = X[:, column].argsort()
    values = X[order, column]

    def as_tree(function: PWAFunction) -> PWAFunction:
        modes = function.partition.modes(X)[order]
        firsts = np.flatnonzero(np.diff(modes)) + 1
        tree = TreePartition(
            (k, column, threshold_between(values[i - 1], values[i]), k + 1)
            for k, i in enumerate(firsts)
        )
        return replace(function, partition=tree, pieces=function.pieces[modes[np.r_[0, firsts]]])

    return Context(problem, PartRun(problem, context.run, as_tree))
