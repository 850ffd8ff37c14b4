"""From a sequence of modes to the best plan that really follows it.

Optimal plans sit on the boundaries of modes. A program may take either mode there and the system
takes one, so each plan is moved just inside the modes that it relies on before it is offered.
"""

import math
from collections.abc import Iterator

import numpy as np

from pwaopt.core.planning.problem import PlanProblem
from pwaopt.core.planning.tables import Tables, with_integers_fixed
from pwaopt.core.planning.tolerances import ROOM
from pwaopt.numerics.arrays import Floats, Ints
from pwaopt.numerics.deadline import OutOfTime
from pwaopt.numerics.interior_point import STRICT_GUARD
from pwaopt.oracles import work_prices
from pwaopt.oracles.planning.modes.relaxation import Relaxation, fits_dense
from pwaopt.oracles.run import Run

# Beyond this many matrix entries, so many boundaries surround a plan that polishing gains nothing.
_WORTH_POLISHING = 60_000


class Polisher:
    """Every plan of an affine problem reaches the run through here."""

    def __init__(self, problem: PlanProblem, tables: Tables, run: Run[Floats]) -> None:
        self.problem, self.run = problem, run
        self._relaxation = Relaxation(tables, run.spend) if fits_dense(tables) else None
        self._width = tables.high - tables.low
        self._seen: dict[bytes, bool] = {}
        self._tables, self._has_integers = tables, bool(tables.integer.any())

    def offer(self, plan: Floats) -> None:
        """Offer the plan, or a better or safer one with the same modes."""
        plan = self.problem.admissible(plan)
        try:
            self._sharing_integers(plan)._improve(plan)
        except (OutOfTime, KeyboardInterrupt):
            self.run.offer(plan)
            raise

    def _sharing_integers(self, plan: Floats) -> "Polisher":
        """The polisher that moves only the inputs that are not whole numbers."""
        if not self._has_integers:
            return self
        self.run.spend(self.problem.horizon * work_prices.REPLAY_STEP(self.problem.n_scenarios))
        return Polisher(
            self.problem, with_integers_fixed(self._tables, self.problem, plan), self.run
        )

    def _improve(self, plan: Floats) -> None:
        self.run.spend(self.problem.horizon * work_prices.REPLAY_STEP(self.problem.n_scenarios))
        relaxation = self._relaxation
        program = (
            None if relaxation is None else relaxation.program(self.problem.replay(plan).modes)
        )
        if relaxation is None or program is None:
            self.run.offer(plan)
            return
        objective = self.problem.evaluate(plan)
        safe = relaxation.has_room(program, plan, np.full(plan.shape, ROOM))
        if safe:
            self.run.offer(plan)
        if program.slopes.size <= _WORTH_POLISHING or not safe or objective == math.inf:
            self.settle(program.modes, plan)
        if objective < self.run.objective - self.run.tolerance / 2:
            self.run.offer(plan)

    def settle(self, modes: Ints, near: Floats) -> bool:
        """Offer the best plan with these modes. False if provably no plan follows them.

        Only plans with the whole numbers nearest to those of `near` are considered.
        """
        if self._has_integers:
            whole = np.where(self._tables.integer, near.round() + 0.0, near)[
                self.problem.rules.source
            ]
            return self._sharing_integers(whole).settle(modes, whole)
        key = modes.tobytes()
        if key not in self._seen:
            self._seen[key] = self._settle(modes, near)
        return self._seen[key]

    def precision(self, plan: Floats, objective: float) -> float:
        return 1e-11 * self.problem.gap_scale(plan, objective if math.isfinite(objective) else 0.0)

    def _settle(self, modes: Ints, near: Floats) -> bool:
        relaxation, run = self._relaxation, self.run
        if relaxation is None:
            run.offer(self.problem.admissible(near))
            return True
        if (program := relaxation.program(modes)) is None:
            return False
        if not self._width.any():
            return run.offer(self.problem.admissible(near)) < math.inf
        rough = relaxation.solve(program, self.precision(near, 0.0), run.objective)
        if rough.bound >= run.objective:
            return rough.bound < math.inf
        precision = self.precision(rough.plan, rough.bound)
        closed = relaxation.solve(program, precision, finish=True)
        if closed.bound == math.inf:
            return False

        def is_enough(plan: Floats) -> bool:
            """Offer the plan, and say whether it is within half the gap of these modes' best."""
            if (objective := run.offer(plan := self.problem.admissible(plan))) == math.inf:
                return False
            relative = max(run.options.gap, 1e-7) * self.problem.gap_scale(plan, objective)
            return objective <= closed.bound + max(run.options.abs_gap, relative) / 2

        def inside(margins: Floats) -> Floats | None:
            shifted = program._replace(offsets=program.offsets + margins)
            found = relaxation.solve(shifted, precision, finish=True)
            if found.bound == math.inf or found.breach > 1e-12:
                return None
            return None if found.breach > 0 and relaxation.has_no_interior(program) else found.plan

        # The promised room; less, for tiny inputs; more, for guards that rounding blurs.
        width = self._width
        for room in (np.full_like(width, 1.5 * ROOM), *(s * width for s in (1e-10, 1e-13, 1e-7))):
            plan = inside(relaxation.margins(program, room))
            if plan is not None and is_enough(plan):
                return True
        if relaxation.has_no_interior(program):
            return False
        # No plan has room. Stay off only the boundaries on which the tie is lost.
        strict = inside(relaxation.margins(program, 1e-8 * width) * (program.kinds == STRICT_GUARD))
        for plan in self._snapped(closed.plan if strict is None else strict):
            if is_enough(plan):
                break
        return True

    def _snapped(self, plan: Floats) -> Iterator[Floats]:
        """A mode may hold on a boundary only. Boundaries tend to pass through round numbers."""
        yield plan
        width = np.where(self._width > 0, self._width, 1.0)
        for steps in (2 ** np.round(31 - np.log2(width)), 10 ** np.round(9 - np.log10(width))):
            yield np.clip(np.round(plan * steps) / steps, self.problem.low, self.problem.high)
