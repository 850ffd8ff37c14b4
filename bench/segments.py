"""Proofs of segmented fits: flat pieces, given points, and thresholds in a panel."""

import argparse
from typing import Any

import numpy as np

from bench.harness import main, print_table, timed
from pwaopt import ERMProblem, solve
from pwaopt.numerics.arrays import Floats


def _table(problems: dict[str, ERMProblem]) -> None:
    def line(name: str, problem: ERMProblem) -> list[Any]:
        solve(problem, time_limit=0.05)
        seconds, result = timed(solve, problem)
        return [name, len(problem.X), result.status, seconds]

    print_table(["fit", "rows", "status", "seconds"], (line(*pair) for pair in problems.items()))


def shapes(options: argparse.Namespace) -> None:
    """A building's use against the temperature, with no two temperatures alike."""
    rng = np.random.default_rng(options.first_seed)

    def use(rows: int, modes: int, **stated: Any) -> ERMProblem:
        x = rng.uniform(10, 100, rows)
        y = 20 + (50 - x).clip(0) + (modes - 2) * 0.7 * (x - 70).clip(0) + rng.normal(0, 4, rows)
        return ERMProblem(x, y, modes, continuous=True, **stated)

    _table(
        {
            "three parameters, monthly": use(24, 2, flat=[1]),
            "three parameters": use(100_000, 2, flat=[1]),
            "five parameters, daily": use(365, 3, flat=[1]),
            "five parameters, hourly": use(8760, 3, flat=[1]),
            "a known knot, a free one and a point": use(365, 3, knots=[50], through=[(0, 70)]),
        }
    )


def investment(seed: int, firms: int = 565, years: int = 14) -> tuple[Floats, Floats]:
    """A made-up panel of the size and form of Hansen's (1999), with thresholds as faint."""
    rng, firm = np.random.default_rng(seed), np.arange(firms).repeat(years)
    level, (value, cash, noise) = rng.normal(size=firms)[firm], rng.normal(size=(3, len(firm)))
    q, debt, cash = np.exp(0.6 * value + 0.3 * level), rng.beta(2, 6, len(firm)), 0.2 * (1 + cash)
    slope = 0.06 + 0.03 * (debt > 0.05) - 0.05 * (debt > 0.53)
    y = 0.03 * level + 0.01 * q - 0.02 * debt + slope * cash + 0.045 * noise
    return np.column_stack([debt, cash, q, q**2, q**3, q * debt, firm]), y


def panel(options: argparse.Namespace) -> None:
    X, y = investment(options.first_seed)
    stated: dict[str, Any] = {"absorb": 6, "split_on": [0], "min_size": 0.01}
    _table(
        {
            "one slope changes": ERMProblem(X, y, 3, shared=[0, 2, 3, 4, 5], **stated),
            "all six slopes change": ERMProblem(X, y, 3, **stated),
        }
    )


if __name__ == "__main__":
    main({"shapes": shapes, "panel": panel}, __doc__)
