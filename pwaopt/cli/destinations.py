"""Checking, before any work, the files that a command is to write."""

from pathlib import Path

from pwaopt.cli.output import check_csv
from pwaopt.cli.plots import check_plot
from pwaopt.core.errors import InputError
from pwaopt.files.atomic import Location, check_writable


def check_outputs(
    inputs: list[Location | None],
    *others: Path | None,
    csv: Path | None = None,
    plot: Path | None = None,
) -> None:
    """Refuse a file that cannot be written, has the wrong suffix, or would replace another."""
    written = [path for path in (*others, csv, plot) if path is not None]
    for path in written:
        check_writable(path, inputs=tuple(filter(None, inputs)))
        if sum(path.resolve() == other.resolve() for other in written) > 1:
            raise InputError(f"{path} is named for two outputs, and one would be lost")
    check_csv(csv)
    check_plot(plot)
