"""A model that was fitted to a table."""

import logging
from dataclasses import asdict
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import model_validator

from pwaopt.core.arrays import plain
from pwaopt.files.kinds.function import FunctionFile
from pwaopt.files.schema import Document, Index, Matrices, Number, Schema
from pwaopt.files.uncertainty import UncertaintySchema


class ColumnSchema(Schema):
    name: str
    kind: Literal["number", "date", "category", "group"] = "number"
    levels: tuple[str, ...] = ()
    unit: str = ""
    fill: Number | str | None = None
    marks_missing: bool = False
    log: bool = False

    @model_validator(mode="after")
    def _fill_suits(self) -> Self:
        is_category = self.kind == "category"
        if self.fill is None:
            if self.marks_missing:
                raise ValueError("'marks_missing' needs a 'fill'")
        elif self.fill not in self.levels if is_category else isinstance(self.fill, str):
            raise ValueError(f"'fill' must be {'a level' if is_category else 'a number'}")
        return self


class ModelFile(Document):
    version: ClassVar[int] = 2  # adds trees, missing values, log axes and intervals
    holds: ClassVar[str] = "FittedModel"

    targets: list[str]
    columns: list[ColumnSchema]
    problem: dict[str, Any]
    result: dict[str, str | float | None]
    function: FunctionFile
    sizes: list[Index]
    spans: Matrices
    uncertainty: list[UncertaintySchema] | None = None

    @model_validator(mode="after")
    def _shapes_agree(self) -> Self:
        function, names = self.function, [column.name for column in self.columns]
        if len(set(names)) < len(names):
            raise ValueError(f"'columns' names {max(names, key=names.count)!r} twice")
        terms = sum(
            len(c.levels[1:]) if c.kind == "category" else 1 + c.marks_missing for c in self.columns
        )
        shapes = {
            "columns": (terms, function.n_features),
            "targets": (len(self.targets), len(function.pieces[0])),
            "sizes": (len(self.sizes), len(function.pieces)),
            "spans": (np.shape(self.spans), (len(function.pieces), 2, function.n_features)),
        }
        for name, (found, needed) in shapes.items():
            if found != needed:
                raise ValueError(f"{name!r} has size {found}, but 'function' needs {needed}")
        if (known := self.uncertainty) is not None:
            built = function.build()
            if len(known) != len(self.targets) or not all(k.suits(built) for k in known):
                raise ValueError("the sizes in 'uncertainty' do not suit 'function'")
        return self

    @classmethod
    def of(cls, model: Any, /) -> Self:
        return cls(
            targets=list(model.targets),
            columns=[ColumnSchema(**asdict(column)) for column in model.columns],
            problem=dict(model.problem),
            result=plain(model.result),
            function=FunctionFile.of(model.function),
            sizes=model.sizes.tolist(),
            spans=model.spans.tolist(),
            uncertainty=_uncertainty_of(model),
        )

    def build(self) -> Any:
        from pwaopt.estimators.encoding import Column
        from pwaopt.estimators.model import FittedModel

        return FittedModel(
            self.function.build(),
            tuple(Column(**dict(column)) for column in self.columns),
            tuple(self.targets),
            np.array(self.sizes),
            np.array(self.spans),
            self.problem,
            self.result,
            stored_uncertainty=tuple(one.build() for one in self.uncertainty or ()),
        )


def _uncertainty_of(model: Any) -> list[UncertaintySchema] | None:
    """A fit is never lost because its standard errors overflow."""
    try:
        with np.errstate(all="ignore"):
            return [UncertaintySchema.of(one) for one in model.uncertainty] or None
    except (ValueError, ArithmeticError):
        logging.getLogger("pwaopt").warning("The model is saved without intervals.")
        return None
