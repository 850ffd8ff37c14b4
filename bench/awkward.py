"""Regression on data unlike the planted workload, at three sizes, with every option at default."""

import argparse
import resource
from functools import partial
from typing import Any

from bench.awkward_data import SHAPES, draw
from bench.harness import main, print_table, time_and_gap, timed
from pwaopt import ERMProblem, solve

SIZES = (200, 5000, 50_000)
FITS: dict[str, tuple[int, str, dict[str, Any]]] = {
    "auto": (2, "auto", {}),
    "local": (2, "local", {}),
    "absolute": (2, "auto", {"loss": "absolute"}),
    "bounded": (2, "auto", {"slope_bounds": {0: (0, None)}}),
    "one-column": (1, "auto", {}),
    "knots": (1, "auto", {"continuous": True}),
}


def sweep(name: str, options: argparse.Namespace) -> None:
    inputs, method, settings = FITS[name]
    solve(ERMProblem(*draw("correlated", 60, inputs, 0), **settings), method)

    def cell(shape: str, rows: int) -> str:
        x, y = draw(shape, rows, inputs, options.first_seed)
        return time_and_gap(*timed(lambda: solve(ERMProblem(x, y, **settings), method)))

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
