"""The process in which runs execute. It speaks JSON lines with `pwaopt.benchmark.isolation`."""

import faulthandler
import gc
import json
import os
import queue
import signal
import sys
import threading
import traceback
from contextlib import suppress
from itertools import chain
from typing import Any, TextIO

from numba.core.event import install_timer

from pwaopt.benchmark.execute import execute
from pwaopt.benchmark.jobs import Record, failure
from pwaopt.benchmark.machine import machine
from pwaopt.benchmark.sources import build
from pwaopt.benchmark.warmup import warm_up
from pwaopt.oracles.plugins import BUILT_IN

# The parent ends a run that hangs. Should the parent be gone, this much later the run ends itself.
GRACE = 10.0
LOADING_SHARE = 0.1
IMPORT_SECONDS = 0.002  # for a typical module


def main() -> None:
    # What a run prints or reads must not touch the channel.
    requests, replies = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    faulthandler.enable()
    waiting: queue.SimpleQueue[str] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests, waiting), daemon=True).start()
    loaded = 0
    while True:
        text, order, timeout = json.loads(waiting.get())
        # Whatever fails here and matters fails again below, where it is recorded.
        with suppress(Exception):
            oracle, learner = order["oracle"], order["learner"] and order["learner"]["name"]
            warm_up(build(text), oracle["name"], oracle["options"].get("solver", "highs"), learner)
        if len(sys.modules) > loaded:
            # A full collection over the libraries' objects would add 0.1 s to some later run.
            loaded = len(sys.modules)
            gc.freeze()
        print("started", file=replies, flush=True)
        faulthandler.dump_traceback_later(timeout + GRACE, exit=True, file=sys.stderr)
        print(_answer(text, order), file=replies, flush=True)
        faulthandler.cancel_dump_traceback_later()


def _answer(text: str, order: Any) -> str:
    try:
        return json.dumps(_settled(text, order) | {"machine": machine()}, default=_plain)
    except Exception as error:
        failed = failure(f"{type(error).__name__}: {error}", traceback.format_exc())
        return json.dumps(failed | {"machine": machine()})


def _settled(text: str, order: Any) -> Record:
    """A run of built-in code is repeated if it spent a real share of its time on loading."""
    built, modules, locked = build(text), len(sys.modules), [0.0]
    with install_timer("numba:compiler_lock", locked.append):
        record = execute(built, order)
    loading = locked[-1] + IMPORT_SECONDS * (len(sys.modules) - modules)
    names = {order[role]["name"] for role in ("learner", "oracle") if order[role]}
    is_ours = names <= {None, *chain(*BUILT_IN.values())}
    if is_ours and LOADING_SHARE * record["row"]["seconds"] < loading:
        return execute(built, order)
    return record


def _plain(value: Any) -> Any:
    return value.tolist()


def _listen(requests: TextIO, waiting: queue.SimpleQueue[str]) -> None:
    """The end of the requests means that the worker has gone: leave nothing behind."""
    for line in requests:
        waiting.put(line)
    if hasattr(os, "killpg") and os.getpgrp() == os.getpid():
        os.killpg(os.getpid(), signal.SIGKILL)
    os._exit(0)


if __name__ == "__main__":
    main()
