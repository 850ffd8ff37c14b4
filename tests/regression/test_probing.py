import itertools

import numpy as np
import pytest

from pwaopt import ERMProblem, solve
from pwaopt.core.planted import planted
from pwaopt.oracles.options import Options
from pwaopt.oracles.regression import milp, probing
from pwaopt.oracles.regression.context import Context
from pwaopt.oracles.run import Run
from tests.regression import fuzz


def started(problem, solution, solver="highs"):
    run = Run(problem, Options("milp", solver))
    run.offer(solution)
    return Context(problem, run)


def shifted(data, problem, shift):
    """A fit whose regions are those of the planted model, for slightly moved rows."""
    context = Context(problem, Run(problem, Options()))
    partition = data.model.partition
    weights = partition.weights.copy()
    weights[0, -1] += shift
    context.offer(type(partition)(weights, partition.columns, partition.origin))
    return context.run.solution


@pytest.mark.parametrize(("modes", "seed"), [(2, 0), (2, 1), (3, 2), (3, 3)])
def test_the_optimum_meets_every_deduction_from_a_worse_start(modes, seed):
    data = planted(200, 2, modes, seed)
    problem = ERMProblem(data.x, data.y, modes)
    best, context = solve(problem), started(problem, shifted(data, problem, 0.03))
    assert context.run.objective > 1.001 * best.objective
    known, design = probing.probe(context), context.design
    assert (known.possible.sum(axis=1) == 1).any()
    pieces = design.scaled_pieces(best.solution.pieces, best.solution.origin)[:, 0]

    def holds(order):
        labels = np.argsort(order)[best.solution.modes(data.x)]
        misses = abs(design.targets - design.regressors @ pieces[list(order)].T)
        return (
            known.possible[range(len(labels)), labels].all()
            and (misses <= known.misses[:, :, 0]).all()
            and all(labels[j] == k for i, j, k in known.implications if labels[i] == k)
        )

    assert any(map(holds, itertools.permutations(range(modes))))


@pytest.mark.parametrize("loss", ["squared", "absolute"])
@pytest.mark.parametrize("solver", ["highs", "ortools"])
def test_the_solver_improves_a_worse_start_and_proves_the_optimum(solver, loss):
    data = planted(150, 2, 2, seed=0)
    problem = ERMProblem(data.x, data.y, 2, loss=loss, coef_bound=10, margin=1e-4)
    best, context = solve(problem), started(problem, shifted(data, problem, 0.03), solver)
    assert context.run.objective > 1.001 * best.objective
    milp.solve_whole(context)
    result = context.run.result()
    assert result.status == "optimal"
    assert result.objective == pytest.approx(best.objective, rel=2e-4)


@pytest.mark.parametrize("seed", range(8))
def test_small_problems_match_brute_force(seed, monkeypatch):
    monkeypatch.setattr(probing, "_FEW_ROWS", 0)
    monkeypatch.setattr(probing, "_UNSETTLED", 1)
    assert fuzz.check(seed, ("plain", "constrained")[seed % 2], "milp")[1]
