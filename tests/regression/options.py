"""Every option of a regression problem, each drawn independently of the others."""

import numpy as np

from pwaopt import ERMProblem, InputError
from pwaopt.core.perturbations import Anchors, Linear

SLOPE_BOUNDS = [(0.0, np.inf), (0.5, 2.0), (-np.inf, -0.25), (-0.5, 0.3), (1.0, 1.0)]


def last_with_most_wins(wins):
    return len(wins) - 1 - int(wins.sum(axis=1)[::-1].argmax())


def draw_options(rng, X, y, modes, is_wanted=lambda problem: True):
    """(y, options). A combination that `ERMProblem` refuses, or is not wanted, is drawn again."""
    family = rng.choice(["jumps", "continuous", "perturbed"], p=[0.55, 0.3, 0.15])
    for attempt in range(10_000):
        family = family if attempt < 300 else "jumps"
        targets, options = _any_options(rng, X, y, family)
        try:
            problem = ERMProblem(X, targets, modes, **options)
            if family == "perturbed":
                options["perturbation"] = _perturbation(rng, problem)
                problem = ERMProblem(X, targets, modes, **options)
        except InputError:
            continue
        if is_wanted(problem):
            return targets, options
    raise AssertionError("no options suit this table")


def with_quantile(seed, options):
    """The same options under quantile loss. The quantile has a generator of its own."""
    if options["loss"] == "zero_one":
        return options
    quantile = np.random.default_rng([seed, 4]).choice([0.001, 0.1, 0.25, 0.5, 2 / 3, 0.9, 0.99])
    if "shrinkage" in options:
        options = {"shrink_to": {}} | options
    return options | {"loss": "quantile", "quantile": float(quantile)}


def _any_options(rng, X, y, family):
    def pick(*values):
        return values[rng.integers(len(values))]

    def columns():
        return np.flatnonzero(rng.random(d) < 0.6).tolist()

    n, d = X.shape
    chances = {
        "partition": (0.2, "tournament"),
        "degree": (0.15, 2),
        "split_on": (0.4, columns()),
        "regress_on": (0.3, columns()),
        "min_size": (0.3, pick(2, 3, max(2, n // 5))),
        "continuous": (family == "continuous", pick(True, True, "convex", "concave")),
        "coef_bound": (1 if family == "perturbed" else 0.25, pick(0.6, 2.0, 5.0)),
        "margin": (0.15, pick(0.013, 0.13, 0.57) if n < 20 else pick(1e-4, 1e-3, 0.013)),
        "separation": (0.2, pick(0.1, 0.5, 1.2)),
        "sample_weight": (0.3, np.append(1.0, rng.integers(0, 4, n - 1))),
        "ridge": (0.3, pick(0.05, 0.7, 5.0)),
        "slope_bounds": (0.3, {int(rng.integers(d)): pick(*SLOPE_BOUNDS)}),
        "monotone": (0.15, {int(rng.integers(d)): pick(1, -1)}),
        "shared": (0.2, [int(rng.integers(d))]),
    }
    options = {name: value for name, (chance, value) in chances.items() if rng.random() < chance}
    options["loss"] = pick(*["squared"] * 5, "absolute", "absolute", "zero_one")
    if "partition" in options and pick(0, 0, 1):
        options["rule"] = last_with_most_wins
    elif rng.random() < 0.25:
        options["partition"] = "tree"
    if rng.random() < 0.25:
        options["max_split_columns"] = pick(1, 1, 2)
    if rng.random() < 0.25:
        options["shrinkage"] = pick(0.3, 4.0, {int(rng.integers(d)): 30.0})
        if options["loss"] != "squared" or pick(0, 1):
            options["shrink_to"] = {int(rng.integers(d)): pick(0.8, -1.5)}
    y = y[:, : pick(1, 1, 1, 2)]
    if options["loss"] == "zero_one":
        y, options["regress_on"] = np.where(y < np.median(y), -1.0, 1.0), []
    return y, options


def _perturbation(rng, problem):
    if rng.integers(2):
        return Anchors(*(rng.normal(size=(2, width)) for width in problem.data_shape))
    return Linear(*(-0.5 * rng.exponential(size=shape) for shape in problem.parameter_shapes))
