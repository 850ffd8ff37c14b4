"""Keep a time limit and Ctrl-C while a search is inside one long call to compiled code.

Python hears of neither until such a call returns, which on a large table can take many seconds.
So the search runs in a thread, and the caller waits for it only as long as it may.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from copy import copy
from dataclasses import replace
from queue import Empty, SimpleQueue
from threading import Event, Thread

from pwaopt.core.result import Progress, Solution
from pwaopt.numerics.deadline import OutOfTime, deadline
from pwaopt.oracles.run import Run

# Seconds in which a search that was told to stop may hand in its work. Long limits allow a share.
_GRACE, _GRACE_SHARE = 0.6, 0.1
_POLL = 0.02


def watched(run: Run[Solution], search: Callable[[Run[Solution]], None]) -> None:
    """Call `search` on a copy of `run`, and take over what it has found when it ends or is late.

    A late search is abandoned, and ends at its next check of the deadline. `progress` is called,
    and errors are raised, in the caller's thread.
    """
    options, own, is_abandoned = run.options, copy(run), Event()
    news: SimpleQueue[Progress | BaseException | None] = SimpleQueue()
    own.options = replace(options, progress=options.progress and news.put)

    def work() -> None:
        try:
            with deadline(is_abandoned.is_set):
                search(own)
        except BaseException as error:
            news.put(error)
        else:
            news.put(None)

    def wait(until: float, progress: Callable[[Progress], None] | None) -> None:
        while run.seconds < until:
            with suppress(Empty):
                if (item := news.get(timeout=_POLL)) is None:
                    return
                if isinstance(item, BaseException):
                    raise item
                if progress is not None:
                    progress(item)
        raise OutOfTime

    limit = math.inf if options.time_limit is None else options.time_limit
    try:
        Thread(target=copy_context().run, args=(work,), name="pwaopt search", daemon=True).start()
        wait(limit + max(_GRACE, _GRACE_SHARE * limit), options.progress)
    except OutOfTime:
        own.stop = "time_limit"
    except KeyboardInterrupt:
        own.stop = "interrupted"
        with suppress(OutOfTime):
            wait(run.seconds + _GRACE, None)
        raise
    finally:
        vars(run).update(vars(own) | {"options": options})
        own.stop = "interrupted"
        is_abandoned.set()
