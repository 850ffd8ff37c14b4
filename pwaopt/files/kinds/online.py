"""An online prediction instance: an environment, and the class of functions to learn on it."""

from typing import Any, Literal

from pydantic import StrictBool, StrictInt, StrictStr

from pwaopt.files.kinds.regression import LossName
from pwaopt.files.schema import Count, Document, Index, Number, Schema


class ProblemSchema(Schema):
    loss: LossName = "squared"
    quantile: Number | None = None
    partition: Literal["argmax", "tournament"] = "argmax"
    degree: Count = 1
    split_on: list[Index] | None = None
    regress_on: list[Index] | None = None


class BoundsSchema(Schema):
    coef_bound: Number | None = None
    separation: Number | None = None


class OnlineFile(Document):
    name: str = ""
    description: str = ""
    environment: str
    parameters: dict[str, StrictBool | StrictInt | Number | StrictStr] = {}  # noqa: RUF012
    n_modes: Count
    rounds: Count
    learner: Literal["pwa", "ftpl"] = "pwa"
    problem: ProblemSchema | None = None
    bounds: BoundsSchema | None = None

    def build(self) -> Any:
        from pwaopt.environments.base import PredictionInstance
        from pwaopt.environments.catalogue import environment

        problem, bounds = (
            {} if part is None else part.model_dump(exclude_defaults=True)
            for part in (self.problem, self.bounds)
        )
        source = environment(self.environment, self.parameters)
        return PredictionInstance(
            source, self.n_modes, self.rounds, self.learner, problem, bounds, self.name
        )
