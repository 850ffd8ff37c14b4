from dataclasses import replace
from importlib.metadata import EntryPoint, EntryPoints

import pytest

from pwaopt import ERMProblem, InputError, Oracle, solve
from pwaopt.core.planted import planted

DATA = planted(60, 2, 2, seed=0)
PROBLEM = ERMProblem(DATA.x, DATA.y, 2)


def planted_model(problem, warm_start):
    return DATA.model


def test_calls_are_counted_logged_and_warm_started():
    oracle = Oracle("auto")
    results = [oracle(PROBLEM), oracle(PROBLEM), oracle(PROBLEM, cold=True)]
    assert oracle.calls == 3
    assert [call.warm_started for call in oracle.log] == [False, True, False]
    assert [(call.status, call.bound) for call in oracle.log] == [
        ("optimal", r.bound) for r in results
    ]
    assert oracle.seconds == sum(call.seconds for call in oracle.log) > 0


def test_a_start_of_another_shape_is_not_used():
    oracle = Oracle("local")
    oracle(PROBLEM)
    oracle(ERMProblem(DATA.x[:, 0], DATA.y, 2))
    assert not oracle.log[-1].warm_started


def test_a_bare_solution_is_evaluated():
    result = Oracle(planted_model)(PROBLEM)
    assert (result.status, result.objective) == ("feasible", pytest.approx(DATA.loss))


def test_a_false_claim_does_not_pass():
    proven = solve(PROBLEM)
    result = Oracle(lambda problem, start: replace(proven, solution=DATA.model))(PROBLEM)
    assert (result.status, result.objective) == ("feasible", pytest.approx(DATA.loss))
    result = Oracle(lambda problem, start: replace(proven, bound=0.0))(PROBLEM)
    assert result.status == "feasible"


def test_a_call_that_raises_is_counted():
    oracle = Oracle(lambda problem, start: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        oracle(PROBLEM)
    assert [call.status for call in oracle.log] == ["failed"]


def test_plug_ins_load_on_demand(monkeypatch):
    points = [
        EntryPoint("truth", "tests.regression.test_oracle:planted_model", "pwaopt.oracles"),
        EntryPoint("broken", "no_such_module:oracle", "pwaopt.oracles"),
    ]
    monkeypatch.setattr("pwaopt.oracles.plugins._registered", lambda group: EntryPoints(points))
    assert Oracle("truth")(PROBLEM).objective == pytest.approx(DATA.loss)
    with pytest.raises(InputError, match="'broken' failed to load"):
        Oracle("broken")
    with pytest.raises(InputError, match="auto, milp, local, broken, truth"):
        Oracle("missing")
