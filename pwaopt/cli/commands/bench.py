"""`pwaopt bench`."""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from pwaopt.cli import options, output
from pwaopt.cli.options.experiment import ExperimentOptions
from pwaopt.cli.progress import Live
from pwaopt.core.errors import InputError

SHOWN_FAULTS = 5


def command(
    inputs: Annotated[
        list[Path], Argument(help="A suite (.toml), or instance files and folders of them.")
    ],
    out: Annotated[Path, Option(metavar="DIR", help="The folder of results.")] = Path("results"),
    *,
    runs: ExperimentOptions,
    timeout: Annotated[
        float | None, Option(metavar="SECONDS", help="A longer run fails. By default 600.")
    ] = None,
    workers: Annotated[
        int | None, Option(min=1, metavar="N", help="Local workers; by default one a core.")
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
    only: Annotated[
        list[str] | None, Option(metavar="NAME", help="Run only this experiment now.")
    ] = None,
    fresh: Annotated[bool, Option("--fresh", help="Repeat runs that are saved.")] = False,
    json: options.Json = False,
) -> None:
    """Benchmark learners and oracles; write results.csv and report.html."""
    if not (find_spec("distributed") and find_spec("jinja2")):
        raise InputError("pwaopt bench needs Dask and Jinja: pip install 'pwaopt[bench]'")
    from dask.system import CPU_COUNT

    from pwaopt.benchmark.results import Folder
    from pwaopt.benchmark.suite import expand
    from pwaopt.benchmark.sweep import sweep
    from pwaopt.core.arrays import check_amount, check_choice

    settings = runs.settings()
    if timeout is not None:
        check_amount(timeout, "--timeout", positive=True)
    if scheduler and workers:
        raise InputError("--workers is for a local cluster: with --scheduler, start workers there")
    suite, folder = _suite(inputs, settings, timeout)
    jobs = expand(suite, folder)
    for name in only or ():
        check_choice(name, "experiment", dict.fromkeys(job.experiment for job in jobs))
    with Live() as live:
        outcome = sweep(
            jobs,
            Folder(out),
            workers=workers or CPU_COUNT,
            scheduler=scheduler,
            fresh=fresh,
            only=only or (),
            progress=lambda done, total: live.show(f"{done} of {total} runs"),
        )
    _finish(outcome, suite.name, len(jobs), out, json)


def _suite(inputs: list[Path], settings: dict[str, Any], timeout: float | None) -> tuple[Any, Path]:
    """The suite in a file, or one made of instance files, and the folder that its paths are in."""
    from pwaopt.benchmark.suite import Suite, read_suite
    from pwaopt.files.store import validated

    folder = Path()
    if not any(path.suffix.lower() == ".toml" for path in inputs):
        experiment = {"name": "instances", "instances": list(map(os.fspath, inputs)), **settings}
        suite = validated(Suite, {"experiment": [experiment]})
    elif len(inputs) > 1:
        raise InputError("give one suite file, or instance files, but not both or two suites")
    elif settings:
        raise InputError("a suite sets its own learners, oracles, rounds and seeds: edit the file")
    else:
        suite, folder = read_suite(inputs[0]), inputs[0].parent
    if timeout is not None:
        experiments = [each.model_copy(update={"timeout": None}) for each in suite.experiment]
        suite = validated(Suite, dict(suite) | {"timeout": timeout, "experiment": experiments})
    return suite, folder


def _finish(outcome: Any, title: str, planned: int, out: Path, json: bool) -> None:
    from pwaopt.benchmark.report import summary, write_report

    rows = outcome.rows
    write_report(out / "report.html", title, rows, planned)
    faults = [row for row in rows if row["flags"] or row["status"] == "failed"]
    for row in faults[:SHOWN_FAULTS]:
        who = ", ".join(filter(None, (row["instance"], row["learner"], row["oracle"])))
        output.note(f"Run {row['run']} ({who}): {row['flags'] or row['message']}")
    if json:
        counts = {"runs": planned, "ran": outcome.ran, "reused": outcome.reused}
        counts["failed"] = sum(row["status"] == "failed" for row in rows)
        counts["flagged"] = sum(bool(row["flags"]) for row in rows)
        paths = {"results": str(out / "results.csv"), "report": str(out / "report.html")}
        output.print_json(counts | paths)
    else:
        output.say(
            f"{summary(rows, planned)} Ran {outcome.ran} now, and reused {outcome.reused}.",
            f"Wrote {out / 'results.csv'} and {out / 'report.html'}",
        )
    if outcome.interrupted:
        output.note("Interrupted. The same command runs what is missing.")
        raise typer.Exit(output.INTERRUPTED)
    if faults:
        raise typer.Exit(1)
