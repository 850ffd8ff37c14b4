import numpy as np
import pytest
from scipy import optimize

from pwaopt.numerics.interior_point import COST, LIMIT, minimise


def draw(seed, shift):
    """Cost rows (C, c), constraints (G, g), a linear cost and the box's lower side."""
    random = np.random.default_rng(seed)
    n, costs, limits = random.integers([1, 0, 1], [7, 9, 9])
    C, G = random.normal(size=(costs, n)), random.normal(size=(limits, n))
    if seed % 3 == 0:
        C, G = np.vstack([C, C]), np.vstack([G, G])
    G /= np.abs(G).sum(axis=1, keepdims=True)
    low = random.uniform(-2, 0, n)
    g = shift - G @ (low + random.uniform(0, 2, n)) - random.uniform(0.01, 0.3, len(G))
    return C, random.normal(size=len(C)), G, g, random.normal(size=n) * (seed % 2), low


def solved(C, c, G, g, linear, low, power, cutoff=np.inf, *, finish=True):
    slopes, offsets = np.vstack([C, G]).T.copy(), np.append(c, g)
    kinds = np.repeat([COST, LIMIT], [len(c), len(g)])
    t, y = np.empty(len(low)), np.empty(len(kinds))
    program = slopes, offsets, np.full(len(kinds), 1e-15), kinds, power, linear, low, low + 2
    return minimise(*program, cutoff, 1e-9, finish, t, y, np.zeros(1))[0], t


def by_highs(C, c, G, g, linear, low):
    eye = np.eye(len(c))
    matrix = np.block([[C, -eye], [-C, -eye], [G, np.zeros((len(g), len(c)))]])
    bounds = [*zip(low, low + 2, strict=True), *[(0, None)] * len(c)]
    cost, sides = np.append(linear, np.ones(len(c))), np.concatenate([-c, c, -g])
    answer = optimize.linprog(cost, matrix, sides, bounds=bounds)
    assert answer.status in (0, 2)
    return answer.fun if answer.success else np.inf


def by_slsqp(C, c, G, g, linear, low):
    return optimize.minimize(
        lambda t: ((C @ t + c) ** 2).sum() + linear @ t,
        low + 1,
        jac=lambda t: 2 * (C @ t + c) @ C + linear,
        method="SLSQP",
        bounds=optimize.Bounds(low, low + 2),
        constraints=optimize.LinearConstraint(G, ub=-g),
        tol=1e-12,
    ).fun


@pytest.mark.parametrize(("power", "reference"), [(1, by_highs), (2, by_slsqp)])
def test_the_bound_and_the_point_meet_the_optimum(power, reference):
    for seed in range(60):
        C, c, G, g, linear, low = program = draw(seed, 0.0)
        best, (bound, t) = reference(*program), solved(*program, power)
        assert bound == pytest.approx(best, abs=1e-6)
        assert (np.abs(C @ t + c) ** power).sum() + linear @ t == pytest.approx(best, abs=1e-6)
        assert np.concatenate([G @ t + g, low - t, t - low - 2]).max() <= 1e-9


def test_it_agrees_with_highs_on_which_programs_are_infeasible():
    programs = [draw(seed, 0.4) for seed in range(60)]
    infeasible = [by_highs(*program) == np.inf for program in programs]
    assert 10 < sum(infeasible) < 50
    for power in (1, 2):
        assert [solved(*program, power)[0] == np.inf for program in programs] == infeasible


@pytest.mark.parametrize("offset", [-0.5, 0.5])
def test_an_early_end_leaves_a_valid_bound_on_the_right_side_of_the_cutoff(offset):
    for seed in range(40):
        best = by_highs(*(program := draw(seed, 0.0)))
        bound, _ = solved(*program, 1, best + offset, finish=False)
        assert bound <= best + 1e-9
        assert (bound >= best + offset) == (offset < 0)
