"""Options that meet in one problem: losses with a link, trees, chosen columns and shrinkage."""

import numpy as np
import pytest
from scipy.optimize import minimize

from pwaopt import ERMProblem, InputError, solve
from pwaopt.core.errors import SolverError


def table(loss, rows=10):
    rng = np.random.default_rng(3)
    X, counts = rng.normal(size=(rows, 2)).round(1), rng.poisson(3, rows)
    return X, counts / 10 + 0.05 if loss == "logistic" else counts + 1.0


def best_single_cut(problem):
    """Try every cut on one column, and fit the pieces with a general minimiser."""
    X, (prices, common) = problem.X, problem.shrinkage_penalty
    shared = list(problem.shared_slopes)

    def objective(theta, modes):
        pieces = theta.reshape(-1, 3).copy()
        pieces[:, shared] = pieces[0, shared]
        values = (pieces[modes, :2] * X).sum(axis=1) + pieces[modes, 2]
        charges = prices * (pieces[:, :2] - common) ** 2
        charges[1:, shared] = 0
        losses = problem.loss_function.row_losses(values[:, None], problem.targets, modes)
        return losses.sum() + charges.sum()

    cuts = [(x > cut).astype(int) for x in X.T for cut in np.unique(x)]
    return min(minimize(objective, np.zeros(3 * modes.max() + 3), (modes,)).fun for modes in cuts)


@pytest.mark.parametrize("shared", [None, [1]])
@pytest.mark.parametrize("loss", ["squared", "logistic", "poisson"])
def test_a_tree_and_one_chosen_column_match_brute_force_under_shrinkage(loss, shared):
    data, options = table(loss), {"loss": loss, "shrinkage": 0.5, "shared": shared}
    best = best_single_cut(ERMProblem(*data, **options))
    for regions in ({"partition": "tree"}, {"max_split_columns": 1}):
        result = solve(ERMProblem(*data, **options, **regions))
        assert result.status == "optimal"
        assert result.objective == pytest.approx(best, rel=2e-4)
        assert result.bound <= best * (1 + 1e-7)


@pytest.mark.parametrize("loss", ["logistic", "poisson"])
def test_a_likelihood_with_a_margin_in_a_tournament_gives_a_fit_without_a_proof(loss):
    problem = ERMProblem(*table(loss), loss=loss, partition="tournament", margin=0.1)
    result = solve(problem)
    assert result.status == "feasible"
    assert result.objective == pytest.approx(problem.evaluate(result.solution))
    assert "scip" in result.message
    with pytest.raises(SolverError, match="scip"):
        solve(problem, "milp")


def test_a_monotone_tree_is_refused_with_a_remedy_that_works():
    x = np.arange(8.0)
    with pytest.raises(InputError, match=r"a tree can jump back.*slope_bounds"):
        ERMProblem(x, x, 2, partition="tree", monotone={0: 1})
    result = solve(ERMProblem(x, x, 2, partition="tree", slope_bounds={0: (0, None)}))
    assert result.objective == pytest.approx(0, abs=1e-12)
