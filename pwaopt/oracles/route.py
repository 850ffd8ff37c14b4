"""A route is one way to solve a problem. Each kind of problem lists its routes in a table."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from pwaopt.oracles.run import Run

Task = TypeVar("Task")


@dataclass(frozen=True)
class Route(Generic[Task]):
    """One row of a table of routes.

    `accepts` and `run` take the same argument: the problem with whatever its routes share. `run`
    offers solutions and proves bounds on the `Run`. A route that is not `final` is a shortcut:
    if it leaves a gap, the rows below it are tried.
    """

    name: str
    accepts: Callable[[Task], object]
    run: Callable[[Task], object]
    final: bool = True


def follow(routes: Iterable[Route[Task]], task: Task, run: Run[Any]) -> None:
    """Run the first route that accepts `task`. The last one to start names `Result.route`."""
    for route in routes:
        if route.accepts(task):
            run.route = route.name
            route.run(task)
            if route.final or run.closed:
                return
