"""Quantile loss, against brute force and a linear program."""

import numpy as np
import pytest

from pwaopt import ERMProblem, InputError, load, save, solve
from pwaopt.estimators.fitting import fit
from tests.regression import brute, fuzz, relations


def step(rows):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, rows)
    return x, np.where(x < 0.2, x, 6 - x) + 0.2 * rng.exponential(size=rows)


@pytest.mark.parametrize("kind", [*sorted(set(fuzz.KINDS)), "mixed"])
def test_auto_proves_the_optimum_of_brute_force(kind):
    for seed in range(3):
        assert fuzz.check(seed, kind, quantile=True) == ("optimal", True), seed


@pytest.mark.parametrize("kind", ["plain", "constrained", "knots", "anchors"])
def test_milp_and_local_agree_with_brute_force(kind):
    for seed in range(2):
        assert fuzz.check(seed, kind, "milp", quantile=True)[1], seed
        assert fuzz.check(seed, kind, "local", quantile=True)[0] == "feasible", seed


def test_related_problems_agree():
    assert "optimal" in {relations.check(seed, quantile=True) for seed in range(20, 24)}


@pytest.mark.parametrize("quantile", [0.05, 0.8])
def test_the_proof_on_many_rows_matches_a_linear_program(quantile):
    x, y = step(1500)
    result = solve(ERMProblem(x, y, 2, loss="quantile", quantile=quantile), gap=1e-6)
    best = sum(
        brute.piece_loss(brute.ones(x[own]), y[own], np.ones(own.sum()), quantile)
        for own in (x < 0.2, x >= 0.2)
    )
    assert result.status == "optimal"
    assert result.objective == pytest.approx(best, rel=1e-6)
    assert np.mean(y <= result.solution.predict(x)) == pytest.approx(quantile, abs=0.005)


def test_the_default_is_half_the_absolute_loss():
    x, y = step(40)
    median, absolute = (solve(ERMProblem(x, y, loss=loss)) for loss in ("quantile", "absolute"))
    assert 2 * median.objective == pytest.approx(absolute.objective)


@pytest.mark.parametrize("quantile", [0, 1, 90, -0.1, np.nan, "0.9", True, [0.1, 0.9]])
def test_a_quantile_outside_the_unit_interval_is_refused(quantile):
    with pytest.raises(InputError, match="quantile must lie between"):
        ERMProblem(*step(10), loss="quantile", quantile=quantile)


def test_a_quantile_is_not_ignored_under_another_loss():
    with pytest.raises(InputError, match="quantile needs loss='quantile'"):
        ERMProblem(*step(10), quantile=0.9)


def test_an_instance_file_keeps_the_quantile(tmp_path):
    problem = ERMProblem(*step(10), loss="quantile", quantile=0.9)
    save(problem, tmp_path / "instance.json")
    assert load(tmp_path / "instance.json").loss_function == problem.loss_function


def test_cross_validation_chooses_modes_and_what_needs_a_likelihood_is_refused():
    x, y = step(200)
    options = {"loss": "quantile", "quantile": 0.9, "method": "local"}
    fitted = fit(x[:, None], y, "auto", criterion="cv", **options)
    assert fitted.model.n_modes == 2
    assert fitted.model.problem["quantile"] == 0.9
    for refused in (
        fitted.summary,
        fitted.test_modes,
        lambda: fit(x[:, None], y, "auto", criterion="bic", **options),
    ):
        with pytest.raises(InputError, match="needs squared or absolute loss"):
            refused()
