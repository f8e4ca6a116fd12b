"""The contracts between the core and its plugins. Importing this loads no numerical library."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, runtime_checkable

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from torch import Tensor

    Array: TypeAlias = NDArray[Any]
else:
    Array = Any

# Nested dicts and lists of NumPy arrays and JSON values.
State: TypeAlias = dict[str, Any]


class RDAWarning(UserWarning):
    """Something about the input that the user should know, though the work went on."""


class StaleError(ValueError):
    """A batch no longer arrives as the model expects, in a way that would move its effects."""

    @property
    def reason(self) -> str:
        return str(self.args[0])

    def __str__(self) -> str:
        return f"{self.reason}; adapt again to these rows"


def warn(message: str) -> None:
    warnings.warn(message, RDAWarning, stacklevel=3)


@runtime_checkable
class Encoder(Protocol):
    """A torch module from features to encodings.

    In evaluation mode it must be deterministic, and treat each row alone.

    Examples
    --------
    >>> encoder = nn.Sequential(nn.Linear(shape.features, 64), nn.ELU())
    """

    def __call__(self, features: Tensor, /) -> Tensor:
        """From features of shape (rows, width) to encodings of shape (rows, latent)."""


@runtime_checkable
class Head(Protocol):
    """A torch module from encodings to one prediction for each arm.

    A prediction is a standardised outcome, or a logit where the outcome is yes/no.

    Examples
    --------
    >>> head = nn.Linear(64, shape.arms)
    """

    def __call__(self, encodings: Tensor, /) -> Tensor:
        """From encodings of shape (rows, latent) to predictions of shape (rows, arms)."""


@runtime_checkable
class EffectModel(Protocol):
    """Anything that gives effects for complete rows. `adapt` takes one without a plugin.

    If it also has `effect_interval(X, alpha=...)`, which returns `(low, high)` in the shape of
    its effects, the adapted model has intervals.

    Examples
    --------
    >>> class Discount:
    ...     def effect(self, X):
    ...         return 0.1 * X["visits"]
    >>> adapted = rda.adapt(Discount(), runtime_X, source_X=X)
    """

    def effect(self, X: Any, /) -> Any:
        """One effect for each row, or a column of them for each arm but the control."""


@dataclass(frozen=True)
class Capabilities:
    """What a backbone declares. `fit` and the conformance suite hold it to this.

    Parameters
    ----------
    multiple_arms, continuous_outcome, binary_outcome, sample_weight : bool, default True
        `fit` refuses input that needs one that is off.
    potential_outcomes : bool, default True
        If off, `predict` gives each further arm's effect, not each arm's outcome.
    uncertainty : bool, default False
        The backbone has `predict_sd`, and so `effect_interval`.
    joint_hooks : bool, default False
        `learn` runs the training hooks. If off, they run after the fit, in covariate space.
    exportable : bool, default True
        The backbone has `export_state` and `import_state`. If off, it keeps all that it learned
        in `estimator_`, which the user supplies again at `load`.

    Examples
    --------
    >>> class Ridge(rda.Backbone):
    ...     capabilities = rda.Capabilities(binary_outcome=False, uncertainty=True)
    """

    multiple_arms: bool = True
    continuous_outcome: bool = True
    binary_outcome: bool = True
    sample_weight: bool = True
    potential_outcomes: bool = True
    uncertainty: bool = False
    joint_hooks: bool = False
    exportable: bool = True


@dataclass(frozen=True)
class Foreign:
    """A view of a model that was fitted elsewhere. An adapter returns one, and `adapt` takes one.

    Each `table` below holds complete rows, with the model's columns in order and in the form of
    `source_X`. `treated` and `control` are positions in `arms`.

    Parameters
    ----------
    effects : callable
        `effects(table)` gives each further arm against the first: (rows, arms - 1), or (rows,).
    arms : tuple, default (0, 1)
        The arms' labels. `()` counts them from what `effects` returns.
    columns : tuple of str, optional
        The names that the model was fitted on, where it remembers them.
    width : int, optional
        Their number, where it remembers only that.
    effect_sd : callable, optional
        `effect_sd(table, treated, control)` gives standard errors (rows,), and so intervals.
    network : callable, optional
        `network(schema)` gives a `Network` from features to outcomes (rows, arms). The adversary
        uses its latent space if it reproduces `effects`.
    effect_interval : callable, optional
        `effect_interval(table, treated, control, alpha)` gives `(low, high)`. It suits intervals
        that are no multiple of a standard error, and comes before `effect_sd`.
    outcomes : tuple of str, optional
        The names of several outcomes. Every answer then has an axis for them, after the rows.
    control : int or None, default 0
        The control's position in `arms`. With None, named arms need `adapt(control=...)`.
    between : callable, optional
        For a continuous treatment, `between(control, treated)` gives the view of any two doses.
        `arms` are then the two doses that `effects` compares.
    is_linear : bool, default False
        Whether effects are proportional to the difference between the doses.

    Examples
    --------
    >>> view = rda.Foreign(model.predict_uplift, arms=("none", "mail", "call"))
    >>> rda.adapt(view, runtime_X, source_X=X).effect(runtime_X, treated="call")
    """

    effects: Callable[[Any], Any]
    arms: tuple[Any, ...] = (0, 1)
    columns: tuple[str, ...] | None = None
    width: int | None = None
    effect_sd: Callable[[Any, int, int], Any] | None = None
    network: Callable[[Any], Any] | None = None
    effect_interval: Callable[[Any, int, int, float], Any] | None = None
    outcomes: tuple[str, ...] = ()
    control: int | None = 0
    between: Callable[[Any, Any], Foreign] | None = None
    is_linear: bool = False
