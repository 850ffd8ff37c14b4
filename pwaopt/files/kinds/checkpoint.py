"""An online learner in mid-stream. See `pwaopt.files.checkpoints`."""

import hashlib
import json
from typing import Any, ClassVar, Self

from pwaopt.core.errors import InputError
from pwaopt.files.schema import Document


class CheckpointFile(Document):
    version: ClassVar[int] = 2
    holds: ClassVar[str] = "EpochLearner"

    content: dict[str, Any]
    checksum: str

    @classmethod
    def of(cls, learner: Any, /) -> Self:
        from pwaopt.files.learner_state import snapshot

        return cls(**sealed(snapshot(learner)))

    def build(self) -> Any:
        from pwaopt.files.learner_state import rebuild

        return rebuild(unsealed(self))


def sealed(content: dict[str, Any]) -> dict[str, Any]:
    """Compiled kernels trust the shapes of their arrays, so a changed file must be noticed."""
    content = {"version": CheckpointFile.version} | content
    return {"content": content, "checksum": _checksum(content)}


def unsealed(document: Any) -> dict[str, Any]:
    """The content of a checkpoint of any version, in today's layout."""
    from pwaopt.files.learner_state.versions import upgraded

    if _checksum(document.content) != document.checksum:
        raise InputError("the checkpoint is damaged: its checksum does not match")
    return upgraded(dict(document.content))


def _checksum(content: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()
