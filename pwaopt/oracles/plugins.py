"""Other packages' oracles and learners, found by entry point and loaded only when used."""

from collections.abc import Callable
from functools import cache
from importlib.metadata import EntryPoints, entry_points
from typing import Any

from pwaopt.core.arrays import check_choice
from pwaopt.core.errors import InputError
from pwaopt.oracles.options import METHODS

ORACLE_GROUP = "pwaopt.oracles"
LEARNER_GROUP = "pwaopt.learners"
BUILT_IN = {ORACLE_GROUP: METHODS, LEARNER_GROUP: ("pwa", "ftpl", "constant")}
_ROLES = {ORACLE_GROUP: "oracle", LEARNER_GROUP: "learner"}


def check_name(group: str, name: str) -> None:
    check_choice(name, _ROLES[group], [*BUILT_IN[group], *sorted(_registered(group).names)])


def provider(group: str, name: str | None) -> str:
    """The name and version of a plug-in's package; empty for what is built in."""
    if name is None or name in BUILT_IN[group]:
        return ""
    package = _registered(group)[name].dist
    return f"{package.name} {package.version}" if package else ""


def load(group: str, name: str) -> Callable[..., Any]:
    check_name(group, name)
    try:
        function: Callable[..., Any] = _registered(group)[name].load()
    except Exception as error:
        raise InputError(f"the {_ROLES[group]} plug-in {name!r} failed to load: {error}") from error
    return function


@cache
def _registered(group: str) -> EntryPoints:
    return entry_points(group=group)
