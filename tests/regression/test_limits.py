"""Time limits and Ctrl-C during a long step. Events and a false clock stand in for real time."""

from threading import Event, current_thread

import numpy as np
import pytest

from pwaopt import ERMProblem, solve
from pwaopt.core.planted import planted
from pwaopt.numerics.clock import CLOCK
from pwaopt.oracles.regression import routes as methods

DATA = planted(6000, 2, 3, seed=0)


@pytest.fixture(autouse=True)
def watch_small_tables(monkeypatch):
    monkeypatch.setattr(methods, "_MANY_PLAIN_ROWS", 0)


@pytest.fixture
def stall(monkeypatch):
    """The search of the whole table hangs, and the clock then reads `stall.seconds`."""
    released, real = Event(), methods.Context
    released.seconds, released.now = 100.0, 0.0

    def hang(problem, run):
        released.now = released.seconds
        run.report()
        released.wait(60)
        return real(problem, run)

    monkeypatch.setattr(CLOCK, "now", lambda: released.now)
    monkeypatch.setattr(methods, "Context", hang)
    yield released
    released.set()


@pytest.mark.parametrize("method", ["auto", "local"])
@pytest.mark.parametrize("options", [{}, {"continuous": True}, {"margin": 1e-3}, {"min_size": 0.1}])
def test_a_late_search_is_left_behind_and_a_solution_is_kept(stall, method, options):
    problem = ERMProblem(DATA.x, DATA.y, 3, **options)
    result = solve(problem, method, time_limit=1)
    assert (result.status, result.stop) == ("feasible", "time_limit")
    assert result.objective == problem.evaluate(result.solution)


def test_a_table_too_large_for_the_time_is_fitted_on_a_sample(stall, monkeypatch):
    monkeypatch.setattr(
        "pwaopt.oracles.regression.heuristics.sampled._seconds_per_row", lambda _: 2e-5
    )
    result = solve(ERMProblem(DATA.x, DATA.y, 3), time_limit=1)
    assert result.objective < 0.1 * len(DATA.y) * np.var(DATA.y)


def test_ctrl_c_does_not_wait_for_a_long_step(stall, monkeypatch):
    stall.seconds, caller, ticks = 0.0, current_thread(), iter(range(10**6))

    def press(progress):
        assert current_thread() is caller
        monkeypatch.setattr(CLOCK, "now", lambda: next(ticks))
        raise KeyboardInterrupt

    result = solve(ERMProblem(DATA.x, DATA.y, 3), progress=press)
    assert (result.status, result.stop) == ("no_solution", "interrupted")


def test_an_error_in_a_watched_search_reaches_the_caller(monkeypatch):
    monkeypatch.setattr(methods, "rank_note", lambda design: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        solve(ERMProblem(DATA.x, DATA.y, 3))
