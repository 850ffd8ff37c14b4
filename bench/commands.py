"""Whole-process times of the command line, with kernels compiled."""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from bench.harness import main, print_table
from pwaopt.core.planted import planted

NILE = Path(__file__).parent.parent / "instances" / "nile.csv"


def seconds(*arguments: object, repeats: int = 3) -> tuple[float, float]:
    """The median wall-clock and CPU seconds."""
    command = [sys.executable, "-m", "pwaopt", *map(str, arguments)]
    times = []
    for _ in range(repeats):
        began, used = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run(command, check=True, capture_output=True)
        cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used
        times.append((time.perf_counter() - began, cpu))
    wall, cpu = np.median(times, axis=0)
    return float(wall), float(cpu)


def start(_: argparse.Namespace) -> None:
    nile = ["fit", NILE, "--target", "flow", "--regress-on", "none", "--min-size", 15]
    lines = [["--help", *seconds("--help")], ["the Nile fit", *seconds(*nile)]]
    print_table(["command", "wall s", "CPU s"], lines)


def large(options: argparse.Namespace) -> None:
    """Two inputs and two modes, from a CSV file."""
    lines = []
    with tempfile.TemporaryDirectory() as folder:
        data, model, out = (Path(folder, name) for name in ("data.csv", "model.json", "out.csv"))
        for rows in (10_000, 100_000, 1_000_000):
            x, y, *_ = planted(rows, 2, 2, options.first_seed)
            pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": y}).to_csv(data, index=False)
            fitting = seconds("fit", data, "--target", "y", "--out", model, repeats=1)
            predicting = seconds("predict", model, data, "--out", out, repeats=1)
            lines.append([rows, fitting[0], predicting[0]])
    print_table(["rows", "fit, wall s", "predict, wall s"], lines)


if __name__ == "__main__":
    main({"start": start, "large": large}, __doc__)
