import numpy as np
import pandas as pd
import pytest

from pwaopt.core.planted import planted
from pwaopt.estimators.fitting import fit
from pwaopt.estimators.selection import search as selection

NILE = pd.read_csv("instances/nile.csv")


def test_bic_counts_means_breaks_and_the_variance():
    fitted = fit(NILE["year"], NILE["flow"], "auto", regress_on=[], min_size=15)
    losses = np.array([NILE["flow"].var() * 99, 1597457.19, 1552923.62, 1538096.51])
    parameters = 2 * np.arange(1, 5)
    charges = parameters * np.log(100) * 100 / (99 - parameters)
    expected = 100 * (np.log(2 * np.pi * losses / 100) + 1) + charges
    assert [row["score"] for row in fitted.selection[:4]] == pytest.approx(expected)
    assert (fitted.problem.n_modes, fitted.result.status) == (2, "optimal")


@pytest.mark.parametrize("seed", range(6))
def test_bic_finds_the_planted_count_and_the_fit_is_proven(seed):
    data = planted(600, 2, 3, seed)
    fitted = fit(data.x, data.y, "auto")
    assert (fitted.model.n_modes, fitted.result.status) == (3, "optimal")


@pytest.mark.parametrize("criterion", selection.CRITERIA)
def test_a_bump_is_found_though_one_cut_barely_helps(criterion):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 1, 1000)
    y = (abs(x - 0.5) < 0.02) + rng.normal(size=1000) / 3
    fitted = fit(x, y, "auto", regress_on=[], criterion=criterion)
    assert fitted.model.thresholds == pytest.approx([0.48, 0.52], abs=0.005)


def test_blocked_folds_are_runs_of_rows():
    y = np.arange(20.0) ** 2
    fitted = fit(y, y, "auto", regress_on=[], criterion="blocked-cv", folds=4, max_modes=1)
    blocks = y.reshape(4, 5)
    others = (y.sum() - blocks.sum(axis=1, keepdims=True)) / 15
    assert fitted.selection[0]["score"] == pytest.approx(np.square(blocks - others).mean())


def test_the_column_and_the_count_are_searched_together():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(300, 3)), columns=list("abc"))
    y = np.digitize(X["b"], [-0.5, 0.5]) % 2 * X["a"] + rng.normal(size=300) / 10
    fitted = fit(X, y, "auto", search_split=True)
    assert (fitted.model.problem["split_on"], fitted.model.n_modes) == (["b"], 3)
    assert {row["split_on"][0] for row in fitted.selection} == set("abc")


def test_ctrl_c_during_the_search_keeps_the_best_so_far(monkeypatch):
    def solve(problem, *arguments, **options):
        if problem.n_modes == 3:
            raise KeyboardInterrupt
        return real(problem, *arguments, **options)

    real = selection.solve_briefly
    monkeypatch.setattr(selection, "solve_briefly", solve)
    data = planted(300, 2, 3, seed=0)
    fitted = fit(data.x, data.y, "auto", partition="argmax")
    assert (fitted.model.n_modes, fitted.result.stop) == (2, "interrupted")


def test_no_time_still_gives_a_model():
    data = planted(300, 2, 3, seed=0)
    fitted = fit(data.x, data.y, "auto", time_limit=0)
    assert fitted.result.objective == pytest.approx(fitted.problem.evaluate(fitted.model.function))


def test_with_few_rows_the_regions_keep_to_the_columns_that_matter():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(200, 5)), columns=list("abcde"))
    y = np.where(X["b"] > X["d"], X["a"], 2 - X["c"]) + rng.normal(size=200) / 10
    assert fit(X, y, "auto", method="local").model.problem["split_on"] == ["b", "d"]
    stated = fit(X, y, "auto", split_on=list("abcde"), method="local")
    assert stated.model.problem["split_on"] == list("abcde")


def test_heavy_tails_buy_no_modes():
    rng = np.random.default_rng(0)
    samples = [(rng.normal(size=(200, 1)), rng.standard_t(3, 200)) for _ in range(20)]
    assert sum(fit(x, noise, "auto").model.n_modes > 1 for x, noise in samples) <= 2
    counts = [fit(x, 3 * (x[:, 0] > 0) + noise, "auto").model.n_modes for x, noise in samples]
    assert counts.count(2) >= 17


def test_a_huge_step_does_not_hide_a_small_one():
    x = np.arange(120.0)
    y = 1e9 * (x >= 100) + (x >= 50) + 0.05 * np.sin(x**2)
    assert fit(x[:, None], y, "auto", regress_on=[]).model.thresholds == pytest.approx([49.5, 99.5])
