"""Run tasks on the threads or the executor that `solve`'s options ask for."""

import logging
import os
import platform
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextvars import copy_context
from functools import partial
from itertools import islice
from typing import Any, Self, TypeVar

from pwaopt.numerics.deadline import check_deadline, deadline
from pwaopt.oracles.options import Options

Value = TypeVar("Value")

_POLL = 0.05
_log = logging.getLogger("pwaopt")


class Workers:
    """A task is a picklable function without arguments, which is safe to run twice.

    If the user's executor fails, its tasks and all later ones run on threads here, so that nothing
    is lost. An error in a task itself then happens again, and is raised.
    """

    def __init__(self, options: Options) -> None:
        self._threads = ThreadPoolExecutor(options.threads, "pwaopt worker")
        self._executor: Executor | None = options.executor
        self._least, self._is_closed = options.threads, threading.Event()
        self._seen: set[Hashable] = set()
        self._running: dict[Future[Any], tuple[Hashable, Callable[[], Any], bool]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._is_closed.set()
        self.cancel()
        self._threads.shutdown(wait=False)

    def __len__(self) -> int:
        """The tasks that have not come back yet."""
        return len(self._running)

    @property
    def is_remote(self) -> bool:
        return self._executor is not None

    @property
    def count(self) -> int:
        """An executor does not say how many workers it has, so count those that have answered."""
        return max(self._least, len(self._seen) * self.is_remote)

    @property
    def room(self) -> int:
        """How many more tasks to submit now, so that each worker has its next one waiting."""
        return 2 * self.count - len(self)

    def submit(self, key: Hashable, task: Callable[[], Any]) -> None:
        if self._executor is not None:
            try:
                self._running[self._executor.submit(partial(_signed, task))] = key, task, True
                return
            except Exception as error:
                self._give_up(error)
        future = self._threads.submit(copy_context().run, self._until_closed, task)
        self._running[future] = key, task, False

    def finished(self) -> Iterator[tuple[Any, Any]]:
        """Wait a moment, and yield the key and the value of each task that has come back."""
        check_deadline()
        for future in wait(self._running, _POLL, FIRST_COMPLETED).done:
            key, task, was_remote = self._running.pop(future)
            try:
                worker, value = future.result()
            except Exception as error:
                if not was_remote:
                    raise
                self._give_up(error)
                self.submit(key, task)
            else:
                self._seen.add(worker)
                yield key, value

    def cancel(self) -> None:
        """Forget the tasks that are out."""
        for future in self._running:
            future.cancel()
        self._running.clear()

    def _until_closed(self, task: Callable[[], Value]) -> tuple[Hashable, Value]:
        with deadline(self._is_closed.is_set):
            return _signed(task)

    def _give_up(self, error: Exception) -> None:
        if self._executor is not None:
            _log.warning("The executor failed (%r), so the work goes on in this process.", error)
        self._executor = None


def results_of(tasks: Iterable[Callable[[], Value]], options: Options) -> Iterator[Value]:
    """The tasks' values, in order. Tasks are drawn only as workers come free."""
    if not options.is_parallel:
        yield from (task() for task in tasks)
        return
    ready: dict[int, Value] = {}
    numbered, due = enumerate(tasks), 0
    with Workers(options) as workers:
        while True:
            for number, task in islice(numbered, max(workers.room, 0)):
                workers.submit(number, task)
            if not len(workers):
                return
            ready.update(workers.finished())
            while due in ready:
                yield ready.pop(due)
                due += 1


def _signed(task: Callable[[], Value]) -> tuple[Hashable, Value]:
    return (platform.node(), os.getpid(), threading.get_ident()), task()
