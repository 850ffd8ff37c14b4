"""What the local search does after a warm start."""

import numpy as np
import pytest

from pwaopt import ERMProblem, solve
from pwaopt.core.planted import planted
from pwaopt.oracles.regression.heuristics.local import caller_restarts
from pwaopt.oracles.regression.heuristics.split_merge import SplitMerge


@pytest.mark.parametrize(
    ("rows", "options"), [(30, {"n_modes": 1}), (30, {"split_on": []}), (1, {"n_modes": 2})]
)
def test_a_single_region_is_refitted(rows, options):
    x = np.linspace(0, 1, rows)
    warm = solve(ERMProblem(x, x, **options), "local")
    result = solve(ERMProblem(x, 3 - x, **options), "local", warm_start=warm)
    assert result.objective == pytest.approx(0, abs=1e-12)


def test_a_caller_that_restarts_gets_no_cold_search(monkeypatch):
    data, cold, calls = planted(100, 2, 3, 0), SplitMerge.cold, []
    monkeypatch.setattr(SplitMerge, "cold", lambda *given: calls.append(1) or cold(*given))
    problem = ERMProblem(data.x, data.y, 3)
    with caller_restarts():
        solve(problem, "local", warm_start=data.model)
    assert not calls
    solve(problem, "local", warm_start=data.model)
    assert calls
