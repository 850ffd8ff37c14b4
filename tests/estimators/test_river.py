import pytest

from pwaopt.core.planted import planted

river = pytest.importorskip("river")


def test_rivers_evaluator_prefers_it_to_a_linear_model():
    from river import evaluate, linear_model, metrics, stream

    from pwaopt.estimators.river_adapter import RiverPWA

    x, y = planted(1500, 2, 3, seed=0)[:2]
    ours, linear = (
        evaluate.progressive_val_score(stream.iter_array(x, y), model, metrics.MSE()).get()
        for model in (RiverPWA(3), linear_model.LinearRegression())
    )
    assert ours < linear / 3


def test_rivers_own_checks():
    from river import checks

    from pwaopt.estimators.river_adapter import RiverPWA

    checks.check_estimator(RiverPWA())


def test_words_gaps_weights_and_intervals():
    from pwaopt.estimators.river_adapter import RiverPWA

    model = RiverPWA()
    for t, (a, b) in enumerate(planted(600, 2, 1, seed=0).x):
        kind = "pq"[int(b > 0)]
        model.learn_one({"a": a if t % 9 else None, "kind": kind}, a + 2 * (b > 0) + b / 50)
        model.learn_one({"a": a, "kind": kind}, 99, w=0)
    low, high = model.predict_interval_one(x := {"kind": "q", "a": 0.5})
    assert 2.4 < low < model.predict_one(x) < high < 2.6
    assert sum(model.mode_probabilities_one(x).values()) == pytest.approx(1)
    assert model.changes == []


def test_the_leader_starts_again_on_a_new_feature():
    from pwaopt.estimators.river_adapter import RiverPWA

    model = RiverPWA(1, preset="leader")
    for t in range(40):
        x = {"a": t % 7} | ({"b": t % 3} if t > 10 else {})
        model.learn_one(x, sum(x.values()))
    assert model.predict_one({"b": 2}) == pytest.approx(2)
