"""A run on one part of a larger run's class of solutions."""

from collections.abc import Callable
from dataclasses import replace

from pwaopt.core.result import Problem, Solution
from pwaopt.oracles.run import Run


class PartRun(Run[Solution]):
    """It hands its solutions and work to the `whole` run, and shares that run's cutoff and budget.

    Its bound holds only for the part. `convert` writes a solution in the whole problem's form.
    """

    def __init__(
        self,
        problem: Problem[Solution],
        whole: Run[Solution],
        convert: Callable[[Solution], Solution] = lambda solution: solution,
    ) -> None:
        super().__init__(problem, replace(whole.options, progress=None))
        self.whole, self.convert, self._began = whole, convert, whole._began

    def offer(self, solution: Solution) -> float:
        if (objective := super().offer(solution)) < self.whole.objective:
            self.whole.offer(self.convert(solution))
        return objective

    @property
    def cutoff(self) -> float:
        return min(super().cutoff, self.whole.cutoff)

    @property
    def closed(self) -> bool:
        return self.bound >= self.cutoff

    def spend(self, work: float) -> None:
        super().spend(work)
        self.whole.spend(work)

    def exhausted(self) -> bool:
        if self.whole.exhausted():
            self.stop = self.whole.stop
        return self.stop != "finished"
