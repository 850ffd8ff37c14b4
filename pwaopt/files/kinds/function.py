"""A piecewise-affine function. Other kinds use `FunctionFile` as the type of a field."""

from math import comb
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import model_validator

from pwaopt.core.function import PWAFunction
from pwaopt.core.partition import Partition
from pwaopt.files.schema import Count, Document, Index, Matrices, Matrix, Schema, Vector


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

    def build(self) -> Partition:
        weights = np.array(self.weights).reshape(-1, self.width)
        rule = None if self.rule is None else tuple(self.rule)
        columns, origin = tuple(self.columns), np.array(self.origin)
        return Partition(weights, columns, origin, self.kind, self.degree, rule)


class FunctionFile(Document):
    holds: ClassVar[str] = "PWAFunction"

    n_features: Index
    feature_names: list[str] | None = None
    flat: bool = True
    partition: PartitionSchema
    regress_on: list[Index]
    origin: Vector
    pieces: Matrices

    @model_validator(mode="after")
    def _shapes_agree(self) -> Self:
        regions, modes = self.partition, len(self.pieces)
        if not modes or not self.pieces[0]:
            raise ValueError("'pieces' needs at least one mode and one output")
        scores = modes if regions.kind == "argmax" else comb(modes, 2)
        lengths = [
            ("origin", self.origin, len(self.regress_on)),
            ("pieces[0]", self.pieces[0] if self.flat else None, 1),
            ("pieces[0][0]", self.pieces[0][0], len(self.regress_on) + 1),
            ("feature_names", self.feature_names, self.n_features),
            ("partition.origin", regions.origin, len(regions.columns)),
            ("partition.weights", regions.weights, scores),
            ("partition.weights[0]", next(iter(regions.weights), None), regions.width),
            ("partition.rule", regions.rule, 2**scores),
        ]
        for name, entries, needed in lengths:
            if entries is not None and len(entries) != needed:
                raise ValueError(f"{name!r} needs {needed} entries, not {len(entries)}")
        for name, indices, count in [
            ("regress_on", self.regress_on, self.n_features),
            ("partition.columns", regions.columns, self.n_features),
            ("partition.rule", regions.rule or [], modes),
        ]:
            if max(indices, default=-1) >= count:
                raise ValueError(f"{name!r} holds {max(indices)}, but must stay below {count}")
        return self

    @classmethod
    def of(cls, function: PWAFunction, /) -> Self:
        regions, names = function.partition, function.feature_names
        partition = {
            "kind": regions.kind,
            "degree": int(regions.degree),
            "columns": [int(column) for column in regions.columns],
            "origin": regions.origin.tolist(),
            "weights": regions.weights.tolist(),
            "rule": regions.rule,
        }
        return cls(
            n_features=int(function.n_features),
            feature_names=None if names is None else list(names),
            flat=function.flat,
            partition=PartitionSchema.model_validate(partition),
            regress_on=[int(column) for column in function.regress_on],
            origin=function.origin.tolist(),
            pieces=function.pieces.tolist(),
        )

    def build(self) -> PWAFunction:
        return PWAFunction(
            partition=self.partition.build(),
            pieces=np.array(self.pieces),
            regress_on=tuple(self.regress_on),
            origin=np.array(self.origin),
            n_features=self.n_features,
            flat=self.flat,
            feature_names=None if self.feature_names is None else tuple(self.feature_names),
        )
