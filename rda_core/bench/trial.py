"""What a method is given in one cell of a benchmark."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import pandas as pd
from sklearn.base import clone

from rda_core.bench.study import Study
from rda_core.models.backbone import Backbone
from rda_core.models.neural import NeuralBackbone
from rda_core.training.hooks import TrainingHook

Result = TypeVar("Result")

_MOST_SHARED = 16
# In each process: what `Trial.shared` has computed, with the seconds that it took.
_shared: dict[tuple[str, str], tuple[Any, float]] = {}


@dataclass(frozen=True)
class Fit:
    """A fitted backbone and its CPU time. `epoch_seconds` is known on the shared trainer."""

    model: Backbone
    seconds: float
    epoch_seconds: float | None


@dataclass(frozen=True)
class Standalone:
    """A baseline that needs no backbone. It returns a model, or an average effect's estimate."""

    run: Callable[["Trial"], Any]


@dataclass
class Trial:
    """Labelled `training` rows, the backbone fitted to them, and the corrupted `runtime_X`.

    `context` names the column that tells environments apart. A method may replace `training`
    before it calls `refit`, and the in-sample errors are then taken on the new rows.
    """

    training: Study
    runtime_X: pd.DataFrame
    context: str
    seed: int
    training_key: str
    base: Fit | None = None
    refitted: Fit | None = field(default=None, init=False)
    borrowed_seconds: float = field(default=0.0, init=False)

    @property
    def model(self) -> Backbone:
        if self.base is None:
            raise TypeError("a standalone baseline is given no backbone")
        return self.base.model

    def refit(self, columns: Sequence[str] | None = None, **options: Any) -> Backbone:
        """Fit the backbone anew, on some of the columns or with further keywords for `fit`."""
        self.refitted = fit(self.model, self.training, columns, **options)
        return self.refitted.model

    def shared(self, name: str, compute: Callable[[], Result]) -> Result:
        """Compute something of the training rows alone once. Each cell is charged its time."""
        key = self.training_key, name
        found = _shared.get(key)
        if found is None:
            found = timed(compute)
            for oldest in list(_shared)[: 1 - _MOST_SHARED]:
                _shared.pop(oldest, None)
            _shared[key] = found
        else:
            self.borrowed_seconds += found[1]
        return found[0]  # type: ignore[no-any-return]


def fit(
    backbone: Backbone,
    study: Study,
    columns: Sequence[str] | None = None,
    hooks: Sequence[TrainingHook] = (),
    **options: Any,
) -> Fit:
    """Fit a copy of the backbone."""
    model, watch = clone(backbone), _Stopwatch()
    X = study.X if columns is None else study.X[list(columns)]
    if isinstance(model, NeuralBackbone) and model.capabilities.joint_hooks:
        hooks = [*hooks, watch]
    options |= {"treatment": study.treatment, "control": study.control, "hooks": hooks}
    _, seconds = timed(lambda: model.fit(X, study.y, **options))
    return Fit(model, seconds, watch.epoch_seconds)


def timed(work: Callable[[], Result]) -> tuple[Result, float]:
    """The result, and its CPU seconds, which other work on the machine hardly changes."""
    started = time.process_time()
    return work(), time.process_time() - started


class _Stopwatch(TrainingHook):
    """Times the training loop apart from the profile, which every backbone pays for alike."""

    epoch_seconds: float | None = None

    def start(self, *_: Any, **__: Any) -> None:
        self._started, self._epochs = time.process_time(), 0

    def epoch_end(self, losses: dict[str, float]) -> None:
        self._epochs += 1
        self.epoch_seconds = (time.process_time() - self._started) / self._epochs
