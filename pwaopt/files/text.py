"""Reading a file's bytes and text."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ftfy import guess_bytes

from pwaopt.core.errors import InputError
from pwaopt.files.atomic import Location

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


def read_text(path: Location) -> str:
    return decoded(read_bytes(path))


def decoded(content: bytes, encoding: str | None = None) -> str:
    """Text in UTF-8, UTF-16 or a Western code page, unless `encoding` names another."""
    try:
        text = content.decode(encoding) if encoding else guess_bytes(content)[0]
    except (LookupError, UnicodeError) as error:
        raise InputError(f"cannot read it as {encoding or 'Unicode'} text: {error}") from None
    return text.removeprefix("\ufeff")


@contextmanager
def naming(path: Location) -> Iterator[None]:
    """Put the file's name before any complaint about its content."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
