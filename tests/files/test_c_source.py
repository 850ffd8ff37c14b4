import ctypes
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

from pwaopt import PWAFunction, PWARegressor, PWASystem, load, save
from pwaopt.core.partition import Partition, rule_table
from pwaopt.core.tree import TreePartition
from pwaopt.estimators.identification import identify_arx
from tests.cli.shell import pwaopt

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-O2", "-shared", "-fPIC"]


@pytest.fixture
def exported(tmp_path):
    """Export and compile a value. Gives a function from arrays of rows to outputs and modes."""

    def build(value, outputs, function="predict"):
        save(value, tmp_path / "saved.json")
        ran = pwaopt("export", tmp_path / "saved.json", tmp_path / "2 my-plant.c")
        assert ran.status == 0, ran.err
        command = ["cc", *STRICT, "2 my-plant.c", "-o", "plant.so", "-lm"]
        subprocess.run(command, cwd=tmp_path, check=True)
        call = getattr(ctypes.CDLL(str(tmp_path / "plant.so")), f"model_2_my_plant_{function}")

        def run(*tables):
            tables = [np.ascontiguousarray(table, float) for table in tables]
            found = np.full((len(tables[0]), outputs), np.nan)
            rows = zip(*tables, found, strict=True)
            return found, np.array([call(*(row.ctypes for row in each)) for each in rows])

        return run

    return build


def partitions():
    """Whole weights on whole inputs, so that many rows tie."""
    rng = np.random.default_rng(0)

    def scored(count, terms, *more):
        weights = rng.integers(-2, 3, (count, terms + 1)).astype(float)
        return Partition(weights, (2, 0), np.array([1.0, -2.0]), *more)

    yield scored(1, 2)
    yield scored(4, 2)
    yield scored(3, 9, "argmax", 3)
    yield scored(6, 2, "tournament")
    yield scored(3, 5, "tournament", 2, rule_table(lambda wins: int(wins.sum(0).argmax()), 3))
    yield TreePartition([(0, 1, 0.0, 2), (2, 0, -1.0, 1), (0, 2, 1.5, 3)])


@pytest.mark.parametrize("partition", list(partitions()))
def test_every_class_of_regions_gives_the_same_modes_and_values(exported, partition):
    rng = np.random.default_rng(1)
    pieces = rng.normal(size=(partition.n_modes, 2, 3))
    function = PWAFunction(partition, pieces, (1, 2), np.array([-0.3, 1e6]), 3, flat=False)
    X = np.vstack([rng.integers(-3, 4, (300, 3)), rng.normal(0, 3, (300, 3))])
    values, modes = exported(function, 2)(X)
    np.testing.assert_array_equal(modes, function.modes(X))
    np.testing.assert_allclose(values, function.predict(X), rtol=1e-14)


def test_a_table_model_takes_dates_levels_and_missing_values(exported):
    rng = np.random.default_rng(2)
    kinds = np.array(["a */ b", "c\n/* ??/", "é\\"], dtype=object)
    codes, seconds = rng.integers(3, size=200), 1.7e9 + 3600 * np.arange(200)
    size = np.where(rng.random(200) < 0.1, np.nan, rng.normal(size=200))
    frame = pd.DataFrame(
        {"*/ size": size, "kind": kinds[codes], "when": pd.to_datetime(seconds, unit="s")}
    )
    y = abs(np.nan_to_num(size, nan=3)) + codes + np.arange(200) / 50
    model = PWARegressor(2, method="local").fit(frame, y).model_
    frame.loc[:2, "kind"], codes = [None, "new", "newer"], np.r_[np.nan, 3, 0.5, codes[3:]]
    values, modes = exported(model, 1)(np.column_stack([size, codes, seconds]))
    np.testing.assert_array_equal(modes, model.modes(frame))
    np.testing.assert_allclose(values[:, 0], model.predict(frame), rtol=1e-12)


@pytest.mark.parametrize(
    "options",
    [
        {"loss": "logistic"},
        {"loss": "poisson"},
        {"log": ["x"], "log_target": True},
        {"absorb": "g"},
    ],
)
def test_links_log_axes_and_fixed_effects_are_applied(exported, options):
    rng = np.random.default_rng(3)
    frame = pd.DataFrame({"x": rng.uniform(1, 5, 150), "g": np.arange(150) % 5})
    y = rng.poisson(abs(frame.x - 3) + frame.g) + 1
    y = y > 3 if options.get("loss") == "logistic" else y
    model = PWARegressor(2, split_on=["x"], method="local", **options).fit(frame, y).model_
    values, _ = exported(model, 1)(frame.to_numpy())
    np.testing.assert_allclose(values[:, 0], model.predict(frame), rtol=1e-12)


def test_a_lag_model_takes_its_regressors_and_refuses_nan(exported):
    u = np.random.default_rng(4).normal(size=200)
    y = np.abs(np.convolve(u, [0, 1, -0.5])[:200])
    model = identify_arx(y, u, lags=2, n_modes=2, method="local").model
    run, rows = exported(model, 1), model.rows(y, u)[0]
    np.testing.assert_allclose(run(rows)[0][:, 0], model.predict(y, u), atol=1e-13)
    values, modes = run(np.full((1, 4), np.nan))
    assert modes == [-1]
    assert np.isnan(values).all()


@pytest.mark.parametrize("inputs", [0, 2])
def test_a_system_steps_alike(exported, inputs):
    rng = np.random.default_rng(5)
    shapes = (3, 2, 2), (3, 2, inputs), (3, 2), (3, 3 + inputs)
    system = PWASystem(*(rng.normal(size=shape) for shape in shapes))
    x, u = rng.normal(size=(200, 2)), rng.normal(size=(200, inputs))
    after, modes = exported(system, 2, "step")(x, u)
    np.testing.assert_array_equal(modes, system.modes(x, u))
    np.testing.assert_allclose(after, system.step(x, u), atol=1e-14)


def test_a_planning_instance_gives_its_system_and_a_regression_one_is_refused(exported, tmp_path):
    problem = load("instances/planning/pendulum.json")
    x, u = problem.starts, np.ones((1, 1))
    np.testing.assert_allclose(exported(problem, 2, "step")(x, u)[0], problem.system.step(x, u))
    refused = pwaopt("export", "instances/regression/vee.json", tmp_path / "vee.c")
    assert "only a model or a system" in refused.error
