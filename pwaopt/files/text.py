"""Reading a file's bytes and text."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bs4 import UnicodeDammit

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
    """Text: by its byte-order mark, as UTF-8 or as Windows text, unless `encoding` is named."""
    if encoding is None:
        return UnicodeDammit(content, user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
    try:
        return content.decode(encoding).removeprefix("\ufeff")
    except (LookupError, UnicodeError) as error:
        raise InputError(f"cannot read it as {encoding} text: {error}") from None


@contextmanager
def naming(path: Location) -> Iterator[None]:
    """Put the file's name before any complaint about its content."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
