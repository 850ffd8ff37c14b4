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
