"""One solve in progress: its incumbent, bounds and budget, and the final check."""

import math
from collections.abc import Mapping
from typing import Generic

from pwaopt.core.result import Problem, Progress, Result, Solution, Status, Stop
from pwaopt.numerics.clock import CLOCK
from pwaopt.oracles.options import Options
from pwaopt.solvers.session import Answer, Limits, Session

# Without a time limit a search stops on a count of work, so that every run gives one answer.
# A unit is about a second on one core.
WORK_LIMIT = 10.0
# Objectives and bounds come from different sums; a gap of 0 means equal up to their rounding.
ROUNDING = 1e-9
# Solvers bend constraints by about 1e-6, so their bounds can overshoot by a little.
OVERSHOOT = 1e-5


class Run(Generic[Solution]):
    """Methods offer solutions and prove bounds here. Only this class decides a status."""

    def __init__(self, problem: Problem[Solution], options: Options) -> None:
        self.problem = problem
        self.options = options
        self.solution: Solution | None = None
        self.objective = math.inf
        self.bound = -math.inf
        self.restricted_bound: float | None = None
        self.limits: Mapping[str, float] = {}
        self.stop: Stop = "finished"
        self.message = ""
        self.route = ""
        self.solver: str | None = None
        self.nodes = 0
        self.work = 0.0
        self.warm_started = False
        self._scale = 0.0
        self._began = CLOCK.now()

    def offer(self, solution: Solution) -> float:
        """Evaluate `solution`, keep it if it is the best so far, and return its objective."""
        objective = self.problem.evaluate(solution)
        if objective < self.objective:
            scale = self.problem.gap_scale(solution, objective)
            self.solution, self.objective, self._scale = solution, objective, scale
            self.report()
        return objective

    def prove(self, bound: float) -> None:
        """Record a lower bound for the problem as stated. Infinity proves it infeasible."""
        self.bound = max(self.bound, float(bound))
        self.report()

    def prove_inside(self, bound: float, limits: Mapping[str, float]) -> None:
        """Record a lower bound that holds only inside limits which the user did not state."""
        self.restricted_bound, self.limits = float(bound), limits

    @property
    def tolerance(self) -> float:
        return max(self.options.abs_gap, max(self.options.gap, ROUNDING) * self._scale)

    @property
    def cutoff(self) -> float:
        """A subproblem whose bound reaches this needs no search."""
        return self.objective - 0.999 * self.tolerance

    @property
    def closed(self) -> bool:
        return self.bound >= self.objective - self.tolerance

    @property
    def seconds(self) -> float:
        return CLOCK.now() - self._began

    @property
    def seconds_left(self) -> float | None:
        limit = self.options.time_limit
        return None if limit is None else max(limit - self.seconds, 0.0)

    def spend(self, work: float) -> None:
        self.work += work

    def exhausted(self) -> bool:
        """Whether the search must stop now. Records why."""
        if self.seconds_left == 0:
            self.stop = "time_limit"
        elif self.seconds_left is None and self.work >= WORK_LIMIT:
            self.stop = "work_limit"
        return self.stop != "finished"

    def call(self, session: Session, limits: Limits, *, warm: bool = False) -> Answer:
        """Run a solver in the time that is left. Ctrl-C stops this run too."""
        self.solver = self.options.solver
        answer = session.solve(limits._replace(seconds=self.seconds_left), warm=warm)
        self.nodes += answer.nodes
        if answer.termination == "interrupted":
            self.stop = "interrupted"
        return answer

    def report(self, objective: float = math.inf, bound: float = -math.inf) -> None:
        """Show progress. A solver's own figures may be passed: they are shown, never kept."""
        if self.options.progress is not None:
            objective = min(objective, self.objective)
            bound = min(max(bound, self.bound), objective)
            gap = self._gap(objective, bound)
            self.options.progress(Progress(self.seconds, objective, bound, gap, self.nodes))

    def result(self) -> Result[Solution]:
        """The final check: the evaluated objective against the bound."""
        bound, inside, message = self.bound, self.restricted_bound, self.message
        ceiling = self.objective + max(self.tolerance, OVERSHOOT * self._scale)
        if bound > ceiling:
            bound, message = -math.inf, "a solution beat the bound, so the bound was discarded"
        bound = min(bound, self.objective)
        status: Status = "feasible"
        if self.solution is None:
            status = "infeasible" if bound == math.inf else "no_solution"
        elif bound >= self.objective - self.tolerance:
            status = "optimal"
        elif inside is not None and inside >= self.objective - self.tolerance:
            status = "restricted"
        proven = status in ("optimal", "infeasible") and self.stop != "interrupted"
        return Result(
            status=status,
            solution=self.solution,
            objective=self.objective,
            bound=bound,
            gap=self._gap(self.objective, bound),
            stop="finished" if proven else self.stop,
            restricted_bound=None if inside is None else min(inside, self.objective),
            limits=self.limits,
            message=message,
            method=self.options.method,
            solver=self.solver,
            seconds=self.seconds,
            nodes=self.nodes,
            warm_started=self.warm_started,
            route=self.route,
        )

    def _gap(self, objective: float, bound: float) -> float:
        if self.solution is not None and bound >= objective:
            return 0.0
        return (objective - bound) / self._scale if self._scale else math.inf
