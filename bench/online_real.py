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
from bench.online import with_intervals
from pwaopt import OnlinePWA
from pwaopt.core.arrays import with_ones
from pwaopt.estimators.identification import identify_arx, score
from pwaopt.estimators.identification.lags import Lags
from pwaopt.numerics.arrays import Floats

RIVER = (
    "linear",
    "linear, fast",
    "Bayesian linear",
    "adaptive tree",
    "adaptive forest",
    "Mondrian forest",
    "neighbours",
)
ROUNDS = 4000  # the first rows of each stream, since the forests are slow

# Regressors, targets, and the target's last value (zeros if it is no regressor).
Stream = tuple[Floats, Floats, Floats]


def lagged(y: Any, u: Any = None, lags: Any = 2) -> Stream:
    X, Y = Lags.of(lags).table(y, u)
    return X, Y[:, 0], X[:, 0]


def plain(table: pd.DataFrame) -> Stream:
    """The last column from the others, in the file's order."""
    values = table.to_numpy(dtype=float)
    return values[:, :-1], values[:, -1], np.zeros(len(values))


def of_river(name: str) -> pd.DataFrame:
    from river import datasets

    return pd.DataFrame([x | {"target": y} for x, y in getattr(datasets, name)()])


def streams(folder: Path) -> dict[str, dict[str, Stream]]:
    """The streams on which the defaults were chosen, and those that were held out."""

    def read(name: str) -> pd.DataFrame:
        return pd.read_csv(folder / f"{name}.csv")

    head, emps, tanks = read("pick_place"), read("emps_train"), read("cascaded_tanks")
    velocity = np.gradient(emps.position.to_numpy(), 1e-3)
    motion = {"acceleration": np.gradient(velocity, 1e-3), "velocity": velocity}
    tosses = [toss[["vz", "z"]] for _, toss in read("cube_toss").groupby("toss")]
    tuning = {
        "approval": plain(of_river("TrumpApproval")),
        "chick weights": plain(of_river("ChickWeights")),
        "airline": lagged(of_river("AirlinePassengers").target, lags=[1, 2, 12]),
        "pick and place": lagged(head.y, head.u),
        "EMPS": plain(pd.DataFrame(motion | {"force": emps.force})),
        "concrete": plain(read("concrete")),
    }
    held_out = {
        "water flow": lagged(of_river("WaterFlow").target, lags=3),
        "S&P 500": plain(of_river("SP500Stocks").select_dtypes("number")),
        "cascaded tanks": lagged(tanks.y_train, tanks.u_train),
        "cube toss": lagged(tosses, lags=1),
        "power plant": plain(read("power_plant")),
        "energy": plain(read("energy")),
    }
    return {
        half: {name: (X[:ROUNDS], y[:ROUNDS], z[:ROUNDS]) for name, (X, y, z) in chosen.items()}
        for half, chosen in (("tuning", tuning), ("held out", held_out))
    }


def recursive_least_squares(X: Floats, y: Floats, forgetting: float) -> Floats:
    rows, predictions = with_ones(X), np.empty(len(y))
    weights, P = np.zeros(rows.shape[1]), 1e6 * np.eye(rows.shape[1])
    for t, row in enumerate(rows):
        predictions[t], lever = weights @ row, P @ row
        divisor = forgetting + row @ lever
        weights += lever * (y[t] - predictions[t]) / divisor
        P = (P - np.outer(lever, lever) / divisor) / forgetting
    return predictions


def rmse(predictions: Floats, y: Floats) -> float:
    """Without the first round, which no learner can know."""
    return float(np.nan_to_num(np.mean((predictions - y)[1:] ** 2) ** 0.5, nan=np.inf))


def peer_errors(stream: Stream, python: str | None) -> dict[str, float]:
    """Each peer predicts the target or its increment, whichever suits it."""
    X, y, last = stream

    def river(name: str, target: Floats) -> Any:
        assert python
        return call_peer(python, "online.river", name=name, x=X, y=target)[0]

    peers: dict[str, Callable[[Floats], Floats]] = {
        "running mean": lambda target: np.r_[0, np.cumsum(target)[:-1] / np.arange(1, len(y))],
        "last value": lambda target: np.r_[0, target[:-1]],
    }
    for factor in (1, 0.999, 0.99):
        peers[f"RLS {factor}"] = partial(recursive_least_squares, X, forgetting=factor)
    peers |= {f"river {name}": partial(river, name) for name in RIVER if python}
    targets = (y, y - last) if last.any() else (y,)
    return {name: min(rmse(peer(t), t) for t in targets) for name, peer in peers.items()}


def one_step(half: str, options: argparse.Namespace) -> None:
    """The RMSE of `OnlinePWA()`, of the best peer of each kind, and the intervals' coverage."""
    if options.data is None:
        return
    kinds = ("RLS", "river") if options.peers else ("RLS",)

    def row(name: str, stream: Stream) -> list[str]:
        predictions, covered = with_intervals(OnlinePWA(), *stream[:2])
        errors = peer_errors(stream, options.peers)
        trivial = min(errors["running mean"], errors["last value"])
        best = [min((e, peer) for peer, e in errors.items() if kind in peer) for kind in kinds]
        cells = [f"{error:.4g} ({peer})" for error, peer in best]
        ours = rmse(predictions, stream[1])
        return [name, f"{ours:.4g}", *cells, f"{trivial:.4g}", f"{covered.mean():.1%}"]

    rows = (row(*entry) for entry in streams(options.data)[half].items())
    print_table([half, "OnlinePWA", *kinds, "mean or last value", "90% intervals cover"], rows)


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
    halves = {half.replace(" ", "_"): partial(one_step, half) for half in ("tuning", "held out")}
    main(halves | {"free_run": free_run}, __doc__)
