"""Every method against brute force, and against the others."""

import numpy as np
import pytest

from pwaopt import ERMProblem, solve
from pwaopt.core.perturbations import Linear
from pwaopt.core.planted import planted
from pwaopt.core.regression.design import Design
from pwaopt.models.regression.model import regression_model
from pwaopt.numerics.givens import factors_of
from pwaopt.oracles.options import Options
from pwaopt.oracles.regression import frames, milp
from pwaopt.oracles.regression.context import Context
from pwaopt.oracles.regression.continuous.joins import envelope_joins
from pwaopt.oracles.regression.heuristics.split_merge import SplitMerge
from pwaopt.oracles.regression.subproblems.pieces import Pieces
from pwaopt.oracles.regression.subproblems.settled_deviations import settled_deviations
from pwaopt.oracles.run import Run
from pwaopt.solvers.registry import open_session
from pwaopt.solvers.session import Limits
from tests.regression import brute, fuzz

KINDS = sorted(set(fuzz.KINDS))


@pytest.mark.parametrize("kind", KINDS)
def test_auto_proves_the_enumerated_optimum(kind):
    for seed in range(60 if kind == "plain" else 8):
        assert fuzz.check(seed, kind) == ("optimal", True), seed


@pytest.mark.parametrize("seed", [1617, 2912, 3260, 3272])
def test_absolute_loss_is_proven_on_tiny_bent_fits(seed):
    assert fuzz.check(seed) == ("optimal", True)


@pytest.mark.parametrize("kind", KINDS)
def test_local_is_never_lower_and_claims_nothing(kind):
    for seed in range(100, 104):
        assert fuzz.check(seed, kind, "local")[0] == "feasible", seed


@pytest.mark.parametrize("kind", KINDS)
def test_the_search_needs_no_good_start(kind, monkeypatch):
    """With the heuristics off, any optimum has to come out of the tree."""
    monkeypatch.setattr(
        SplitMerge,
        "cold",
        lambda self, patience: self.rows.fit(np.zeros((1, self.rows.gates.shape[1]))),
    )
    monkeypatch.setattr(
        "pwaopt.oracles.regression.heuristics.local.LocalSearch.improve", lambda *_, **__: None
    )
    monkeypatch.setattr("pwaopt.oracles.regression.continuous.knots._BEAM", 1)
    for seed in range(200, 230 if kind == "plain" else 205):
        assert fuzz.check(seed, kind) == ("optimal", True), seed


@pytest.mark.parametrize("solver", ["highs", "ortools"])
@pytest.mark.parametrize("kind", KINDS)
def test_the_pyomo_model_has_the_enumerated_optimum(kind, solver):
    """Cold and bare, so that the answer is the model's own. The box is wide and the data a grid."""
    for seed in range(300, 303):
        X, y, modes, options = fuzz.draw(seed, kind)
        X = (2 * X).round() / 2
        if not options.get("continuous"):
            options.setdefault("coef_bound", 5.0)
        problem = ERMProblem(X, y, modes, **options)
        run = Run(problem, Options())
        frame, _ = frames.choose_frame(Context(problem, run).design, box=100.0, margin=1e-5)
        answer = open_session(solver, regression_model(frame)).solve(Limits(gap=1e-5, abs_gap=1e-6))
        best = brute.optimum(X, y, modes, **options)
        assert frame.unit * answer.objective == pytest.approx(best, rel=1e-3, abs=1e-3), seed


@pytest.mark.parametrize("solver", ["highs", "ortools"])
@pytest.mark.parametrize("kind", KINDS)
def test_milp_agrees_with_brute_force(kind, solver):
    for seed in range(400, 402):
        assert fuzz.check(seed, kind, "milp", solver)[1], seed


