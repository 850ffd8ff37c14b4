"""Features of a fit, used together."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from pwaopt import PWARegressor, load, save
from pwaopt.core.errors import InputError
from pwaopt.estimators.identification import identify_arx
from pwaopt.estimators.inference.intervals import Intervals
from tests.cli.shell import pwaopt


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"size": rng.uniform(1500, 5000, 200)})
    frame["day"] = pd.date_range("2024-01-01", periods=200)
    frame["fuel"] = rng.choice(["gas", "oil"], 200)
    level = np.where(frame["size"] > 3000, 40, 15) * np.where(frame["fuel"] == "oil", 1.2, 1)
    return frame.assign(y=level * np.exp(rng.normal(0, 0.05, 200)))


def test_a_default_fit_of_a_raw_frame_survives_storing(table, tmp_path):
    y, weights = table.pop("y"), 1 + np.arange(200) % 3
    table.loc[::19, ["size", "day", "fuel"]] = None
    fitted = PWARegressor(log=["size"], log_target=True).fit(table, y, sample_weight=weights)
    low, high = fitted.predict_interval(table)
    assert np.mean((low <= y) & (y <= high)) > 0.9
    assert len(fitted.model_.polyhedra()) == fitted.n_modes_ > 1
    save(fitted, tmp_path / "model.json")
    refitted = clone(fitted).fit(table, y, sample_weight=weights)
    for copy in (load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fitted)), refitted):
        assert copy.predict(table) == pytest.approx(fitted.predict(table))


def test_log_axes_are_labelled_with_plain_numbers(table, tmp_path):
    table.to_csv(data := tmp_path / "data.csv", index=False)
    plot = tmp_path / "fit.svg"
    assert pwaopt("fit", data, "--target", "y", "--log", "size,y", "--plot", plot).status == 0
    assert "mathdefault" not in plot.read_text()
    assert "<!-- 3000 -->" in plot.read_text()


def test_tuning_says_why_it_refuses_a_tree(table, tmp_path):
    message = "cannot keep to partition='tree', since .* leave out partition"
    with pytest.raises(InputError, match=message):
        identify_arx(table["y"], lags=2, partition="tree", tune="free_run")
    table.to_csv(data := tmp_path / "data.csv", index=False)
    ran = pwaopt("fit", data, "--target", "y", "--lags", 2, "--partition", "tree", "--free-run")
    assert ran.status == 1
    assert "leave out partition" in ran.err


def test_a_doubtful_jump_does_not_extend_a_steep_piece():
    rng = np.random.default_rng(0)
    x = np.linspace(0, 10, 200)[:, None]
    y = np.where(x[:, 0] < 0.5, 10 * x[:, 0], 0) + rng.normal(size=200)
    fitted = PWARegressor(2).fit(x, y)
    (known,) = fitted.model_.uncertainty
    (threshold,) = known.thresholds
    doubtful = threshold._replace(positions=np.linspace(0.5, 8, 50))
    intervals = Intervals(
        replace(known, thresholds=(doubtful,)), fitted.model_.function, 0, 0.95, "mean"
    )
    _, high = intervals.of_rows(np.array([[4.0]]))
    assert 3 < high[0] < y.max() + 2
