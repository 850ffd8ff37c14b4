"""Receding-horizon control: plan from the measured state, apply the first input, and repeat."""

import time
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from pwaopt.core.arrays import as_floats, check_count, with_ones
from pwaopt.core.errors import InputError, SolverError
from pwaopt.core.planning.noise import ScenarioNoise
from pwaopt.core.planning.problem import PlanProblem
from pwaopt.core.planning.systems import NonlinearSystem, VaryingSystem
from pwaopt.core.result import Result
from pwaopt.numerics.arrays import Floats, Ints
from pwaopt.oracles.options import Options
from pwaopt.oracles.oracle import Oracle
from pwaopt.oracles.run import Run

MAX_STEPS = 1_000_000

# The arguments of `PlanProblem` that differ at a step, such as a moving reference.
Changes = Callable[[int], Mapping[str, Any]]


def ahead(reference: Floats, step: int, horizon: int) -> Floats:
    """The rows of a reference that a plan made at `step` sees. Its last row is held."""
    return reference.take(step + np.arange(horizon), axis=-2, mode="clip")


class Controller:
    """Model predictive control: plan from the measured state, and apply the plan's first input.

    Each solve starts from the last plan, shifted by one step. When no plan is found that keeps
    the limits, the one that breaks them least is played, and `act` warns.

    Parameters
    ----------
    problem : PlanProblem
        What to solve at each step. Its scenarios keep their noises, and all start from the
        measured state. References that vary by step move on with each step.
    oracle : Oracle, optional
        Solves each step's problem. By default it is ``Oracle()``.
    changes : callable, optional
        ``changes(step)`` returns the arguments of `PlanProblem` that differ at that step.

    Attributes
    ----------
    results : list of Result
        The result of each step so far.
    posed : PlanProblem
        The problem that was solved last.
    breach : float
        The sum of the last plan's excesses over the limits; 0 if it keeps them.

    Examples
    --------
    >>> from pwaopt import PWASystem
    >>> system = PWASystem([[[0.5]], [[1]]], [[[1]], [[1]]], [[0], [0]], [[1, 0, 0], [0, 0, 0]])
    >>> Controller(PlanProblem(system, [0], horizon=3)).act([0.5]).round(3).tolist()
    [-0.25]
    """

    def __init__(
        self, problem: PlanProblem, oracle: Oracle | None = None, changes: Changes | None = None
    ) -> None:
        self.problem, self.oracle, self._changes = problem, oracle or Oracle(), changes
        self.results: list[Result[Floats]] = []
        self._plan: Floats | None = None
        self.posed, self.breach = problem, 0.0

    def act(self, state: Any) -> Floats:
        """The input to apply now.

        Parameters
        ----------
        state : array of shape (states,)
            The measured state.

        Returns
        -------
        array of shape (inputs,)
            The first input of the best plan from that state.

        Raises
        ------
        SolverError
            If no plan was found whose cost is finite.
        """
        command = self._command(state)
        if self.results[-1].solution is None:
            warnings.warn(_no_plan(self.results), RuntimeWarning, stacklevel=2)
        return command

    def _command(self, state: Any) -> Floats:
        x = as_floats(state, "the state")
        if x.shape != (self.problem.n_states,):
            raise InputError(f"the state must have shape ({self.problem.n_states},), not {x.shape}")
        problem = self.posed = self._problem_at(len(self.results), x)
        plan = self._plan
        if plan is not None and problem.feedback is None:
            plan = np.vstack([plan[1:], plan[-1:]])
        result = self.oracle(problem, plan, cold=plan is None)
        if result.stop == "interrupted":
            raise KeyboardInterrupt
        self.results.append(result)
        self.breach = 0.0
        self._plan = self._least_breach(plan) if result.solution is None else result.solution
        command = self._plan[0] if problem.feedback is None else self._plan @ with_ones(x)
        return np.asarray(command.clip(problem.u_low[0], problem.u_high[0]))

    def _least_breach(self, warm: Floats | None) -> Floats:
        from pwaopt.oracles.planning.routes import least_breach

        problem = self.posed
        plan = least_breach(problem, Run(problem, Options(**self.oracle.options)), warm)
        replayed = problem.replay(plan)
        self.breach = float(problem.breaches(replayed.states).clip(0).sum())
        if not np.isfinite([self.breach, *replayed.costs]).all():
            raise SolverError("no plan was found whose cost is finite: the states have diverged")
        return plan

    def _problem_at(self, step: int, x: Floats) -> PlanProblem:
        given = self.problem
        changes: dict[str, Any] = {"system": given.dynamics}
        for name, size in (("state_ref", given.n_states), ("input_ref", given.n_inputs)):
            if (reference := getattr(given, name)) is not None:
                rows = as_floats(reference, name)
                # With one coordinate, a flat list has a value for each step.
                rows = rows[:, None] if rows.ndim == 1 and size == 1 else np.atleast_2d(rows)
                changes[name] = ahead(rows, step, given.horizon)
        changes |= self._changes(step) if self._changes else {}
        changes["x0"] = x
        return replace(given, **changes)


def _no_plan(results: list[Result[Floats]]) -> str:
    reason = results[-1].message or results[-1].status.replace("_", " ")
    step = len(results) - 1
    return f"no plan at step {step} ({reason}): playing the one that breaks the limits least"


