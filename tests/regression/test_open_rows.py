"""The charge on open rows against the best of all their assignments, and annealing."""

from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest

from pwaopt import ERMProblem, solve
from pwaopt.numerics.compilation import kernel
from pwaopt.numerics.givens import RSS, factors_of
from pwaopt.oracles.options import Options
from pwaopt.oracles.regression.context import Context
from pwaopt.oracles.regression.geometric import search
from pwaopt.oracles.regression.geometric.open_rows import adds_at_least, take_survey
from pwaopt.oracles.regression.geometric.search import GeometricSearch
from pwaopt.oracles.regression.heuristics.local import LocalSearch
from pwaopt.oracles.run import Run
from pwaopt.oracles.solve import solve_briefly

OPEN = 7


@kernel
def is_proven(path, choices, survey, amount):
    take_survey(path, choices, survey, 0, OPEN)
    return adds_at_least(path, survey, 0, OPEN, amount)


def node_of(seed):
    """A root whose later groups are settled at random, and the least that the first ones add."""
    rng = np.random.default_rng(seed)
    rows = int(rng.integers(12, 200))
    X, y = rng.standard_t(3, size=(rows, 2)), rng.normal(size=(rows, 1 + seed % 2))
    if seed % 3 == 0:
        X[:, 1] = X[:, 1] > 2  # constant in some modes
    problem = ERMProblem(X, y, 2, sample_weight=rng.lognormal(size=rows))
    context = Context(problem, Run(problem, Options()))
    state, labels = GeometricSearch(context, id).state, rng.integers(2, size=rows)

    def factors(first):
        labels[:OPEN] = first
        return factors_of(state.groups.table, state.groups.weights, labels, 2, 3)

    least = min(factors(first)[:, *RSS].sum() for first in product(range(2), repeat=OPEN))
    state.path.factors[0] = settled = factors(-1)
    arrays = (state.path, state.choices, state.survey)
    return SimpleNamespace(arrays=arrays, least=least - settled[:, *RSS].sum())


def test_the_charge_is_valid_and_often_near_the_truth():
    nodes = [node_of(seed) for seed in range(150)]
    assert not any(is_proven(*node.arrays, node.least * (1 + 1e-6) + 1e-12) for node in nodes)
    assert sum(is_proven(*node.arrays, 0.7 * node.least) for node in nodes) > 75


def noisy(seed):
    rng = np.random.default_rng(seed)
    X = rng.lognormal(size=(100, 2))
    return ERMProblem(X, np.sqrt(X[:, 0]) + rng.standard_t(4, 100), 3, min_size=9)


def test_annealing_closes_most_of_what_the_quick_moves_leave():
    before, after = [], []
    for problem in map(noisy, range(5)):
        best, run = solve(problem).objective, Run(problem, Options())
        run.offer(solve_briefly(problem, Options("local")).solution)
        before.append(run.objective / best - 1)
        assert LocalSearch(Context(problem, run)).anneal(0.15)
        after.append(run.objective / best - 1)
    assert np.mean(after) < np.mean(before) / 2


def test_the_local_method_is_thorough_and_proves_nothing():
    for problem in map(noisy, range(5)):
        found = solve(problem, "local")
        assert (found.status, found.bound, found.stop) == ("feasible", -np.inf, "finished")
        assert found.objective == pytest.approx(solve(problem).objective, rel=2e-4)


@pytest.mark.parametrize(("misjudged", "limit"), [(1e-3, 10.0), (1e6, 0.03)])
def test_a_late_dive_that_does_not_end_leaves_a_valid_bound(monkeypatch, misjudged, limit):
    problem = ERMProblem(*np.split(np.random.default_rng(0).normal(size=(130, 3)), [2], axis=1), 3)
    best = solve(problem, time_limit=600).objective
    for name in "_FIRST_DIVE", "_IMPROVEMENT", "_MEASURABLE":
        monkeypatch.setattr(search, name, 1e-5)
    monkeypatch.setattr(search, "_MISJUDGED", misjudged)
    monkeypatch.setattr("pwaopt.oracles.run.WORK_LIMIT", limit)
    result = solve(problem)
    assert 0 < result.bound <= best
    assert (result.status == "optimal") == (limit > 1)
