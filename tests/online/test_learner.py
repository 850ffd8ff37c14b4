import numpy as np
import pandas as pd
import pytest

from pwaopt import InputError, OnlinePWA, Oracle, solve
from pwaopt.core.planted import planted
from pwaopt.online.leader import LeaderPredictor, LeaderPreset
from pwaopt.online.learner import PRESETS as PRESET_TABLE
from pwaopt.online.measures import mode_mistakes, parameter_errors

DATA = planted(1500, 2, 3, seed=1)
PRESETS = [{}, {"preset": "leader"}, {"preset": "paper", "epoch": 50, "oracle": "local"}]


def test_the_default_learns_modes_and_parameters():
    learner, modes, predictions = OnlinePWA(3), [], []
    for x, y in zip(DATA.x, DATA.y, strict=True):
        predictions.append(learner.predict_one(x))
        modes.append(learner.mode_one(x))
        learner.learn_one(x, y)
    assert np.mean((predictions - DATA.truth(DATA.x))[750:] ** 2) < 0.02
    assert mode_mistakes(modes[200:], DATA.model.modes(DATA.x)[200:]) < 30
    assert parameter_errors(learner.model, DATA.model, DATA.x).max() < 0.15
    assert learner.failures == 0


@pytest.mark.parametrize("options", PRESETS)
def test_no_prediction_depends_on_its_own_or_a_later_label(options):
    x, y = DATA.x[:160], DATA.y[:160]
    honest = OnlinePWA(3, **options).learn_many(x, y)
    for first in (0, 49, 50, 119):
        changed = OnlinePWA(3, **options).learn_many(x, np.r_[y[:first], y[first:] + 9])
        assert np.array_equal(changed[: first + 1], honest[: first + 1])
        assert not np.array_equal(changed, honest)


@pytest.mark.parametrize("options", PRESETS)
def test_rows_one_at_a_time_match_a_batch(options):
    learner, single = OnlinePWA(3, **options), []
    for x, y in zip(DATA.x[:120].tolist(), DATA.y, strict=False):
        single.append(learner.predict_one(x))
        learner.learn_one(x, y)
    assert single == OnlinePWA(3, **options).learn_many(DATA.x[:120], DATA.y[:120]).tolist()


def test_calls_to_a_users_function_are_counted():
    sizes = []

    def own(problem, warm_start):
        sizes.append(len(problem.X))
        return solve(problem, "local", warm_start=warm_start)

    learner = OnlinePWA(3, oracle=Oracle(own))
    learner.learn_many(DATA.x[:300], DATA.y[:300])
    assert learner.oracle.calls == len(sizes) > 5
    assert learner.call_rounds == sizes


@pytest.mark.parametrize("options", PRESETS)
def test_a_failing_oracle_loses_neither_model_nor_stream(options):
    def tiring(problem, warm_start):
        if len(problem.X) > 200:
            raise TimeoutError
        return solve(problem, "local")

    learner = OnlinePWA(3, **{**options, "oracle": tiring})
    learner.learn_many(DATA.x[:200], DATA.y[:200])
    before = np.mean((learner.predict_many(DATA.x) - DATA.y) ** 2)
    learner.learn_many(DATA.x[200:], DATA.y[200:])
    assert learner.failures > 0
    assert learner.rounds == 1500
    assert np.mean((learner.predict_many(DATA.x) - DATA.y) ** 2) <= before


def test_a_timed_out_oracle_still_gives_finite_predictions():
    learner = OnlinePWA(3, oracle=Oracle("auto", time_limit=0))
    assert np.isfinite(learner.learn_many(DATA.x[:200], DATA.y[:200])).all()


def test_an_unscaled_stream_is_learned_and_a_bad_row_changes_nothing():
    t = np.arange(2000.0)
    X, y = np.column_stack([1.7e9 + t, np.sin(t)]), np.abs(np.sin(t))
    clean = OnlinePWA(2).learn_many(X, y)
    assert np.mean((clean - y)[1000:] ** 2) < 1e-5 < np.mean((clean - y)[:100] ** 2)
    learner = OnlinePWA(2)
    learner.learn_many(X[:700], y[:700])
    for x, target in [
        ([np.inf, 0], 0),
        ([0, 0], np.inf),
        ([0], 0),
        ([0, 0], [1, 2]),
        ("a", 0),
        ([1e200, 0], 0),
    ]:
        with pytest.raises(InputError):
            learner.learn_one(x, target)
    with pytest.raises(InputError, match="row 2"):
        learner.learn_many(X[:3], [0, 0, np.nan])
    assert np.array_equal(learner.learn_many(X[700:], y[700:]), clean[700:])


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_units_do_not_matter(scale):
    x, y = DATA.x[:600], DATA.y[:600]
    predictions = OnlinePWA(3).learn_many(x * [1 / scale, scale], y * scale) / scale
    assert np.mean((predictions - DATA.truth(x))[300:] ** 2) < 0.04


