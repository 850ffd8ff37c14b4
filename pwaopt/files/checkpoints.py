"""Checkpoints: a learner that is restored goes on exactly as if it had never stopped."""

import hashlib
import json
from typing import Any

import pwaopt
from pwaopt.core.errors import InputError
from pwaopt.files.atomic import Location
from pwaopt.files.encoding import decode, encode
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
        _restore(run.learner, content)
    run.ledger, run.seconds = History(*decode(content["ledger"])), content["seconds"]


def snapshot(learner: EpochLearner[Any]) -> dict[str, Any]:
    state = {name: getattr(learner, name) for name in learner.STATE if hasattr(learner, name)}
    return {
        "learner": type(learner).__name__,
        **_choices(learner),
        "state": {name: encode(value) for name, value in state.items()},
        "history": encode(learner.history.columns),
        "log": encode(learner.oracle.log),
    }


def rebuild(content: dict[str, Any]) -> EpochLearner[Any]:
    name = content["learner"]
    if name not in ("OnlinePWA", "LazyFTPL"):
        decode({"own": name})
    settings, oracle = (
        {k: decode(v) for k, v in content[part].items()} for part in ("settings", "oracle")
    )
    learner: EpochLearner[Any] = getattr(pwaopt, name)(oracle=Oracle(**oracle), **settings)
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
    return dict(document.content)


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
    if content["learner"] != type(learner).__name__:
        raise InputError(f"it was made by the learner {content['learner']}")
    for part, chosen in _choices(learner).items():
        for name in sorted(chosen.keys() | content[part].keys()):
            if (saved := content[part].get(name)) != chosen.get(name):
                shown = "another" if isinstance(saved, dict) else f"{saved!r} as its"
                raise InputError(f"it was made with {shown} {name}; give the same options")
    state = {
        name: decode(content["state"][name]) for name in learner.STATE if name in content["state"]
    }
    if state["n_outputs"] is not None:
        learner.adopt(*(state[name] for name in learner.SHAPE))
    vars(learner).update(state)
    learner.history = History(*decode(content["history"]))
    learner.oracle.log[:] = decode(content["log"])
