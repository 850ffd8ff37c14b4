"""Writing a figure, with no window and no global state."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from pwaopt.core.errors import InputError
from pwaopt.files.atomic import check_writable, replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")


def check_plot(path: Path | None) -> None:
    """Call this before the work that the plot shows."""
    check_writable(path)
    if path is not None and path.suffix.lower() not in SUFFIXES:
        raise InputError(f"cannot draw {path}: the name must end in {', '.join(SUFFIXES)}")


@contextmanager
def drawing(path: Path) -> Iterator[Figure]:
    """A figure that is saved when the block ends. Its text is not read as mathematics."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    check_plot(path)
    style = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}
    with rc_context(style):  # type: ignore[arg-type]
        figure = Figure(figsize=(8, 4.5), dpi=130, layout="constrained")
        yield figure
        with replacing(path) as draft:
            figure.savefig(draft)


def mode_colour(mode: int) -> str:
    from matplotlib import colormaps
    from matplotlib.colors import to_hex

    return to_hex(colormaps["tab20"]((2 * mode + mode // 10 % 2) % 20))
