"""`OnlinePWA` on planted streams, beside river and PARC."""

import argparse
import resource
import statistics
from typing import Any

import numpy as np

from bench.harness import call_peer, main, print_table, timed
from pwaopt import OnlinePWA, Oracle
from pwaopt.core.planted import Planted, planted
from pwaopt.numerics.arrays import Floats

ROUNDS = 20_000


def one_by_one(learner: OnlinePWA, x: Floats, y: Floats) -> Floats:
    predictions = np.empty(len(y))
    for t, (row, target) in enumerate(zip(x, y, strict=True)):
        predictions[t] = learner.predict_one(row)
        learner.learn_one(row, target)
    return predictions


def excess(data: Planted, predictions: Floats) -> int:
    return round(float(((predictions - data.y) ** 2).sum()) - data.loss)


def load_kernels(method: str = "local") -> None:
    OnlinePWA(3, method).learn_many(*planted(3000, 2, 3, 0)[:2])


def default(options: argparse.Namespace) -> None:
    """Ten seeds of (20000, 4, 4); with --peers, river's fast models too."""
    load_kernels()
    peers = ["linear", "tree, tuned"] if options.peers else []
    rows: list[list[Any]] = []
    for seed in range(options.first_seed, options.first_seed + 10):
        data, learner = planted(ROUNDS, 4, 4, seed), OnlinePWA(4)
        seconds, predictions = timed(one_by_one, learner, data.x, data.y)
        rows.append(
            [seed, excess(data, predictions), learner.oracle.calls, round(ROUNDS / seconds)]
        )
        for name in peers:
            predictions, seconds = call_peer(
                options.peers, "online.river", name=name, x=data.x, y=data.y
            )
            rows[-1] += [excess(data, predictions), round(ROUNDS / seconds)]
    medians = [round(statistics.median(column)) for column in zip(*rows, strict=True)]
    headers = [f"river {name}: {figure}" for name in peers for figure in ("excess", "rounds/s")]
    print_table(
        ["seed", "excess loss", "calls", "rounds/s", *headers], [*rows, ["median", *medians[1:]]]
    )


def population(options: argparse.Namespace) -> None:
    """Excess loss over a hundred seeds, since planted models differ much in difficulty."""
    seeds = range(options.first_seed, options.first_seed + 100)
    streams = (planted(ROUNDS, 4, 4, seed) for seed in seeds)
    losses = [excess(data, OnlinePWA(4).learn_many(data.x, data.y)) for data in streams]
    print_table(
        ["least", "quartile", "median", "quartile", "most"],
        [np.percentile(losses, range(0, 101, 25)).round().astype(int)],
    )


def _slow_peer(options: argparse.Namespace, title: str, function: str, **arguments: Any) -> None:
    load_kernels()
    data = planted(ROUNDS, 4, 4, options.first_seed)
    seconds, ours = timed(one_by_one, OnlinePWA(4), data.x, data.y)
    theirs, spent = call_peer(options.peers, function, x=data.x, y=data.y, **arguments)
    rows = [["pwaopt", excess(data, ours), seconds], [title, excess(data, theirs), spent]]
    print_table([f"seed {options.first_seed}", "excess loss", "seconds"], rows)


def neighbours(options: argparse.Namespace) -> None:
    if options.peers:
        _slow_peer(options, "river neighbours", "online.river", name="neighbours, full history")


def parc(options: argparse.Namespace) -> None:
    if options.peers:
        _slow_peer(options, "PARC, refitted", "online.parc", modes=4, variance=0.01)


def proven(options: argparse.Namespace) -> None:
    """The default learner with the `auto` oracle on (20000, 2, 3)."""
    load_kernels("auto")

    def row(seed: int) -> list[Any]:
        data, learner = planted(ROUNDS, 2, 3, seed), OnlinePWA(3, "auto")
        seconds, predictions = timed(one_by_one, learner, data.x, data.y)
        closed = sum(call.status == "optimal" for call in learner.oracle.log)
        return [seed, seconds, learner.oracle.calls, closed, excess(data, predictions)]

    seeds = range(options.first_seed, options.first_seed + 10)
    print_table(["seed", "seconds", "calls", "proven", "excess loss"], map(row, seeds))


def million(options: argparse.Namespace) -> None:
    """Time and peak memory as one run of (·, 4, 4) grows. Run it alone, for the memory's sake."""
    load_kernels()
    data, learner, rows, spent = planted(10**6, 4, 4, options.first_seed), OnlinePWA(4), [], 0.0
    for end in (125_000, 250_000, 500_000, 1_000_000):
        part = slice(learner.rounds, end)
        spent += timed(one_by_one, learner, data.x[part], data.y[part])[0]
        megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
        rows.append([end, spent, learner.oracle.calls, megabytes])
    print_table(["rounds", "seconds", "calls", "peak MB"], rows)


def warm(options: argparse.Namespace) -> None:
    """Oracle time and answers with and without warm starts, summed over five seeds."""
    load_kernels()
    streams = [planted(ROUNDS, 4, 4, options.first_seed + seed) for seed in range(5)]

    def row(preset: str, warm_start: bool) -> list[Any]:
        seconds = objectives = losses = 0.0
        for data in streams:
            oracle = Oracle("local", warm_start=warm_start)
            losses += excess(data, OnlinePWA(4, oracle, preset=preset).learn_many(data.x, data.y))
            seconds += oracle.seconds
            objectives += sum(call.objective for call in oracle.log)
        return [preset, "warm" if warm_start else "cold", seconds, round(objectives), round(losses)]

    rows = (row(preset, start) for preset in ("practical", "leader") for start in (True, False))
    print_table(["preset", "calls", "oracle seconds", "Σ objectives", "excess loss"], rows)


if __name__ == "__main__":
    sections = (million, default, population, neighbours, parc, proven, warm)
    main({section.__name__: section for section in sections}, __doc__)
