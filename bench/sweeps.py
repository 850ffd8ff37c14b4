"""What `pwaopt bench` itself costs: `python -m bench.sweeps [quick] [overhead] [workers]`.

All times are wall-clock seconds of the whole command, from its start to the written report.
"""

import argparse
import csv
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bench.harness import main, print_table

ROOT = Path(__file__).parent.parent
SHORT = [ROOT / "instances/regression/vee.json"]
LONG = [ROOT / "instances/online/affine.json", "--method", "local", "--rounds", 5500]


def sweep(*arguments: Any) -> tuple[float, list[float]]:
    """The command's seconds, and each run's own."""
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "pwaopt", "bench", *map(str, arguments), "--out", out]
        began = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        seconds = time.perf_counter() - began
        with (Path(out) / "results.csv").open(encoding="utf-8-sig") as file:
            return seconds, [float(row["seconds"]) for row in csv.DictReader(file)]


def quick(options: argparse.Namespace) -> None:
    suite = ROOT / "bench/suites/quick.toml"
    rows = ((workers, sweep(suite, "--workers", workers)[0]) for workers in (1, 2))
    print_table(["workers", "quick suite, s"], rows)


def overhead(options: argparse.Namespace) -> None:
    def rows() -> Iterator[tuple[Any, ...]]:
        for count, workers in ((1, 1), (1000, 1), (1000, 2)):
            seconds, own = sweep(*SHORT, "--seeds", count, "--workers", workers)
            yield count, workers, seconds, 1000 * (seconds - sum(own) / workers) / count

    print_table(["runs", "workers", "s", "added to each run, ms"], rows())


def workers(options: argparse.Namespace) -> None:
    def rows() -> Iterator[tuple[Any, ...]]:
        alone = None
        for count in (1, 2):
            seconds, own = sweep(*LONG, "--seeds", 28, "--workers", count)
            alone = alone or seconds
            yield count, len(own), sum(own) / len(own), seconds, alone / seconds

    print_table(["workers", "runs", "s a run", "s", "throughput"], rows())


if __name__ == "__main__":
    main({"quick": quick, "overhead": overhead, "workers": workers}, __doc__)
