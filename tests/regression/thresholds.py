"""Problems for the threshold scan, with rows at the points where its cost bends."""

import numpy as np

from pwaopt import ERMProblem
from pwaopt.core.perturbations import Anchors, Linear


def draw_threshold(rng, rows=None):
    def pick(*values):
        return values[rng.integers(len(values))]

    def table(*shape):
        return rng.integers(-4, 5, shape) / 2 if on_grid else rng.normal(size=shape)

    n, d, on_grid = rows or pick(1, 3, 4, 5), pick(1, 1, 2), pick(False, True)
    X, y = table(n, d) * pick(1, 1, 0.01, 8) + pick(0, 0, 3), table(n, pick(1, 1, 2))
    options = {"split_on": [0], "loss": pick("squared", "zero_one"), "coef_bound": pick(0.6, 5.0)}
    if options["loss"] == "zero_one":
        y, options["regress_on"] = np.where(y < 0, -1.0, 1.0), []
    elif pick(0, 0, 1):
        options["slope_bounds"] = {0: (0.25, np.inf)}
    options |= pick({}, {"partition": "tournament"}, {"separation": pick(0.13, 0.9, 1.3)})
    options |= pick({}, {}, {"min_size": min(2, n)})
    options |= pick({}, {}, {"sample_weight": np.append(1.0, rng.integers(0, 4, n - 1))})
    shapes, size = ERMProblem(X, y, 2, **options).parameter_shapes, pick(0.1, 1.0, 10.0)
    linear = Linear(*(size * rng.normal(size=shape) for shape in shapes))
    anchors = Anchors(table(2, d), size * rng.normal(size=(2, y.shape[1])))
    is_plain = options["loss"] == "squared" and not {"partition", "separation"} & options.keys()
    if term := pick(linear, linear, anchors, anchors if is_plain else None):
        options["perturbation"] = term
    # A row can now tie at the furthest threshold. Brute force covers that only for this term.
    if term is linear and "separation" in options and pick(0, 1):
        options["separation"] = pick(1.0, 2.0)
    return X, y, 2, options


def draw_line_tournament(rng, rows=None):
    n, modes = rows or rng.integers(1, 6), int(rng.integers(2, 4))
    x = rng.integers(-4, 5, (n, 1)) / 2 if rng.integers(2) else rng.normal(size=(n, 1))
    x, y = x * rng.choice([1, 1, 0.1, 4]), rng.choice([-1.0, 1.0], n)
    options = {"loss": "zero_one", "regress_on": [], "partition": "tournament", "degree": 4 - modes}
    if not rng.integers(3):
        options["sample_weight"] = np.append(1.0, rng.integers(0, 4, n - 1))
    if size := rng.choice([0, 0.1, 0.5, 3]):
        pieces, boundaries = ERMProblem(x, y, modes, **options).parameter_shapes
        options["perturbation"] = Linear(
            0.2 * size * rng.normal(size=pieces), size * rng.normal(size=boundaries)
        )
    return x, y, modes, options
