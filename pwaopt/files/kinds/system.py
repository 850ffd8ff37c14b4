"""A piecewise-affine dynamical system."""

from typing import Any, ClassVar, Self

from pydantic import model_validator

from pwaopt.core.arrays import plain
from pwaopt.core.errors import InputError
from pwaopt.core.system import PWASystem
from pwaopt.files.schema import Document, Matrices, Matrix, Number, Schema, Vector


class Switching(Schema):
    """The fields beside the pieces and guards: `regions` in place of guards, and a time step."""

    regions: list[tuple[Matrix, Vector]] | None = None
    dt: Number | None = None
    spans: list[list[list[Number | None]]] | None = None

    def system(self, A: Any, B: Any, c: Any, guards: Any) -> PWASystem:
        if (guards is None) == (self.regions is None):
            raise InputError("a system needs either the field 'guards' or 'regions'")
        if guards is None:
            system = PWASystem.from_regions(A, B, c, self.regions)
            A, B, c, guards = system.A, system.B, system.c, system.guards
        if self.dt is not None:
            system = PWASystem.from_continuous(A, B, c, guards, self.dt)
            A, B, c = system.A, system.B, system.c
        return PWASystem(A, B, c, guards, self.spans)


class SystemFile(Switching, Document):
    """Version 2 added the fields of `Switching`."""

    version: ClassVar[int] = 2
    holds: ClassVar[str] = "PWASystem"

    A: Matrices
    B: Matrices
    c: Matrix
    guards: Matrix | None = None

    @model_validator(mode="after")
    def _shapes_agree(self) -> Self:
        self.build()
        return self

    @classmethod
    def of(cls, system: PWASystem, /) -> Self:
        return cls(**plain(vars(system)))

    def build(self) -> PWASystem:
        return self.system(self.A, self.B, self.c, self.guards)
