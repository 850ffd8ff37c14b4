"""Giving up early on a search that can tell what share of its work is done."""

from pwaopt.core.function import PWAFunction
from pwaopt.oracles.run import WORK_LIMIT, Run

# Every search may use this much work. It then goes on only while it expects to need less than this
# multiple of the work that was left when it began.
_TRIAL, _HOPELESS = 0.8, 2.0


class GaveUp(Exception):
    """The run's budget has ended, or would end long before the search."""


class Patience:
    """With a time limit a search always goes on, since the user chose to wait that long."""

    def __init__(self, run: Run[PWAFunction]) -> None:
        self.run, self.began, self.done = run, run.work, 0.0

    def expect(self, work: float) -> None:
        """Raise `GaveUp` at once if a search that needs this much work cannot finish."""
        if self.run.options.time_limit is None and self.run.work + work > WORK_LIMIT:
            self.run.stop = "work_limit"
        self.advance(0.0)

    def advance(self, share: float) -> None:
        """Record that another `share` of the search is done. Raises `GaveUp` if it must stop."""
        run = self.run
        self.done += share
        if run.options.time_limit is None:
            allowed = max(_TRIAL, _HOPELESS * self.done * (WORK_LIMIT - self.began))
            if run.work - self.began > allowed:
                run.stop = "work_limit"
        if run.exhausted():
            raise GaveUp
