"""Choosing the number of modes, and the coverage and size of intervals and tests."""

import argparse
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.signal import lfilter

from bench.harness import main, print_table, timed
from pwaopt.core.planted import planted
from pwaopt.estimators.fitting import fit
from pwaopt.numerics.arrays import Floats

ROWS = 200
THRESHOLD = 4.0


def modes(options: argparse.Namespace) -> None:
    """`n_modes="auto"` beside one proven fit that is told the count."""
    fit(*planted(500, 2, 3, seed=0)[:2], "auto")
    runs = []
    for seed in range(options.first_seed, options.first_seed + 20):
        x, y, *_ = planted(2000, 2, 3, seed)
        one, (seconds, chosen) = timed(fit, x, y, 3)[0], timed(fit, x, y, "auto")
        runs.append((chosen.model.n_modes == 3, one, seconds, seconds / one))
    found, one_fit, auto, ratio = np.array(runs).T
    print_table(
        ["found, of 20", "one fit, s", "auto, s", "median ratio", "largest ratio"],
        [[int(found.sum()), np.median(one_fit), np.median(auto), np.median(ratio), ratio.max()]],
    )


def heavy_tails(options: argparse.Namespace, runs: int = 200) -> None:
    def found(design: str, count: int) -> float:
        samples = (sample(design, options.first_seed + seed)[:2] for seed in range(runs))
        counts = [fit(X, y, "auto", split_on=[0]).model.n_modes for X, y in samples]
        return 100 * counts.count(count) / runs

    cases = [("no break, heavy tails", 1), ("jump, heavy tails", 2)]
    print_table(["data", "right count, %"], ([design, found(design, k)] for design, k in cases))


def sample(design: str, seed: int) -> tuple[Floats, Floats, Floats]:
    """Inputs, targets, and the two true pieces as (intercept, slopes)."""
    rng = np.random.default_rng(seed)
    q, z, noise = rng.uniform(0, 10, ROWS), rng.normal(size=ROWS), rng.normal(size=ROWS)
    X, pieces = np.column_stack([q, z]), np.array([[1.0, 0.2, 0.5], [3.0, 0.1, -0.5]])
    if "kink" in design:
        X, pieces = X[:, :1], np.array([[THRESHOLD, -1.0], [-THRESHOLD, 1.0]])
    if "no break" in design:
        pieces[1] = pieces[0]
    if "unequal" in design:
        noise *= (0.4 + 0.6 * abs(z)) * (0.5 + q / 10)
    if "heavy" in design:
        noise = rng.standard_t(3, ROWS)
    if "dependent" in design:
        order = np.argsort(q)
        X, q, noise = X[order], q[order], lfilter([0.87], [1, -0.5], noise)
    own = pieces[(q > THRESHOLD).astype(int)]
    return X, own[:, 0] + (own[:, 1:] * X).sum(axis=1) + noise, pieces


def coverage(options: argparse.Namespace, runs: int = 500) -> None:
    designs: dict[str, dict[str, Any]] = {
        "jump": {},
        "jump, unequal noise, robust": {},
        "jump, dependent noise, robust": {},
        "jump, heavy tails, absolute loss": {"loss": "absolute", "method": "local"},
        "kink, continuous": {"continuous": True},
        "kink, continuous, unequal noise, robust": {"continuous": True},
    }

    def lines() -> Iterator[list[Any]]:
        for design, settings in designs.items():
            covered, located = [], []
            for seed in range(options.first_seed, options.first_seed + runs):
                X, y, pieces = sample(design, seed)
                summary = fit(X, y, 2, split_on=[0], **settings).summary(robust="robust" in design)
                low, high = summary.coefficients[["low", "high"]].to_numpy().T
                covered.append((low <= pieces.ravel()) & (pieces.ravel() <= high))
                _, first, last = summary.thresholds.iloc[0]
                located.append(first <= THRESHOLD <= last)
            shares = 100 * np.mean(covered, axis=0)
            yield [design, shares.min(), shares.max(), 100 * np.mean(located)]

    print_table(["95% intervals", "worst coefficient, %", "best, %", "threshold, %"], lines())


def size(options: argparse.Namespace, runs: int = 500) -> None:
    """With 19 draws a 5% test is exact: it rejects when the data beat them all."""

    def rejections(design: str, count: int) -> float:
        samples = (sample(design, options.first_seed + seed)[:2] for seed in range(runs))
        fits = (fit(X, y, count, split_on=[0], seed=i) for i, (X, y) in enumerate(samples))
        return 100 * float(np.mean([one.test_modes(19).p_value <= 0.05 for one in fits]))

    cases = [("no break", 1), ("no break, unequal noise", 1), ("no break, dependent noise", 1)]
    cases += [("jump", 2), ("jump", 1), ("jump, dependent noise", 1)]
    print_table(
        ["data", "test", "rejections at 5%, %"],
        ([design, f"{k} against {k + 1}", rejections(design, k)] for design, k in cases),
    )


if __name__ == "__main__":
    main({"modes": modes, "heavy-tails": heavy_tails, "coverage": coverage, "size": size}, __doc__)
