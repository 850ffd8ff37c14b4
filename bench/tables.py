"""The default fit on real tables: its error beside four peers, and its time."""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold

from bench.harness import call_peer, main, print_table, timed
from bench.real_data import wide_tables
from pwaopt import PWARegressor
from pwaopt.core.planted import planted
from pwaopt.numerics.arrays import Floats, Ints

Folds = list[tuple[Ints, Ints]]
# Its target is almost exactly two oblique pieces, so it would flatter a mean.
APART = "Credit"


def held_out(
    make: Callable[[], Any], X: Floats, y: Floats, folds: Folds
) -> tuple[Floats, list[Any]]:
    """Each row's prediction from the other folds, and each fit with its CPU seconds."""
    predictions, fits = np.empty(len(y)), []
    for train, test in folds:
        fits.append(timed(make().fit, X[train], y[train]))
        predictions[test] = fits[-1][1].predict(X[test])
    return predictions, fits


def errors(options: argparse.Namespace) -> None:
    """Five-fold RMSE. Every second table, from the first, informed the defaults."""
    warm_up()
    rivals: dict[str, Callable[[], Any]] = {
        "least squares": LinearRegression,
        "boosting": partial(HistGradientBoostingRegressor, random_state=0),
    }
    peers = ["cubist", "linear_tree"] if options.peers else []
    found: dict[str, list[float]] = {}
    seconds: list[float] = []

    def row(name: str, X: Floats, y: Floats) -> list[Any]:
        folds = list(KFold(5, shuffle=True, random_state=options.first_seed).split(X))
        own, fits = held_out(PWARegressor, X, y, folds)
        others = [held_out(make, X, y, folds)[0] for make in rivals.values()]
        others += [call_peer(options.peers, f"tables.{p}", X=X, y=y, folds=folds) for p in peers]
        found[name] = [float(np.sqrt(np.square(each - y).mean())) for each in (own, *others)]
        seconds.extend(time for time, _ in fits)
        modes = max(regressor.n_modes_ for _, regressor in fits)
        return [name, modes, *(f"{error:.4g}" for error in found[name])]

    names = [*rivals, *peers]
    print_table(["table", "most modes", "pwaopt", *names], (row(*t) for t in wide_tables()))
    halves = {"tuning": list(found)[::2], "held out": list(found)[1::2], "all": list(found)}
    lines = []
    for half, tables in halves.items():
        table = np.array([found[name] for name in tables if name != APART])
        ratios = table[:, :1] / table[:, 1:]
        lines.append([half, *np.exp(np.log(ratios).mean(axis=0)), ratios[:, 0].max()])
    print_table(["pwaopt's error over that of", *names, "least squares, at worst"], lines)
    print_table(["median fit, CPU s", "longest"], [[float(np.median(seconds)), max(seconds)]])


def counts(options: argparse.Namespace) -> None:
    """How often the planted count of modes is found."""
    seeds = range(options.first_seed, options.first_seed + 20)

    def row(*shape: int) -> list[int]:
        tables = (planted(shape[0], shape[1], shape[2], seed) for seed in seeds)
        fits = (PWARegressor().fit(data.x, data.y) for data in tables)
        return [*shape, sum(regressor.n_modes_ == shape[2] for regressor in fits)]

    shapes = [(2000, 2, 3), (300, 2, 3), (500, 5, 1), (500, 5, 4)]
    print_table(["rows", "inputs", "modes", "found, of 20"], (row(*shape) for shape in shapes))


def large(options: argparse.Namespace) -> None:
    """100,000 rows by 20 inputs: a smooth function (Friedman 1991), and three planted modes."""
    from sklearn.datasets import make_friedman1

    warm_up()
    tables = {
        "smooth": make_friedman1(100_000, 20, noise=1.0, random_state=options.first_seed),
        "planted": planted(100_000, 20, 3, options.first_seed)[:2],
    }
    fits = ((name, *timed(PWARegressor().fit, X, y)) for name, (X, y) in tables.items())
    lines = ([name, time, one.problem_.partition, one.n_modes_] for name, time, one in fits)
    print_table(["table", "CPU s", "regions", "modes"], lines)


def warm_up() -> None:
    """Load or compile the kernels of both classes."""
    data = planted(300, 2, 3, seed=0)
    for y in (data.y, data.y / 100 + (data.x[:, 0] > 0) * (data.x[:, 1] > 0)):
        PWARegressor().fit(data.x, y)


if __name__ == "__main__":
    main({"errors": errors, "counts": counts, "large": large}, __doc__)
