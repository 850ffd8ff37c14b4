"""Ordinary input that breaks similar tools, through the estimator and through the command line."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from pwaopt import InputError, PWARegressor, load
from tests.cli.shell import pwaopt

X = np.arange(12.0)
V = abs(X - 4.5)


class Answer(NamedTuple):
    status: str
    loss: float
    model: object
    text: str


@pytest.fixture(params=["estimator", "command"])
def fit(request, tmp_path):
    def by_estimator(frame, y, options):
        fitted = PWARegressor(**options).fit(frame, y)
        text = "\n".join([*fitted.notes_, str(fitted.model_)])
        return Answer(fitted.result_.status, fitted.result_.objective, fitted.model_, text)

    def by_command(frame, y, options):
        frame.assign(y=y).to_csv(tmp_path / "t.csv", index=False, na_rep="NaN")
        arguments = ["fit", tmp_path / "t.csv", "--target", "y", "--out", tmp_path / "m.json"]
        for name, value in options.items():
            flag = "--" + name.removeprefix("n_").replace("_", "-")
            arguments += [flag] if value is True else [flag, "none" if value == [] else value]
        if (ran := pwaopt(*arguments)).status:
            raise InputError(ran.error)
        model = load(tmp_path / "m.json")
        return Answer(model.result["status"], model.result["objective"], model, ran.out)

    def run(x, y, **options):
        options = {"n_modes": 2} | options
        frame = pd.DataFrame(x if isinstance(x, dict) else {"x": x})
        return (by_estimator if request.param == "estimator" else by_command)(frame, y, options)

    return run


@pytest.fixture(params=["auto", "local", "milp"])
def method(request):
    return request.param


def test_timestamps_and_dates(fit, method):
    stamps = fit(1.7e9 + 60 * X, V, method=method)
    dates = fit(pd.to_datetime(1.7e9 + 60 * X, unit="s"), V, method=method)
    for answer in (stamps, dates):
        assert answer.loss < 1e-15
        assert answer.model.sizes.tolist() == [5, 7]
    assert re.search("x <=? 1700000270\n", stamps.text)
    assert re.search("x <=? 2023-11-14 22:17:50\n", dates.text)
    assert "y = 4.5 - 1440*days(x - 2023-11-14 22:13:20)" in dates.text


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_tiny_or_huge_targets(fit, method, scale):
    answer = fit(X, scale * V, method=method)
    assert answer.model.sizes.tolist() == [5, 7]
    assert answer.loss < 1e-20 * scale**2


def test_mixed_scales(fit, method):
    assert fit({"x": X + 1e8, "tiny": 1e-8 * (-1) ** X}, V, method=method).loss < 1e-12


def test_missing_values(fit):
    with pytest.raises(InputError, match=r"y has NaN at row 7|row 9, column 'y': 'NaN'"):
        fit(X, np.where(X == 7, np.nan, V))
    with pytest.raises(InputError, match=r"infinite value at row 2, column 'x'|row 4, column 'x'"):
        fit(np.where(X == 2, np.inf, X), V)


def test_a_least_size_does_not_prune_the_optimum(fit, method):
    answer = fit(X[:9], [5, 0, 0, 1, 4, 5, 9, 7, 2], regress_on=[], min_size=3, method=method)
    assert (answer.loss, answer.model.sizes.tolist()) == (pytest.approx(46.2), [4, 5])


def test_a_break_off_any_grid(fit, method):
    answer = fit(np.arange(17), [0] * 7 + [3] * 10, method=method)
    assert (answer.loss, answer.model.sizes.tolist()) == (pytest.approx(0), [7, 10])


def test_too_few_rows(fit):
    with pytest.raises(InputError, match="20 needed, 12 present"):
        fit(X, V, min_size=20)
    with pytest.raises(InputError, match="1 needed, 0 present"):
        fit(X[:0], V[:0])


def test_tied_inputs(fit, method):
    answer = fit(
        [0] * 9 + [1, 2, 3, 4, 5], [0] * 9 + [1, 2, 2, 1, 0], continuous=True, method=method
    )
    assert answer.loss < 1e-10
    assert answer.model.thresholds == pytest.approx([2.5])


def test_a_knot_on_a_point(fit, method):
    answer = fit(X[:9], abs(X[:9] - 4), method=method)
    assert answer.loss < 1e-20
    assert answer.model.sizes.sum() == 9


def test_two_optima_give_one_choice_and_leave_the_global_seed(fit):
    y, before = [3, 2, 1, 0, 1, 2, 3, 2, 1, 0, 1, 2, 3], np.random.get_state()  # noqa: NPY002
    first, second = (fit(np.arange(13), y, continuous=True) for _ in range(2))
    assert (first.status, first.loss) == ("optimal", pytest.approx(9.4060606))
    assert first.model.thresholds == second.model.thresholds
    np.testing.assert_equal(np.random.get_state(), before)  # noqa: NPY002


@pytest.mark.parametrize("y", [2 * X + 1, 0 * X + 3])
@pytest.mark.parametrize("modes", [3, "auto"])
def test_nothing_to_find(fit, method, y, modes):
    answer = fit(X, y, n_modes=modes, method=method)
    assert answer.loss < 1e-20
    assert answer.model.n_modes == 1


def test_small_integer_types(fit, method):
    answer = fit(X.astype(np.uint8), (10 * V).astype(np.int8), method=method)
    predictions = answer.model.predict(X.astype(np.uint8))
    assert predictions.dtype == float
    assert predictions == pytest.approx(10 * V)


def test_unsorted_rows(fit, method):
    order = np.random.default_rng(0).permutation(12)
    x, y = X[order], V[order]
    model = fit(x, y, method=method).model
    assert model.coefficients.ravel() == pytest.approx([-1, 4.5, 1, -4.5])
    assert model.thresholds == pytest.approx([4.5])
    PWARegressor(method=method).fit(x[:, None], y)
    assert (x == X[order]).all()
    assert (y == V[order]).all()


def test_collinear_columns(fit, method):
    answer = fit({"x": X, "triple": 3 * X, "five": 5 + 0 * X, "high": X >= 10}, V, method=method)
    assert answer.loss < 1e-20
    assert abs(answer.model.coefficients).max() < 5
    assert "Rank loss: the pieces leave out triple, five" in answer.text


def test_loose_bounds(fit, method):
    answer = fit(X, V, coef_bound=1e7, method=method)
    assert answer.loss < 1e-9 or answer.status != "optimal"


def test_a_steep_piece(fit, method):
    answer = fit([0, 0.001, 1, 2, 3, 4], [0, 1, 1, 2, 3, 4], method=method)
    assert answer.loss < 1e-12 or (method != "auto" and answer.status != "optimal")
