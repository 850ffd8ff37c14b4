"""Saving and loading versioned JSON files of any kind."""

import json
import pkgutil
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from pwaopt.core.arrays import check_choice
from pwaopt.core.errors import InputError
from pwaopt.files.atomic import Location, write_text
from pwaopt.files.schema import Document
from pwaopt.files.text import naming, read_text

Model = TypeVar("Model", bound=BaseModel)

FORMAT = "pwaopt"
# Kinds are plug-ins, found by name. They may use the store, to open a file that another names.
KINDS = "pwaopt.files.kinds"


def save(value: Any, path: Location) -> None:
    """Write a model, a problem, a system or a learner as versioned JSON.

    Parameters
    ----------
    value : object
        What to write. A fitted `PWARegressor` is written as its `model_`.
    path : str or Path
        The file. If writing fails, an old file there stays whole.

    Raises
    ------
    InputError
        If no kind of file holds such a value.

    Examples
    --------
    >>> import tempfile
    >>> from pwaopt import ERMProblem, load, save
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(ERMProblem([[0], [1], [2]], [0, 1, 0], n_modes=2), f"{folder}/tent.json")
    ...     load(f"{folder}/tent.json").n_modes
    2
    """
    write_text(path, dumps(value))


def load(path: Location, *accepted: str) -> Any:
    """Read a file that this or an earlier release wrote, or an instance written by hand.

    Parameters
    ----------
    path : str or Path
        The file.
    *accepted : str
        The kinds that the file may have, such as "model" or "regression". By default, any.

    Returns
    -------
    object
        The model, problem, system, plan or learner that the file holds.

    Raises
    ------
    InputError
        If the file is not valid. The message names the field at fault.

    Examples
    --------
    >>> import tempfile
    >>> from pwaopt import ERMProblem, load, save
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(ERMProblem([[0], [1], [2]], [0, 1, 0], n_modes=2), f"{folder}/tent.json")
    ...     load(f"{folder}/tent.json", "regression").n_modes
    2
    """
    document = read(path, *accepted)
    with naming(path):
        return document.build()


def read(path: Location, *accepted: str) -> Document:
    """The validated content of a file, not yet built."""
    text = read_text(path)
    with naming(path):
        try:
            content = json.loads(text, object_pairs_hook=_without_repeats)
        except json.JSONDecodeError as error:
            place = f"line {error.lineno}, column {error.colno}"
            raise InputError(f"not valid JSON at {place}: {error.msg}") from None
        except RecursionError:
            raise InputError("not valid JSON: it is nested too deeply") from None
        document = parse(content, *accepted)
    document._folder = Path(path).parent
    return document


def parse(content: Any, *accepted: str) -> Document:
    """Validate decoded JSON."""
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise InputError(f'not a pwaopt file: the field "format" must be "{FORMAT}"')
    kind, version = content.get("kind"), content.get("version")
    check_choice(kind, '"kind"', kind_names())
    if accepted and kind not in accepted:
        raise InputError(f'"kind" is {kind!r}, but {" or ".join(map(repr, accepted))} is needed')
    schema = _schema(str(kind))
    if type(version) is not int or not 1 <= version <= schema.version:
        raise InputError(f'"version" is {version!r}, but this pwaopt reads up to {schema.version}')
    body = {key: value for key, value in content.items() if key not in _header(schema)}
    return validated(schema, body)


def validated(schema: type[Model], content: Any) -> Model:
    """`content` as a pydantic model, or an error that names the first bad field."""
    try:
        return schema.model_validate(content)
    except ValidationError as failure:
        # Of a union's complaints the deepest is the telling one; a typo explains a missing field.
        error = max(failure.errors(), key=lambda e: (e["type"] == "extra_forbidden", len(e["loc"])))
        field = _field(error["loc"], content, missing=error["type"] == "missing")
        message = error["msg"].removeprefix("Value error, ")
        if error["type"] == "extra_forbidden":
            message = "unknown field"
        elif error["type"] == "missing" and isinstance(error["loc"][-1], int):
            message = "needs a pair, such as [low, high]"
        elif isinstance(error["input"], str | int | float | None):
            message = f"{message[0].lower()}{message[1:]}, not {error['input']!r:.40}"
        raise InputError(f"field {field!r}: {message}" if field else message) from None


def dumps(value: Any) -> str:
    """The text that `save` writes: indented, with each list of numbers on one line."""
    document = document_of(value)
    content = _header(type(document)) | document.model_dump(mode="json", exclude_defaults=True)
    return _layout(content, "") + "\n"


def document_of(value: Any) -> Document:
    if isinstance(value, Document):
        return value
    schemas = {schema.holds: schema for schema in map(_schema, kind_names())}
    for parent in type(value).__mro__:
        if parent.__name__ in schemas:
            return schemas[parent.__name__].of(value)
    if hasattr(value, "model_"):
        return document_of(value.model_)
    raise InputError(f"cannot save a {type(value).__name__}; an estimator must be fitted first")


def kind_names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(import_module(KINDS).__path__)]


def _schema(kind: str) -> type[Document]:
    """The last `Document` that the kind's module defines."""
    module = import_module(f"{KINDS}.{kind}")
    classes = (value for value in vars(module).values() if isinstance(value, type))
    *_, schema = (c for c in classes if issubclass(c, Document) and c.__module__ == module.__name__)
    return schema


def _header(schema: type[Document]) -> dict[str, Any]:
    return {"format": FORMAT, "version": schema.version, "kind": schema.kind()}


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    content: dict[str, Any] = {}
    for key, value in pairs:
        if key in content:
            raise InputError(f"field {key!r} appears twice")
        content[key] = value
    return content


def _field(steps: tuple[int | str, ...], content: Any, *, missing: bool) -> str:
    """The path to a field, without the names that pydantic gives to the branches of a union."""
    path = ""
    for count, step in enumerate(steps, 1):
        if isinstance(content, list) and isinstance(step, int) and step < len(content):
            path, content = f"{path}[{step}]", content[step]
        elif isinstance(content, dict) and (step in content or (missing and count == len(steps))):
            path, content = f"{path}.{step}", content.get(step)
    return path.removeprefix(".")


def _is_numbers(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(entry, float) for entry in value)


def _layout(value: Any, indent: str) -> str:
    inner = indent + "  "
    if isinstance(value, dict) and value:
        lines = [f"{inner}{_layout(key, '')}: {_layout(v, inner)}" for key, v in value.items()]
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if isinstance(value, list) and value and _is_numbers(value[0]) and _is_numbers(value[-1]):
        rows = json.dumps(value, allow_nan=False)[1:-1].replace("], [", f"],\n{inner}[")
        return f"[\n{inner}{rows}\n{indent}]"
    if isinstance(value, list) and value and isinstance(value[0], list | dict):
        return "[\n" + ",\n".join(inner + _layout(v, inner) for v in value) + f"\n{indent}]"
    return json.dumps(value, allow_nan=False, ensure_ascii=False)
