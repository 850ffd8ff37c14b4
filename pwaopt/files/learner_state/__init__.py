"""A learner as the content of a checkpoint, and back."""

from typing import Any

from pwaopt.core.errors import InputError
from pwaopt.files.learner_state.values import LEARNERS, agree, decode, encode, stored_name, tag_of
from pwaopt.online.history import History
from pwaopt.online.loop import EpochLearner
from pwaopt.oracles.oracle import Oracle


def snapshot(learner: EpochLearner[Any]) -> dict[str, Any]:
    learner.wait()
    names = _state_names(learner).items()
    state = {stored: getattr(learner, name) for stored, name in names if hasattr(learner, name)}
    return {
        "learner": _learner_tag(learner),
        **_choices(learner),
        "state": {name: encode(value) for name, value in state.items()},
        "history": encode(learner.history.columns),
        "log": encode(learner.oracle.log),
    }


def rebuild(content: dict[str, Any]) -> EpochLearner[Any]:
    name = content["learner"]
    if name not in LEARNERS:
        decode({"own": name})
    settings, oracle = (
        {k: decode(v) for k, v in content[part].items()} for part in ("settings", "oracle")
    )
    learner: EpochLearner[Any] = LEARNERS[name](oracle=Oracle(**oracle), **settings)
    restore_state(learner, content)
    return learner


def _learner_tag(learner: EpochLearner[Any]) -> str:
    """A user's own class goes by its name."""
    return tag_of(type(learner), LEARNERS) or type(learner).__name__


def _state_names(learner: EpochLearner[Any]) -> dict[str, str]:
    """Each attribute of the state, under its name in files."""
    tag = next((tag for tag, kind in LEARNERS.items() if isinstance(learner, kind)), "")
    return {stored_name(tag, name): name for name in learner.STATE}


def _choices(learner: EpochLearner[Any]) -> dict[str, dict[str, Any]]:
    oracle = learner.oracle
    options = {"method": oracle.method, "warm_start": oracle.warm_start, **oracle.options}
    options.pop("progress", None)
    return {
        part: {name: encode(value, strict=False) for name, value in values.items()}
        for part, values in (("settings", learner.settings), ("oracle", options))
    }


def restore_state(learner: Any, content: dict[str, Any]) -> None:
    if learner.rounds:
        raise InputError("only a new learner can be restored")
    if (tag := content["learner"]) != _learner_tag(learner):
        maker = LEARNERS[tag].__name__ if tag in LEARNERS else tag
        raise InputError(f"it was made by the learner {maker}")
    if learner.settings.get("n_modes") == "auto":
        # The first release's default was 2, and its checkpoints resume under the same call.
        learner.n_modes = learner.settings["n_modes"] = content["settings"]["n_modes"]
    for part, chosen in _choices(learner).items():
        for name in sorted(chosen.keys() | content[part].keys()):
            if not agree(saved := content[part].get(name), chosen.get(name)):
                shown = "another" if isinstance(saved, dict) else f"{saved!r} as its"
                raise InputError(f"it was made with {shown} {name}; give the same options")
    names = _state_names(learner)
    if unknown := content["state"].keys() - names.keys():
        raise InputError(f"it holds {min(unknown)!r}, which this learner does not know")
    state = {names[stored]: decode(value) for stored, value in content["state"].items()}
    if state["n_outputs"] is not None:
        learner.adopt(*(state[name] for name in learner.SHAPE))
    vars(learner).update(state)
    limit, learner.history = learner.history.limit, History(*decode(content["history"]))
    learner.history.limit, learner.history.dropped = limit, learner.rounds - len(learner.history)
    learner.oracle.log[:] = decode(content["log"])