@dataclass(frozen=True, eq=False)
class ClosedLoop:
    """What happened: one more state than inputs. `stop` says why a run ended early."""

    states: Floats
    inputs: Floats
    modes: Ints
    costs: Floats
    statuses: list[str]
    seconds: Floats
    breaches: int
    stop: str = ""

    def figures(self) -> dict[str, Any]:
        times = self.seconds if len(self.seconds) else np.array([np.nan])
        return {
            "steps": len(self.inputs),
            "cost": float(self.costs.sum()),
            "proven_steps": self.statuses.count("optimal"),
            "steps_without_plan": sum(s in ("infeasible", "no_solution") for s in self.statuses),
            "steps_out_of_bounds": self.breaches,
            "median_seconds": float(np.median(times)),
            "max_seconds": float(times.max()),
            "stop": self.stop,
        }


class _AppliedStep(NamedTuple):
    input: Floats
    mode: int
    cost: float
    seconds: float
    is_outside: bool


def closed_loop(
    problem: PlanProblem,
    steps: int,
    *,
    plant: Any = None,
    noise: ScenarioNoise | None = None,
    oracle: Oracle | None = None,
    changes: Changes | None = None,
    seed: int = 0,
    progress: Callable[[int], None] | None = None,
) -> ClosedLoop:
    """Run a `Controller` on a simulated plant, from the mean of the problem's starts.

    Ctrl-C, a plant that diverges or a later step that fails returns the run so far, with the
    reason in `stop`. The first step without a plan that keeps the limits raises a warning;
    `statuses` has them all.

    Parameters
    ----------
    problem : PlanProblem
        What the controller solves at each step.
    steps : int
        The length of the run.
    plant : PWASystem or NonlinearSystem, optional
        The system to control. By default it is the problem's own.
    noise : ScenarioNoise, optional
        Deviations of normal noise on the plant's start, state and input.
    oracle : Oracle, optional
        Solves each step's problem. By default it is ``Oracle()``.
    changes : callable, optional
        ``changes(step)`` returns the arguments of `PlanProblem` that differ at that step.
    seed : int, default 0
        The seed of the noise.
    progress : callable, optional
        Called after each step with the number of steps done.

    Returns
    -------
    ClosedLoop
        The `states`, `inputs`, `modes`, `costs`, `statuses` and `seconds` of the steps. Each step
        costs what the first step of a plan does.

    Examples
    --------
    >>> from pwaopt import PWASystem
    >>> system = PWASystem([[[0.5]], [[1]]], [[[1]], [[1]]], [[0], [0]], [[1, 0, 0], [0, 0, 0]])
    >>> loop = closed_loop(PlanProblem(system, [8], horizon=3), steps=2)
    >>> loop.states.ravel().round(3).tolist()
    [8.0, 3.0, 0.5]
    """
    check_count(steps, "steps", most=MAX_STEPS)
    if not problem.n_scenarios:
        raise InputError("the problem has no scenario to start from")
    system = _plant(problem, plant)
    at_start, on_state, on_input = (noise or ScenarioNoise()).deviations(problem)
    random, controller = np.random.default_rng(seed), Controller(problem, oracle, changes)
    states = [random.normal(problem.starts.mean(axis=0), at_start)]
    records: list[_AppliedStep] = []
    stop, warning = "", ""
    try:
        for step in range(steps):
            began = time.perf_counter()
            command = controller._command(states[-1])
            seconds, now = time.perf_counter() - began, controller.posed
            if controller.results[-1].solution is None:
                warning = warning or _no_plan(controller.results)
            u = random.normal(command, on_input)
            with np.errstate(all="ignore"):
                mode, after = system.advance(0, states[-1][None], u[None])
                x = random.normal(after[0], on_state)
                cost = _first_cost(now, x, u)
            if not np.isfinite([cost, *x]).all():
                stop = f"the plant diverged at step {step}"
                break
            record = _AppliedStep(u, int(mode[0]), cost, seconds, _outside(now, x))
            states.append(x)
            records.append(record)
            if progress is not None:
                progress(step + 1)
    except KeyboardInterrupt:
        stop = "interrupted"
    except (InputError, SolverError, ArithmeticError) as error:
        if not records:
            raise
        stop = f"step {len(records)} failed: {error}"
    if warning:
        warnings.warn(warning, RuntimeWarning, stacklevel=2)
    statuses: list[str] = [result.status for result in controller.results[: len(records)]]
    return ClosedLoop(
        states=np.array(states[: len(records) + 1]),
        inputs=np.reshape([r.input for r in records], (len(records), problem.n_inputs)),
        modes=np.array([r.mode for r in records], dtype=int),
        costs=np.array([r.cost for r in records]),
        statuses=statuses,
        seconds=np.array([r.seconds for r in records]),
        breaches=sum(r.is_outside for r in records),
        stop=stop,
    )


def _plant(problem: PlanProblem, plant: Any) -> NonlinearSystem | VaryingSystem:
    given = problem.dynamics if plant is None else plant
    system = given if isinstance(given, NonlinearSystem) else VaryingSystem.of(given)
    if isinstance(system, VaryingSystem) and system.B.shape[:2] != (1, 1):
        raise InputError("the system varies by scenario or step: give the one to control as plant")
    sizes, wanted = (system.n_states, system.n_inputs), (problem.n_states, problem.n_inputs)
    if sizes != wanted:
        raise InputError(f"the plant has (states, inputs) = {sizes}, but the problem {wanted}")
    return system


def _first_cost(problem: PlanProblem, after: Floats, u: Floats) -> float:
    lead = (problem.n_scenarios, problem.horizon, 1)
    return float(problem.step_costs(np.tile(after, lead), np.tile(u, lead))[:, 0].mean())


def _outside(problem: PlanProblem, x: Floats) -> bool:
    excess = problem.limits[0] @ with_ones(x) - problem.limit_tolerance[0]
    return bool((excess[: problem.n_bounds] > 0).any())
