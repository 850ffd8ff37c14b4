import json
from fractions import Fraction
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

from pwaopt import load
from pwaopt.environments.base import PredictionInstance
from pwaopt.environments.catalogue import environment
from pwaopt.environments.noise import Noise, feedback_smoothness
from pwaopt.online.run import run_online

FOLDER = Path(__file__).parents[2] / "instances" / "online"
FILES = [
    path
    for path in sorted(FOLDER.glob("*.json"))
    if json.loads(path.read_text())["kind"] == "online"
]


def rows(name, count, **parameters):
    stream = environment(name, parameters).stream(np.random.default_rng(0), None)
    return map(np.array, zip(*islice(stream, count), strict=True))


def peak_density(values, width):
    return np.mean(np.abs(values) < width) / (2 * width)


@pytest.mark.parametrize("kind", ["gaussian", "ball", "uniform"])
@pytest.mark.parametrize("dimension", [1, 2, 30])
def test_smoothness_is_one_over_the_largest_density(kind, dimension):
    noise = Noise(0.7, kind)
    points = noise(np.random.default_rng(0), (100_000, dimension))[:, :2]
    along = points.sum(axis=1) / np.sqrt(points.shape[1])
    assert peak_density(along, 0.07 * along.std()) * noise.smoothness(dimension) == pytest.approx(
        1, abs=0.05
    )


def test_feedback_smoothness_bounds_the_density_across_the_control_law():
    v = np.random.default_rng(0).normal(size=100_000)  # (x, 3x + v) along (-3, 1)
    reported = feedback_smoothness(*[Noise(1).smoothness(1)] * 2, np.array([[3.0]]))
    assert 0.6 < peak_density(v / np.hypot(3, 1), 0.02) * reported <= 1


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_every_instance_runs(path):
    figures = run_online(load(path), rounds=40).figures()
    assert (figures["rounds"], figures["oracle_failures"]) == (40, 0)
    assert np.isfinite([figures["smoothness"], *np.ravel(figures["regret"])]).all()


def test_corruption_is_bounded():
    X, Y = rows("planted", 500, noise=0, corruption=0.3)
    assert np.abs(Y[:, 0] - environment("planted", {}).truth.predict(X)) == pytest.approx(0.3)


def test_one_exact_threshold_explains_every_label_of_the_bisection():
    X, Y = rows("bisection", 700)
    points = [Fraction(1, 2)]
    for t, label in enumerate(Y[:, 0], 2):
        points.append(points[-1] - Fraction(int(label), 2**t))
    assert [float(point) for point in points[:-1]] == pytest.approx(X[:, 0], abs=1e-15)
    assert [1 if point > points[-1] else -1 for point in points[:-1]] == Y[:, 0].tolist()


def test_bisection_forces_half_the_rounds_wrong_until_it_is_smoothed():
    def mistakes(name, rounds, seeds):
        return np.mean(
            [
                run_online(load(FOLDER / name), rounds=rounds, seed=s).measures["mistakes"]
                for s in range(seeds)
            ]
        )

    assert mistakes("bisection.json", 2000, 1) == pytest.approx(1000, abs=70)
    short, long = (mistakes("bisection_smoothed.json", rounds, 3) for rounds in (250, 4000))
    assert long < 3 * short < 50


def test_the_boundary_adversary_hurts_more_as_its_smoothing_falls():
    def mistakes(smoothing):
        instance = PredictionInstance(
            environment("boundary_adversary", {"smoothing": smoothing}), 3
        )
        return run_online(instance, rounds=600).measures["mode_mistakes"]

    assert mistakes(1e-4) > 2 * mistakes(0.5)


def test_the_thin_region_is_found_only_if_it_is_wide():
    def error(width):
        instance = PredictionInstance(environment("thin_region", {"width": width}), 3)
        return run_online(instance, rounds=1000).measures["parameter_error"][2]

    assert np.isnan(error(1e-6))
    assert error(1.0) < 0.2


def test_the_wedge_system_follows_its_published_rule():
    X, Y = rows("wedge_arx", 2000)
    y, u = X.T
    sign = np.where((0.2 * y + u <= -0.8) | (0.2 * y - u <= -0.8), 1, -1)
    assert (Y[:, 0] - sign * (0.6 * y + 0.3 * u)).std() == pytest.approx(0.1, rel=0.1)
    assert np.array_equal(y[1:], Y[:-1, 0])
