"""Solved counts and performance profiles (Dolan and Moré, 2002) of offline solvers."""

import math
from collections.abc import Sequence
from functools import partial
from operator import itemgetter

import numpy as np

from pwaopt.benchmark.charts import Chart, Series
from pwaopt.benchmark.page import PageTable, Panel, Section, grouped
from pwaopt.benchmark.results import Row
from pwaopt.benchmark.scorer import OVERSHOOT
from pwaopt.numerics.arrays import Floats

# Shorter times are noise, and their ratios mean nothing.
SHORTEST_SECONDS = 1e-3
SAME_OBJECTIVE = 10 * OVERSHOOT


def is_solved(row: Row) -> bool:
    return row["status"] in ("optimal", "infeasible") and not row["flags"]


def ratios(seconds: Floats) -> Floats:
    """Each time of a (problems, solvers) table over its row's best. Unsolved is infinite."""
    seconds = np.maximum(seconds, SHORTEST_SECONDS)
    best = seconds.min(axis=1, keepdims=True)
    return np.asarray(seconds / np.where(np.isfinite(best), best, 1.0))


def offline(rows: Sequence[Row]) -> Section:
    counts, panels = [], []
    for experiment, runs in grouped(rows, itemgetter("experiment")).items():
        solvers = grouped(runs, itemgetter("oracle"))
        problems = grouped(runs, itemgetter("instance", "seed"))
        seconds = np.full((len(problems), len(solvers)), math.inf)
        best = dict.fromkeys(solvers, 0)
        for index, rivals in enumerate(problems.values()):
            least = min(row.get("objective", math.inf) for row in rivals)
            for row in rivals:
                if is_solved(row):
                    seconds[index, list(solvers).index(row["oracle"])] = row["seconds"]
                excess = row.get("objective", math.inf) - least
                best[row["oracle"]] += excess <= SAME_OBJECTIVE * row.get("scale", 0.0)
        for name, own in solvers.items():
            statuses = [row["status"] for row in own]
            solved, flagged = sum(map(is_solved, own)), sum(bool(row["flags"]) for row in own)
            others = map(statuses.count, ("restricted", "feasible", "no_solution", "failed"))
            total = float(sum(row.get("seconds", row["job"].timeout) for row in own))
            counts.append([experiment, name, len(own), solved, *others, flagged, best[name], total])
        if np.isfinite(seconds).any():
            panels.append(Panel(experiment, list(solvers), partial(_draw, seconds), wide=True))
    headers = ["Experiment", "Oracle", "Runs", "Solved", "Restricted", "Unproven", "No solution"]
    headers += ["Failed", "Flagged", "Best objective", "Seconds"]
    text = (
        "Solved means proven optimal or infeasible, with every claim upheld by the scorer. Runs "
        "that are not solved stay in the denominator. “Best objective” counts the runs within "
        "0.01% of the best of any oracle. A failed run is charged its timeout."
    )
    tables = [PageTable(headers, counts)] if counts else []
    return Section("offline", "Offline solvers", text, tables, panels)


def _draw(seconds: Floats) -> list[Chart]:
    profile = _counts(ratios(seconds), 1.0, 100 / len(seconds))
    times = np.maximum(seconds, SHORTEST_SECONDS)
    return [
        Chart(profile, "time ÷ the fastest solver's", "performance profile: % solved", "x"),
        Chart(_counts(times, times.min() / 2, 1.0), "seconds", "runs solved", "x"),
    ]


def _counts(table: Floats, start: float, unit: float) -> list[Series]:
    """For each column, how many of its entries are at most x."""
    finite = table[np.isfinite(table)]
    x = np.unique([start, *finite, 2 * finite.max()])
    return [
        Series(x, unit * np.searchsorted(np.sort(column), x, side="right"), index, "steps")
        for index, column in enumerate(table.T)
    ]
