import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest

from pwaopt import InputError, PWAFunction, PWARegressor
from pwaopt.core.partition import Partition, rule_table
from pwaopt.core.planted import planted
from pwaopt.estimators.encoding import Column
from pwaopt.estimators.model import fitted_model
from pwaopt.solvers.registry import open_session
from pwaopt.solvers.session import Limits


def random_model(kind, modes, seed, rule=None):
    rng = np.random.default_rng(seed)
    origin, scale = np.array([1e6, 0, -3]), np.array([100, 1, 1e-3])
    weights = rng.normal(size=(modes if kind == "argmax" else modes * (modes - 1) // 2, 3))
    weights *= [1 / scale[0], 1 / scale[2], 0.3]
    partition = Partition(weights, (0, 2), origin[::2], kind, 1, rule and rule_table(rule, modes))
    pieces = rng.normal(size=(modes, 2, 4)) / [*scale, 1]
    function = PWAFunction(partition, pieces, (0, 1, 2), origin, 3, flat=False)
    rows = origin + scale * rng.uniform(-1, 1, (400, 3))
    return fitted_model(function, rows, tuple(map(Column, "abc")), ("u", "v")), rows


CLASSES = [("argmax", 1, None), ("argmax", 5, None), ("tournament", 4, None)]
CLASSES += [("tournament", 3, lambda wins: int(wins.sum(axis=1).argmin()))]


def optimise(model, sense, fixed=None, solver="highs", bounds=None):
    host = pyo.ConcreteModel()
    host.f = model.block(bounds)
    for j, value in enumerate(() if fixed is None else fixed):
        host.f.inputs[j].fix(value)
    host.goal = pyo.Objective(expr=sense * host.f.outputs[0])
    assert open_session(solver, host).solve(Limits(gap=0)).termination == "optimal"
    return [[v.value for v in group.values()] for group in (host.f.inputs, host.f.outputs)]


@pytest.mark.parametrize(("kind", "modes", "rule"), CLASSES)
@pytest.mark.parametrize("seed", range(3))
def test_each_point_is_in_one_polyhedron_of_its_mode(kind, modes, rule, seed):
    model, rows = random_model(kind, modes, seed, rule)
    rows = (
        rows.mean(axis=0) + 30 * (rows - rows.mean(axis=0)) * np.linspace(0, 1, 400)[:, None] ** 3
    )
    regions = model.polyhedra()
    inside = np.array([region.contains(rows) for region in regions])
    assert (inside.sum(axis=0) == 1).all()
    assert [regions[r].mode for r in inside.argmax(axis=0)] == model.modes(rows).tolist()


def test_intervals_keep_only_their_two_ends():
    x = np.arange(40.0)[:, None]
    model = PWARegressor(4, regress_on=[]).fit(x, x[:, 0] // 10 % 2).model_
    assert [len(region.b) for region in model.polyhedra()] == [1, 2, 2, 1]


@pytest.mark.parametrize(("kind", "modes", "rule"), CLASSES)
def test_the_block_equals_predict_when_its_input_is_fixed(kind, modes, rule):
    model, rows = random_model(kind, modes, 0, rule)
    for row, expected in zip(rows[:8], model.predict(rows), strict=False):
        for sense in (1, -1):
            assert optimise(model, sense, row)[1] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("solver", ["highs", "ortools"])
def test_on_a_threshold_the_block_follows_the_tie_rule(solver):
    x = np.arange(12.0)[:, None]
    model = PWARegressor().fit(x, np.where(x[:, 0] < 5, x[:, 0], 20 - x[:, 0])).model_
    for sense in (1, -1):
        assert optimise(model, sense, [4.5], solver)[1] == pytest.approx(model.predict([[4.5]]))


@pytest.mark.parametrize("solver", ["highs", "ortools"])
@pytest.mark.parametrize("seed", range(4))
def test_an_optimum_over_the_block_is_what_predict_gives_there(solver, seed):
    data = planted(300, 2, 4, seed)
    model = PWARegressor(4, method="local").fit(data.x, data.y).model_
    for sense in (1, -1):
        point, (value,) = optimise(model, sense, solver=solver)
        assert value == pytest.approx(model.predict([point])[0], abs=1e-5)
        assert sense * value <= (sense * model.predict(data.x)).min() + 1e-5


def test_a_category_takes_one_level_and_bounds_widen_the_box():
    X = pd.DataFrame({"x": np.arange(30.0), "kind": list("abc") * 10})
    y = X["x"] + X["kind"].map({"a": 0, "b": 2, "c": 3})
    model = PWARegressor(1).fit(X, y).model_
    point, value = optimise(model, -1, bounds={"x": (0, 100)})
    assert (point, value) == (pytest.approx([100, 0, 1]), pytest.approx([103]))


def test_curved_regions_are_refused():
    data = planted(100, 2, 2, seed=0)
    with pytest.raises(InputError, match="degree 2"):
        PWARegressor(degree=2, method="local").fit(data.x, data.y).model_.block()
