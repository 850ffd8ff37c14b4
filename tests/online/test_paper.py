import numpy as np
import pytest

from pwaopt import OnlinePWA
from pwaopt.online.dynamics import function_of
from pwaopt.online.paper import hinge_descent, relabel


def constants(*levels):
    return np.array(levels, float).reshape(-1, 1, 1)


def test_algorithm_2_by_hand():
    w, root = np.zeros((3, 2)), 0.5**0.5

    def step(row, label):
        hinge_descent(w, np.array([row], float), np.array([label]), 0.5, 0.25)

    step([1, 1], 1)  # both rivals tie at loss 1, so mode 0 is pushed away, by η x̄ / γ
    assert w.tolist() == [[-0.5, -0.5], [0.5, 0.5], [0, 0]]
    step([0, 1], 1)  # the margin over mode 2 is exactly γ: no loss, no step
    assert w.tolist() == [[-0.5, -0.5], [0.5, 0.5], [0, 0]]
    step([-3, 1], 1)  # scores 1, -1, 0: mode 0 is the worst rival; both land outside the ball
    assert w == pytest.approx(np.array([[root, -root], [-root, root], [0, 0]]))


def test_algorithm_3_takes_the_nearest_unused_label_largest_first():
    # Both large modes are nearest to label 2. The larger gets it; the small one gets what is left.
    labels, pieces = relabel(
        constants(9, 11, 0), np.array([20, 50, 5]), constants(0, 6, 10), 5, 0.1
    )
    assert labels.tolist() == [1, 2, 0]
    assert pieces.ravel().tolist() == [0, 9, 11]


def test_algorithm_3_merges_transitively_and_spares_small_modes():
    pieces, sizes = constants(1.0, 1.4, 1.8, 1.1), np.array([10, 10, 30, 9])
    assert relabel(pieces, sizes, None, 10, 0.5)[0].tolist() == [2, 2, 2, 3]
    labels, ordered = relabel(pieces, sizes, constants(7, 2, 7, 7), 10, 0.5)
    assert labels.tolist() == [1, 1, 1, 0]
    assert ordered[1].item() == 1.8


def test_algorithm_1_by_hand():
    # The oracle says y = 1 for x > 0, else -1; the second time with its labels swapped.
    pieces, guards = np.array([[[0.0, 1]], [[0, -1]]]), np.array([[1.0, 0], [0, 0]])
    answers = [
        function_of(pieces, guards, flat=True),
        function_of(pieces[::-1], guards[::-1], flat=True),
    ]
    learner = OnlinePWA(2, lambda *_: answers.pop(0), preset="paper", epoch=2, gamma=1, eta=0.25)
    assert learner.learn_many([1, -2], [1, -1]).tolist() == [0, 0]
    assert learner.model.partition.weights.tolist() == [[0.75, 0], [-0.75, 0]]
    assert learner.learn_many([0.5, -1], [1, -1]).tolist() == [1, -1]
    assert learner.model.partition.weights.tolist() == [[0.875, 0.25], [-0.875, -0.25]]
    assert learner.predict_many([-0.25, -0.3]).tolist() == [
        1,
        -1,
    ]  # the hinge gate, not the oracle's


def test_the_horizon_sets_the_proofs_schedule():
    learner = OnlinePWA(2, preset="paper", horizon=2**36)
    learner.learn_one([0.0], 0.0)
    assert (learner.epoch_end, learner.oracle.method) == (2**34, "auto")
    assert (learner.predictor.gamma, learner.predictor.eta) == pytest.approx((2**-1, 2**-19))
