"""Sending jobs to Dask: a local cluster, or the one at an address."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from pwaopt.benchmark.isolation import dismiss_children, run_isolated, start_spares
from pwaopt.benchmark.jobs import Job, Record, failure
from pwaopt.core.errors import InputError, SolverError

if TYPE_CHECKING:
    from distributed import Client

CONNECT_SECONDS = 10
# A longer instance travels once, as a task of its own, and not with each of its runs.
INLINE_CHARACTERS = 20_000
# Dask always serves HTTP, on every interface unless it is given an address.
_NO_DASHBOARD = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
_LOCAL = {
    "distributed.scheduler.worker-saturation": 1.0,  # no run waits behind a long one
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
}

_log = logging.getLogger("pwaopt")


@contextmanager
def connected(scheduler: str | None, workers: int) -> Iterator[Client]:
    with ExitStack() as stack:
        address = stack.enter_context(_local(workers)) if scheduler is None else scheduler
        from distributed import Client
        from distributed.comm.addressing import get_address_host_port

        try:
            if scheduler is not None:
                get_address_host_port(scheduler)  # a client hangs on an unknown scheme
            client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot reach a Dask scheduler at {scheduler}: {error}") from None
        stack.callback(client.close)
        if not client.nthreads():
            _log.info("The scheduler has no workers yet. Waiting for one.")
        yield client


@contextmanager
def _local(workers: int) -> Iterator[Any]:
    """The workers are threads of this process, since each run executes in a child anyway."""
    with ExitStack() as stack:
        stack.callback(dismiss_children)
        start_spares(workers)
        import dask
        from distributed import LocalCluster

        stack.enter_context(dask.config.set(_LOCAL))
        cluster = LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            processes=False,
            protocol="tcp://",
            host="127.0.0.1",
            memory_limit=0,
            silence_logs=logging.CRITICAL,
            dashboard_address=None,
            scheduler_kwargs=_NO_DASHBOARD,
        )
        stack.enter_context(cluster)
        stack.callback(dismiss_children)  # a worker waits for its task before it closes
        yield cluster


def completed(client: Client, jobs: Sequence[Job]) -> Iterator[tuple[Job, Record]]:
    """Each job with its record, as soon as it has finished."""
    from distributed import KilledWorker, as_completed
    from distributed.client import FutureCancelledError

    texts = {job.source.digest: job.source.text for job in jobs}
    sent = {
        digest: text if len(text) < INLINE_CHARACTERS else client.submit(str, text)
        for digest, text in texts.items()
    }
    columns = zip(*((sent[j.source.digest], j.order, j.timeout) for j in jobs), strict=True)
    futures = client.map(run_isolated, *columns, pure=False)
    waiting = dict(zip(futures, jobs, strict=True))
    stream = as_completed(futures, loop=client.loop)
    del futures  # a record stays on its worker only as long as its future lives
    for future in stream:
        try:
            record = future.result()
        except KilledWorker:
            record = failure("every worker that tried this run died")
        except FutureCancelledError:
            raise SolverError("lost the scheduler; finished runs are saved: run again") from None
        except Exception as error:
            record = failure(f"on the worker: {type(error).__name__}: {error}")
        yield waiting.pop(future), record
