"""The planning problem: one plan for all scenarios, judged by replaying it."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from pwaopt.core.errors import InputError
from pwaopt.core.planning.data import PlanData
from pwaopt.core.planning.scales import input_scale
from pwaopt.core.planning.tolerances import limit_tolerance, negligible_costs
from pwaopt.numerics.arrays import Floats


class PlanProblem(PlanData):
    """Find one sequence of inputs that does well in every scenario of a system.

    The objective is the sum, over N scenarios and H steps, of
    ``state_cost·|x[h+1] − state_ref| + input_cost·|u[h] − input_ref|``, where u is the plan plus
    `input_noise`. The solution is the plan, of shape (H, d) for m states and d inputs. Arrays
    repeat along the leading axes that they lack.

    Parameters
    ----------
    system : PWASystem, list, VaryingSystem or NonlinearSystem
        The dynamics. A list holds a `PWASystem` for each step, or such a list for each scenario.
    x0 : array of shape (m,) or (N, m)
        The start, or one for each scenario.
    horizon : int
        The number of steps, H.
    u_bounds : (low, high), each up to (H, d), default (-1, 1)
        Finite bounds on the plan, before noise.
    state_cost : float or array, default 1
        A weight, one for each state or, if the norm is squared, a matrix. A vector or a matrix
        may have the axes (N or 1, H or 1) in front.
    input_cost : float or array, default 0.1
        The same for the inputs.
    norm : {"l1", "squared"}, default "l1"
        Whether deviations cost their absolute values or their squares.
    state_noise : array of shape up to (N, H, m), optional
        Added to the state after each step.
    input_noise : array of shape up to (N, H, d), optional
        Added to the plan.
    terminal_cost : float or array, optional
        Replaces `state_cost` at the last step.
    state_ref : array of shape up to (N, H, m), optional
        The states to track; zero by default.
    input_ref : array of shape up to (N, H, d), optional
        The inputs to track; zero by default.
    x_bounds : (low, high), each up to (H, m), optional
        Bounds on the state after every step, in every scenario. None stands for no bound.
    terminal_set : (F, g), optional
        Asks for F x ≤ g after the last step.
    terminal_state : array of shape (m,), optional
        Asks for this state after the last step.
    perturbation : array of the solution's shape, optional
        Adds ⟨perturbation, solution⟩ to the objective, once.
    loss : callable, optional
        ``loss(x[h+1], u[h])`` replaces the three weighted costs.
    feedback : (low, high), each up to (d, m), optional
        Bounds on a gain. The solution is then the (d, m + 1) matrix L of the law u = L (x, 1),
        which is clipped to `u_bounds`.
    formulation : {"bigm", "hull"}, default "bigm"
        The form of the mixed-integer model.

    Examples
    --------
    A state that halves above zero, and stays put below it:

    >>> from pwaopt import PlanProblem, PWASystem
    >>> system = PWASystem([[[0.5]], [[1]]], [[[1]], [[1]]], [[0], [0]], [[1, 0, 0], [0, 0, 0]])
    >>> problem = PlanProblem(system, x0=[4], horizon=2, input_cost=0.25)
    >>> problem.replay([[-1], [-0.5]]).states.ravel().tolist()
    [4.0, 1.0, 0.0]
    >>> problem.evaluate([[-1], [-0.5]])
    1.375
    """

    def evaluate(self, solution: Any) -> float:
        """The objective of a solution, from its replay.

        Parameters
        ----------
        solution : array of shape (horizon, inputs)
            The plan, or the feedback law's matrix.

        Returns
        -------
        float
            The objective, or infinity if the solution breaks a constraint.
        """
        plan = self.as_solution(solution)
        if plan.ndim > 2:
            raise InputError(f"the plan must have shape {self.low.shape}, not {plan.shape}")
        slack = np.minimum(1e-9 * (self.high - self.low), 1e-9)
        if (plan < self.low - slack).any() or (plan > self.high + slack).any():
            return math.inf
        run = self.replay(plan)
        objective = float(run.costs.sum() + (self.linear_cost * plan).sum())
        holds = (self.breaches(run.states) <= self.limit_tolerance).all()
        return objective if holds and math.isfinite(objective) else math.inf

    def gap_scale(self, solution: Any, objective: float) -> float:
        """What a relative gap is relative to: the loss plus the perturbation's terms."""
        loss = objective - float((self.linear_cost * self.as_solution(solution)).sum())
        # Over the whole box, one wide bound or heavy entry would make any plan optimal.
        swing = float(np.abs(self.linear_cost * (self.as_solution(solution) - self.idle)).sum())
        size, (nil, least) = abs(loss) + swing, self._negligible
        return 1e4 * nil if size <= nil else max(size, least)

    @cached_property
    def input_scale(self) -> Floats:
        """The size of a change of each input that matters, whatever its bounds."""
        return input_scale(self)

    @cached_property
    def limit_tolerance(self) -> Floats:
        return limit_tolerance(self)

    @cached_property
    def _negligible(self) -> tuple[float, float]:
        return negligible_costs(self, self.input_scale)