@pytest.mark.parametrize("kind", KINDS)
def test_autos_solution_is_feasible_in_the_pyomo_model(kind):
    X, y, modes, options = fuzz.draw(500, kind)
    problem = ERMProblem(X, y, modes, **options)
    result = solve(problem, gap=1e-6)
    design = Context(problem, Run(problem, Options())).design
    frame, _ = frames.choose_frame(design, box=100.0, margin=1e-6)
    model = regression_model(frame)
    milp.fix_modes(model, result.solution.modes(design.X))
    pieces = design.scaled_pieces(result.solution.pieces, result.solution.origin)
    for key in np.ndindex(pieces.shape):
        model.theta[key].setlb(pieces[key] - 1e-7)
        model.theta[key].setub(pieces[key] + 1e-7)
    answer = open_session("ortools", model).solve(Limits(gap=1e-6))
    assert frame.unit * answer.objective == pytest.approx(result.objective, rel=1e-3, abs=1e-3)


@pytest.mark.parametrize("loss", ["squared", "absolute"])
@pytest.mark.parametrize("solver", ["highs", "ortools"])
def test_auto_and_milp_agree_beyond_brute_force(loss, solver):
    data = planted(24, 2, 2, seed=1, noise=0.3)
    problem = ERMProblem(data.x.round(1), data.y, 2, loss=loss, coef_bound=5, margin=1e-3)
    exact, mixed = solve(problem), solve(problem, "milp", solver)
    assert exact.status == mixed.status == "optimal"
    assert exact.objective == pytest.approx(mixed.objective, rel=2e-4)


@pytest.mark.parametrize("seed", range(6))
def test_one_column_programming_agrees_with_a_plain_recursion(seed):
    rng = np.random.default_rng(seed)
    x, modes, least = np.sort(rng.integers(0, 150, 160)), 2 + seed % 4, 1 + 4 * (seed % 3)
    y = np.sin(x / 20) * (seed % 2) + rng.normal(size=len(x))
    cuts = [*np.flatnonzero(np.diff(x, prepend=-1)), len(x)]
    A = brute.ones(x)
    losses = {
        (a, b): np.square(y[a:b] - A[a:b] @ np.linalg.lstsq(A[a:b], y[a:b])[0]).sum()
        for a in cuts
        for b in cuts
        if b - a >= least
    }
    best = {0: 0.0}
    for _ in range(modes):
        longer = dict(best)
        for (a, b), loss in losses.items():
            longer[b] = min(longer.get(b, np.inf), best.get(a, np.inf) + loss)
        best = longer
    result = solve(ERMProblem(x, y, modes, min_size=least))
    assert result.status == "optimal"
    assert result.objective == pytest.approx(best[len(x)], rel=1e-9)


