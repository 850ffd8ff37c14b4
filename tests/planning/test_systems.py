"""Systems from regions, from continuous time and from fitted models."""

import re

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from pwaopt import InputError, PlanProblem, PWARegressor, PWASystem, load, save, solve
from pwaopt.core.function import PWAFunction
from pwaopt.core.partition import Partition
from pwaopt.core.tree import TreePartition
from pwaopt.estimators.identification.arx import ARXModel
from pwaopt.estimators.identification.lags import Lags

RANDOM = np.random.default_rng(0)
POINTS = RANDOM.uniform(-3, 3, (2000, 2))
LEFT, RIGHT = ([[1, 0]], [0]), ([[-1, 0]], [0])
CORNERS = [([[-1, 0], [0, 1]], [0, 1]), ([[-1, 0], [0, -1]], [0, -1])]


def labelled(regions):
    """The system whose next state is the number of its region."""
    zeros = np.zeros((len(regions), 1, 1))
    return PWASystem.from_regions(zeros, zeros, np.arange(len(regions))[:, None], regions)


def voronoi(count):
    sites = RANDOM.uniform(-3, 3, (count, 2))
    return [(2 * (sites - site), (sites**2).sum(axis=1) - site @ site) for site in sites]


def boxed(region):
    return [*region[0], *np.eye(2), *-np.eye(2)], [*region[1], 3, 3, 3, 3]


@pytest.mark.parametrize(
    ("regions", "n_modes"),
    [
        ([RIGHT, LEFT], 2),
        (voronoi(5), 5),
        ([LEFT, *CORNERS], 4),
        ([*map(boxed, [*CORNERS, LEFT])], 4),
        ([([], [])], 1),
    ],
)
def test_each_point_gets_the_first_region_that_holds_it(regions, n_modes):
    system, points = labelled(regions), np.vstack([POINTS, [[0, 0], [0, 1], [0, 2], [1, 1]]])
    inside = [(np.reshape(H, (-1, 2)) @ points.T <= np.c_[h]).all(axis=0) for H, h in regions]
    assert (system.step(points[:, :1], points[:, 1:])[:, 0] == np.argmax(inside, axis=0)).all()
    assert system.n_modes == n_modes


@pytest.mark.parametrize(
    ("regions", "fault", "count"),
    [
        ([LEFT, ([[-1, 0]], [0.01])], "regions 0 and 1 overlap", 2),
        ([LEFT, ([[-1, 0]], [-0.01])], "hole", 0),
        ([*map(boxed, [LEFT, CORNERS[0]])], "hole", 0),
    ],
)
def test_an_overlap_or_a_hole_is_shown_by_a_point(regions, fault, count):
    with pytest.raises(InputError, match=fault) as caught:
        labelled(regions)
    point = np.array(re.search(r"= \((.*)\)", str(caught.value))[1].split(","), dtype=float)
    assert sum((np.array(H) @ point <= h).all() for H, h in regions) == count


def test_sampling_agrees_with_integration():
    A, B, c = (RANDOM.normal(size=shape) for shape in [(1, 2, 2), (1, 2, 1), (1, 2)])
    system, x, u = PWASystem.from_continuous(A, B, c, [[0] * 4], 0.7), np.ones(2), np.array([0.4])
    path = solve_ivp(lambda _, x: A[0] @ x + B[0] @ u + c[0], (0, 0.7), x, rtol=1e-11, atol=1e-12)
    assert system.step(x, u) == pytest.approx(path.y[:, -1])


def test_a_file_takes_regions_and_a_time_step(tmp_path):
    (path := tmp_path / "system.json").write_text(
        '{"format": "pwaopt", "version": 2, "kind": "system", "dt": 0.5, "A": [[[0]], [[-1]]],'
        '"B": [[[1]], [[0]]], "c": [[0], [0]], "regions": [[[[1, 0]], [0]], [[[-1, 0]], [0]]]}'
    )
    after = load(path).step(np.array([[-1.0], [1.0]]), np.ones((2, 1)))
    assert after.ravel() == pytest.approx([-0.5, np.exp(-0.5)])


PARTITIONS = [
    TreePartition([(0, 0, -1.7, 1), (1, 2, -0.5, 2)]),
    Partition(RANDOM.normal(size=(3, 3)), (0, 2), np.ones(2), "tournament"),
    Partition(RANDOM.normal(size=(3, 6)), (0, 2), np.ones(2) / 4, degree=2),
]


@pytest.mark.parametrize("partition", PARTITIONS)
def test_a_plan_replays_as_the_lag_model_runs(partition):
    pieces = np.random.default_rng(1).normal(0, 0.4, (3, 1, 4))
    function = PWAFunction(partition, pieces, (0, 1, 2), np.ones(3), 3)
    model, u = ARXModel(function, Lags((1, 2), (1,)), ("y",), ("u",)), POINTS[:300, 0]
    states = PlanProblem(model, [0.1, 0.1], 299).replay(u[1:]).states[0, :, 0]
    assert states == pytest.approx(model.simulate([0.1, 0.1], u, steps=301)[1:])
    assert len(set(model.modes(states, u))) > 1


def test_a_fitted_tree_plans_and_keeps_its_data_range_in_a_file(tmp_path):
    X = POINTS[:200]
    y = np.where(X[:, 0] > 0, 0.5 * X[:, 0], np.where(X[:, 1] > 1, 2, -1)) + X[:, 1]
    fitted = PWARegressor(3, partition="tree").fit(X, y)
    save(PlanProblem(fitted, [2], 3), tmp_path / "plan.json")
    problem = load(tmp_path / "plan.json")
    assert problem.system.step(X[:, :1], X[:, 1:])[:, 0] == pytest.approx(fitted.predict(X))
    assert (problem.system.spans[:, 1].max(axis=0) == X.max(axis=0)).all()
    assert solve(problem).status == "optimal"
