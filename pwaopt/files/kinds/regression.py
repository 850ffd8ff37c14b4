"""A regression instance: its rows written out, named in a table, or drawn from a recipe."""

from collections.abc import Mapping
from dataclasses import fields
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from pwaopt.core.arrays import check_choice, plain
from pwaopt.core.errors import InputError
from pwaopt.core.losses import LOSSES
from pwaopt.core.planted import TEST_ROWS, planted
from pwaopt.core.regression.checks import MAX_CELLS
from pwaopt.core.regression.problem import ERMProblem
from pwaopt.files.public import PublicTable
from pwaopt.files.schema import Count, Index, Instance, Matrix, Number, Schema, Vector

Amount = Annotated[Number, Field(ge=0)]
Columns = list[Index | str]
if TYPE_CHECKING:
    LossName = str
else:
    LossName = Literal[*LOSSES]


class Recipe(Schema):
    """The arguments of `pwaopt.core.planted.planted`."""

    rows: Count
    inputs: Count
    modes: Count
    seed: Index
    noise: Amount = 0.1

    @model_validator(mode="after")
    def _fits_in_memory(self) -> Self:
        if (cells := max(self.rows, TEST_ROWS) * (2 * self.inputs + self.modes)) > MAX_CELLS:
            limit = f"above the limit of {MAX_CELLS:,}"
            raise ValueError(f"rows × (2 × inputs + modes) is {cells:,}, {limit}")
        return self


class TableSource(Schema):
    """A table beside the instance file. By default all other columns are features."""

    path: str
    target: str | list[str]
    features: list[str] | None = None
    reading: dict[str, str | int | list[str | int | float]] | None = None


class RegressionFile(Instance):
    version: ClassVar[int] = 2  # adds trees
    holds: ClassVar[str] = "ERMProblem"

    n_modes: Count
    loss: LossName = "squared"
    quantile: Number | None = None
    partition: Literal["argmax", "tournament", "tree"] = "argmax"
    degree: Count = 1
    split_on: Columns | None = None
    max_split_columns: Count | None = None
    regress_on: Columns | None = None
    min_size: Count | Amount = 1
    continuous: bool | Literal["convex", "concave"] = False
    coef_bound: Amount | None = None
    margin: Amount | None = None
    separation: Amount | None = None
    ridge: Amount = 0.0
    shrinkage: Amount | dict[str, Amount] = 0.0
    shrink_to: dict[str, Number | Vector] | None = None
    slope_bounds: dict[str, tuple[Number | None, Number | None]] | None = None
    monotone: dict[str, Literal[-1, 1]] | None = None
    shared: Columns | None = None
    flat: list[int] | None = None
    piece_slopes: dict[int, tuple[Number | None, Number | None]] | None = None
    knots: Vector | None = None
    through: Matrix | None = None
    absorb: Index | str | None = None
    feature_names: list[str] | None = None
    planted: Recipe | None = None
    table: TableSource | None = None
    public: PublicTable | None = None
    X: Matrix | None = None
    y: Vector | Matrix | None = None
    sample_weight: Vector | None = None

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        sources = sum(one is not None for one in (self.planted, self.table, self.public, self.X))
        if sources != 1 or (self.X is None) != (self.y is None):
            raise ValueError(
                "give the rows in one way: 'X' and 'y', 'table', 'public' or 'planted'"
            )
        return self

    @classmethod
    def of(cls, problem: ERMProblem, /) -> Self:
        if problem.perturbation or problem.rule or problem.loss_function.name not in LOSSES:
            raise InputError("a problem with a perturbation, a rule or its own loss has no file")
        content = {name: plain(getattr(problem, name)) for name in _OPTIONS}
        for name in ("slope_bounds", "monotone", "shrinkage", "shrink_to"):
            if isinstance(getattr(problem, name), Mapping):
                names = problem.feature_names or _default_names(problem.X.shape[1])
                pairs = getattr(problem, name).items()
                content[name] = {j if isinstance(j, str) else names[j]: plain(v) for j, v in pairs}
        content |= problem.segments.options()
        return cls(X=problem.X.tolist(), y=problem.y.tolist(), **content)

    def build(self) -> ERMProblem:
        options = {name: getattr(self, name) for name in _OPTIONS}
        X: Any = self.X
        y: Any = self.y
        if (recipe := self.planted) is not None:
            X, y, *_ = planted(recipe.rows, recipe.inputs, recipe.modes, recipe.seed, recipe.noise)
        elif self.table is not None:
            X, y, options["feature_names"] = self._rows_of(self.table)
        elif self.public is not None:
            (X, y), options["feature_names"] = self.public.rows(), self.public.features
        if options["feature_names"] is None and len(X):
            options["feature_names"] = _default_names(len(X[0]))
        return ERMProblem(X, y, **options)

    def _rows_of(self, source: TableSource) -> tuple[Any, Any, list[str]]:
        from pwaopt.files.tables import read_table
        from pwaopt.files.tables.reading import Reading

        targets = [source.target] if isinstance(source.target, str) else source.target
        options: dict[str, Any] = source.reading or {}
        for name in options:
            check_choice(name, "reading option", [field.name for field in fields(Reading)])
        table = read_table(self.beside(source.path), targets, **options)
        features = source.features
        if features is None:
            features = [name for name in table.names if name not in map(table.find, targets)]
        y = table.numbers(targets)
        return table.numbers(features), y[:, 0] if len(targets) == 1 else y, features


_OPTIONS = (
    RegressionFile.model_fields.keys()
    - Instance.model_fields.keys()
    - {"planted", "table", "public", "X", "y"}
)


def _default_names(width: int) -> list[str]:
    return [f"x{j}" for j in range(width)]
