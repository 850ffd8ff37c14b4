"""A learner's state as JSON: arrays bit for bit, and pwaopt's own records by name."""

import base64
import math
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from importlib import import_module
from typing import Any

import numpy as np

from pwaopt.core.errors import InputError

# Reading a file builds records from these packages only, and so never runs foreign code.
_PACKAGES = ("pwaopt.core.", "pwaopt.online.", "pwaopt.oracles.oracle")


def encode(value: Any, *, strict: bool = True) -> Any:
    """Unless `strict`, a user's own object is noted by its name, and cannot be decoded."""

    def each(entries: Any) -> Any:
        if isinstance(entries, Mapping):
            return [[encode(k), encode(v, strict=strict)] for k, v in entries.items()]
        return [encode(entry, strict=strict) for entry in entries]

    kind = type(value)
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": repr(value)}
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, np.ndarray) and value.dtype.kind in "fi":
        dtype = f"<{value.dtype.kind}8"
        data = base64.b64encode(value.astype(dtype, copy=False).tobytes()).decode()
        return {"array": data, "dtype": dtype, "shape": list(value.shape)}
    if _is_record(kind):
        names = [field.name for field in fields(kind)] if is_dataclass(kind) else value._fields
        parts = {name: encode(getattr(value, name), strict=strict) for name in names}
        return {"record": f"{kind.__module__}:{kind.__name__}", "fields": parts}
    if isinstance(value, Mapping):
        return {"dict": each(value)}
    if kind in (list, tuple):
        return each(value) if kind is list else {"tuple": each(value)}
    if strict:
        raise InputError(f"a checkpoint cannot hold a {kind.__name__}")
    return {"own": getattr(value, "__name__", kind.__name__)}


def decode(value: Any) -> Any:
    match value:
        case list():
            return [decode(entry) for entry in value]
        case {"float": text}:
            return float(text)
        case {"array": data, "dtype": "<f8" | "<i8" as dtype, "shape": shape}:
            return np.frombuffer(base64.b64decode(data), dtype).reshape(shape).copy()
        case {"tuple": entries}:
            return tuple(decode(entries))
        case {"dict": pairs}:
            return dict(decode(pairs))
        case {"record": str(name), "fields": parts} if name.startswith(_PACKAGES):
            module, _, attribute = name.partition(":")
            if _is_record(kind := getattr(import_module(module), attribute, None)):
                assert kind is not None
                return kind(**{field: decode(part) for field, part in parts.items()})
        case {"own": name}:
            raise InputError(
                f"the learner uses your own {name}, which no file holds: build the learner again, "
                "and call pwaopt.files.checkpoints.restore(learner, path)"
            )
    if isinstance(value, dict):
        raise InputError("the checkpoint holds a value that this pwaopt does not know")
    return value


def _is_record(kind: Any) -> bool:
    ours = isinstance(kind, type) and kind.__module__.startswith(_PACKAGES)
    return ours and (is_dataclass(kind) or hasattr(kind, "_fields"))
