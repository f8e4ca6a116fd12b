"""A user's own fitted torch model, which reads the table's columns as plain numbers."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import partial, wraps
from types import SimpleNamespace
from typing import Any

import numpy as np

from rda_adapters.recognition import comes_from, is_a
from rda_adapters.torch_calls import allow_pickling, frozen_copy, run
from rda_core.models.views import plain_view
from rda_core.protocols import Array, EffectModel, Foreign


def view(model: Any) -> Foreign | None:
    """Effects come from the model's `effect`, else its `forward`, else its encoder and head."""
    parts = model
    if not isinstance(model, tuple):
        parts = getattr(model, "encoder", None), getattr(model, "head", None)
    has_parts = len(parts) == 2 and all(comes_from(part, "torch.nn") for part in parts)
    if not has_parts and not comes_from(model, "torch.nn") and not comes_from(model, "torch.jit"):
        return None
    from rda_adapters.torch_network import Outcomes, latent_network

    if is_a(model, "ScriptModule"):
        allow_pickling(type(model))
    network = partial(latent_network, *map(frozen_copy, parts)) if has_parts else None
    if isinstance(model, EffectModel) or (callable(model) and not comes_from(model, "torch")):
        return replace(plain_view(_with_any_input(model)), network=network)
    if _has_forward(model):
        frozen = frozen_copy(model)
        call = partial(_under_each_arm, frozen) if _needs_treatment(frozen) else frozen
        return Foreign(partial(_effects, call, _dtype(frozen)), arms=(), network=network)
    if not has_parts:
        raise TypeError(f"cannot adapt this {type(model).__name__}: it has no forward or effect")
    import torch

    pair = torch.nn.Sequential(frozen_copy(parts[0]), Outcomes(frozen_copy(parts[1])))
    return Foreign(partial(_effects, pair, _dtype(pair)), arms=(), network=network)


def _effects(call: Callable[[Any], Any], dtype: Any, table: Any) -> Array:
    """One number for a row is its effect. Several are its outcomes under each arm."""
    answers = run(call, table, dtype=dtype)
    return answers if answers.shape[1] == 1 else np.asarray(answers[:, 1:] - answers[:, :1])


def _under_each_arm(module: Any, rows: Any) -> Any:
    """The outcomes of a module whose `forward` takes the treatment too, as 0 or 1."""
    import torch

    errors = []
    # Modules differ in the shape and type that they take the treatment in.
    for shape, dtype in (((-1,), rows.dtype), ((-1, 1), rows.dtype), ((-1,), torch.long)):
        zeros = rows.new_zeros(len(rows), dtype=dtype).reshape(shape)
        try:
            answers = [module(rows, zeros + arm) for arm in (0, 1)]
        except (IndexError, RuntimeError) as error:
            errors.append(error)
            continue
        if all(torch.is_tensor(answer) and answer.numel() == len(rows) for answer in answers):
            return answers
    raise TypeError(
        "its forward takes two inputs, but gives no single outcome for rows and a treatment; pass "
        "a function from rows to effects, or (encoder, head)"
    ) from (errors[0] if errors else None)


def _with_any_input(model: Any) -> Any:
    """A module's `effect` and `effect_interval`, whether they take a table or a tensor."""
    if not comes_from(model, "torch.nn"):
        return model
    import torch

    # Its methods may send their inputs to the device that it is on.
    frozen = frozen_copy(model, device=None)
    device = next(frozen.parameters(), torch.empty(0)).device

    def flexible(method: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(method)
        def call(table: Any, **options: Any) -> Any:
            try:
                return method(table, **options)
            except (AttributeError, KeyError, RuntimeError, TypeError, ValueError):
                rows = torch.tensor(np.asarray(table, float), dtype=_dtype(frozen), device=device)
                return method(rows, **options)

        return call

    names = [name for name in ("effect", "effect_interval") if hasattr(frozen, name)]
    return SimpleNamespace(**{name: flexible(getattr(frozen, name)) for name in names})


def _has_forward(model: Any) -> bool:
    import torch

    if not isinstance(model, torch.nn.Module):
        return callable(model)
    forward = getattr(model, "forward", None)
    return forward is not None and getattr(forward, "__func__", 0) is not torch.nn.Module.forward


def _needs_treatment(module: Any) -> bool:
    forward = getattr(module, "forward", module)
    if hasattr(forward, "schema"):
        arguments = [each for each in forward.schema.arguments if each.name != "self"]
        return sum(not each.has_default_value() for each in arguments) == 2
    parameters = inspect.signature(forward).parameters.values()
    return sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters) == 2


def _dtype(module: Any) -> Any:
    """That of the module's weights."""
    import torch

    tensors = [*module.parameters(), *module.buffers()] if hasattr(module, "buffers") else []
    return next(
        (each.dtype for each in tensors if each.is_floating_point()), torch.get_default_dtype()
    )
