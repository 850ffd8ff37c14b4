"""Showing Typer a group of options, which is a dataclass, as its single fields."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import is_dataclass
from functools import cache, wraps
from typing import Any


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """`command` with the fields of each group in the group's place. Groups can hold groups."""

    @wraps(command)
    def flat(**values: Any) -> None:
        _call(command, values)

    singles = list(_singles(command))
    flat.__signature__ = inspect.Signature(singles)  # type: ignore[attr-defined]
    flat.__annotations__ = {single.name: single.annotation for single in singles}
    return flat


@cache
def _parameters(function: Any) -> list[inspect.Parameter]:
    return list(inspect.signature(function, eval_str=True).parameters.values())


def _singles(function: Any) -> Iterator[inspect.Parameter]:
    for parameter in _parameters(function):
        if is_dataclass(parameter.annotation):
            yield from _singles(parameter.annotation)
        else:
            yield parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)


def _call(function: Any, values: dict[str, Any]) -> Any:
    arguments = {
        p.name: _call(p.annotation, values) if is_dataclass(p.annotation) else values[p.name]
        for p in _parameters(function)
    }
    return function(**arguments)
