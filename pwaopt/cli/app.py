"""The `pwaopt` command: runs a command, and turns errors into one line."""

import atexit
import gc
import logging
import sys
from typing import Annotated

import typer

from pwaopt import __version__
from pwaopt.cli import commands
from pwaopt.cli.discovery import group
from pwaopt.cli.output import INTERRUPTED, note
from pwaopt.core.errors import InputError, SolverError


def run(arguments: list[str]) -> int:
    """Run one command line and return its exit status."""
    app = group(
        commands, "Piecewise-affine regression, online learning and planning.", *arguments[:1]
    )
    app.callback()(_global_options)
    log, notices = logging.getLogger("pwaopt"), _Notices()
    level = log.level
    log.setLevel(logging.INFO)
    log.addHandler(notices)
    try:
        return int(app(arguments or ["--help"], "pwaopt", standalone_mode=False) or 0)
    except (KeyboardInterrupt, typer.Abort):
        return INTERRUPTED
    except (InputError, SolverError) as error:
        return _fail(str(error))
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except MemoryError:
        return _fail("out of memory")
    except typer.TyperException as error:
        return _fail(error.format_message(), 2)
    finally:
        log.removeHandler(notices)
        log.setLevel(level)


def main() -> None:
    # Collecting the libraries' objects, as they load and at the end, is a third of a short run.
    gc.set_threshold(200_000, 20, 20)
    atexit.register(gc.freeze)
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    sys.exit(run(sys.argv[1:]))


def _show_version(asked: bool) -> None:
    if asked:
        print(f"pwaopt {__version__}")
        raise typer.Exit


def _global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def _fail(message: str, status: int = 1) -> int:
    note(message if message.startswith("Usage:") else "error: " + " ".join(message.splitlines()))
    return status


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(record.getMessage())
