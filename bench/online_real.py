"""Online prediction and free-run simulation on measured systems. Needs --data."""

import argparse
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bench.harness import call_peer, main, print_table
from pwaopt import OnlinePWA
from pwaopt.core.arrays import with_ones
from pwaopt.estimators.identification import identify_arx, score
from pwaopt.estimators.identification.lags import Lags
from pwaopt.numerics.arrays import Floats

RIVER = (
    "linear",
    "linear, fast",
    "Bayesian linear",
    "tree",
    "tree, tuned",
    "adaptive tree",
    "Mondrian forest",
    "neighbours",
)

# Regressors, targets, the target's last value (zeros if it is no regressor), and the modes.
Stream = tuple[Floats, Floats, Floats, int]


def pick_place(folder: Path) -> Stream:
    """y from two lags of y and u."""
    table = pd.read_csv(folder / "pick_place.csv")
    X, Y = Lags.of(2).table(table.y, table.u)
    return X, Y[:, 0], X[:, 0], 2


def emps(folder: Path) -> Stream:
    """Force from acceleration and velocity, both by central differences of the position."""
    table = pd.read_csv(folder / "emps_train.csv")
    velocity = np.gradient(table.position.to_numpy(), 1e-3)
    force = table.force.to_numpy()
    return np.column_stack([np.gradient(velocity, 1e-3), velocity]), force, 0 * force, 2


def emps_lags(folder: Path) -> Stream:
    """Force from two lags of force and position."""
    table = pd.read_csv(folder / "emps_train.csv")
    X, Y = Lags.of(2).table(table.force, table.position)
    return X, Y[:, 0], X[:, 0], 2


def cube_toss(folder: Path) -> Stream:
    """The next vertical velocity from the height and the vertical velocity."""
    table = pd.read_csv(folder / "cube_toss.csv")
    X, Y = Lags.of(1).table([toss[["vz", "z"]] for _, toss in table.groupby("toss")])
    return X, Y[:, 0], X[:, 0], 4


def recursive_least_squares(X: Floats, y: Floats, forgetting: float) -> Floats:
    rows, predictions = with_ones(X), np.empty(len(y))
    weights, P = np.zeros(rows.shape[1]), 1e6 * np.eye(rows.shape[1])
    for t, row in enumerate(rows):
        predictions[t], lever = weights @ row, P @ row
        divisor = forgetting + row @ lever
        weights += lever * (y[t] - predictions[t]) / divisor
        P = (P - np.outer(lever, lever) / divisor) / forgetting
    return predictions


def one_step(stream: Callable[[Path], Stream], options: argparse.Namespace) -> None:
    """Each peer predicts the target or its increment, whichever suits it. The first round, which
    no learner can know, is left out."""
    if options.data is None:
        return
    X, y, last, modes = stream(options.data)

    def row(name: str, predict: Callable[[Floats], Floats], *offsets: Floats) -> list[str]:
        errors = [predict(y - offset) + offset - y for offset in offsets]
        parts = (slice(1, None), slice(len(y) // 10, None))
        return [
            name,
            *(f"{np.nanmin([np.mean(e[part] ** 2) for e in errors]) ** 0.5:.4g}" for part in parts),
        ]

    def river(name: str, target: Floats) -> Any:
        return call_peer(options.peers, "online.river", name=name, x=X, y=target)[0]

    both = (0 * y, last) if last.any() else (last,)
    rows = [row("pwaopt", partial(OnlinePWA(modes).learn_many, X), 0 * y)]
    for factor in (1, 0.999, 0.99):
        predict = partial(recursive_least_squares, X, forgetting=factor)
        rows.append(row(f"RLS, forgetting {factor}", predict, *both))
    rows += [row(f"river {name}", partial(river, name), *both) for name in RIVER if options.peers]
    print_table([stream.__name__, "RMSE", "RMSE after the first tenth"], rows)


def free_run(options: argparse.Namespace) -> None:
    """Modes and lags are chosen by the free-run error on the training rows alone."""
    if options.data is None:
        return
    tanks, head = (
        pd.read_csv(options.data / f"{name}.csv") for name in ("cascaded_tanks", "pick_place")
    )
    systems = {
        "cascaded_tanks": ((tanks.y_train, tanks.u_train), (tanks.y_test, tanks.u_test)),
        "pick_place": ((head.y[:4800], head.u[:4800]), (head.y[4800:], head.u[4800:])),
    }

    def row(name: str, tune: str, seed: int) -> list[Any]:
        training, test = systems[name]
        fits = {
            (modes, lags): identify_arx(
                *training, modes, lags=lags, tune=tune, method="local", min_size=0.05, seed=seed
            )
            for modes, lags in product((2, 3, 4), (2, 3, 4, 5))
        }
        chosen = min(fits, key=lambda key: fits[key].scores.free_run.rmse)
        return [name, tune, seed, *chosen, *score(fits[chosen].model, *test).free_run]

    # The search is chaotic, so one seed says little. Each also uses the next three.
    seeds = range(options.first_seed, options.first_seed + 30, 10)
    rows = (row(*case) for case in product(systems, ("one_step", "free_run"), seeds))
    print_table(["system", "tuned for", "seed", "modes", "lags", "test RMSE", "test fit %"], rows)


if __name__ == "__main__":
    streams = (pick_place, emps, emps_lags, cube_toss)
    main({**{s.__name__: partial(one_step, s) for s in streams}, "free_run": free_run}, __doc__)
