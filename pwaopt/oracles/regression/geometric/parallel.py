"""The geometric search on several workers.

The tree is split into subtrees. A task searches one of them for a moment, from the best solution
that is known then, and returns what is left of it. A subtree is replaced only when its task has
come back, so the least of their bounds is always valid, whatever happens to a worker.
"""

import math
import threading
import uuid
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np

from pwaopt.core.errors import SolverError
from pwaopt.core.function import PWAFunction
from pwaopt.core.regression.problem import ERMProblem
from pwaopt.oracles.options import Options
from pwaopt.oracles.regression.context import Context
from pwaopt.oracles.regression.geometric.search import GeometricSearch
from pwaopt.oracles.regression.geometric.state import TREE_NODES
from pwaopt.oracles.regression.geometric.subtrees import Subtree
from pwaopt.oracles.run import Run
from pwaopt.oracles.workers import Workers

# The work of the search before it is shared out, and of a task on a thread and on an executor.
_ALONE, _THREAD_TASK, _REMOTE_TASK = 0.02, 0.04, 0.25
# A subtree with more nodes is split, so that each task has little to copy.
_LARGE = 20_000

_kept = threading.local()


class Job(NamedTuple):
    """What a worker needs to build the same search. It keeps that until `name` changes."""

    name: str
    problem: ERMProblem
    options: Options
    convex: bool | None
    checksum: int


class Outcome(NamedTuple):
    """A task's news. `solution` is None unless it beats the one that the task began with."""

    solution: PWAFunction | None
    work: float
    nodes: int
    leaves: float
    subtree: Subtree | None
    is_done: bool


@dataclass(frozen=True)
class Task:
    """Search `subtree` below `threshold`; without one, look for a better fit with this `seed`."""

    job: Job
    best: PWAFunction | None
    objective: float
    work: float
    subtree: Subtree | None = None
    threshold: float = math.inf
    seed: int = 0

    def __call__(self) -> Outcome:
        if getattr(_kept, "name", None) != self.job.name:
            _kept.search, _kept.name = _WorkerSearch(self.job), self.job.name
        search: _WorkerSearch = _kept.search
        _kept.name = None  # a task that fails leaves the search in mid-pass
        outcome = search.do(self)
        _kept.name = self.job.name
        return outcome


class _WorkerSearch(GeometricSearch):
    def __init__(self, job: Job) -> None:
        super().__init__(Context(job.problem, Run(job.problem, job.options)), id, job.convex)
        if _checksum(self) != job.checksum:
            raise SolverError("a worker numbers the rows differently: install the same versions")

    def do(self, task: Task) -> Outcome:
        run, state = self.run, self.state
        if task.best is not None and task.objective < run.objective:
            run.offer(task.best)
        run.work, run.nodes, subtree, is_done = 0.0, 0, task.subtree, True
        if subtree is None:
            self.context.rng = np.random.default_rng([run.options.seed, task.seed])
            self._improve(task.work)
        else:
            state.subtree = subtree
            if not (is_done := self._pass(task.threshold, task.work)):
                self._pass(-math.inf)
            subtree = state.subtree.trimmed(self._scaled(run.cutoff))
        solution = run.solution if run.objective < task.objective else None
        return Outcome(solution, run.work, run.nodes, self.leaves, subtree, is_done)


class ParallelSearch(GeometricSearch):
    """Work is counted for each worker, so the default budget still lasts about ten seconds."""

    def prove(self) -> None:
        self.subtrees: dict[int, Subtree] = {}
        # Threads would only take turns at nodes that Python bounds.
        if self.state.rules.pause and self.run.options.executor is None:
            return super().prove()
        if self._pass(math.inf, _ALONE) or self.run.exhausted():
            return None
        self._pass(-math.inf)
        # The budget is kept here, and a worker only does as much as each task says.
        options = replace(self.run.options.alone, time_limit=1e9, progress=None)
        self.job = Job(uuid.uuid4().hex, self.problem, options, self.convex, _checksum(self))
        self.names, self.shared_work = count(), 0.0
        self._keep(self.state.subtree.trimmed(self._scaled(self.run.cutoff)))
        with Workers(self.run.options) as self.workers:
            return super().prove()

    @property
    def work(self) -> float:
        return self.shared_work if self.subtrees else super().work

    @property
    def least_bound(self) -> float:
        if not self.subtrees:
            return super().least_bound
        return min(subtree.bound for subtree in self.subtrees.values())

    def _pass(self, threshold: float, work: float = math.inf) -> bool:
        if not self.subtrees:
            return super()._pass(threshold, work)
        workers, end, waiting = self.workers, self.work + work, list(self.subtrees)
        while (waiting and self.work < end) or len(workers):
            if self.run.exhausted():
                workers.cancel()
                return False
            if waiting and self.work < end and workers.room > 0:
                self._hand_out(waiting, threshold)
                continue
            for name, outcome in workers.finished():
                self.subtrees[name] = self._within_memory(outcome.subtree, threshold)
                waiting += [] if outcome.is_done else [name]
                self._take(outcome)
        return not waiting

    def _hand_out(self, waiting: list[int], threshold: float) -> None:
        """Submit the last subtree that waits, or split it if workers would otherwise idle."""
        name, cutoff = waiting.pop(), self._scaled(self.run.cutoff)
        subtree, limit = self.subtrees[name], min(threshold, cutoff)
        if subtree.bound >= limit:
            return
        if len(waiting) + 1 < self.workers.room or len(subtree.bounds) > _LARGE:
            first, *others = subtree.split(limit, cutoff)
            if others:
                waiting += [*map(self._keep, reversed(others)), name]
                self.subtrees[name] = first
                return
        work = _REMOTE_TASK if self.workers.is_remote else _THREAD_TASK
        self.workers.submit(name, self._task(work, subtree, threshold))

    def _improve(self, work: float) -> None:
        if not self.subtrees:
            return super()._improve(work)
        workers = self.workers
        for _ in range(workers.count):
            seed = next(self.names)
            workers.submit(seed, self._task(work / workers.count, seed=seed))
        while len(workers) and not self.run.exhausted():
            for _, outcome in workers.finished():
                self._take(outcome)
        return workers.cancel()

    @property
    def _task(self) -> Callable[..., Task]:
        return partial(Task, self.job, self.run.solution, self.run.objective)

    def _take(self, outcome: Outcome) -> None:
        if outcome.solution is not None:
            self.run.offer(outcome.solution)
        self.leaves = min(self.leaves, outcome.leaves)
        self.shared_work += outcome.work / self.workers.count
        self.run.spend(outcome.work / self.workers.count)
        self.run.nodes += outcome.nodes
        self._report()

    def _keep(self, subtree: Subtree) -> int:
        self.subtrees[name := next(self.names)] = subtree
        return name

    def _within_memory(self, subtree: Subtree, threshold: float) -> Subtree:
        """Once the subtrees hold as many nodes as one search may, only their tops are kept."""
        if sum(len(other.bounds) for other in self.subtrees.values()) < TREE_NODES:
            return subtree
        return subtree.trimmed(threshold, top=_LARGE // 10)


def search_for(options: Options) -> type[GeometricSearch]:
    return ParallelSearch if options.is_parallel else GeometricSearch


def _checksum(search: GeometricSearch) -> int:
    return zlib.crc32(search.state.groups.of_row.tobytes())