def test_constant_and_collinear_columns_and_a_constant_target():
    x = np.random.default_rng(0).uniform(-1, 1, 400)
    X = np.column_stack([x, 3 * x, np.full(400, 5.1), np.arange(400) > 300])
    assert np.median(np.abs(OnlinePWA(2).learn_many(X, np.abs(x)) - np.abs(x))[320:]) < 1e-3
    assert OnlinePWA(3).learn_many(X, np.full(400, 0.7))[1:] == pytest.approx(0.7)


def test_separate_regions_with_equal_pieces_stay_apart():
    x = np.random.default_rng(0).uniform(-4, 4, 600)
    y = np.where((x > -1) & (x < 2), 2 - x, x + 0.2)
    learner = OnlinePWA(3)
    learner.learn_many(x, y)
    assert learner.predict_many([-3, 0, 3]) == pytest.approx([-2.8, 2, 3.2], abs=0.01)


def test_several_outputs_and_named_features():
    frame = pd.DataFrame(DATA.x[:500], columns=["a", "b"])
    learner = OnlinePWA(3, split_on=["a", "b"])
    learner.learn_many(frame, np.column_stack([DATA.y[:500], -2 * DATA.y[:500]]))
    first, second = learner.predict_one({"b": 0.9, "a": -0.8})
    assert (first, second) == pytest.approx(
        DATA.truth([[-0.8, 0.9]])[0] * np.array([1, -2]), abs=0.1
    )
    assert np.array_equal(learner.predict_many(frame[["b", "a"]]), learner.predict_many(frame))


def test_a_mode_that_appears_late_triggers_a_call():
    rng = np.random.default_rng(0)
    x = np.r_[rng.uniform(-1, 0, 3000), rng.uniform(-1, 1, 1200)]
    y = np.where(x > 0.3, 5 - x, x) + 0.05 * rng.normal(size=len(x))
    errors = OnlinePWA(2).learn_many(x, y) - y
    assert np.median(np.abs(errors[-300:])) < 0.05


def test_the_leader_learns_a_quantile():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 400)
    y = np.abs(x) + 0.1 * rng.normal(size=400)
    learner = OnlinePWA(2, preset="leader", epoch=200, loss="quantile", quantile=0.9)
    learner.learn_many(x, y)
    assert np.mean(y <= learner.predict_many(x)) == pytest.approx(0.9, abs=0.03)


def test_a_preset_needs_only_its_row_in_the_table(monkeypatch):
    class Recent(LeaderPredictor):
        def refit(self, history, oracle):
            X, Y = (column[-30:] for column in history.columns)
            self.function = oracle.fit(X, Y, None, n_modes=1)

    class RecentPreset(LeaderPreset):
        def predictor(self, task):
            return Recent(task.fallback())

    monkeypatch.setitem(PRESET_TABLE, "recent", RecentPreset)
    learner, x = OnlinePWA(2, preset="recent", epoch=50), DATA.x[:100, 0]
    learner.learn_many(x, np.r_[x[:60], 3 - x[60:]])
    assert learner.model.n_modes == 1
    assert learner.predict_one([1.0]) == pytest.approx(2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"preset": "fast"}, "unknown preset"),
        ({"gamma": 1}, "belongs to the preset 'paper'"),
        ({"degree": 2}, "use the preset 'leader'"),
        ({"loss": "quantile", "quantile": 0.9}, "use the preset 'leader'"),
        ({"preset": "paper", "loss": "quantile"}, "use the preset 'leader'"),
        ({"preset": "paper", "eta": -1}, "eta must be"),
        ({"preset": "paper", "lyapunov": [[1, 2], [2, 1]]}, "positive definite"),
        ({"n_modes": 2.5}, "n_modes"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        OnlinePWA(**options)
