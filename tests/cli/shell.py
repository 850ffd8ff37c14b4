"""Running a command line inside the test's process."""

import contextlib
import io
import json
from typing import NamedTuple

from pwaopt.cli.app import run


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out, parse_constant=_refuse)

    @property
    def error(self):
        """The one line of a command that failed."""
        assert self.status != 0
        assert not self.out
        (line,) = self.err.splitlines()
        assert line.startswith("error: ")
        return line


def pwaopt(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = run([str(argument) for argument in arguments])
    return Ran(status, out.getvalue(), err.getvalue())


def _refuse(constant):
    raise AssertionError(f"{constant} is not JSON")
