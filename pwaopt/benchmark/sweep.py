"""Running what is missing from a list of jobs."""

import time
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from pwaopt.benchmark.jobs import Job, Record
from pwaopt.benchmark.results import Folder, Row, rows_of

# results.csv is kept fresh during a sweep, with at most this share of the time.
TABLE_SHARE = 0.02


class Outcome(NamedTuple):
    rows: list[Row]
    ran: int
    reused: int
    interrupted: bool


def sweep(
    jobs: Sequence[Job],
    folder: Folder,
    *,
    workers: int = 1,
    scheduler: str | None = None,
    fresh: bool = False,
    only: Collection[str] = (),
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Outcome:
    """Run the jobs that have no saved result or a failed one, and write the tables.

    `fresh` repeats saved runs too; `only` names the experiments that may run now.
    """
    records: dict[str, Record] = {}
    for job in jobs:
        if (saved := folder.saved(job)) is not None:
            records[job.key] = saved
    chosen = {job.key: job for job in jobs if not only or job.experiment in only}
    done = {key for key, record in records.items() if record["row"].get("status") != "failed"}
    missing = [job for key, job in chosen.items() if fresh or key not in done]
    ran, due, interrupted = 0, 0.0, False
    try:
        if missing:
            from pwaopt.benchmark.cluster import completed, connected

            with connected(scheduler, min(workers, len(missing))) as client:
                for job, record in completed(client, missing):
                    folder.save(job, record)
                    records[job.key], ran = record, ran + 1
                    progress(ran, len(missing))
                    if (now := time.monotonic()) >= due:
                        folder.write_results(rows_of(jobs, records))
                        due = now + (time.monotonic() - now) / TABLE_SHARE
    except KeyboardInterrupt:
        interrupted = True
    rows = rows_of(jobs, records)
    folder.write_results(rows)
    folder.write_details(rows)
    return Outcome(rows, ran, len(chosen) - len(missing), interrupted)
