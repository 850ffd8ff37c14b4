"""Bringing the content of an older checkpoint up to date."""

from typing import Any

# Version 1 named each class by where it then stood. These strings are data: never update them.
_VERSION_1_LEARNERS = {"OnlinePWA": "online_pwa", "LazyFTPL": "lazy_ftpl"}
_VERSION_1_RECORDS = {
    "pwaopt.core.function:PWAFunction": "function",
    "pwaopt.core.partition:Partition": "partition",
    "pwaopt.core.planning:PlanProblem": "plan_problem",
    "pwaopt.core.system:PWASystem": "system",
    "pwaopt.core.planning_systems:VaryingSystem": "varying_system",
    "pwaopt.core.planning_systems:NonlinearSystem": "nonlinear_system",
    "pwaopt.core.planning_systems:PolynomialSystem": "polynomial_system",
    "pwaopt.online.committee:Committee": "ensemble",
    "pwaopt.online.belief:Beliefs": "posteriors",
    "pwaopt.online.seating:Columns": "columns",
    "pwaopt.online.learner:Leader": "leader_predictor",
    "pwaopt.online.paper:HingePredictor": "hinge_predictor",
    "pwaopt.online.perturbations:Exponential": "exponential_perturbation",
    "pwaopt.online.perturbations:GaussianProcess": "gaussian_perturbation",
    "pwaopt.online.regression:RegressionTask": "regression_task",
    "pwaopt.online.planning:PlanTask": "planning_task",
    "pwaopt.online.schedules:Fixed": "fixed_schedule",
    "pwaopt.online.schedules:Geometric": "geometric_schedule",
    "pwaopt.online.schedules:Slowing": "slowing_schedule",
    "pwaopt.online.schedules:Power": "power_schedule",
    "pwaopt.online.schedules:Triggered": "triggered_schedule",
    "pwaopt.online.tuning:Constants": "theory_constants",
    "pwaopt.oracles.oracle:Call": "oracle_call",
}


def upgraded(content: dict[str, Any]) -> dict[str, Any]:
    """From version 2 on, the content repeats the file's version, under its checksum."""
    if "version" not in content:
        learner = _VERSION_1_LEARNERS.get(content["learner"], content["learner"])
        content = _tagged(content) | {"version": 2, "learner": learner}
        content["state"] = _version_2_state(content["state"], content["history"])
    return content


def _version_2_state(state: dict[str, Any], history: list[Any]) -> dict[str, Any]:
    """Version 1 counted rounds by the history, and its practical predictor was the ensemble."""
    rounds = history[0]["shape"][0] if history else 0
    if state.get("predictor", {}).get("record") == "ensemble":
        parts = {"ensemble": state["predictor"], "rounds": rounds}
        state = state | {"predictor": {"record": "practical_predictor", "fields": parts}}
    return state | {"rounds": rounds}


def _tagged(value: Any) -> Any:
    match value:
        case {"record": str(name), "fields": parts}:
            return {"record": _VERSION_1_RECORDS.get(name, name), "fields": _tagged(parts)}
        case dict():
            return {key: _tagged(entry) for key, entry in value.items()}
        case list():
            return [_tagged(entry) for entry in value]
    return value
