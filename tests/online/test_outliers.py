import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from pwaopt import OnlinePWA, load, save
from pwaopt.core.planted import planted
from pwaopt.estimators.lags_online import OnlineARX
from pwaopt.online.system_learner import OnlineSystem
from tests.cli.shell import pwaopt

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def two_modes(n, seed=0):
    """Columns x0, x1 and y, with noise of variance 0.01."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, (n, 2))
    y = np.where(x.sum(1) > 0.3, 2 - x[:, 0], x[:, 1]) + 0.1 * rng.normal(size=n)
    return np.column_stack([x, y])


def series(n, seed=0):
    rng, y = np.random.default_rng(seed), np.zeros(n)
    u = rng.uniform(-1, 1, n)
    for t in range(1, n):
        y[t] = (0.8 if y[t - 1] > 0 else -0.5) * y[t - 1] + u[t - 1] + 0.1 * rng.normal()
    return np.column_stack([y, u])


def changed(table, cell, value):
    table = table.copy()
    table[cell] = value
    return table


def errors(table, **options):
    learner = OnlinePWA(2, **options)
    return (learner.learn_many(table[:, :-1], table[:, -1]) - table[:, -1]) ** 2, learner


def lag_predictions(table, lags):
    learner, predictions = OnlineARX(2, lags=lags), []
    for y, u in table:
        predictions.append(learner.predict_one(u))
        learner.learn_one(y, u)
    return np.array(predictions), learner.learner


@pytest.mark.parametrize("row", [0, 2, 12, 600])
@pytest.mark.parametrize("column", [0, 2])
@pytest.mark.parametrize("value", [20, -9999, 1e99])
def test_one_wild_value_spoils_nothing(row, column, value, caplog):
    table, later = two_modes(row + 400, seed=row), slice(max(row + 1, 30), None)
    spoilt, learner = errors(changed(table, (row, column), value))
    assert learner.left_out == [row]
    assert f"Round {row + 1} is an outlier" in caplog.text
    assert spoilt[later].mean() < 1.5 * errors(table)[0][later].mean()


def test_a_mildly_wild_early_target_does_not_keep_a_piece():
    data, learner = planted(500, 3, 3, seed=35), OnlinePWA(3)
    predictions = learner.learn_many(data.x, changed(data.y, 25, 8))
    clean = OnlinePWA(3).learn_many(data.x, data.y)
    assert learner.left_out == [25]
    assert np.mean((predictions - data.y)[100:] ** 2) < 2 * np.mean((clean - data.y)[100:] ** 2)


def test_a_clean_stream_keeps_every_row(caplog):
    assert errors(two_modes(3000))[1].left_out == []
    assert not caplog.text


def test_a_wild_target_within_the_range_is_found_by_its_residual():
    table = two_modes(1000)
    table[:, 2] += 1000 * table[:, 0]
    spoilt, learner = errors(changed(table, (500, 2), table[500, 2] + 300))
    assert learner.left_out == [500]
    assert spoilt[501:].mean() < 0.03


def test_a_code_may_recur_among_other_outliers():
    table, rows = two_modes(3000), [300, 301, 900, 1500, 2000]
    spoilt, learner = errors(changed(table, (rows, 2), [-9999, -9999, 1e9, -9999, 40]))
    assert learner.left_out == rows
    assert np.delete(spoilt, rows)[300:].mean() < 0.03


def test_one_wild_output_spares_them_all():
    table, learner = two_modes(900), OnlinePWA(2)
    Y = table[:, 2:] * [1e4, 1e-3]
    predictions = learner.learn_many(table[:, :2], changed(Y, (400, 1), 5))
    assert learner.left_out == [400]
    assert np.mean(((predictions - Y)[401:] / [1e4, 1e-3]) ** 2) < 0.03


@pytest.mark.parametrize("size", [30, 1e6])
@pytest.mark.parametrize("noise", [0, 0.1])
def test_a_real_jump_is_learned(size, noise):
    t = np.arange(900.0)
    y = size * (t >= 600) + noise * np.random.default_rng(0).normal(size=900)
    squares, learner = errors(np.column_stack([t, y]))
    assert learner.left_out == []
    assert np.median(squares[750:]) < (0.01 * size) ** 2


def test_a_rare_far_mode_is_learned():
    table = two_modes(4000)[:, 1:]
    table[:, 1] = 500 * (table[:, 0] > 0.99) + np.random.default_rng(1).normal(0, 0.1, 4000)
    learner = errors(table)[1]
    assert learner.left_out == []
    assert learner.predict_many([0, 0.998]) == pytest.approx([0, 500], abs=5)


def test_heavy_tails_are_learned():
    rng = np.random.default_rng(0)
    x = rng.standard_t(2, 3000)
    learner = errors(np.column_stack([x, abs(x) + 0.1 * rng.standard_t(2, 3000)]))[1]
    assert len(learner.left_out) <= 3
    assert learner.predict_many([-20, 1, 20]) == pytest.approx([20, 1, 20], rel=0.05)


@pytest.mark.parametrize("preset", ["paper", "leader"])
def test_other_presets_fit_every_row(preset):
    table = changed(two_modes(100), (20, 2), -9999)
    learner = errors(table, preset=preset, oracle="local", epoch=50)[1]
    assert learner.left_out == []
    assert learner.solution.predict(table[:, :2])[20] < -100


@pytest.mark.parametrize("lags", [1, 4])
@pytest.mark.parametrize("value", [30, -9999])
def test_a_wild_output_does_not_come_back_as_a_lag(lags, value):
    table = series(800)
    predictions, learner = lag_predictions(changed(table, (500, 0), value), lags)
    assert [row + lags for row in learner.left_out] == list(range(500, 501 + lags))
    assert np.mean((predictions - table[:, 0])[501:] ** 2) < 0.02


@pytest.mark.parametrize("cell", [(0, 0), (3, 0), (2, 1), (300, 1)])
def test_lags_recover_from_an_early_output_or_an_input(cell):
    table = series(700)
    predictions, learner = lag_predictions(changed(table, cell, 1e9), 3)
    assert 1 <= len(learner.left_out) <= 4
    assert np.mean((predictions - table[:, 0])[302:] ** 2) < 0.02


def test_lags_follow_a_real_jump():
    table = series(700)
    table[500:, 0] += 1000
    predictions, learner = lag_predictions(table, 6)
    assert len(learner.left_out) <= 7
    assert np.median(abs(predictions - table[:, 0])[520:]) < 0.5


def test_lags_are_believed_during_a_fall_in_steps():
    rng = np.random.default_rng(0)
    y = np.r_[100 + np.cumsum(rng.normal(0, 0.3, 90)), 90, 50, 47, 25, 24.5, 24.3]
    predictions = lag_predictions(np.column_stack([y, rng.normal(size=96)]), 3)[0]
    assert predictions[92] < 75  # after 90 and 50, which are both still left out


def test_a_system_that_is_reset_far_away_is_predicted_from_there():
    rng, learner = np.random.default_rng(0), OnlineSystem(2)
    u = rng.uniform(-1, 1, 300)
    x = lfilter([0, 1], [1, -0.9], u + 0.01 * rng.normal(size=300))
    learner.learn_trajectory(x, u)
    far = 50 * 0.9 ** np.arange(6)
    assert learner.learn_trajectory(far, np.zeros(6)).ravel() == pytest.approx(far[1:], rel=0.05)


def test_a_system_learner_ignores_a_wild_state():
    table = series(800)
    learner, clean = (OnlineSystem(2, lyapunov=[[1.0]]) for _ in range(2))
    predictions = learner.learn_trajectory(changed(table, (500, 0), 1e9)[:, 0], table[:, 1])
    clean.learn_trajectory(*table.T)
    assert np.mean((predictions.ravel() - table[1:, 0])[500:] ** 2) < 0.02
    assert learner.system.c == pytest.approx(clean.system.c, abs=0.02)


def test_the_river_adapter_leaves_it_out_after_a_new_feature_too():
    pytest.importorskip("river")
    from pwaopt.estimators.river_adapter import RiverPWA

    table, model, squares = changed(two_modes(700), (200, 2), 1e9), RiverPWA(2), []
    for t, (a, b, y) in enumerate(table):
        x = {"a": a, "b": b} | ({"c": t % 2} if t > 300 else {})
        squares.append((model.predict_one(x) - y) ** 2)
        model.learn_one(x, y)
    assert model.learner.left_out == [200]
    assert np.mean(squares[201:]) < 0.04


def test_a_checkpoint_just_after_an_outlier_goes_on_as_if_unbroken(tmp_path):
    y, u = changed(series(300), (200, 0), -9999).T
    X, learner = np.column_stack([y, u])[:-1], OnlinePWA(2)
    learner.learn_many(X[:200], y[1:201])
    save(learner, tmp_path / "c.json")
    loaded = load(tmp_path / "c.json")
    assert loaded.left_out == [199]
    assert np.array_equal(loaded.learn_many(X[200:], y[201:]), learner.learn_many(X[200:], y[201:]))


def test_the_command_reports_what_it_left_out(tmp_path):
    table, path, out = series(600), tmp_path / "log.csv", tmp_path / "p.csv"
    pd.DataFrame(changed(table, (300, 0), 4321.5), columns=["y", "u"]).to_csv(path, index=False)
    command = ("learn", path, "--target", "y", "--lags", 1, "--regret", "none")
    assert "Rounds left out as outliers: 2 (300, 301)" in pwaopt(*command).out
    assert pwaopt(*command, "--predictions", out, "--json").json["left_out"] == [300, 301]
    assert pd.read_csv(out)["loss"][301:].mean() < 0.02
