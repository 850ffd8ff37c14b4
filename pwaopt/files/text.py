"""Reading a file's bytes and text."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from charset_normalizer import from_bytes

from pwaopt.core.errors import InputError
from pwaopt.files.atomic import Location

ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
MAX_BYTES = 2**31 - 1


def read_bytes(path: Location) -> bytes:
    """The content of a file; "-" is standard input."""
    if str(path) == "-":
        return sys.stdin.buffer.read()
    try:
        if (size := Path(path).stat().st_size) > MAX_BYTES:
            raise InputError(f"{path} holds {size / 2**30:.1f} GB, above the limit of 2 GB")
        return Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def read_text(path: Location, encoding: str | None = None) -> str:
    allowed = [encoding] if encoding else ENCODINGS
    content = read_bytes(path)
    readings = from_bytes(content, cp_isolation=allowed, threshold=99, preemptive_behaviour=False)
    # Nearly any bytes are valid in a Windows code page, so that reading comes last.
    text = min(readings, key=lambda reading: reading.encoding == "cp1252", default=None)
    if text is None:
        raise InputError(f"cannot read {path}: it is not {encoding or 'UTF-8 or Windows'} text")
    return str(text)


@contextmanager
def naming(path: Location) -> Iterator[None]:
    """Put the file's name before any complaint about its content."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
