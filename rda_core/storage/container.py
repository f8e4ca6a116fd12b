"""The saved file's container: safetensors, with a JSON tree in its metadata."""

import hashlib
import json
import math
import os
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from rda_core.files import atomic_path
from rda_core.protocols import Array, State
from rda_core.storage.migrations import migrated

FORMAT = 2


def write(state: State, path: str | os.PathLike[str]) -> None:
    arrays: dict[str, Array] = {}
    tree = json.dumps(_pack(state, arrays), allow_nan=False, separators=(",", ":"))
    metadata = {"rda_format": str(FORMAT), "tree": tree, "sha256": _digest(tree, arrays, FORMAT)}
    with atomic_path(path) as draft:
        draft.write_bytes(safetensors.numpy.save(arrays, metadata))


def read(path: str | os.PathLike[str]) -> State:
    if not Path(path).is_file():
        raise FileNotFoundError(f"there is no model file {path}")
    try:
        with safe_open(path, "np") as file:
            metadata = file.metadata() or {}
            version = _checked_format(metadata.get("rda_format", ""), path)
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise ValueError(f"{path} is truncated, damaged or not a saved model ({error})") from None
    if _digest(metadata.get("tree", ""), arrays, version) != metadata.get("sha256"):
        raise ValueError(f"{path} is damaged: its contents do not match their checksum")
    return migrated(_unpack(json.loads(metadata["tree"]), arrays), version)


def _checked_format(version: str, path: str | os.PathLike[str]) -> int:
    if not version.isdecimal() or not int(version):
        raise ValueError(f"{path} is a safetensors file, but not a saved RDA model")
    if int(version) > FORMAT:
        raise ValueError(
            f"{path} has format {version}, newer than the format {FORMAT} that this release reads; "
            "upgrade rda"
        )
    return int(version)


def _pack(value: Any, arrays: dict[str, Array]) -> Any:
    """Tag everything but lists and JSON's own scalars, so that no user's text can pose as a tag."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        arrays[str(len(arrays))] = np.array(value, order="C")
        return {"array": str(len(arrays) - 1)}
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {"map": {key: _pack(item, arrays) for key, item in value.items()}}
    if isinstance(value, list | tuple):
        items = [_pack(item, arrays) for item in value]
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": repr(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    raise TypeError(
        f"cannot save a {type(value).__name__}: state must be numeric arrays and JSON values"
    )


def _unpack(tree: Any, arrays: dict[str, Array]) -> Any:
    match tree:
        case {"array": name}:
            return arrays[name]
        case {"map": items}:
            return {key: _unpack(item, arrays) for key, item in items.items()}
        case {"tuple": items}:
            return tuple(_unpack(items, arrays))
        case {"float": text}:
            return float(text)
        case list():
            return [_unpack(item, arrays) for item in tree]
    return tree


def _digest(tree: str, arrays: dict[str, Array], version: int) -> str:
    digest = hashlib.sha256(tree.encode())
    for name in sorted(arrays):
        if version > 1:
            digest.update(f"{name} {arrays[name].dtype.name} {list(arrays[name].shape)}".encode())
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()
