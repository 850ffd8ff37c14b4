import numpy as np
import pytest

from pwaopt import ERMProblem, Oracle, pyomo_model, solve, solve_model
from pwaopt.oracles.options import Options
from pwaopt.oracles.regression.routes import ROUTES
from pwaopt.oracles.route import Route, follow
from pwaopt.oracles.run import Run


def test_a_table_runs_shortcuts_until_a_final_route_or_a_proof():
    def ran(shortcut):
        run, names = Run(ERMProblem(np.eye(2), np.ones(2), 1), Options()), []
        rows = [("refuses", False, True), ("shortcut", True, False), ("last", True, True)]

        def row(name, accepts, final):
            return Route(
                name, lambda _: accepts, lambda r: (names.append(name), shortcut(r)), final
            )

        follow([row(*cells) for cells in [*rows, ("unreached", True, True)]], run, run)
        return names, run.result().route

    assert ran(lambda run: None) == (["shortcut", "last"], "last")
    assert ran(lambda run: run.prove(np.inf)) == (["shortcut"], "shortcut")


def noise(columns, n_modes=2, **options):
    rng = np.random.default_rng(0)
    return ERMProblem(rng.normal(size=(9, columns)), rng.normal(size=9), n_modes, **options)


CASES = {
    "local": ("local", noise(2)),
    "milp": ("milp", noise(1, loss="absolute", coef_bound=5)),
    "solver_search": ("auto", noise(1, loss=lambda f, y: abs(f - y), coef_bound=5)),
    "free_knots": ("auto", noise(1, continuous=True)),
    "threshold": ("auto", noise(1, coef_bound=5, separation=0.5)),
    "segments": ("auto", noise(1, flat=[0])),
    "panel": ("auto", ERMProblem(np.c_[:12.0, np.arange(12) % 3], np.r_[0:6, 50:56], absorb=1)),
    "one_column": ("auto", noise(1)),
    "segment_bound": (
        "auto",
        ERMProblem(np.c_[:12.0], np.r_[0:6, 50:56], 2, degree=2),
    ),
    "one_region": ("auto", noise(2, 1)),
    "envelopes": ("auto", noise(2, continuous=True)),
    "tree": ("auto", noise(2, partition="tree")),
    "column_subsets": ("auto", noise(3, max_split_columns=2)),
    "geometric": ("auto", noise(2)),
}


@pytest.mark.parametrize("route", sorted({route.name for route in ROUTES}))
def test_a_result_names_its_route_and_only_a_solver_that_ran(route):
    method, problem = CASES[route]
    result = solve(problem, method)
    calls_solver = route in ("milp", "solver_search")
    assert (result.route, result.solver) == (route, "highs" if calls_solver else None)


def test_a_users_model_and_a_users_oracle_have_routes():
    result = solve_model(pyomo_model(CASES["milp"][1]))
    assert (result.route, result.solver) == ("solver_search", "highs")
    result = Oracle(lambda problem, _: solve(problem).solution)(noise(1))
    assert (result.route, result.solver) == ("external", None)
