"""Checkpoints: a learner that is restored goes on exactly as if it had never stopped."""

import hashlib
import json
from typing import Any

from pwaopt.core.errors import InputError
from pwaopt.files.atomic import Location
from pwaopt.files.checkpoints.values import LEARNERS, agree, decode, encode, stored_name, tag_of
from pwaopt.files.checkpoints.versions import upgraded
from pwaopt.files.kinds.checkpoint import File
from pwaopt.files.store import read, save
from pwaopt.files.text import naming
from pwaopt.online.history import History
from pwaopt.online.loop import EpochLearner
from pwaopt.online.run import OnlineRun
from pwaopt.oracles.oracle import Oracle


def restore(learner: EpochLearner[Any], path: Location) -> None:
    """Put a saved state into a new learner that was built with the same options."""
    document = read(path, "checkpoint")
    with naming(path):
        _restore(learner, unsealed(document))


def save_run(run: OnlineRun, path: Location, source: Any = None) -> None:
    """Save the learner and the run's ledger. `source` identifies where the rounds came from."""
    content = snapshot(run.learner) | {"ledger": encode(run.ledger.columns), "seconds": run.seconds}
    save(File(**sealed(content | {"source": source, "seed": run.seed})), path)


def resume_run(run: OnlineRun, path: Location, source: Any = None) -> None:
    document = read(path, "checkpoint")
    with naming(path):
        content = unsealed(document)
        if "ledger" not in content:
            raise InputError("it holds a learner, but not a run")
        if content["source"] != source:
            raise InputError("it is the checkpoint of another instance, or of other columns")
        if content["seed"] != run.seed:
            raise InputError(f"it was made with seed {content['seed']}")
        # The instance's default gap comes from a solve, which another release may round otherwise.
        if run.has_default_gap and "abs_gap" in content["oracle"]:
            oracle = run.learner.oracle
            options = oracle.options | {"abs_gap": content["oracle"]["abs_gap"]}
            run.learner.oracle = Oracle(oracle.method, warm_start=oracle.warm_start, **options)
        _restore(run.learner, content)
    run.ledger, run.seconds = History(*decode(content["ledger"])), content["seconds"]


def snapshot(learner: EpochLearner[Any]) -> dict[str, Any]:
    names = _state_names(learner).items()
    state = {stored: getattr(learner, name) for stored, name in names if hasattr(learner, name)}
    return {
        "version": File.version,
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
    _restore(learner, content)
    return learner


def sealed(content: dict[str, Any]) -> dict[str, Any]:
    """Compiled kernels trust the shapes of their arrays, so a changed file must be noticed."""
    return {
        "content": content,
        "checksum": hashlib.sha256(json.dumps(content).encode()).hexdigest(),
    }


def unsealed(document: Any) -> dict[str, Any]:
    if sealed(document.content)["checksum"] != document.checksum:
        raise InputError("the checkpoint is damaged: its checksum does not match")
    return upgraded(dict(document.content))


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


def _restore(learner: Any, content: dict[str, Any]) -> None:
    if learner.rounds:
        raise InputError("only a new learner can be restored")
    if (tag := content["learner"]) != _learner_tag(learner):
        maker = LEARNERS[tag].__name__ if tag in LEARNERS else tag
        raise InputError(f"it was made by the learner {maker}")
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
    learner.history = History(*decode(content["history"]))
    learner.oracle.log[:] = decode(content["log"])
