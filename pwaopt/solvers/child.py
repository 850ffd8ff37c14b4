"""Large programs are solved in a child process, which can be killed.

While it presolves such a program, a solver may look at neither its clock nor Ctrl-C for many
seconds. The child sends each bound and point as it finds them, so killing it loses little.
"""

import _thread
import math
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from typing import Any

from pwaopt.core.errors import SolverError
from pwaopt.numerics.arrays import Floats
from pwaopt.solvers.interrupt import run_interruptibly
from pwaopt.solvers.program import Engine, MatrixProgram
from pwaopt.solvers.session import Answer, Limits

# Below this many entries solvers stop in time, and the second that a child takes to start shows.
LARGE = 50_000
# What a solver gets to stop by itself: these seconds, or this share of its time limit.
_GRACE_SECONDS, _GRACE_SHARE = 0.4, 0.1


def stoppable(
    engine: Engine, program: MatrixProgram, limits: Limits, start: Floats | None
) -> tuple[Answer, Floats | None]:
    """Run `engine`, in a child process if the program is large."""
    if program.matrix.nnz < LARGE:
        return engine(program, limits, start)
    if limits.seconds == 0:
        return Answer("time_limit"), None
    request = (engine, program, limits._replace(watch=None), start, time.time())
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        child = _Child(limits, folder)
        try:
            _, interrupted = run_interruptibly(lambda: child.ask(request), child.stop, child.poll)
        finally:
            child.close()
    if isinstance(child.outcome, Exception):
        raise child.outcome
    if child.outcome is not None:
        answer, x = child.outcome
    elif child.was_killed or interrupted:
        answer, x = Answer("time_limit", bound=child.figures[1]), child.point
    else:
        message = "the solver's process ended early: it may have run out of memory"
        answer, x = Answer("error", message=message), child.point
    return answer._replace(termination="interrupted") if interrupted else answer, x


class _Child:
    def __init__(self, limits: Limits, folder: str) -> None:
        self.figures = (math.inf, -math.inf)
        self.point: Floats | None = None
        self.outcome: tuple[Answer, Floats | None] | Exception | None = None
        self.was_killed = False
        self._watch = limits.watch
        seconds = math.inf if limits.seconds is None else limits.seconds
        self._end = time.perf_counter() + seconds + max(_GRACE_SECONDS, _GRACE_SHARE * seconds)
        # Not multiprocessing: that runs the user's script again, and Dask's workers may not use it.
        self._process: Any = subprocess.Popen(
            [sys.executable, "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd=folder,
            env=os.environ
            | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)), "TMPDIR": folder},
            start_new_session=True,
        )
        self._has_request = threading.Event()

    def ask(self, request: object) -> None:
        with suppress(OSError, EOFError, pickle.UnpicklingError):  # the child has ended
            pickle.dump(request, self._process.stdin)
            self._process.stdin.flush()
            self._has_request.set()
            while self.outcome is None:
                setattr(self, *pickle.load(self._process.stdout))

    def poll(self) -> None:
        if time.perf_counter() > self._end:
            self._kill()
        elif self._watch:
            self._watch(*self.figures)

    def stop(self) -> None:
        try:
            if self._has_request.is_set():
                self._process.stdin.close()
                with suppress(subprocess.TimeoutExpired):
                    self._process.wait(_GRACE_SECONDS)
        finally:
            self._kill()

    def close(self) -> None:
        self._kill()
        with suppress(OSError), self._process:
            pass

    def _kill(self) -> None:
        self.was_killed |= time.perf_counter() > self._end
        if self._process.poll() is None:
            _kill_group(self._process.pid)


def _kill_group(leader: int) -> None:
    """End the child, and any solver's executable that it has started."""
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(leader)], capture_output=True)
    else:
        with suppress(ProcessLookupError, PermissionError):  # it has just ended
            os.killpg(leader, signal.SIGKILL)


def _serve() -> None:
    """Read one request, and send the attributes of `_Child` by name. The input's end is Ctrl-C."""
    channel, lock = os.fdopen(os.dup(1), "wb"), threading.Lock()
    os.dup2(2, 1)  # what a solver prints must stay out of the channel
    engine, program, limits, start, asked_at = pickle.load(sys.stdin.buffer)

    def send(name: str, value: object) -> None:
        with lock:
            channel.write(pickle.dumps((name, value)))
            channel.flush()

    def stop_with_parent() -> None:
        os.read(0, 1)
        _thread.interrupt_main()
        time.sleep(2 * _GRACE_SECONDS)
        _kill_group(os.getpid())

    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=stop_with_parent, daemon=True).start()
    limits = limits.after(time.perf_counter() - (time.time() - asked_at))._replace(
        watch=lambda *figures: send("figures", figures), found=lambda x: send("point", x)
    )
    try:
        send("outcome", engine(program, limits, start))
    except SolverError as error:
        send("outcome", error)


if __name__ == "__main__":
    _serve()
