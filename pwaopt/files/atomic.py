"""Writing a file whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pwaopt.core.errors import InputError

Location = str | os.PathLike[str]


def check_writable(path: Location | None, *, inputs: tuple[Location, ...] = ()) -> None:
    """Refuse, before any long work, a path that cannot be written or is one of the `inputs`."""
    if path is None:
        return
    target = Path(path)
    if target.is_dir():
        raise InputError(f"cannot write {path}: it is a folder")
    if not target.parent.is_dir():
        raise InputError(f"cannot write {path}: the folder {target.parent} does not exist")
    if not os.access(target if target.exists() else target.parent, os.W_OK):
        raise InputError(f"cannot write {path}: permission denied")
    if target.exists() and any(Path(s).exists() and target.samefile(s) for s in inputs):
        raise InputError(f"cannot write {path}: it is also an input, and would be lost")


@contextmanager
def replacing(path: Location) -> Iterator[Path]:
    """A draft with the same suffix, which takes the place of `path` when the block succeeds."""
    check_writable(path)
    if Path(path).exists() and not Path(path).is_file():
        yield Path(path)  # a pipe or a device cannot be replaced
        return
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex[:12]}.draft{Path(path).suffix}")
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Location, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="")
