"""Instance files, made whole so that a worker needs none of the user's files."""

import glob
import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from pwaopt.core.errors import InputError
from pwaopt.core.regression.problem import ERMProblem
from pwaopt.files import store
from pwaopt.files.schema import BestKnown
from pwaopt.files.text import naming

OFFLINE = ("regression", "planning")
ONLINE = ("online", "online_planning")
# No run depends on these fields, so editing them reruns nothing.
_NOTES = {"name", "description", "best_known"}


@dataclass(frozen=True, eq=False)
class Source:
    """`text` is the instance as JSON that names no other file; `facts` go into its rows."""

    label: str
    path: Path
    kind: str
    text: str
    digest: str
    best_known: BestKnown
    facts: Mapping[str, Any]

    @property
    def online(self) -> bool:
        return self.kind in ONLINE


def instance_paths(named: str | Path, folder: Path = Path()) -> list[Path]:
    """The file itself, a folder's JSON files at any depth, or the matches of a pattern."""
    path = folder / named
    if path.is_dir():
        found = sorted(file for file in path.rglob("*.json") if not _is_model(file))
    elif path.exists() or not glob.has_magic(str(named)):
        return [path]
    else:
        found = sorted(folder / name for name in glob.glob(str(named), root_dir=folder))
    if not found:
        raise InputError(f"found no instance file in {path}")
    return found


def _is_model(path: Path) -> bool:
    """Whether it is a model that an instance beside it may name. A bad file is refused later."""
    with suppress(InputError):
        return store.read(path).kind() in ("system", "arx", "model", "function")
    return False


def open_source(path: Path, changes: Mapping[str, Any] | None = None) -> Source:
    """Read and build an instance, with `changes` merged into its fields."""
    document: Any = store.read(path, *OFFLINE, *ONLINE)
    label = document.name or path.stem
    with naming(path):
        if changes:
            document = store.parse(_merged(json.loads(store.dumps(document)), changes))
            document._folder = path.parent
            label += f" ({describe(changes)})"
        built = document.build()
        known = None if changes else getattr(document, "best_known", None)
        if getattr(document, "table", None) or getattr(document, "public", None):
            document = store.document_of(built)
        elif isinstance(getattr(document, "system", None), str):
            system = getattr(store.document_of(built), "system")  # noqa: B009
            document = document.model_copy(update={"system": system})
    content = {"format": store.FORMAT, "version": document.version, "kind": document.kind()}
    content |= document.model_dump(mode="json", exclude_defaults=True, exclude=_NOTES)
    text = json.dumps(content, sort_keys=True)
    digest = hashlib.sha256(text.encode()).hexdigest()
    return Source(label, path, document.kind(), text, digest, known or BestKnown(), _facts(built))


@lru_cache(maxsize=2)
def build(text: str) -> Any:
    """The problem or online instance. It is shared between calls: copy it before lending it."""
    return store.parse(json.loads(text)).build()


def describe(options: Mapping[str, Any]) -> str:
    """Options as short text, without the names of the tables that hold them."""
    return ", ".join(
        describe(value) if isinstance(value, Mapping) else f"{name}={value}"
        for name, value in options.items()
    )


def _merged(content: Any, changes: Any) -> Any:
    if not (isinstance(content, dict) and isinstance(changes, Mapping)):
        return changes
    return content | {name: _merged(content.get(name), new) for name, new in changes.items()}


def _facts(built: Any) -> dict[str, Any]:
    if hasattr(built, "evaluate"):
        return shape_of(built)
    task = built.task()
    shape = shape_of(task.sample if hasattr(task, "sample") else task.template)
    return shape | {"size": None, "smoothness": built.environment.smoothness}


def shape_of(problem: Any) -> dict[str, Any]:
    """The class of a problem, as the theorems name it, and its sizes."""
    if isinstance(problem, ERMProblem):
        degree, modes = problem.degree, problem.n_modes
        size, dimension = problem.X.shape
        kind = "affine" if problem.partition == "argmax" else "tournament"
        kind = kind if degree == 1 else "polynomial"
    else:
        degree, modes = getattr(problem.dynamics, "degree", 1), problem.dynamics.n_modes
        size, dimension = problem.n_scenarios, problem.horizon * problem.n_inputs
        kind = "planning"
    return {"class": kind, "degree": degree, "size": size, "dimension": dimension, "modes": modes}
