"""A piecewise-affine dynamical system."""

from typing import ClassVar, Self

from pydantic import model_validator

from pwaopt.core.system import PWASystem
from pwaopt.files.schema import Document, Matrices, Matrix


class SystemFile(Document):
    holds: ClassVar[str] = "PWASystem"

    A: Matrices
    B: Matrices
    c: Matrix
    guards: Matrix

    @model_validator(mode="after")
    def _shapes_agree(self) -> Self:
        self.build()
        return self

    @classmethod
    def of(cls, system: PWASystem, /) -> Self:
        return cls(**{name: getattr(system, name).tolist() for name in cls.model_fields})

    def build(self) -> PWASystem:
        return PWASystem(self.A, self.B, self.c, self.guards)