@pytest.mark.parametrize("seed", range(8))
def test_the_knot_bound_holds_for_every_spline_in_its_box(seed):
    """No fixed knots, on or between the rows, may beat the proven bound."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 1, 200).round(2 + seed % 2)
    y = np.sin(7 * x) * (seed % 4) + 0.3 * rng.normal(size=len(x))
    result = solve(ERMProblem(x, y, 3, continuous=True), gap=1e-7)
    assert result.status == "optimal"
    grid = np.linspace(x.min(), x.max(), 70)[1:-1]
    for first, second in zip(*np.triu_indices(len(grid), 1), strict=True):
        A = brute.ones(np.column_stack([x, abs(x - grid[first]), abs(x - grid[second])]))
        assert np.square(y - A @ np.linalg.lstsq(A, y)[0]).sum() >= result.bound - 1e-9


@pytest.mark.parametrize("seed", range(4))
def test_two_modes_on_a_crowded_grid_match_every_line(seed):
    """Many collinear and repeated rows. Tilting each line through two points gives all cuts."""
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 5, (150, 2))
    y = np.where(X @ [1, 1] > 4, X[:, 0], 0) + rng.normal(size=len(X))
    A, angles = brute.ones(X), np.linspace(0.001, np.pi, 400)
    heights = X @ [np.cos(angles), np.sin(angles)]
    cuts = {tuple(column > level + 1e-9) for column in heights.T for level in np.unique(column)}
    ones = np.ones(len(X))
    best = min(
        sum(brute.piece_loss(A[side], y[side], ones[side], "squared") for side in (cut, ~cut))
        for cut in map(np.array, cuts)
    )
    result = solve(ERMProblem(0.1 * X + 0.3, y, 2), gap=0)
    assert result.status == "optimal"
    assert result.objective == pytest.approx(best, rel=1e-9)


@pytest.mark.parametrize("seed", range(12))
def test_the_optimum_on_a_grid_survives_a_change_of_coordinates(seed, monkeypatch):
    """Beyond brute force: degenerate cones in three and four inputs, with no help from a start."""
    rng = np.random.default_rng(seed)
    inputs, modes = [(3, 2), (4, 2), (2, 3)][seed % 3]
    X, y = rng.integers(0, 3, (40, inputs)), rng.normal(size=40)
    first = solve(ERMProblem(X, y, modes, regress_on=[]), gap=1e-7)
    monkeypatch.setattr(SplitMerge, "_grow", lambda _, rows, fit: fit)
    monkeypatch.setattr(SplitMerge, "_is_done", lambda *_: True)
    order, mixed = rng.permutation(40), X @ rng.normal(size=(inputs, inputs)) + 0.3
    second = solve(ERMProblem(mixed[order], y[order], modes, regress_on=[]), gap=1e-7)
    assert first.status == second.status == "optimal"
    assert second.objective == pytest.approx(first.objective, rel=1e-6)


@pytest.mark.parametrize("seed", range(12))
def test_the_quick_bound_is_just_below_the_exact_fit(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.integers(-3, 4, (30, 2)) * [1, 1e-3] + [50 * (seed % 2), 0], rng.normal(size=(30, 2))
    tilt = Linear(rng.normal(size=(3, 2, 3)), np.zeros((3, 3)))
    options = [
        {"slope_bounds": {0: (0.1, None)}, "shared": [1]},
        {"coef_bound": 0.3, "perturbation": tilt},
        {"ridge": 2.0, "coef_bound": 5},
    ][seed % 3]
    design = Design(ERMProblem(X, y, 3, **options))
    pieces, labels = Pieces(design), rng.choice([-1, 0, 1, 2], 30, p=[0.2, 0.5, 0.25, 0.05])
    joins = envelope_joins(np.arange(3), np.arange(3), 3, True) if seed % 3 == 2 else None
    factors = factors_of(design.table, design.weights, labels, 3, design.width)
    exact = pieces.fit(labels, factors, joins)[0]
    assert exact - 0.01 <= pieces.quick_bound(factors, labels[:0], joins, np.inf)[0] <= exact + 1e-6


@pytest.mark.parametrize("seed", range(8))
def test_prices_on_slopes_change_no_optimum(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    x = rng.integers(0, 25, 30) / 4
    limits = {0: [(0, None), (None, 0.2), (-0.5, 0.3)][seed % 3]}
    problem = ERMProblem(
        x, np.sin(x) + rng.normal(0, 0.3, 30), 3, continuous=True, slope_bounds=limits
    )
    priced = solve(problem, gap=1e-6)
    monkeypatch.setattr(
        "pwaopt.oracles.regression.continuous.knots.isotonic_points", lambda *_: None
    )
    plain = solve(problem, gap=1e-6)
    assert priced.status == plain.status == "optimal"
    assert priced.objective == pytest.approx(plain.objective, rel=2e-6)


@pytest.mark.parametrize("seed", range(8))
def test_bands_of_rows_give_the_least_absolute_loss(seed):
    rng = np.random.default_rng(seed)
    x = rng.standard_t(2, (1500, 2)) if seed % 2 else rng.integers(-2, 3, (1500, 2)).astype(float)
    y = x[:, 0] + (rng.standard_t(2, 1500) if seed % 4 < 2 else rng.integers(-1, 2, 1500))
    table, weights = np.column_stack([brute.ones(x), y]), rng.integers(0, 3, 1500).astype(float)
    states, pieces = rng.choice([1, 1, 1, 3], 1500), rng.normal(size=(1, 1, 3)) * (seed > 3)
    own = states == 1
    best = brute.piece_loss(table[own, :3], y[own], weights[own], "absolute")
    for _ in ("cold", "warm"):
        bound = settled_deviations(table, weights, np.arange(1500), states, states[:0], pieces)
        assert best * (1 - 1e-6) <= bound <= best * (1 + 1e-9)
