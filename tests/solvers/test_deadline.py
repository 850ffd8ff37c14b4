import itertools

import numpy as np
import pyomo.environ as pyo
import pytest

from pwaopt import ERMProblem, pyomo_model, solve_model
from pwaopt.models.absolute import without_absolutes
from pwaopt.numerics.deadline import OutOfTime, deadline
from pwaopt.solvers.registry import open_session


def problem():
    x = np.linspace(-1, 1, 30)
    return ERMProblem(x, abs(x), 2, coef_bound=5, margin=0.01)


def after(checks):
    counter = itertools.count()
    return deadline(lambda: next(counter) >= checks)


def test_building_and_compiling_stop_midway_in_silence(capfd, caplog):
    with pytest.raises(OutOfTime), after(100):
        pyomo_model(problem())
    model = pyomo_model(problem())
    model.z[0, 0].fix(1)
    with pytest.raises(OutOfTime), after(100):
        open_session("highs", model)
    assert model.z[0, 0].fixed
    assert capfd.readouterr() == ("", "")
    assert not caplog.records


def test_a_stated_model_survives_its_time_limit():
    model = pyomo_model(problem())
    objective = model.objective.expr
    result = solve_model(model, time_limit=0)
    assert (result.status, result.stop) == ("no_solution", "time_limit")
    assert model.objective.expr is objective


def test_rewriting_absolute_values_stops_midway():
    model = pyo.ConcreteModel()
    model.x = pyo.Var(range(50), bounds=(-1, 1))
    with pytest.raises(OutOfTime), after(10):
        without_absolutes(model, sum(abs(x) for x in model.x.values()))
    assert 0 < len(model.side) < 50
