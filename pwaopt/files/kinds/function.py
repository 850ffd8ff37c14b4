"""A piecewise-affine function. Other kinds use `FunctionFile` as the type of a field."""

from math import comb
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Discriminator, Tag, model_validator

from pwaopt.core.effects import Effects
from pwaopt.core.function import PWAFunction
from pwaopt.core.partition import Partition
from pwaopt.core.tree import TreePartition
from pwaopt.files.schema import Count, Document, Index, Matrices, Matrix, Number, Schema, Vector


class PartitionSchema(Schema):
    kind: Literal["argmax", "tournament"] = "argmax"
    degree: Count = 1
    columns: list[Index]
    origin: Vector
    weights: Matrix
    rule: list[Index] | None = None

    @property
    def width(self) -> int:
        return comb(len(self.columns) + self.degree, self.degree)

    @classmethod
    def of(cls, regions: Partition) -> Self:
        content = {
            "kind": regions.kind,
            "degree": int(regions.degree),
            "columns": [int(column) for column in regions.columns],
            "origin": regions.origin.tolist(),
            "weights": regions.weights.tolist(),
            "rule": regions.rule,
        }
        return cls.model_validate(content)

    def lengths(self, modes: int) -> list[tuple[str, list[Any] | None, int]]:
        """Each list's name, its entries, and how many it needs."""
        scores = modes if self.kind == "argmax" else comb(modes, 2)
        return [
            ("partition.origin", self.origin, len(self.columns)),
            ("partition.weights", self.weights, scores),
            ("partition.weights[0]", next(iter(self.weights), None), self.width),
            ("partition.rule", self.rule, 2**scores),
        ]

    def indices(self, modes: int, features: int) -> list[tuple[str, list[int], int]]:
        """Each list of positions, with its name and the count that they must stay below."""
        return [
            ("partition.columns", self.columns, features),
            ("partition.rule", self.rule or [], modes),
        ]

    def build(self) -> Partition:
        weights = np.array(self.weights).reshape(-1, self.width)
        rule = None if self.rule is None else tuple(self.rule)
        columns, origin = tuple(self.columns), np.array(self.origin)
        return Partition(weights, columns, origin, self.kind, self.degree, rule)


class SplitSchema(Schema):
    mode: Index
    column: Index
    threshold: Number
    above: Count


class TreeSchema(Schema):
    kind: Literal["tree"]
    splits: list[SplitSchema]

    @classmethod
    def of(cls, tree: TreePartition) -> Self:
        return cls(kind="tree", splits=[SplitSchema(**split._asdict()) for split in tree.splits])

    def lengths(self, modes: int) -> list[tuple[str, list[Any] | None, int]]:
        return [("partition.splits", self.splits, modes - 1)]

    def indices(self, modes: int, features: int) -> list[tuple[str, list[int], int]]:
        return [("partition.splits", list(self.build().columns), features)]

    def build(self) -> TreePartition:
        return TreePartition((s.mode, s.column, s.threshold, s.above) for s in self.splits)


class EffectsSchema(Schema):
    column: Index
    codes: Vector
    values: Vector

    @model_validator(mode="after")
    def _one_value_for_each_code(self) -> Self:
        if not 0 < len(self.codes) == len(self.values) or (np.diff(self.codes) <= 0).any():
            raise ValueError("needs rising 'codes', and one of 'values' for each")
        return self

    @classmethod
    def of(cls, effects: Effects) -> Self:
        column, codes, values = effects
        return cls(column=int(column), codes=codes.tolist(), values=values.tolist())

    def build(self) -> Effects:
        return Effects(self.column, np.array(self.codes), np.array(self.values))


def _form(partition: Any) -> str:
    fields = partition if isinstance(partition, dict) else getattr(partition, "__dict__", {})
    return "tree" if fields.get("kind") == "tree" else "scores"


class FunctionFile(Document):
    """Version 2 adds fixed effects and trees."""

    version: ClassVar[int] = 2
    holds: ClassVar[str] = "PWAFunction"

    n_features: Index
    feature_names: list[str] | None = None
    flat: bool = True
    partition: Annotated[
        Annotated[PartitionSchema, Tag("scores")] | Annotated[TreeSchema, Tag("tree")],
        Discriminator(_form),
    ]
    regress_on: list[Index]
    origin: Vector
    pieces: Matrices
    effects: EffectsSchema | None = None

    @model_validator(mode="after")
    def _shapes_agree(self) -> Self:
        regions, modes = self.partition, len(self.pieces)
        if not modes or not self.pieces[0]:
            raise ValueError("'pieces' needs at least one mode and one output")
        lengths: list[tuple[str, list[Any] | None, int]] = [
            ("origin", self.origin, len(self.regress_on)),
            ("pieces[0]", self.pieces[0] if self.flat else None, 1),
            ("pieces[0][0]", self.pieces[0][0], len(self.regress_on) + 1),
            ("feature_names", self.feature_names, self.n_features),
            *regions.lengths(modes),
        ]
        for name, entries, needed in lengths:
            if entries is not None and len(entries) != needed:
                raise ValueError(f"{name!r} needs {needed} entries, not {len(entries)}")
        for name, indices, count in [
            ("regress_on", self.regress_on, self.n_features),
            ("effects.column", [self.effects.column] if self.effects else [], self.n_features),
            *regions.indices(modes, self.n_features),
        ]:
            if max(indices, default=-1) >= count:
                raise ValueError(f"{name!r} holds {max(indices)}, but must stay below {count}")
        return self

    @classmethod
    def of(cls, function: PWAFunction, /) -> Self:
        regions, names = function.partition, function.feature_names
        return cls(
            n_features=int(function.n_features),
            feature_names=None if names is None else list(names),
            flat=function.flat,
            partition=(
                TreeSchema.of(regions)
                if isinstance(regions, TreePartition)
                else PartitionSchema.of(regions)
            ),
            regress_on=[int(column) for column in function.regress_on],
            origin=function.origin.tolist(),
            pieces=function.pieces.tolist(),
            effects=None if function.effects is None else EffectsSchema.of(function.effects),
        )

    def build(self) -> PWAFunction:
        return PWAFunction(
            partition=self.partition.build(),
            pieces=np.array(self.pieces),
            regress_on=tuple(self.regress_on),
            origin=np.array(self.origin),
            n_features=self.n_features,
            flat=self.flat,
            effects=None if self.effects is None else self.effects.build(),
            feature_names=None if self.feature_names is None else tuple(self.feature_names),
        )
