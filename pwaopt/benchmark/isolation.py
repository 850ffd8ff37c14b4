"""The task that a Dask worker runs: hand the job to a child process, and watch it.

Dask cannot stop a task, and a crash in a task takes its worker along. A child can be killed, and
each of a worker's threads keeps its child from run to run, so libraries load once.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pwaopt.benchmark.jobs import Record, failure

# Loading, and compiling after an install, do not count against a run's timeout.
STARTUP_SECONDS = 600.0
# A child that dies may have been killed from outside, so its run gets a second try.
ATTEMPTS = 2
_SETTINGS = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_SETTINGS["PYTHONHASHSEED"] = "0"

_children: dict[int, "Child"] = {}
_spares: list["Child"] = []


class Child:
    def __init__(self) -> None:
        self.log = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self.timed_out = self.dismissed = False
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "pwaopt.benchmark.child"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            text=True,
            env=os.environ | _SETTINGS | {"PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,  # Ctrl-C must not turn a run into a shorter, saved one
        )

    def ask(self, request: str, timeout: float) -> str:
        """The reply; empty if the child died or was killed for taking too long."""
        assert self.process.stdin is not None
        self.timed_out = False
        self.log.truncate(0)
        try:
            print(request, file=self.process.stdin, flush=True)
        except OSError:
            return ""
        return self._line(STARTUP_SECONDS) and self._line(timeout)

    def kill(self) -> None:
        """End the child and any solver that it started."""
        if self.process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                if hasattr(os, "killpg"):
                    os.killpg(self.process.pid, signal.SIGKILL)
                self.process.kill()
        self.process.wait()

    def close(self) -> str:
        """Release everything, and return what the last run printed."""
        self.kill()
        self.log.seek(max(self.log.seek(0, os.SEEK_END) - 4000, 0))
        printed = self.log.read().decode(errors="replace")
        with suppress(OSError), self.log, self.process:
            pass
        return printed

    def _line(self, timeout: float) -> str:
        assert self.process.stdout is not None
        alarm = threading.Timer(timeout, self._expire)
        alarm.daemon = True
        alarm.start()
        line = self.process.stdout.readline()
        alarm.cancel()
        return line if line.endswith("\n") else ""

    def _expire(self) -> None:
        self.timed_out = True
        self.kill()


def run_isolated(text: str, order: Mapping[str, Any], timeout: float) -> Record:
    request, thread = json.dumps([text, order, timeout]), threading.get_ident()
    for _ in range(ATTEMPTS):
        if thread not in _children:
            try:
                _children[thread] = _spares.pop()
            except IndexError:
                _children[thread] = Child()
        child = _children[thread]
        if reply := child.ask(request, timeout):
            return dict(json.loads(reply))
        _children.pop(thread, None)
        printed = child.close()
        if child.timed_out:
            return failure(f"timed out after {timeout:g} s", printed)
        if child.dismissed:
            break
    return failure(f"the process crashed with status {child.process.returncode}", printed)


def start_spares(count: int) -> None:
    """Let children load their libraries while a local cluster is still starting."""
    _spares.extend(Child() for _ in range(count))


def dismiss_children() -> None:
    """End this process's children, busy or not."""
    while _children or _spares:
        child = _spares.pop() if _spares else _children.popitem()[1]
        child.dismissed = True
        child.kill()
