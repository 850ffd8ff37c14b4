import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.signal import lfilter
from scipy.stats import f as f_distribution

from pwaopt import InputError
from pwaopt.estimators.fitting import fit


def broken_line(seed, rows=120, jump=1.0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"q": rng.uniform(0, 10, rows), "z": 100 + rng.normal(size=rows)})
    y = 0.5 * X["z"] + jump * (X["q"] > 4) * (1 + 0.1 * X["q"]) + rng.normal(size=rows) / 2
    return X, y, rng.uniform(0.5, 2, rows)


def least_squares(design, y):
    return float(np.square(y - design @ np.linalg.lstsq(design, y)[0]).sum())


@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize("shared", [None, ["z"]])
def test_standard_errors_are_those_of_statsmodels_given_the_regions(robust, shared):
    X, y, weights = broken_line(0)
    fitted = fit(X, y, 2, split_on=["q"], shared=shared, sample_weight=weights)
    low, high = (fitted.model.modes(X)[:, None] == k for k in (0, 1))
    design = sm.add_constant(X).to_numpy()
    design, order = np.hstack([low * design, high * design]), [0, 1, 2, 3, 4, 5]
    if shared:
        design, order = np.column_stack([design[:, :2], X["z"], design[:, 3:5]]), [0, 1, 2, 3, 4, 2]
    reference = sm.WLS(y.to_numpy(), design, weights).fit(cov_type="HC3" if robust else "nonrobust")
    summary = fitted.summary(robust=robust)
    assert summary.statistics["freedom"] == reference.df_resid - 1
    threshold_cost = 1 if robust else np.sqrt(reference.df_resid / (reference.df_resid - 1))
    table = summary.coefficients
    assert table["estimate"].to_numpy() == pytest.approx(reference.params[order], rel=1e-5)
    assert table["std_error"].to_numpy() == pytest.approx(threshold_cost * reference.bse[order])


def test_a_coefficient_that_a_mode_leaves_open_has_no_error():
    X, y, _ = broken_line(0, jump=5)
    summary = fit(X.assign(late=X["q"] > 8), y, 2, split_on=["q"]).summary()
    errors = summary.coefficients["std_error"]
    assert errors.index[errors.isna()].tolist() == [(0, "y", "late")]
    assert "do not determine" in repr(summary)


@pytest.mark.parametrize("seed", range(4))
def test_a_threshold_interval_is_the_hull_of_the_cuts_that_are_not_rejected(seed):
    X, y, _ = broken_line(seed, jump=0.6)
    X["q"] = X["q"].round(1)
    summary = fit(X, y, 2, split_on=["q"], min_size=10).summary(robust=False)
    design, values = sm.add_constant(X).to_numpy(), np.unique(X["q"])
    losses = {
        place: least_squares(design[low], y[low]) + least_squares(design[~low], y[~low])
        for place, value in enumerate(values)
        if 10 <= (low := X["q"] <= value).sum() <= len(y) - 10
    }
    best = min(losses.values())
    kept = [place for place, loss in losses.items() if (loss / best - 1) * 113 <= 7.3523]
    assert summary.thresholds.loc[0, ["low", "high"]].tolist() == [
        values[kept[0]],
        values[kept[-1] + 1],
    ]


def test_a_knot_interval_ends_where_the_profile_meets_its_critical_value():
    rng = np.random.default_rng(0)
    x = 1e6 + rng.uniform(0, 10, 80)
    y = abs(x - 1e6 - 4) + rng.normal(size=80) / 2
    fitted = fit(x, y, 2, continuous=True)
    knot, low, high = fitted.summary().thresholds.iloc[0]
    assert low < knot < high
    for end in (low, high):
        loss = least_squares(np.column_stack([x - end, abs(x - end), np.ones(80)]), y)
        ratio = (loss / fitted.result.objective - 1) * 76
        assert ratio == pytest.approx(f_distribution.ppf(0.95, 1, 76), rel=0.02)


@pytest.mark.parametrize("options", [{}, {"loss": "absolute", "method": "local"}])
def test_intervals_cover_the_truth(options):
    slopes, thresholds = [], []
    for seed in range(60):
        X, y, _ = broken_line(seed)
        summary = fit(X, y, 2, split_on=["q"], **options).summary()
        table = summary.coefficients.xs("z", level="term")
        slopes += list((table["low"] <= 0.5) & (table["high"] >= 0.5))
        thresholds.append(summary.thresholds["low"][0] <= 4 <= summary.thresholds["high"][0])
    assert 0.88 <= np.mean(slopes) < 1
    assert np.mean(thresholds) >= 0.88


def test_the_bootstrap_finds_a_break_and_seldom_invents_one():
    def p_value(seed, jump):
        X, y, _ = broken_line(seed, 60, jump)
        return fit(X, y, 1, split_on=["q"]).test_modes(19).p_value

    assert [p_value(seed, 2) for seed in range(3)] == [0.05] * 3
    without = [p_value(seed, 0) for seed in range(24)]
    assert 0.35 < np.mean(without) < 0.7
    assert p_value(0, 0) == without[0]


def test_an_exact_fit_needs_no_more_modes():
    x = np.arange(30.0)
    fitted = fit(x, abs(x - 9.5))
    assert fitted.test_modes(19).p_value == 1
    assert fitted.summary().thresholds.iloc[0].tolist() == pytest.approx([9.5, 9, 10])
    with pytest.raises(InputError, match="level"):
        fitted.summary(level=95)


def test_a_summary_counts_dates_in_days():
    days = np.arange(60.0)
    y = abs(days - 20) + np.random.default_rng(0).normal(size=60)
    dated = fit(pd.DataFrame({"day": pd.date_range("2024-01-01", periods=60)}), y).summary()
    plain = fit(days, y).summary()
    assert dated.coefficients.to_numpy() == pytest.approx(plain.coefficients.to_numpy())
    assert "days(day - 2024-01-01)" in repr(dated)


def test_a_dummy_for_one_row_has_the_error_of_one_row():
    y = np.random.default_rng(0).normal(size=200)
    errors = fit(np.eye(200)[:, :1], y, 1).summary(robust=True).coefficients["std_error"]
    assert errors.iloc[1] == pytest.approx(y.std(), rel=0.05)


def test_dependent_noise_is_not_taken_for_a_break():
    time, rng = np.arange(200.0)[:, None], np.random.default_rng(0)
    series = lfilter([1], [1, -0.6], rng.normal(size=(20, 200)))
    fits = [fit(time, y, 1, regress_on=[], min_size=0.15) for y in series]
    assert sum(one.test_modes(19).p_value <= 0.05 for one in fits) <= 4
    plain, robust = (fits[0].summary(robust=robust) for robust in (False, True))
    assert "correlated" in plain.notes[-1]
    assert (robust.coefficients["std_error"] > 1.5 * plain.coefficients["std_error"]).all()
