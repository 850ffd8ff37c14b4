"""Proofs on the 54 real problems of bench/real, in this checkout and beside another.

    python -m bench.real_proofs OTHER_CHECKOUT [PATTERN ...] [--record FILE]
    python -m bench.real_proofs --local | --jobs 2 [PATTERN ...]

The two checkouts run at the same time, a process each, and times are CPU seconds. With `--record`,
problems that the file holds are not run again, so a run can be made in parts. Needs `pwaopt[real]`.
"""

import argparse
import json
import os
import pickle
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

ROOT = Path(__file__).parent.parent
LIMIT = 10.0
Figures = dict[str, dict[str, Any]]


def measure(problems: dict[str, dict[str, Any]], **options: Any) -> Figures:
    """It uses only names from the manual, since the other checkout runs it too."""
    from pwaopt import ERMProblem, solve

    figures = {}
    for name, arguments in problems.items():
        few = arguments | {"X": arguments["X"][:60], "y": arguments["y"][:60]}
        solve(ERMProblem(**few), time_limit=0.05)  # loads the kernels
        cpu, wall = time.process_time(), time.perf_counter()
        result = solve(ERMProblem(**arguments), **options)
        figures[name] = {"cpu": time.process_time() - cpu, "wall": time.perf_counter() - wall}
        for field in ("status", "objective", "bound", "gap", "nodes"):
            figures[name][field] = getattr(result, field)
    return figures


def measure_in(checkout: Path, problems: dict[str, dict[str, Any]]) -> Figures:
    environment = {"PYTHONPATH": str(checkout.resolve()), "OMP_NUM_THREADS": "1"}
    done = subprocess.run(
        [sys.executable, "-P", __file__, "--child"],
        input=pickle.dumps(problems),
        stdout=subprocess.PIPE,
        env=os.environ | environment | {"OPENBLAS_NUM_THREADS": "1"},
        check=True,
    )
    return dict(json.loads(done.stdout))


def side_by_side(problems: dict[str, dict[str, Any]], other: Path, record: Path | None) -> None:
    from bench.harness import print_table

    sides: list[Figures] = (
        json.loads(record.read_text()) if record and record.exists() else [{}, {}]
    )
    with ThreadPoolExecutor(2) as pool:
        runs = [
            pool.submit(measure_in, checkout, {n: p for n, p in problems.items() if n not in side})
            for checkout, side in zip((other, ROOT), sides, strict=True)
        ]
        old, new = sides = [side | run.result() for side, run in zip(sides, runs, strict=True)]
    if record:
        record.write_text(json.dumps(sides))

    def cell(one: dict[str, Any]) -> str:
        return f"{one['cpu']:.2f}" + ("" if one["status"] == "optimal" else f" ({one['gap']:.1%})")

    slow = [name for name in new if old[name]["cpu"] > 1]
    print_table(["problem", "other", "this"], ([n, cell(old[n]), cell(new[n])] for n in slow))
    for label, side in (("other", old), ("this", new)):
        gaps = [one["gap"] for one in side.values() if one["status"] != "optimal"] or [0.0]
        proven = sum(one["status"] == "optimal" for one in side.values())
        print(f"{label}: {proven} of {len(side)} proven; the rest's median gap {median(gaps):.1%}")
    if left := [name for name in new if new[name]["status"] != "optimal"]:
        print(f"other's median gap on this one's rest: {median(old[n]['gap'] for n in left):.1%}")
    # An unfinished proof has no time, so only those that both finish give a ratio.
    if both := [n for n in slow if old[n]["status"] == new[n]["status"] == "optimal"]:
        ratio = geometric_mean(old[name]["cpu"] / new[name]["cpu"] for name in both)
        print(f"{ratio:.1f} times as fast on the {len(both)} that take the other from 1 to 10 s")


def local(problems: dict[str, dict[str, Any]], best: dict[str, float]) -> None:
    figures = measure(problems, method="local")
    excess = {name: one["objective"] / best[name] - 1 for name, one in figures.items()}
    misses = {name: f"{value:.1%}" for name, value in excess.items() if value > 0.01}
    seconds = [one["cpu"] for one in figures.values()]
    print(f"{len(figures) - len(misses)} of {len(figures)} within 1% of the best known: {misses}")
    print(f"median {median(seconds):.2f} s, slowest {max(seconds):.2f} s")


def threads(problems: dict[str, dict[str, Any]], jobs: int) -> None:
    from bench.harness import print_table

    one, many = (measure(problems, time_limit=3 * LIMIT, n_jobs=count) for count in (1, jobs))
    print_table(
        ["problem", "one job", f"{jobs} jobs", "ratio", "status"],
        (
            [
                n,
                one[n]["wall"],
                many[n]["wall"],
                one[n]["wall"] / many[n]["wall"],
                many[n]["status"],
            ]
            for n in problems
        ),
    )


def main() -> None:
    from pwaopt.files import store

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--record", type=Path)
    parser.add_argument("--local", action="store_true")
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    other = None if options.local or options.jobs else Path(options.names.pop(0))
    problems, best = {}, {}
    for pattern in options.names or ["*"]:
        for path in sorted((ROOT / "bench" / "real").glob(f"{pattern}.json")):
            document: Any = store.read(path, "regression")
            problem = document.build()
            problems[path.stem] = {
                n: getattr(problem, n) for n in ("X", "y", "n_modes", "min_size")
            }
            best[path.stem] = document.best_known and document.best_known.objective
    if other:
        side_by_side(problems, other, options.record)
    elif options.jobs:
        threads(problems, options.jobs)
    else:
        local(problems, best)


if __name__ == "__main__":
    if sys.argv[1:] == ["--child"]:
        print(json.dumps(measure(pickle.load(sys.stdin.buffer), time_limit=LIMIT)))
    else:
        main()
