"""The table inside a compressed file."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable
from pathlib import PurePath
from typing import Any

import pyarrow as pa

from pwaopt.core.errors import InputError
from pwaopt.files.text import MAX_BYTES

_OPENERS: dict[str, Callable[[Any], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda packed: pa.CompressedInputStream(packed, "zstd"),
}
_DAMAGE = (OSError, EOFError, RuntimeError, lzma.LZMAError, zipfile.BadZipFile, zlib.error)


def unpacked(content: bytes, path: PurePath) -> tuple[bytes, str]:
    """The content without its compression, if `path` names one, and the suffix of its format."""
    suffix = path.suffix.lower()
    try:
        if suffix == ".zip":
            archive = zipfile.ZipFile(io.BytesIO(content))
            stream, name = archive.open(member := _only_file(archive)), member
        elif suffix in _OPENERS:
            stream, name = _OPENERS[suffix](io.BytesIO(content)), path.stem
        else:
            return content, suffix
        whole = io.BytesIO()
        while block := stream.read(1 << 24):
            if whole.write(block) and whole.tell() > MAX_BYTES:
                raise InputError("unpacked, it is above the limit of 2 GB")
    except _DAMAGE as error:
        raise InputError(f"it is not a readable {suffix} file: {error}") from None
    return whole.getvalue(), PurePath(name).suffix.lower()


def _only_file(archive: zipfile.ZipFile) -> str:
    # macOS adds a hidden companion to each file.
    names = [n for n in archive.namelist() if not n.endswith("/") and PurePath(n).name[:1] != "."]
    if len(names) != 1:
        raise InputError(f"it holds {len(names)} files, not one: unpack the table that you mean")
    return names[0]
