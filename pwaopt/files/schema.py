"""What the schemas of all files are made of."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PrivateAttr


def _rectangular(rows: list[Any]) -> list[Any]:
    def shape(entry: Any) -> tuple[int, ...]:
        return (len(entry), *shape(entry[0])) if isinstance(entry, list) and entry else ()

    for index, row in enumerate(rows):
        if shape(row) != shape(rows[0]):
            raise ValueError(f"entry {index} has shape {shape(row)}, but entry 0 {shape(rows[0])}")
    return rows


Number = Annotated[float, Field(strict=True)]
Count = Annotated[int, Field(strict=True, ge=1)]
Index = Annotated[int, Field(strict=True, ge=0)]
Vector = list[Number]
Matrix = Annotated[list[Vector], AfterValidator(_rectangular)]
Matrices = Annotated[list[Matrix], AfterValidator(_rectangular)]


class Schema(BaseModel):
    """A part of a file. Unknown fields and numbers that are not finite are errors."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)


class Document(Schema):
    """A whole file. Kind K is the last subclass in `pwaopt/files/kinds/K.py`.

    `holds` names the class that `build` returns and `of` takes. Saving imports every kind, so a
    kind imports heavy libraries inside its methods.
    """

    version: ClassVar[int] = 1
    holds: ClassVar[str] = ""
    _folder: Path = PrivateAttr(default_factory=Path)

    @classmethod
    def kind(cls) -> str:
        return cls.__module__.rpartition(".")[2]

    @classmethod
    def of(cls, value: Any, /) -> Self:
        """The file that holds `value`."""
        raise TypeError(f"a {cls.kind()} file is not made from an object")

    def build(self) -> Any:
        """The object that the file describes."""
        return self

    def beside(self, name: str) -> Path:
        """The path of a file that this one names."""
        return self._folder / name


class BestKnown(Schema):
    objective: Number | None = None
    bound: Number | None = None


class Instance(Document):
    """A file whose `build` gives a problem for `solve`."""

    name: str | None = None
    description: str | None = None
    best_known: BestKnown | None = None
