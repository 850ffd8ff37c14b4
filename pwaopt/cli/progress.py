"""Live progress on standard error."""

from __future__ import annotations

import math
import shutil
import sys
import time
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from pwaopt.core.result import Progress

TERMINAL_PAUSE, LOG_PAUSE = 0.1, 2.0


class Live:
    """One line that a terminal rewrites and a log gets every two seconds.

    Use it as `with Live() as live`, and pass `progress=live` to `solve` or call `live.show`.
    """

    def __init__(self) -> None:
        self._terminal = sys.stderr.isatty()
        self._pause = TERMINAL_PAUSE if self._terminal else LOG_PAUSE
        self._due = time.monotonic() + self._pause

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        if self._terminal:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)

    def __call__(self, state: Progress) -> None:
        figures = {"incumbent": state.objective, "bound": state.bound}
        known = [f"{name} {value:.7g}" for name, value in figures.items() if math.isfinite(value)]
        known += [f"gap {100 * state.gap:.3g}%"] * math.isfinite(state.gap)
        self.show("  ".join([f"{state.seconds:.1f} s", *known, f"nodes {state.nodes}"]))

    def show(self, line: str) -> None:
        if time.monotonic() < self._due:
            return
        self._due = time.monotonic() + self._pause
        if self._terminal:
            line = "\r\x1b[K" + line[: shutil.get_terminal_size().columns - 1]
        print(line, end="" if self._terminal else "\n", file=sys.stderr, flush=True)
