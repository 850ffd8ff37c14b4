"""The optimum of a small affine problem, by enumerating mode sequences with SciPy."""

import math

import numpy as np
from scipy.optimize import linprog, minimize


def brute_force(problem):
    """The infimum over the sequences that some plan follows, ties going to the lowest mode."""
    N, H, d = problem.n_scenarios, problem.horizon, problem.n_inputs
    n = H * d
    one = np.eye(n + 1)[n]
    box = list(zip(problem.low.ravel(), problem.high.ravel(), strict=True))
    A, B, c, guards = (np.broadcast_to(p, (N, H, *p.shape[2:])) for p in problem.dynamics.parts)

    def extend(s, h, x, rows, strict, costs):
        if h == H:
            s, h = s + 1, 0
        if s == N:
            return _least_cost(problem, box, np.array(rows), np.vstack(costs))
        if h == 0:
            x = np.outer(problem.starts[s], one)
        u = np.eye(n + 1)[h * d : (h + 1) * d] + np.outer(problem.input_shifts[s, h], one)
        scores, best = guards[s, h] @ np.vstack([x, u, one]), math.inf
        for k in range(len(scores)):
            after = A[s, h, k] @ x + B[s, h, k] @ u
            after = after + np.outer(c[s, h, k] + problem.state_shifts[s, h], one)
            limits = problem.limits[h] @ np.vstack([after, one])
            more = [*rows, *(scores - scores[k]), *limits]
            flags = [*strict, *(np.arange(len(scores)) < k), *[False] * len(limits)]
            if _inside(box, np.array(more), flags) is not None:
                state = problem.state_rows[s, h] @ (
                    after - np.outer(problem.state_targets[s, h], one)
                )
                effort = problem.input_rows[s, h] @ (u - np.outer(problem.input_targets[s, h], one))
                best = min(best, extend(s, h + 1, after, more, flags, [*costs, state, effort]))
        return best

    return extend(0, 0, None, [], [], [])


def _inside(box, rows, strict):
    """A plan at which the rows are at most 0, and the strict ones below it."""
    matrix = np.column_stack([rows[:, :-1], strict])
    found = linprog([0] * len(box) + [-1], matrix, -rows[:, -1], bounds=[*box, (0, 1)])
    return found.x[:-1] if found.status == 0 and found.x[-1] > 1e-7 else None


def _least_cost(problem, box, rows, costs):
    linear_cost, (slopes, offsets) = problem.linear_cost.ravel(), (costs[:, :-1], costs[:, -1])
    if problem.norm == "l1":
        minus = -np.eye(len(costs))
        matrix = np.block(
            [[rows[:, :-1], np.zeros((len(rows), len(costs)))], [slopes, minus], [-slopes, minus]]
        )
        sides = np.concatenate([-rows[:, -1], -offsets, offsets])
        bounds = box + [(0, None)] * len(costs)
        return linprog([*linear_cost, *np.ones(len(costs))], matrix, sides, bounds=bounds).fun
    rows = rows[rows[:, :-1].any(axis=1)]
    start = _inside(box, np.vstack([rows, np.zeros(len(box) + 1)]), np.zeros(len(rows) + 1))
    best = math.inf
    for size in (1.0, 1e2, 1e4):  # SLSQP stalls at some scales
        found = minimize(
            lambda u, size=size: (((slopes @ u + offsets) ** 2).sum() + linear_cost @ u) / size,
            start,
            jac=lambda u, size=size: (2 * (slopes @ u + offsets) @ slopes + linear_cost) / size,
            bounds=box,
            constraints={
                "type": "ineq",
                "fun": lambda u: 1e-11 - rows[:, :-1] @ u - rows[:, -1],
                "jac": lambda u: -rows[:, :-1],
            },
            method="SLSQP",
            options={"ftol": 1e-15, "maxiter": 300},
        )
        if (rows[:, :-1] @ found.x + rows[:, -1] <= 1e-8).all():
            best = min(best, found.fun * size)
    return best
