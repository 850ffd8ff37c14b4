"""Checking the best known objective and bound that an instance file records."""

import math
from pathlib import Path
from typing import NamedTuple

from pwaopt.benchmark.scorer import OVERSHOOT, Verdict, against_record, score
from pwaopt.benchmark.sources import Source, build
from pwaopt.benchmark.warmup import warm_up
from pwaopt.files import store
from pwaopt.files.schema import BestKnown
from pwaopt.oracles.solve import solve

GAP = 1e-7
# Figures this close, as a share of the objective's scale, are the same.
SAME = OVERSHOOT


class Checked(NamedTuple):
    """`verdict` is "confirmed", "improved", "consistent", "unrecorded" or "wrong"."""

    verdict: str
    score: Verdict
    detail: str = ""


def check_instance(source: Source, method: str, solver: str, time_limit: float | None) -> Checked:
    problem, known = build(source.text), source.best_known
    if time_limit is not None:
        warm_up(problem, method, solver)
    result = solve(problem, method, solver, time_limit, GAP)
    if result.stop == "interrupted":
        raise KeyboardInterrupt
    found = score(problem, result, GAP, 0.0)
    objective = math.inf if known.objective is None else known.objective
    bound = -math.inf if known.bound is None else known.bound
    margin = SAME * found.scale
    flags = against_record(found, known.objective, known.bound).flags
    if bound > objective + SAME * abs(objective):
        flags = ("the recorded bound is above the recorded objective",)
    if flags:
        return Checked("wrong", found, "; ".join(flags))
    if known == BestKnown():
        return Checked("unrecorded", found)
    if found.objective < objective - margin or found.bound > bound + margin:
        return Checked("improved", found)
    reached = {"objective": found.objective <= objective + margin}
    reached["bound"] = found.bound >= bound - margin
    if missed := [name for name, is_reached in reached.items() if not is_reached]:
        return Checked("consistent", found, f"did not reach the recorded {' or '.join(missed)}")
    return Checked("confirmed", found)


def record(path: Path, known: BestKnown, found: Verdict) -> None:
    """Write the better of each pair of figures into the file."""
    objective = min(found.objective, math.inf if known.objective is None else known.objective)
    bound = min(max(found.bound, -math.inf if known.bound is None else known.bound), objective)
    finite = {k: v for k, v in (("objective", objective), ("bound", bound)) if math.isfinite(v)}
    if finite:
        store.save(store.read(path).model_copy(update={"best_known": BestKnown(**finite)}), path)
