"""Opening the instance that a command names."""

from pathlib import Path
from typing import Any

from pwaopt.core.errors import InputError
from pwaopt.files.schema import Instance
from pwaopt.files.store import read
from pwaopt.files.text import naming


def open_problem(path: Path) -> tuple[str, Any]:
    """The kind of an offline instance, and its problem."""
    document = read(path)
    with naming(path):
        problem = document.build() if isinstance(document, Instance) else None
        if not hasattr(problem, "evaluate"):
            raise InputError(f'"kind" is {document.kind()!r}, which is not an offline instance')
    return document.kind(), problem
