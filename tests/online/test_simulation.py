import numpy as np
import pytest

from pwaopt import InputError, PWASystem
from pwaopt.environments.noise import Noise
from pwaopt.environments.systems import benchmark
from pwaopt.online.simulation import Feedback, simulate
from pwaopt.online.stability import project_stable
from pwaopt.online.system_learner import OnlineSystem, simulation_regret, wasserstein

ROTATION = benchmark("rotation").system


def growth(A, P):
    return np.linalg.eigvalsh(A.T @ P @ A - P).max()


def test_the_identity_clips_singular_values_and_a_stable_matrix_stays():
    assert project_stable(np.diag([3, -0.5])) == pytest.approx(np.diag([1, -0.5]))
    assert np.array_equal(project_stable(ROTATION.A[0]), ROTATION.A[0])


@pytest.mark.parametrize("seed", range(6))
def test_the_projection_is_the_nearest_stable_matrix(seed):
    rng = np.random.default_rng(seed)
    A, root = 2 * rng.normal(size=(3, 3)), rng.normal(size=(3, 3)) * [1, 3, 0.3]
    P = root @ root.T
    projected = project_stable(A, P)
    assert growth(projected, P) < 1e-9
    # A point of a convex set is the projection if no point of the set lies beyond it. Over this
    # set, the largest ⟨G, ·⟩ is a nuclear norm.
    L, G = np.linalg.cholesky(P).T, A - projected
    assert (G * projected).sum() == pytest.approx(
        np.linalg.norm(np.linalg.inv(L).T @ G @ L.T, "nuc"), rel=1e-6
    )


def test_gains_follow_the_mode():
    gains = [[[1, 0]], [[0, -1]]]
    paths = simulate(ROTATION, [1, 2], [0.5, 0], gains=gains)
    assert paths.modes.tolist() == [[0, 1]]
    assert paths.inputs[0, :, 0] == pytest.approx([1.5, -paths.states[0, 1, 1]])
    assert paths.states[0, 1] == pytest.approx(ROTATION.A[0] @ [1, 2] + [0, 1.5])


def test_noise_is_fresh_in_each_step_and_sample():
    walk = PWASystem([[[1]]], np.zeros((1, 1, 0)), [[0]], [[0, 0]])
    states = simulate(walk, [0], 9, noise=Noise(2.0), samples=4000).states
    assert states[:, [1, 9], 0].std(axis=0) == pytest.approx([2, 6], rel=0.05)


def test_wasserstein_matches_samples_before_measuring():
    assert wasserstein(np.array([0.0, 10]), np.array([11.0, 2])) == 2.5


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"preset": "paper", "epoch": 50, "eta": 0.05, "oracle": "local"},
        {"feedback": Feedback([[[-0.3, 0]], [[0.3, 0]]], ROTATION)},
    ],
)
def test_simulation_regret_falls(options):
    learner = OnlineSystem(2, lyapunov=np.eye(2), **options)
    draws = {"noise": Noise(0.05), "starts": Noise(1.0), "inputs": Noise(0.5)}
    regret = simulation_regret(learner, ROTATION, episodes=120, horizon=5, samples=24, **draws)
    excess = regret.distances - regret.floor
    assert regret.floor.min() > 0
    # The paper's hinge gate finds the boundary slowly.
    assert excess[60:].mean() < (0.25 if "preset" in options else 0.03) * excess[:5].mean()


@pytest.mark.parametrize("options", [{}, {"preset": "paper", "epoch": 40, "oracle": "local"}])
def test_an_unstable_system_is_learned_as_a_stable_one(options):
    P = np.diag([1.0, 4])
    learner = OnlineSystem(1, lyapunov=P, **options)
    for x in np.random.default_rng(0).normal(size=(80, 2)):
        learner.learn_step(x, [], [[0, 1], [1.5, 0]] @ x)
    assert learner.system.A[0] == pytest.approx(np.array([[0, 1], [0.5, 0]]), abs=0.01)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: simulate(ROTATION, [1], 3), "x0 must have 2"),
        (lambda: simulate(ROTATION, [1, 1], np.zeros((3, 2))), "inputs has 2 columns"),
        (lambda: simulate(ROTATION, [1, 1], 3, gains=[1, 2, 3]), "gains must have shape"),
        (lambda: simulate(ROTATION, [1, 1], 10**12), "above"),
        (lambda: project_stable(np.eye(2), np.eye(3)), "lyapunov must have shape"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_a_projected_system_keeps_its_operating_point():
    A, rest, rng = (
        np.array([[0.6, 0.3], [0.3, 0.6]]),
        np.array([290.0, 288.0]),
        np.random.default_rng(0),
    )
    truth = PWASystem([A], [[[1], [0]]], [rest - A @ rest], [[0, 0, 0, 0]])
    run = simulate(truth, rest, rng.normal(size=(300, 1)), noise=Noise(0.01))
    learner = OnlineSystem(1, lyapunov=np.diag([1, 50]))
    learner.learn_trajectory(run.states[0], run.inputs[0])
    assert abs(learner.system.A[0] - A).max() > 0.05
    assert learner.simulate(rest, 20).states[0, -1] == pytest.approx(rest, abs=1)
