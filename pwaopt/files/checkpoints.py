"""Checkpoints: a learner that is restored goes on exactly as if it had never stopped."""

from dataclasses import replace
from typing import Any

from pwaopt.core.errors import InputError
from pwaopt.files.atomic import Location
from pwaopt.files.kinds.checkpoint import CheckpointFile, sealed, unsealed
from pwaopt.files.learner_state import restore_state, snapshot
from pwaopt.files.learner_state.values import decode, encode
from pwaopt.files.store import read, save
from pwaopt.files.text import naming
from pwaopt.online.ftpl import LazyFTPL
from pwaopt.online.history import Ledger
from pwaopt.online.loop import EpochLearner
from pwaopt.online.run import OnlineRun
from pwaopt.oracles.oracle import Oracle


def restore(learner: EpochLearner[Any], path: Location) -> None:
    """Put a saved state into a new learner that was built with the same options.

    Use this in place of `load` for a learner that holds a function of your own.

    Parameters
    ----------
    learner : OnlinePWA or LazyFTPL
        A learner that has seen no row. It is changed in place.
    path : str or Path
        A file that `save` wrote. A damaged one, or one of other options, raises `InputError`.

    Examples
    --------
    >>> import tempfile
    >>> from pwaopt import OnlinePWA, save
    >>> first, second = OnlinePWA(2), OnlinePWA(2)
    >>> first.learn_one([1.0], 2.0)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(first, f"{folder}/learner.json")
    ...     restore(second, f"{folder}/learner.json")
    >>> second.rounds
    1
    """
    document = read(path, "checkpoint")
    with naming(path):
        restore_state(learner, unsealed(document))


def save_run(run: OnlineRun, path: Location, source: Any = None) -> None:
    """Save the learner and the run's ledger. `source` identifies where the rounds came from."""
    ledger = run.ledger
    content = snapshot(run.learner) | {"ledger": encode(ledger.columns), "seconds": run.seconds}
    if ledger.dropped:
        content["dropped"] = encode((ledger.dropped, ledger.rest, ledger.peaks))
    save(CheckpointFile(**sealed(content | {"source": source, "seed": run.seed})), path)


def resume_run(run: OnlineRun, path: Location, source: Any = None) -> None:
    """Put a saved run into a new one with the same options, seed and `source`."""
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
        # So does the range of the loss, which the first release left at 1.
        if run.has_preset_theory and (saved := decode(content["settings"].get("theory"))):
            settings = run.learner.settings
            theory = replace(settings["theory"], loss_range=saved.loss_range)
            run.learner = LazyFTPL(oracle=run.learner.oracle, **settings | {"theory": theory})
        restore_state(run.learner, content)
    ledger = Ledger(*decode(content["ledger"]))
    if "dropped" in content:
        ledger.dropped, ledger.rest, ledger.peaks = decode(content["dropped"])
    ledger.limit = run.ledger.limit
    run.ledger, run.seconds = ledger, content["seconds"]
