"""Regression on data unlike the planted workload, at three sizes, with every option at default."""

import argparse
import resource
from functools import partial
from typing import Any

import numpy as np

from bench.harness import main, print_table, timed
from pwaopt import ERMProblem, solve
from pwaopt.core.arrays import Floats

SHAPES = ("correlated", "heavy tails", "unequal modes", "weak signal", "no structure")
SIZES = (200, 5000, 50_000)
FITS: dict[str, tuple[int, str, dict[str, Any]]] = {
    "auto": (2, "auto", {}),
    "local": (2, "local", {}),
    "absolute": (2, "auto", {"loss": "absolute"}),
    "bounded": (2, "auto", {"slope_bounds": {0: (0, None)}}),
    "one-column": (1, "auto", {}),
    "knots": (1, "auto", {"continuous": True}),
}


def draw(shape: str, rows: int, inputs: int, seed: int) -> tuple[Floats, Floats]:
    """Two modes, split along the sum of the inputs."""
    rng = np.random.default_rng([seed, rows, inputs])
    x = (
        rng.standard_t(2, (rows, inputs))
        if shape == "heavy tails"
        else rng.normal(size=(rows, inputs))
    )
    if shape == "correlated":
        x[:, 1:] = x[:, :1] + 0.05 * x[:, 1:]
    score = x.sum(axis=1)
    upper = score > np.quantile(score, 0.97 if shape == "unequal modes" else 0.5)
    jump = {"weak signal": 0.1, "no structure": 0.0}.get(shape, 1.0)
    return x, x[:, 0] + jump * upper * (1 - 2 * x[:, -1]) + 0.1 * rng.normal(size=rows)


def sweep(name: str, options: argparse.Namespace) -> None:
    inputs, method, settings = FITS[name]
    solve(ERMProblem(*draw("correlated", 60, inputs, 0), **settings), method)

    def cell(shape: str, rows: int) -> str:
        x, y = draw(shape, rows, inputs, options.first_seed)
        seconds, result = timed(lambda: solve(ERMProblem(x, y, **settings), method))
        is_open = method == "auto" and result.status != "optimal"
        return f"{seconds:.2g}" + (f" ({result.gap:.1%})" if is_open else "")

    rows = ([shape, *(cell(shape, size) for size in SIZES)] for shape in SHAPES)
    print_table([name, *map(str, SIZES)], rows)


def memory(options: argparse.Namespace) -> None:
    """Run it alone: the peak is the whole process's."""
    for inputs, modes in ((2, 2), (1, 4)):
        solve(ERMProblem(*draw("correlated", 1_000_000, inputs, options.first_seed), modes))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"peak at a million rows: {peak:.0f} MB")


if __name__ == "__main__":
    main({"memory": memory} | {name: partial(sweep, name) for name in FITS}, __doc__)
