"""Calling a user's torch module without changing it."""

import copy
import copyreg
import io
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from rda_adapters.recognition import comes_from
from rda_core.protocols import Array


def frozen_copy(module: Any, device: Any = "cpu") -> Any:
    """A copy for prediction, on a device, or where the module is if that is None."""
    if not comes_from(module, "torch.nn"):
        return module
    # torch refuses to copy a tensor that training has left attached to its graph.
    attached = {
        id(value): value.detach().clone()
        for part in _parts(module)
        for value in vars(part).values()
        if comes_from(value, "torch") and getattr(value, "grad_fn", None) is not None
    }
    frozen = copy.deepcopy(module, attached)
    for part in _parts(frozen):
        # An exported program refuses, and keeps the mode that it was exported in.
        with suppress(NotImplementedError):
            part.eval()
        for parameter in part.parameters(recurse=False):
            parameter.detach_()
        if device is not None:
            part.to(device)
    return frozen


def allow_pickling(script_class: type) -> None:
    """Let TorchScript, which refuses pickle, reach a file or a worker in its own format."""
    import torch

    def reduce(module: Any) -> tuple[Any, ...]:
        torch.jit.save(module, stream := io.BytesIO())
        return torch.jit.load, (io.BytesIO(stream.getvalue()),)

    copyreg.pickle(script_class, reduce)


def run(
    function: Callable[[Any], Any], table: Any, chunk_rows: int = 4096, dtype: Any = None
) -> Array:
    """Apply a function of tensors to a numeric table: (rows, outputs). The default is float32."""
    import torch

    rows = torch.tensor(np.ascontiguousarray(table, dtype=float), dtype=dtype or torch.float32)
    with torch.no_grad():
        answers = [_side_by_side(function(chunk), len(chunk)) for chunk in rows.split(chunk_rows)]
    return torch.cat(answers).cpu().double().numpy()


def _side_by_side(answer: Any, count: int) -> Any:
    import torch

    if torch.is_tensor(answer):
        return answer.reshape(count, -1)
    if isinstance(answer, tuple | list) and all(
        torch.is_tensor(part) and part.numel() == count for part in answer
    ):
        return torch.stack([part.reshape(count) for part in answer], dim=1)
    raise TypeError(
        f"its forward returns a {type(answer).__name__} that is not one outcome for each arm, "
        "such as (y0, y1); pass a function from rows to effects"
    )


def _parts(module: Any) -> Iterator[Any]:
    """All modules within, also those in plain lists, where CATENets keeps its heads."""
    for part in module.modules():
        yield part
        for listed in (value for value in vars(part).values() if isinstance(value, list | tuple)):
            for item in listed:
                if comes_from(item, "torch.nn"):
                    yield from _parts(item)
