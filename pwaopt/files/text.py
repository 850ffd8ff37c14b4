"""Reading a file's bytes and text."""

import sys
from pathlib import Path

from charset_normalizer import from_bytes

from pwaopt.core.errors import InputError
from pwaopt.files.atomic import Location

ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]


def read_bytes(path: Location) -> bytes:
    """The content of a file; "-" is standard input."""
    try:
        return sys.stdin.buffer.read() if str(path) == "-" else Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def read_text(path: Location) -> str:
    text = from_bytes(read_bytes(path), cp_isolation=ENCODINGS, threshold=1.0).best()
    if text is None:
        raise InputError(f"cannot read {path}: it is not text; save it as UTF-8")
    return str(text)
