"""`pwaopt bench`."""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from pwaopt.cli import options, output
from pwaopt.cli.progress import Live
from pwaopt.core.errors import InputError

SHOWN_FAULTS = 5


def _listed(summary: str, metavar: str = "NAMES") -> Any:
    return Option(metavar=metavar, help=f"{summary} Repeat it, or use commas.")


def command(
    inputs: Annotated[
        list[Path], Argument(help="A suite (.toml), or instance files and folders of them.")
    ],
    out: Annotated[Path, Option(metavar="DIR", help="The folder of results.")] = Path("results"),
    learner: Annotated[list[str] | None, _listed("pwa, ftpl or a plug-in.")] = None,
    method: Annotated[list[str] | None, _listed("auto, milp, local or a plug-in.")] = None,
    solver: Annotated[list[str] | None, _listed("highs, ortools or another.")] = None,
    time_limit: options.TimeLimit = None,
    gap: Annotated[float | None, Option(help="The relative gap that counts as optimal.")] = None,
    rounds: Annotated[list[str] | None, _listed("Horizons of online runs.", "T")] = None,
    seeds: Annotated[int | None, Option(metavar="N", help="Run seeds 0 to N − 1.")] = None,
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
    from pwaopt.benchmark.suite import Suite, expand, read_suite
    from pwaopt.benchmark.sweep import sweep
    from pwaopt.core.arrays import check_choice
    from pwaopt.files.store import validated

    _check_amounts(time_limit, gap, seeds, timeout)
    if scheduler and workers:
        raise InputError("--workers is for a local cluster: with --scheduler, start workers there")
    settings = _experiment(learner, method, solver, time_limit, gap, rounds, seeds)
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


def _check_amounts(
    time_limit: float | None, gap: float | None, seeds: int | None, timeout: float | None
) -> None:
    from pwaopt.core.arrays import check_amount, check_count

    check_amount(time_limit or 0, "--time-limit")
    check_amount(gap or 0, "--gap")
    if seeds is not None:
        check_count(seeds, "--seeds")
    if timeout is not None:
        check_amount(timeout, "--timeout", positive=True)


def _experiment(
    learners: list[str] | None,
    methods: list[str] | None,
    solvers: list[str] | None,
    time_limit: float | None,
    gap: float | None,
    rounds: list[str] | None,
    seeds: int | None,
) -> dict[str, Any]:
    """The options that were given, as the fields of a suite's experiment."""

    def each(given: list[str] | None) -> list[Any]:
        return list(dict.fromkeys(options.names(",".join(given or [])) or []))

    if not all(count.isdecimal() and int(count) for count in each(rounds)):
        raise InputError(f"--rounds takes whole numbers above 0, not {','.join(each(rounds))!r}")
    oracles = [
        {"method": method, "solver": solver, "time_limit": time_limit, "gap": gap}
        for method in each(methods) or [None]
        for solver in each(solvers) or [None]
    ]
    fields = {
        "learners": each(learners),
        "oracles": [oracle for oracle in oracles if set(oracle.values()) != {None}],
        "horizons": list(map(int, each(rounds))),
        "seeds": seeds,
    }
    return {name: value for name, value in fields.items() if value not in (None, [])}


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
