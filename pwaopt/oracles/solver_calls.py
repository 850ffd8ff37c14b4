"""How building a model and solving it end a run."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pwaopt.numerics.deadline import OutOfTime, deadline
from pwaopt.oracles.run import Run
from pwaopt.solvers.session import Answer


@contextmanager
def within_time_limit(run: Run[Any]) -> Iterator[None]:
    """Leave the block if the run's time ends while a model is being built or compiled."""
    try:
        with deadline(lambda: run.seconds_left == 0):
            yield
    except OutOfTime:
        run.stop = "time_limit"


def record_stop(run: Run[Any], answer: Answer) -> None:
    """Make the solver's reason for stopping the run's."""
    if answer.termination == "time_limit":
        run.stop = "time_limit"
    elif answer.termination == "node_limit":
        run.stop = "work_limit"
    elif answer.termination == "error":
        run.stop = "solver_error"
    elif answer.termination == "unbounded":
        run.message = "the solver found the model unbounded or infeasible"
    if answer.message:
        run.message = answer.message
