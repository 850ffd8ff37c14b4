"""An online planning instance: one scenario, and the environment that varies it."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar, Literal, Self

from pwaopt.files.kinds.planning import Deviations, Stated
from pwaopt.files.schema import Count, Number

if TYPE_CHECKING:
    from pwaopt.environments.planning_instance import OnlinePlanning


class OnlinePlanningFile(Stated):
    holds: ClassVar[str] = "OnlinePlanning"

    rounds: Count
    noise: Deviations
    environment: Literal[
        "steady", "switching", "drifting", "contested_leader", "contested_coin"
    ] = "steady"
    drift: Number = 0.2
    period: Count = 500
    width: Number = 0.2

    @classmethod
    def of(cls, instance: OnlinePlanning, /) -> Self:
        given = instance.environment
        deviations = (deviation.tolist() for deviation in given.noise.deviations(given.problem))
        return cls.model_validate(
            cls.fields_of(given.problem)
            | {"name": instance.name or None, "rounds": instance.rounds}
            | {"noise": dict(zip(Deviations.model_fields, deviations, strict=True))}
            | {"environment": given.kind, "drift": given.drift, "period": given.period}
            | {"width": given.width}
        )

    def build(self) -> OnlinePlanning:
        from pwaopt.environments.planning_instance import OnlinePlanning
        from pwaopt.environments.planning_rounds import PlanEnvironment

        varying = self.environment, self.drift, self.period, self.width
        environment = PlanEnvironment(self.problem(), self.noise.build(), *varying)
        return OnlinePlanning(environment, self.rounds, self.name or "")
