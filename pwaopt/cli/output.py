"""What commands print. Text is never read as markup."""

from __future__ import annotations

import json
import math
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from pwaopt.core.errors import InputError

if TYPE_CHECKING:
    from pwaopt.core.result import Result

INTERRUPTED = 130

_NOT_CSV = (".xlsx", ".xls", ".ods", ".parquet", ".dta", ".json")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_VERDICTS = {
    "optimal": "proven optimal",
    "restricted": "restricted (optimal only inside limits)",
    "feasible": "feasible, not proven optimal",
    "infeasible": "proven infeasible",
    "no_solution": "no solution found",
}
_STOPS = {
    "time_limit": "Stopped at the time limit.",
    "work_limit": "Stopped at the default amount of work; --time-limit searches for longer.",
    "interrupted": "Interrupted: this is the best found so far.",
}


def say(*lines: str) -> None:
    """Print results on standard output."""
    print(_printable("\n".join(lines)), flush=True)


def note(line: str) -> None:
    """Print on standard error, over the progress line if there is one."""
    print(
        ("\r\x1b[K" if sys.stderr.isatty() else "") + _printable(line), file=sys.stderr, flush=True
    )


def print_json(content: Mapping[str, Any]) -> None:
    """Print strict JSON: arrays become lists, and numbers that are not finite become null."""
    from pwaopt.core.arrays import plain

    print(json.dumps(plain(content), allow_nan=False), flush=True)


def status_lines(result: Result[Any]) -> list[str]:
    figures = ""
    if result.solution is not None:
        figures = f"; objective {result.objective:.9g}"
        if math.isfinite(result.bound):
            figures += f", bound {result.bound:.9g}, gap {round(100 * result.gap, 7):.3g}%"
    lines = [f"Status: {_VERDICTS[result.status]}{figures} ({result.seconds:.2f} s)"]
    if result.restricted_bound not in (None, -math.inf) and result.status != "optimal":
        limits = ", ".join(f"{name} {value:.3g}" for name, value in result.limits.items())
        lines.append(f"Inside the limits ({limits}) the bound is {result.restricted_bound:.9g}.")
    return [line for line in (*lines, _STOPS.get(result.stop), result.message) if line]


def finish(result: Result[Any]) -> None:
    """End a command that has printed `result`, with the exit status that it calls for."""
    if result.stop == "interrupted":
        raise typer.Exit(INTERRUPTED)
    if result.status == "no_solution":
        raise typer.Exit(1)


def check_csv(path: Path | None) -> None:
    """Refuse a name that would make another program misread the file."""
    if path is not None and path.suffix.lower() in _NOT_CSV:
        raise InputError(f"cannot write {path}: this output is CSV")


def write_document(value: Any, out: Path | None) -> None:
    """Save `value`, or print its file if there is no `out`."""
    from pwaopt.files.store import dumps, save

    if out is None:
        sys.stdout.write(dumps(value))
    else:
        save(value, out)
        note(f"Wrote {out}")


def _printable(text: str) -> str:
    return _CONTROL.sub("?", text)
