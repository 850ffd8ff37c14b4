"""A fitted tree as rules, polyhedra, a Pyomo block, a plot, a file and a lag model."""

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
from matplotlib.figure import Figure

from pwaopt import load, save
from pwaopt.cli.plots.fits import draw_fit
from pwaopt.core.tree import threshold_between
from pwaopt.estimators.fitting import fit
from pwaopt.estimators.identification import identify_arx
from pwaopt.estimators.printing.formulas import mode_records
from pwaopt.solvers.registry import open_session
from pwaopt.solvers.session import Limits


def table(seed, rows=200):
    rng = np.random.default_rng(seed)
    load_, fuel = rng.uniform(0, 10, rows), rng.choice(["gas", "oil"], rows)
    X = pd.DataFrame({"age": 1e7 + rng.integers(0, 20, rows), "load": load_, "fuel": fuel})
    young = np.where(fuel == "oil", 20 - load_, 3 * load_)
    return X, np.where(X.age < 1e7 + 8, young, np.where(load_ > 6, -9.0, load_))


@pytest.fixture(scope="module")
def fitted():
    return fit(*table(0), 4, partition="tree", min_size=10)


def test_the_rules_give_the_modes_of_any_row(fitted):
    model, X = fitted.model, table(1, 2000)[0]
    for column, threshold in {(s.column, s.threshold) for s in model.function.partition.splits}:
        if column < 2:
            X.iloc[500 * column : 500 * column + 500, column] = threshold
    assert "age <= 10000007.5" in str(model)
    for record in mode_records(model):
        (rules,) = record["region"]
        query = " and ".join(rules).replace(" = oil", " == 'oil'").replace("!= oil", "!= 'oil'")
        assert X.eval(query).tolist() == (model.modes(X) == record["mode"]).tolist()


def test_each_point_is_in_the_polyhedron_of_its_mode(fitted):
    model, rows = fitted.model, fitted.problem.X.copy()
    for place, split in enumerate(model.function.partition.splits):
        rows[place::5, split.column] = split.threshold
    inside = np.array([region.contains(rows) for region in model.polyhedra()])
    assert inside.tolist() == np.eye(4, dtype=bool)[model.function.modes(rows)].T.tolist()


def test_a_block_predicts(fitted):
    model, rows = fitted.model, fitted.problem.X[:8]
    assert len(set(model.function.modes(rows))) > 2
    for row in rows:
        outer = pyo.ConcreteModel()
        outer.tree = model.block()
        for j, value in enumerate(row):
            outer.tree.inputs[j].fix(value)
        outer.objective = pyo.Objective(expr=outer.tree.outputs[0])
        open_session("highs", outer).solve(Limits())
        assert outer.tree.outputs[0].value == pytest.approx(
            model.function.predict(row)[0], abs=1e-5
        )


def test_a_saved_model_prints_and_plots_as_before(fitted, tmp_path):
    save(fitted.model, tmp_path / "tree.json")
    again, figure = load(tmp_path / "tree.json"), Figure(layout="constrained")
    assert str(again) == str(fitted.model)
    draw_fit(figure, again, fitted.problem)
    assert [panel.get_title() for panel in figure.axes][-1] == "fit"


@pytest.mark.parametrize("low", [0.1, -3.0, 1e-300, 1.7e9, 1e17])
def test_a_threshold_parts_neighbouring_numbers(low):
    for high in (np.nextafter(low, np.inf), low + abs(low) * 1e-9, low + abs(low)):
        assert low <= threshold_between(low, high) < high


def test_a_lag_model_runs_freely(tmp_path):
    u, y = np.random.default_rng(0).uniform(-1, 1, 300), np.zeros(300)
    for t in range(1, 300):
        high = 0.5 * y[t - 1] + u[t - 1] if u[t - 1] > 0 else -0.3 * y[t - 1] - 1
        y[t] = high if y[t - 1] > 0 else 0.8 * y[t - 1] + 0.5 * u[t - 1] + 0.3
    save(identify_arx(y, u, 3, partition="tree").model, tmp_path / "arx.json")
    model = load(tmp_path / "arx.json")
    assert model.predict(y, u) == pytest.approx(y[1:], abs=1e-8)
    assert model.simulate(y[:1], u) == pytest.approx(y, abs=1e-8)
