"""Dataclasses as plain state (dicts, lists, arrays, JSON values), and back.

Each record is tagged with its class's name. The way back follows the receiving class's
annotations, and a tag only chooses among the classes that those allow, so a file never names code.
"""

import dataclasses
import types
from functools import cache
from typing import Any, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np

Record = TypeVar("Record")

TAG = "@"


def to_state(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        fields = {f.name: to_state(getattr(value, f.name)) for f in dataclasses.fields(value)}
        return {TAG: type(value).__name__, **fields}
    if isinstance(value, dict):
        return {key: to_state(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_state(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def from_state(kind: type[Record], state: Any) -> Record:
    record: Record = _build(kind, state)
    return record


def _build(kind: Any, state: Any) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, types.UnionType):
        options = [option for option in arguments if option is not type(None)]
        if isinstance(state, dict) and len(options) > 1:
            options = [option for option in options if option.__name__ == state[TAG]]
        return None if state is None else _build(options[0], state)
    if dataclasses.is_dataclass(kind) and isinstance(kind, type):
        fields = {name: item for name, item in state.items() if name != TAG}
        return kind(**{name: _build(_hints(kind)[name], item) for name, item in fields.items()})
    if origin is dict:
        return {key: _build(arguments[1], item) for key, item in state.items()}
    if origin in (list, tuple):
        return origin(_build(arguments[0], item) for item in state)
    return state


@cache
def _hints(kind: Any) -> dict[str, Any]:
    return get_type_hints(kind)
