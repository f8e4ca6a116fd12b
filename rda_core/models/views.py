"""Finding the `Foreign` view of a model: an adapter's, or else that of its own methods."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from rda_core import registry
from rda_core.protocols import Array, EffectModel, Foreign, warn
from rda_core.table.frames import listing

DEFAULT_ALPHA = 0.1


def view_of(model: Any) -> Foreign:
    """Ask the installed adapters about a model, then fall back on its `effect` or its call."""
    if isinstance(model, Foreign):
        return model
    plugins = registry.installed()
    for name in plugins.names("adapter"):
        try:
            adapter = plugins.load("adapter", name)
        except ImportError as error:
            warn(str(error))
            continue
        if (view := adapter(model)) is not None:
            return view  # type: ignore[no-any-return]
    if isinstance(model, type) or not (isinstance(model, EffectModel) or callable(model)):
        raise TypeError(
            f"cannot adapt a {type(model).__name__}: expected a fitted backbone, an object with an "
            f"effect(X) method, a function from rows to effects, or a model of "
            f"{listing(plugins.names('adapter'))}"
            + ("; if its predict gives effects, pass that" if hasattr(model, "predict") else "")
        )
    return plain_view(model)


def plain_view(model: Any) -> Foreign:
    """The view of a function, or of an object with `effect` and perhaps `effect_interval`."""
    effect = model.effect if isinstance(model, EffectModel) else model
    own = getattr(model, "effect_interval", None)
    interval = partial(_interval, own) if callable(own) else None
    return Foreign(partial(_effects, effect), arms=(), effect_interval=interval)


def as_numbers(answer: Any) -> Array:
    """What a model returned, as floats."""
    if hasattr(answer, "detach"):
        answer = answer.detach().cpu().double()
    return np.asarray(answer, dtype=float)


def _effects(effect: Callable[[Any], Any], table: Any) -> Any:
    answer = effect(table)
    if not isinstance(answer, tuple) or not np.ndim(as_numbers(answer[0])):
        return answer if isinstance(answer, pd.DataFrame) else as_numbers(answer)
    # A pair may be (y0, y1), but just as well an effect and its standard error.
    raise TypeError(
        f"it returns a tuple of {len(answer)} arrays; return the effects alone, such as y1 - y0"
    )


def _interval(
    own: Callable[..., Any], table: Any, treated: int, control: int, alpha: float
) -> tuple[Array, Array]:
    parameters = inspect.signature(own).parameters.values()
    takes_alpha = any(each.name == "alpha" or each.kind is each.VAR_KEYWORD for each in parameters)
    if not takes_alpha and alpha != DEFAULT_ALPHA:
        raise ValueError("this model's own effect_interval takes no alpha, so leave alpha out")
    if treated and control and treated != control:
        raise ValueError("this model's own effect_interval compares arms with its first arm only")
    ends = own(table, alpha=alpha) if takes_alpha else own(table)
    if not isinstance(ends, tuple | list) or len(ends) != 2:
        raise TypeError(f"expected (low, high) from effect_interval, got {type(ends).__name__}")
    low, high = (
        as_numbers(end).reshape(len(table), -1)[:, max(treated, control) - 1] for end in ends
    )
    if treated == control:
        return 0 * low, 0 * high
    return (low, high) if treated else (-high, -low)
