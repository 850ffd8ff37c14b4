"""`pwaopt solve`."""

from importlib import import_module
from pathlib import Path
from typing import Annotated

from typer import Argument

from pwaopt.cli import options, output
from pwaopt.cli.options.planning import PlanOptions
from pwaopt.cli.options.solving import SolvingOptions, WorkerOptions
from pwaopt.cli.plots import check_plot, drawing
from pwaopt.cli.progress import Live
from pwaopt.core.errors import InputError
from pwaopt.files.atomic import check_writable


def command(
    instance: Annotated[Path, Argument(help="A regression or planning instance file.")],
    *,
    solving: SolvingOptions,
    workers: WorkerOptions,
    planning: PlanOptions,
    out: options.Out = None,
    plot: options.Plot = None,
    json: options.Json = False,
) -> None:
    """Solve one instance."""
    from pwaopt.cli.instances import open_problem
    from pwaopt.oracles.solve import solve

    check_writable(out, inputs=(instance,))
    check_plot(plot)
    kind, problem = open_problem(instance)
    problem = planning.applied(problem)
    view = import_module(f"pwaopt.cli.views.{kind}")
    with workers.keywords() as where, Live() as live:
        result = solve(problem, **vars(solving), **where, progress=live)
    solved = result.solution is not None
    if solved and out:
        view.save(problem, result, out)
    if json:
        output.print_json(result.figures() | (view.content(problem, result) if solved else {}))
    else:
        output.say(*output.status_lines(result), *(view.lines(problem, result) if solved else ()))
    if solved and plot:
        with drawing(plot) as figure:
            view.draw(problem, result, figure)
    output.finish(result)
    if not solved and (out or plot):
        raise InputError(f"{out or plot} was not written, because there is no solution")
