"""Planning with polynomial boundaries, pieces or losses, or with a feedback law.

Products and absolute values get variables of their own, so that every constraint is at most
bilinear and SCIP can take the model. Bounds and big-M values come from interval arithmetic.
"""

from functools import partial, reduce
from typing import Any

import numpy as np
import pyomo.core as pyo
from pyomo.contrib.fbbt.fbbt import compute_bounds_on_expr
from pyomo.core.expr import numeric_expr as nodes

from pwaopt.core.errors import SolverError
from pwaopt.core.planning.problem import PlanProblem
from pwaopt.core.planning.systems import Formula, VaryingSystem, polynomials
from pwaopt.models.absolute import absolute
from pwaopt.models.planning.affine import dot, require
from pwaopt.numerics.deadline import until_deadline

# The most that `model.room`, a share of a guard's range, may be fixed at.
MAX_ROOM = 1e-4


def nonlinear_model(problem: PlanProblem) -> Any:
    """Its variable `solution` is the plan or the law; `room` keeps points off the boundaries."""
    return _Builder(problem).model


class _Builder:
    def __init__(self, problem: PlanProblem) -> None:
        self.problem, self.model = problem, pyo.ConcreteModel("plan")
        model, shape = self.model, problem.low.shape
        bounds = {at: (problem.low[at], problem.high[at]) for at in np.ndindex(shape)}
        model.solution = pyo.Var(list(bounds), bounds=bounds)
        model.room = pyo.Var(bounds=(0, MAX_ROOM))
        model.room.fix(0.0)
        model.term, model.mode = pyo.VarList(), pyo.VarList(domain=pyo.Binary)
        for name in _FAMILIES:
            model.add_component(name, pyo.ConstraintList())
        self._products: dict[tuple[str, ...], Any] = {}
        self._add_rules()
        costs = []
        for s, start in enumerate(problem.starts):
            x = start.tolist()
            for h in until_deadline(range(problem.horizon)):
                u = self._inputs(s, h, x)
                x = self._step(s, h, x, u)
                extended = [*x, *self._memory(h), 1]
                self._limit(h, extended)
                costs.append(self._cost(s, h, extended, u))
        linear_cost = dot(problem.linear_cost.ravel(), list(model.solution.values()))
        model.objective = pyo.Objective(expr=sum(costs) + linear_cost)

    def _add_rules(self) -> None:
        """Whole numbers, and plan[h] = plan[h − 1] inside a block."""
        rules, plan = self.problem.rules, self.model.solution
        for h, i in plan if self.problem.has_rules else ():
            plan[h, i].domain = pyo.Integers if rules.integer[i] else pyo.Reals
            if rules.held[h]:
                self.model.held.add(plan[h, i] == plan[h - 1, i])

    def _memory(self, h: int) -> list[Any]:
        """What the extended state holds after x: the plan's input, and its change."""
        problem, plan = self.problem, self.model.solution
        if (more := problem.n_extended - problem.n_states) == 0:
            return []
        now = [plan[h, i] for i in range(problem.n_inputs)]
        before = [plan[h - 1, i] for i in range(len(now))] if h else problem.rules.previous.tolist()
        return [*now, *(new - old for new, old in zip(now, before, strict=True))][:more]

    def _inputs(self, s: int, h: int, x: list[Any]) -> list[Any]:
        """u = plan[h] + noise, or clip(L (x, 1)) + noise."""
        problem, solution, inputs = self.problem, self.model.solution, []
        for i, noise in enumerate(problem.input_shifts[s, h].tolist()):
            if problem.feedback is None:
                inputs.append(solution[h, i] + noise)
                continue
            law = sum(self._times(solution[i, j], entry) for j, entry in enumerate([*x, 1.0]))
            low, high = float(problem.u_low[h, i]), float(problem.u_high[h, i])
            clipped = (self._absolute(law - low) - self._absolute(law - high) + low + high) / 2
            inputs.append(self._named(clipped, low, high) + noise)
        return inputs

    def _step(self, s: int, h: int, x: list[Any], u: list[Any]) -> list[Any]:
        """g[l] − g[k] ≤ M(1 − δ[k]),  M⁻(1 − δ[k]) ≤ x⁺ − f[k](x, u) − noise ≤ M⁺(1 − δ[k])."""
        model, (pieces, guards) = self.model, self._formulas(s, h)
        scores = [self._linear(score) for score in _call(guards, x, u)]
        behind = [[_range(other - score) for other in scores] for score in scores]
        modes = [
            k
            for k, ranges in enumerate(behind)
            if not any(
                low > 0 or (low == high == 0 and j < k) for j, (low, high) in enumerate(ranges)
            )
        ]
        noise = self.problem.state_shifts[s, h].tolist()
        results = [
            [
                self._linear(f) + shift
                for f, shift in zip(_call(pieces[k], x, u), noise, strict=True)
            ]
            for k in modes
        ]
        chosen = [model.mode.add() for _ in modes] if len(modes) > 1 else [1]
        require(model.one_mode, sum(chosen) == 1)
        for k, on in zip(modes, chosen, strict=True):
            for other, (low, high) in zip(scores, behind[k], strict=True):
                if high >= 0 and low < high:
                    lag = (other - scores[k]) / (high - low) + model.room
                    model.region.add(lag <= (high / (high - low) + MAX_ROOM) * (1 - on))
        return [
            self._state(h, i, options, chosen)
            for i, options in enumerate(zip(*results, strict=True))
        ]

    def _limit(self, h: int, extended: list[Any]) -> None:
        for row, tolerance in zip(
            self.problem.limits[h], self.problem.limit_tolerance[h], strict=True
        ):
            excess = dot(row, extended)
            if not _is_number(excess) or excess > tolerance:
                require(self.model.state_limits, self._named(excess, force=True) <= 0)

    def _state(self, h: int, i: int, options: tuple[Any, ...], chosen: list[Any]) -> Any:
        ranges = [_range(option) for option in options]
        low, high = min(r[0] for r in ranges), max(r[1] for r in ranges)
        if low == high:
            return low
        # Limits on this coordinate alone tighten every later bound.
        for row in self.problem.limits[h]:
            if row[i] and np.count_nonzero(row[:-1]) == 1:
                end = min(max(float(-row[-1] / row[i]), low), high)
                low, high = (low, end) if row[i] > 0 else (end, high)
        state = self._variable(low, high)
        for option, (least, most), on in zip(options, ranges, chosen, strict=True):
            self.model.dynamics.add(state - option >= (low - most) * (1 - on))
            self.model.dynamics.add(state - option <= (high - least) * (1 - on))
        return state

    def _cost(self, s: int, h: int, extended: list[Any], u: list[Any]) -> Any:
        problem, x = self.problem, extended[: self.problem.n_states]
        groups = [[dot(row, extended) for row in rows[s, h]] for rows in problem.more_costs]
        total = sum(self._largest([dot(row, extended)]) for row in problem.penalties[h])
        if problem.loss is not None:
            total += self._linear(_call(problem.loss, x, u))
        else:
            groups += [
                [dot(row, point) - float(row @ targets[s, h]) for row in rows[s, h]]
                for rows, targets, point in (
                    (problem.state_rows, problem.state_targets, x),
                    (problem.input_rows, problem.input_targets, u),
                )
            ]
        if problem.norm != "inf":
            groups = [[value] for values in groups for value in values]
        for values in groups:
            total += self._largest([*values, *(-value for value in values)]) ** problem.power
        return total

    def _largest(self, values: list[Any]) -> Any:
        """term ≥ 0 and term ≥ each value"""
        if all(map(_is_number, values)):
            return max(0.0, *values)
        size = self._variable(0.0, max(0.0, *(_range(value)[1] for value in values)))
        for value in values:
            self.model.costs.add(size >= value)
        return size

    def _formulas(self, s: int, h: int) -> tuple[Any, Formula]:
        system = self.problem.dynamics
        if not isinstance(system, VaryingSystem):
            return system.pieces, system.guards
        at = s % system.B.shape[0], h % system.B.shape[1]
        maps = np.concatenate([system.A[at], system.B[at], system.c[at][..., None]], axis=-1)
        pieces = [partial(polynomials, rows, 1) for rows in maps]
        return pieces, partial(polynomials, system.guards[at], 1)

    def _linear(self, node: Any) -> Any:
        """An equal expression that is linear in variables, old or new."""
        if _is_number(node):
            return float(pyo.value(node))
        if node.is_variable_type():
            return node
        parts = [self._linear(argument) for argument in node.args]
        if isinstance(node, nodes.SumExpression):
            return sum(parts)
        if isinstance(node, nodes.NegationExpression):
            return -parts[0]
        if isinstance(node, nodes.ProductExpression):
            return self._times(*parts)
        if isinstance(node, nodes.AbsExpression):
            return self._absolute(parts[0])
        if isinstance(node, nodes.DivisionExpression) and _is_number(parts[1]):
            return parts[0] / parts[1]
        if isinstance(node, nodes.PowExpression) and _is_number(parts[1]) and parts[1] in range(33):
            return reduce(self._times, [parts[0]] * int(parts[1]), 1.0)
        raise SolverError(_NOT_POLYNOMIAL)

    def _times(self, a: Any, b: Any) -> Any:
        """term = a·b"""
        if _is_number(a) or _is_number(b):
            return a * b
        key = tuple(sorted((str(a), str(b))))
        if key not in self._products:
            left = self._named(a)
            product = left**2 if key[0] == key[1] else left * self._named(b)
            self._products[key] = self._variable(*_range(product))
            self.model.products.add(self._products[key] == product)
        return self._products[key]

    def _absolute(self, value: Any) -> Any:
        return absolute(self.model, value, *_range(value))

    def _named(self, value: Any, *bounds: float, force: bool = False) -> Any:
        """term = value"""
        if not force and (_is_number(value) or value.is_variable_type()):
            return value
        variable = self._variable(*(bounds or _range(value)))
        self.model.definitions.add(variable == value)
        return variable

    def _variable(self, low: float, high: float) -> Any:
        variable = self.model.term.add()
        variable.bounds = (low, high)
        return variable


_FAMILIES = (
    *("one_mode", "region", "dynamics", "state_limits", "costs"),
    *("products", "definitions", "held"),
)
_NOT_POLYNOMIAL = "SCIP takes only sums, products, whole powers and abs"


def _call(formula: Formula, x: list[Any], u: list[Any]) -> Any:
    """The formula has worked on numbers, so a failure here means that it is not algebraic."""
    try:
        return formula(np.array(x, dtype=object), np.array(u, dtype=object))
    except Exception as error:
        raise SolverError(_NOT_POLYNOMIAL) from error


def _is_number(value: Any) -> bool:
    return not pyo.is_potentially_variable(value)


def _range(value: Any) -> tuple[float, float]:
    low, high = (value, value) if _is_number(value) else compute_bounds_on_expr(value)
    if low is None or high is None or not max(-low, high) < 1e12:
        raise SolverError("the reachable states grow too large for a solver: give x_bounds")
    return float(low), float(high)
