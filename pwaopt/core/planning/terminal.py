"""What `terminal="lqr"` adds to a problem: a target at rest, and a cost and a set around it."""

from typing import Any, NamedTuple

import numpy as np

from pwaopt.core.arrays import with_ones
from pwaopt.core.planning.checks import square_root
from pwaopt.core.planning.lqr import NoRegulator, regulator
from pwaopt.core.planning.steady import Equilibria, equilibria, relevant_states
from pwaopt.core.planning.systems import VaryingSystem
from pwaopt.core.system import PWASystem
from pwaopt.numerics.arrays import Floats


class Terminal(NamedTuple):
    """Rows on (extended state, 1) after the last step: costs to square, and limits."""

    costs: Floats
    limits: Floats


def last_system(problem: Any) -> PWASystem | None:
    """The system of the last step, if it is affine and all scenarios share it."""
    system = problem.dynamics
    if not isinstance(system, VaryingSystem) or len(system.B) > 1:
        return None
    return PWASystem(*(part[0, -1] for part in system.parts))


def resting_points(problem: Any, system: PWASystem, steps: slice = np.s_[:]) -> Equilibria:
    """Where a `PlanData` can rest on the references of these steps, under their forecast."""
    if problem.tracks_outputs:
        rows, reference, seen = problem.output_rows, problem.output_targets, problem.output_matrix
    else:
        rows, reference, seen = problem.state_rows, problem.state_targets, np.eye(system.n_states)
    weights, near = rows[0, -1], np.hstack([problem.state_targets[0], problem.input_targets[0]])
    targets, box = reference[0, steps] @ weights.T, (problem.u_low[steps], problem.u_high[steps])
    return equilibria(system, weights @ seen, targets, problem.drift[steps], near[steps], box)


def lqr_target(problem: Any) -> tuple[PWASystem, int, Floats]:
    """The system, the mode that holds the target of a `PlanData`, and the target's (x, u)."""
    if problem.norm != "squared" or not problem.is_affine or problem.rules.integer.any():
        raise NoRegulator('needs norm="squared", affine pieces and no integer_inputs')
    if problem.terminal_cost is not None or problem.terminal_state is not None:
        raise NoRegulator("takes the place of terminal_cost and terminal_state: drop them")
    if (system := last_system(problem)) is None or not problem.n_scenarios:
        raise NoRegulator("needs scenarios that share one system")
    costs = problem.state_rows, problem.input_rows, *problem.more_costs
    for part in (*costs, problem.state_targets, problem.input_targets):
        if (part[:, -1] != part[0, -1]).any():
            raise NoRegulator("needs scenarios that share the last step's references and costs")
    (point,), (mode,), (is_exact,) = resting_points(problem, system, np.s_[-1:])
    if not is_exact:
        raise NoRegulator(
            "needs a target at which an input within u_bounds keeps the system at rest"
        )
    return system, int(mode), point


def lqr_terminal(problem: Any, system: PWASystem, mode: int, point: Floats) -> Terminal:
    """The regulator acts on the extended state, so it heeds the rates' costs and limits too.

    Every cost and limit of the last step goes on for ever. Those rows act on the state after a
    step, so the Riccati matrix is the cost of all later steps, without that of the last state.
    """
    m, d, M = problem.n_states, problem.n_inputs, problem.n_extended
    rest = np.concatenate([point, np.zeros(d)])[:M]
    stages = np.vstack(
        [np.pad(problem.state_rows[0, -1], ((0, 0), (0, M - m)))]
        + [rows[0, -1, :, :-1] for rows in problem.more_costs]
    )
    watched: Any = np.vstack([stages, problem.bounds[-1, :, :-1]]).any(axis=0)
    kept = np.ones(M, dtype=bool)
    kept[:m], kept[m + d :] = relevant_states(system, watched[:m]), False
    # (e, v) ↦ e⁺ and v, where e and v are the deviations of the extended state and of the input.
    on_x, on_u = np.eye(M + d)[:m], np.eye(M + d)[M:]
    pieces = system.A[mode] @ on_x + system.B[mode] @ on_u
    after = np.vstack([pieces, on_u, on_u - np.eye(M + 2 * d, M + d)[m : m + d]])[:M]
    costs = np.vstack([stages @ after, problem.input_rows[0, -1] @ on_u])
    behind, bounds = system.guards - system.guards[mode], problem.bounds[-1]
    slopes = [behind[:, :-1] @ np.vstack([on_x, on_u]), bounds[:, :-1] @ after, on_u, -on_u]
    room = problem.u_high[-1] - point[m:], point[m:] - problem.u_low[-1]
    offsets = [behind @ with_ones(point), bounds @ with_ones(rest), -room[0], -room[1]]
    columns = np.append(kept, np.ones(d, dtype=bool))
    limits = np.column_stack([np.vstack(slopes)[:, columns], np.concatenate(offsets)])
    A, B, costs = after[kept][:, :M][:, kept], after[kept][:, M:], costs[:, columns]
    found = regulator(A, B, costs.T @ costs, limits if problem.terminal == "lqr" else limits[:0])
    deviation = np.column_stack([np.eye(M), -rest])[kept]
    return Terminal(
        square_root(found.cost, "the Riccati matrix") @ deviation,
        found.region @ np.vstack([deviation, np.eye(M + 1)[-1]]),
    )
