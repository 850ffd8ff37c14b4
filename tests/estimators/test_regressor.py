import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from pwaopt import ERMProblem, InputError, PWARegressor, load, save, solve
from pwaopt.core.planted import planted
from pwaopt.oracles.options import Options

NILE, LYNX = (pd.read_csv(f"instances/{name}.csv") for name in ("nile", "lynx"))


@parametrize_with_checks([PWARegressor(method="local")])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_column_names_are_kept_and_checked():
    check_dataframe_column_names_consistency("PWARegressor", PWARegressor(method="local"))


def test_it_takes_every_option_of_a_problem_and_a_solve():
    given_to_fit = {"X", "y", "sample_weight", "feature_names", "progress", "perturbation"}
    given_to_fit |= {"exposure", "executor"}
    options = ERMProblem.__dataclass_fields__.keys() | Options.__dataclass_fields__.keys()
    assert options - given_to_fit <= PWARegressor().get_params().keys()


@pytest.mark.parametrize(
    ("modes", "breaks", "loss"),
    [(2, [28], 1597457.19), (3, [28, 83], 1552923.62), (4, [28, 68, 83], 1538096.51)],
)
def test_the_nile_optima(modes, breaks, loss):
    model = PWARegressor(modes, regress_on=[], min_size=15).fit(NILE[["year"]], NILE["flow"])
    assert model.result_.status == "optimal"
    assert model.result_.objective == pytest.approx(loss, abs=0.01)
    assert model.thresholds_ == pytest.approx(1870.5 + np.array(breaks))


def test_the_search_over_lags_finds_the_lynx_optimum():
    y = np.log10(LYNX["trapped"].to_numpy())
    X = pd.DataFrame({"lag1": y[1:-1], "lag2": y[:-2]})
    model = PWARegressor(2, search_split=True, min_size=17).fit(X, y[2:])
    assert model.selection_["split_on"].tolist() == [["lag1"], ["lag2"]]
    assert model.model_.problem["split_on"] == ["lag2"]
    assert model.result_.status == "optimal"
    assert model.result_.objective == pytest.approx(4.34819128)
    assert model.model_.sizes.tolist() == [78, 34]


def test_the_status_refers_to_the_problem_that_it_shows():
    data = planted(300, 2, 3, seed=5)
    model = PWARegressor(3).fit(data.x, data.y)
    stated = {k: v for k, v in model.model_.problem.items() if k != "rows"}
    again = solve(ERMProblem(data.x, data.y, feature_names=["x0", "x1"], **stated))
    assert model.result_.status == again.status == "optimal"
    assert model.result_.objective == pytest.approx(again.objective, rel=2e-4)
    assert model.result_.objective == pytest.approx(((model.predict(data.x) - data.y) ** 2).sum())
    modes = model.modes(data.x)
    by_hand = (model.coef_[modes] * data.x).sum(axis=1) + model.intercept_[modes]
    assert by_hand == pytest.approx(model.predict(data.x))


def test_by_default_no_mode_interpolates_an_outlier():
    x = np.linspace(0, 1, 200)[:, None]
    y = x[:, 0] + 0.01 * np.random.default_rng(0).normal(size=200)
    y[-1] += 5
    assert PWARegressor(min_size=1).fit(x, y).model_.sizes.min() <= 2
    assert PWARegressor().fit(x, y).model_.sizes.min() >= 6


def test_a_near_copy_is_left_out_unless_it_matters_or_is_asked_for():
    rng = np.random.default_rng(0)
    x, extra = rng.uniform(-1, 1, (2, 300))
    X = pd.DataFrame({"a": x, "b": x + 1e-6 * extra})
    y = abs(x) + 0.05 * rng.normal(size=300)
    model = PWARegressor(method="local").fit(X, y)
    assert abs(model.coef_).max() < 1.1
    assert "leave out b" in model.notes_[0]
    assert (
        abs(
            PWARegressor(2, method="local", shrinkage=0, regress_on=["a", "b"]).fit(X, y).coef_
        ).max()
        > 100
    )
    assert PWARegressor(1).fit(X, x + extra).score(X, x + extra) > 0.999


@pytest.fixture(scope="module")
def mixed():
    rng = np.random.default_rng(1)
    X = pd.DataFrame(
        {"load": rng.uniform(0, 1, 120), "fuel": rng.choice(["gas", "oil", "NA"], 120)}
    )
    X["day"] = pd.date_range("2024-01-01", periods=120, tz="Europe/Paris")
    return X, pd.Series(np.where(X["fuel"] == "oil", 3, -1) * X["load"], name="cost")


def test_categories_and_dates_survive_a_file(mixed, tmp_path):
    X, y = mixed
    chosen = PWARegressor(split_on=["fuel"]).fit(X, y)
    assert chosen.predict(X) == pytest.approx(y.to_numpy(), abs=1e-9)
    assert "where fuel = oil" in str(chosen.model_)
    model = PWARegressor(2, split_on=["fuel"]).fit(X, y)
    assert model.predict(X) == pytest.approx(y.to_numpy(), abs=1e-9)
    assert "[fuel=oil]" in str(model.model_)
    save(model, tmp_path / "m.json")
    loaded = load(tmp_path / "m.json")
    assert (loaded.predict(X[["day", "fuel", "load"]]) == model.predict(X)).all()
    assert str(loaded) == str(model.model_)
    assert (pickle.loads(pickle.dumps(model)).predict(X[:1]) == model.predict(X)[:1]).all()
    with pytest.raises(InputError, match="'day' must hold dates"):
        model.predict(X.assign(day=3.0))


def test_numeric_codes_can_be_categories():
    code = np.tile([1, 2, 3], 20)
    X, y = np.column_stack([code, np.arange(60)]), np.where(code == 2, 5.0, 0.0)
    assert PWARegressor(1, categorical=[0]).fit(X, y).predict(X) == pytest.approx(y, abs=1e-9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_modes": "many"}, "n_modes"),
        ({"split_on": ["lode"]}, "unknown column 'lode'"),
        ({"solver": "nonesuch"}, "unknown solver"),
        ({"n_modes": "auto", "criterion": "aic"}, "unknown criterion"),
        ({"monotone": ["load"]}, "must map columns"),
        ({"categorical": ["load"]}, "120 different labels"),
    ],
)
def test_a_bad_option_is_named(mixed, options, message):
    with pytest.raises(InputError, match=message):
        PWARegressor(**options).fit(*mixed)


def test_it_works_inside_scikit_learn():
    data = planted(300, 2, 2, seed=0)
    wrapped = TransformedTargetRegressor(PWARegressor(method="local"))
    search = GridSearchCV(wrapped, {"regressor__n_modes": [1, 2]}, cv=3).fit(data.x, data.y)
    assert search.best_params_ == {"regressor__n_modes": 2}


def test_pandas_rows_orders_and_periods_keep_their_meaning():
    frame = pd.DataFrame({"x": np.arange(24.0), "z": np.sin(np.arange(24))})
    model = PWARegressor(1).fit(frame, frame.x - frame.z).model_
    for fitted in (model, model.function):
        assert fitted.predict(frame.loc[5, ["z", "x"]]) == pytest.approx(5 - np.sin(5))
    frame["size"] = pd.Categorical(["small", "large"] * 12, ["small", "large"])
    frame["x"] = pd.period_range("2000Q1", periods=24, freq="Q")
    model = PWARegressor(1).fit(frame, frame.z).model_
    assert (model.terms[-1], model.columns[0].kind) == ("size=large", "date")
    with pytest.raises(InputError, match="not a mask"):
        PWARegressor(split_on=[True, False, False]).fit(frame, frame.z)
