"""What a planning problem states: its arguments, checked, and what a plan does under them."""

import math
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from pwaopt.core.arrays import as_floats, check_choice, check_count, with_ones
from pwaopt.core.errors import InputError
from pwaopt.core.planning.checks import cost_rows, interval, polytope, signal
from pwaopt.core.planning.systems import Formula, NonlinearSystem, VaryingSystem, call_on_rows
from pwaopt.numerics.arrays import Floats, Ints

NORMS = {"l1": 1, "squared": 2}
FORMULATIONS = ("bigm", "hull")

MAX_PLAN_ENTRIES = 2_000
MAX_SCENARIO_STEPS = 2_000_000
MAX_COEFFICIENTS = 100_000_000


class Trajectories(NamedTuple):
    """By scenario: states (H + 1, m), inputs with their noise (H, d), modes (H,), and costs."""

    states: Floats
    inputs: Floats
    modes: Ints
    costs: Floats


@dataclass(eq=False, repr=False)
class PlanData:
    """The arguments of `PlanProblem` as arrays of one shape each, and the replay of a plan."""

    system: Any
    x0: Any
    horizon: int
    u_bounds: Any = (-1.0, 1.0)
    state_cost: Any = 1.0
    input_cost: Any = 0.1
    norm: str = "l1"
    state_noise: Any = None
    input_noise: Any = None
    _: KW_ONLY
    terminal_cost: Any = None
    state_ref: Any = None
    input_ref: Any = None
    x_bounds: Any = None
    terminal_set: Any = None
    terminal_state: Any = None
    perturbation: Any = None
    loss: Formula | None = None
    feedback: Any = None
    formulation: str = "bigm"

    def __post_init__(self) -> None:
        given = self.system
        self.dynamics = given if isinstance(given, NonlinearSystem) else VaryingSystem.of(given)
        m, d = self.n_states, self.n_inputs = self.dynamics.n_states, self.dynamics.n_inputs
        self.starts = np.atleast_2d(as_floats(self.x0, "x0"))
        if self.starts.shape[1:] != (m,):
            raise InputError(f"x0 must have shape ({m},) or (N, {m}), not {np.shape(self.x0)}")
        H = self.horizon = check_count(self.horizon, "horizon")
        N = self.n_scenarios = self._count_scenarios()
        check_size(N, H, self.dynamics.n_modes, m, d)
        check_choice(self.norm, "norm", NORMS)
        check_choice(self.formulation, "formulation", FORMULATIONS)
        if self.loss is not None and not callable(self.loss):
            raise InputError("loss must be a function of (x, u); for 'l1' or 'squared', set norm")
        self.power = NORMS[self.norm]
        self.starts = np.broadcast_to(self.starts, (N, m))
        self.state_shifts = signal(self.state_noise, "state_noise", (N, H, m))
        self.input_shifts = signal(self.input_noise, "input_noise", (N, H, d))
        self.state_targets = signal(self.state_ref, "state_ref", (N, H, m))
        self.input_targets = signal(self.input_ref, "input_ref", (N, H, d))
        self.state_rows = cost_rows(self.state_cost, "state_cost", self.norm, (N, H, m))
        self.input_rows = cost_rows(self.input_cost, "input_cost", self.norm, (N, H, d))
        if self.terminal_cost is not None:
            last = cost_rows(self.terminal_cost, "terminal_cost", self.norm, (N, 1, m))
            self.state_rows = np.concatenate([self.state_rows[:, :-1], last], axis=1)
        self.u_low, self.u_high = interval(self.u_bounds, "u_bounds", (H, d))
        self.low, self.high = self._solution_box()
        self.linear_cost = signal(self.perturbation, "perturbation", self.low.shape)
        self.limits = self._limits()

    @property
    def is_affine(self) -> bool:
        """Whether each sequence of modes leaves a linear or convex quadratic program."""
        plain = self.loss is None and self.feedback is None
        return plain and isinstance(self.dynamics, VaryingSystem)

    def scenarios(self, chosen: Any) -> Self:
        """The problem on some of its scenarios, with their share of the perturbation.

        Parameters
        ----------
        chosen : slice or array of int
            The scenarios to keep.
        """
        changes = {"x0": self.starts[chosen]}
        for name in BY_SCENARIO:
            if np.ndim(values := getattr(self, name)) >= 3 and len(values) > 1:
                changes[name] = np.asarray(values)[chosen]
        system = self.dynamics
        if isinstance(system, VaryingSystem) and len(system.B) > 1:
            system = VaryingSystem(*(part[chosen] for part in system.parts))
        share = len(changes["x0"]) / max(self.n_scenarios, 1)
        return replace(self, system=system, perturbation=share * self.linear_cost, **changes)

    def replay(self, solution: Any) -> Trajectories:
        """Run a solution through the system, in every scenario.

        Parameters
        ----------
        solution : array of shape (..., horizon, inputs)
            The plan, or the feedback law's matrix. Axes in front hold several solutions.

        Returns
        -------
        Trajectories
            Each scenario's `states`, `inputs`, `modes` and `costs`, without the perturbation.
        """
        plan = self.as_solution(solution)
        N, H = self.n_scenarios, self.horizon
        lead = (*plan.shape[:-2], N)
        states = np.empty((*lead, H + 1, self.n_states))
        inputs, modes = np.empty((*lead, H, self.n_inputs)), np.empty((*lead, H), dtype=np.int64)
        states[..., 0, :] = self.starts
        with np.errstate(all="ignore"):
            for h in range(H):
                x = states[..., h, :]
                if self.feedback is None:
                    command = plan[..., None, h, :]
                else:
                    law = with_ones(x) @ plan.swapaxes(-1, -2)
                    command = law.clip(self.u_low[h], self.u_high[h])
                u = inputs[..., h, :] = command + self.input_shifts[:, h]
                modes[..., h], after = self.dynamics.advance(h, x, u)
                states[..., h + 1, :] = after + self.state_shifts[:, h]
            costs = self.step_costs(states[..., 1:, :], inputs).sum(axis=-1)
        return Trajectories(states, inputs, modes, costs)

    def step_costs(self, after: Floats, inputs: Floats) -> Floats:
        """The cost of each scenario's steps, from the states after them and their inputs."""
        if self.loss is not None:
            costs, points = np.asarray(call_on_rows(self.loss, after, inputs)), after.shape[:-1]
            if costs.shape not in ((), (math.prod(points),)):
                raise InputError("loss must return one number for each point")
            return np.broadcast_to(costs.astype(float), math.prod(points)).reshape(points)
        return np.asarray(np.einsum("...i->...", self.cost_terms(after, inputs)))

    def cost_terms(self, after: Floats, inputs: Floats) -> Floats:
        """The weighted costs of each step, one for each state and input."""
        rows = (
            np.einsum("...ij,...j->...i", self.state_rows, after - self.state_targets),
            np.einsum("...ij,...j->...i", self.input_rows, inputs - self.input_targets),
        )
        return np.asarray(np.abs(np.concatenate(rows, axis=-1)) ** self.power)

    def breaches(self, states: Floats) -> Floats:
        """By step, how far replayed states exceed each row of `limits`."""
        with np.errstate(all="ignore"):
            return np.asarray((self.limits @ with_ones(states[..., 1:, :])[..., None])[..., 0])

    @cached_property
    def idle(self) -> Floats:
        """The solution that is nearest to doing nothing."""
        return np.asarray(np.clip(0.0, self.low, self.high))

    def as_solution(self, solution: Any) -> Floats:
        plan = as_floats(solution, "the plan")
        if plan.shape == (self.low.size,):
            plan = plan.reshape(self.low.shape)
        if plan.shape[-2:] != self.low.shape:
            raise InputError(f"the plan must have shape {self.low.shape}, not {plan.shape}")
        return plan

    def _count_scenarios(self) -> int:
        """One start may be shared by the scenarios of another argument."""
        counts = {"x0": len(self.starts)}
        if isinstance(self.dynamics, VaryingSystem):
            counts["system"], steps = self.dynamics.B.shape[:2]
            if steps not in (1, self.horizon):
                raise InputError(f"system has {steps} steps, but the horizon is {self.horizon}")
        for name in BY_SCENARIO:
            if (values := getattr(self, name)) is not None:
                shape = (values if hasattr(values, "shape") else as_floats(values, name)).shape
                counts[name] = shape[0] if len(shape) >= 3 else 1
        several = {name: count for name, count in counts.items() if count != 1}
        if len(set(several.values())) > 1:
            listed = ", ".join(f"{name} has {count}" for name, count in several.items())
            raise InputError(f"the numbers of scenarios differ: {listed}")
        return next(iter(several.values()), 1)

    def _solution_box(self) -> tuple[Floats, Floats]:
        low, high = self.u_low, self.u_high
        if self.feedback is not None:
            gains = interval(self.feedback, "feedback", (self.n_inputs, self.n_states))
            low = np.column_stack([gains[0], low.min(axis=0)])
            high = np.column_stack([gains[1], high.max(axis=0)])
        if not np.isfinite([low, high]).all():
            name = "feedback" if np.isfinite([self.u_low, self.u_high]).all() else "u_bounds"
            raise InputError(f"{name} must be finite: a proof needs a bounded set of plans")
        return low, high

    def _limits(self) -> Floats:
        """Rows r with r·(x[h+1], 1) ≤ 0, by step. A row of zeros asks for nothing."""
        H, m = self.horizon, self.n_states
        sides = np.vstack([np.eye(m), -np.eye(m)])
        bounds = (None, None) if self.x_bounds is None else self.x_bounds
        low, high = interval(bounds, "x_bounds", (H, m))
        ends = np.hstack([-high, low])[..., None]
        rows = np.concatenate([np.broadcast_to(sides, (H, 2 * m, m)), ends], axis=-1)
        blocks = [np.where(np.isfinite(ends), rows, 0.0)]
        self.n_bounds = int(blocks[0].any(axis=(0, 2)).sum())
        last = []
        if self.terminal_set is not None:
            last.append(polytope(self.terminal_set, "terminal_set", m))
        if self.terminal_state is not None:
            point = signal(self.terminal_state, "terminal_state", (m,))
            last.append(np.column_stack([sides, -sides @ point]))
        blocks += [np.pad(block[None], ((H - 1, 0), (0, 0), (0, 0))) for block in last]
        limits = np.concatenate(blocks, axis=1)
        return np.ascontiguousarray(limits[:, limits.any(axis=(0, 2))])


# The arguments that, given with three axes or more, have the scenario as their first.
BY_SCENARIO = (
    *("state_noise", "input_noise", "state_ref", "input_ref"),
    *("state_cost", "input_cost", "terminal_cost"),
)


def check_size(scenarios: int, horizon: int, modes: int, states: int, inputs: int) -> None:
    """Refuse a problem that is too large, before any memory is spent on it."""
    if inputs == 0:
        raise InputError("the system has no inputs, so there is nothing to plan")
    check_count(horizon * inputs, "horizon × inputs", most=MAX_PLAN_ENTRIES)
    check_count(horizon * scenarios, "horizon × scenarios", least=0, most=MAX_SCENARIO_STEPS)
    per_step = (modes * (states + 1) + states + inputs) * (states + inputs + 1)
    name = "the number of coefficients over all scenarios, steps and modes"
    check_count(horizon * scenarios * per_step, name, least=0, most=MAX_COEFFICIENTS)
