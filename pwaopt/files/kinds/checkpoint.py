"""An online learner in mid-stream. See `pwaopt.files.checkpoints`."""

from typing import Any, ClassVar, Self

from pwaopt.files.schema import Document


class File(Document):
    version: ClassVar[int] = 2
    holds: ClassVar[str] = "EpochLearner"

    content: dict[str, Any]
    checksum: str

    @classmethod
    def of(cls, learner: Any, /) -> Self:
        from pwaopt.files.checkpoints import sealed, snapshot

        return cls(**sealed(snapshot(learner)))

    def build(self) -> Any:
        from pwaopt.files.checkpoints import rebuild, unsealed

        return rebuild(unsealed(self))
