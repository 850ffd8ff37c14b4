import numpy as np
import pandas as pd
import pytest

from pwaopt import InputError, load, save
from pwaopt.environments.systems import benchmark
from pwaopt.estimators.identification import score, transition_graph, transitions
from pwaopt.estimators.identification.arx import ARXModel
from pwaopt.estimators.identification.lags import Lags, trajectories
from pwaopt.online.dynamics import function_of
from pwaopt.online.simulation import simulate


def test_lagged_rows_never_reach_across_trajectories():
    lags = Lags.of(2, [0])
    X, Y = lags.table([[1, 2, 3, 4], [7, 8, 9]], [[10, 20, 30, 40], [70, 80, 90]])
    assert X.tolist() == [[2, 1, 30], [3, 2, 40], [8, 7, 90]]
    assert Y.tolist() == [[3], [4], [9]]
    assert lags.names(["y"], ["u"]) == ["y_lag1", "y_lag2", "u_lag0"]


def test_a_list_of_state_vectors_is_one_trajectory():
    assert [t.shape for t in trajectories([np.zeros(2)] * 9, "x")] == [(9, 2)]
    assert [t.shape for t in trajectories([np.zeros(9)] * 2, "x")] == [(9, 1)] * 2
    assert [t.shape for t in trajectories(np.zeros((2, 9, 3)), "x")] == [(9, 3)] * 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Lags.of(3).table([1, 2, 3]), "4 needed, 3 present"),
        (lambda: Lags.of(1).table([1, 2, 3, 4], [1, 2]), "y has 4 steps but u has 2"),
        (lambda: Lags.of(1, [0]).table([1, 2, 3], [1, 2]), "too few to predict"),
        (lambda: Lags.of([0]), "lags must be"),
        (lambda: Lags.of(0), "at least one lag"),
        (lambda: Lags.of(1).table([1, np.nan, 3]), "NaN at row 1"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_a_free_run_feeds_on_its_own_predictions_and_survives_a_file(tmp_path):
    # y[t] = y[t-1] / 2 + u[t-1] if y[t-1] >= 0, else 1
    pieces, guards = np.array([[[0.5, 1, 0]], [[0, 0, 1]]]), np.array([[1.0, 0, 0], [0, 0, 0]])
    save(
        ARXModel(function_of(pieces, guards, flat=True), Lags.of(1), ("y",), ("u",)), tmp_path / "m"
    )
    model = load(tmp_path / "m")
    y, u = [4, 4, 4, 0], [0, -3, 0, 0]
    assert model.simulate(y, u).tolist() == [4, 2, -2, 1]
    assert model.predict(y, u).tolist() == [2, -1, 2]
    scores = score(model, y, u)
    assert scores.one_step.rmse == pytest.approx((33 / 3) ** 0.5)
    assert scores.free_run.fit == pytest.approx(100 * (1 - (41 / (32 / 3)) ** 0.5))


def test_a_system_scores_perfectly_on_its_own_trajectory():
    system, u = benchmark("rotation").system, np.random.default_rng(0).uniform(-1, 1, (30, 1))
    states = [np.ones(2)]
    for push in u:
        states.append(system.step(states[-1], push))
    assert score(system, states, u).free_run.rmse < 1e-12
    assert transitions(system, states, u).size(weight="count") == 29


def test_transitions_are_counted_within_trajectories():
    graph = transition_graph([np.array([0, 0, 1, 0]), np.array([2, 2])])
    assert dict(graph.nodes(data="steps")) == {0: 3, 1: 1, 2: 2}
    assert sorted(graph.edges(data="probability")) == [
        (0, 0, 0.5),
        (0, 1, 0.5),
        (1, 0, 1),
        (2, 2, 1),
    ]


@pytest.mark.parametrize("lags", [Lags.of(1), Lags.of([1, 3], [2, 3]), Lags.of(2, [0, 2])])
def test_the_state_space_form_runs_as_the_lag_model_does(lags):
    rng, names = np.random.default_rng(0), (("a", "b"), ("p", "q"))
    width, depth, shift = len(lags.names(*names)) + 1, lags.depth, 0 in lags.inputs
    function = function_of(0.2 * rng.normal(size=(2, 2, width)), rng.normal(size=(2, width)))
    model, u = ARXModel(function, lags, *names), rng.normal(size=(20, 2))
    y, system = model.simulate(rng.normal(size=(depth, 2)), u), model.state_space()
    past = y[depth - max(lags.outputs) : depth][::-1], u[: depth - 1 + shift][::-1]
    x0 = np.concatenate([part.ravel() for part in past])[: system.n_states]
    states = simulate(system, x0, u[depth - 1 + shift : 19 + shift]).states[0]
    assert states[:, :2] == pytest.approx(y[depth - 1 :])


def test_data_frames_are_matched_by_name():
    rng = np.random.default_rng(0)
    function = function_of(0.2 * rng.normal(size=(1, 1, 4)), np.zeros((1, 4)), flat=True)
    model = ARXModel(function, Lags.of(1), ("level",), ("p", "q"))
    u = pd.DataFrame(rng.normal(size=(20, 2)), columns=["p", "q"])
    y = model.simulate([0.0], u)
    assert max(kind.rmse for kind in score(model, y, u[["q", "p"]])) < 1e-12
    with pytest.raises(InputError, match="lacks the column 'q'"):
        model.predict(y, u.rename(columns={"q": "r"}))
