"""The backbone that torch models extend."""

import copy
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from scipy.special import expit

from rda_core.models.backbone import Backbone
from rda_core.models.data import Shape, TrainingData
from rda_core.protocols import Array, Capabilities, State
from rda_core.training.devices import seeded, training_device
from rda_core.training.hooks import TrainingHook
from rda_core.training.network import (
    Batch,
    Network,
    bound_inputs,
    evaluate,
    export_weights,
    import_weights,
)
from rda_core.training.trainer import Schedule, train


class NeuralBackbone(Backbone):
    """A backbone made of a torch encoder and head.

    Subclass this and write `build`; training, prediction and saving are done here. Features are
    clipped at 5 standard deviations, in training and afterwards.

    Parameters
    ----------
    epochs : int
        The most passes over the rows.
    batch_size : int, optional
        By default it grows with the rows, from 128 to 512.
    learning_rate, weight_decay : float
        AdamW's. Past 1,000 rows the decay falls in proportion.
    validation_fraction : float
        The share of rows that is held out for early stopping. With 0, all `epochs` are run.
    patience : int
        The steps without a gain on those rows after which training stops.

    Examples
    --------
    >>> class Small(NeuralBackbone):
    ...     def build(self, shape):
    ...         return Network(mlp(shape.features, 32, 2), ArmHeads(32, shape.arms, 32, 1))
    >>> effects = Small().fit(X, y, treatment=t).effect(runtime_X)
    """

    epochs: int = 400
    batch_size: int | None = None
    learning_rate: float = 5e-3
    weight_decay: float = 0.5
    validation_fraction: float = 0.15
    patience: int = 100

    capabilities = Capabilities(joint_hooks=True)
    # Whether each arm, however small, has the same total weight in the loss.
    balances_arms: ClassVar[bool] = False
    # Whether the network was trained on clipped features. Its weights alone do not say.
    is_bounded_ = False

    def build(self, shape: Shape) -> Network:
        """A new, untrained network. Random numbers from torch are seeded and private here."""
        raise NotImplementedError(f"{type(self).__name__} must define build")

    def learn(self, data: TrainingData, hooks: Sequence[TrainingHook]) -> None:
        self.check_parameters()
        device = training_device(self.device)
        arm = torch.tensor(data.arm, device=device)
        outcome, weight = (
            torch.tensor(part, dtype=torch.float32, device=device)
            for part in (data.outcome, data.weight)
        )
        versions = [
            Batch(torch.from_numpy(features).to(device), arm, outcome, weight, data.shape.is_binary)
            for features in data.all_features
        ]
        with seeded(data.seed, device):
            self.network_ = self.build(data.shape).to(device)
            bound_inputs(self.network_)
            self.is_bounded_ = True
            for hook in hooks:
                hook.start(self, self.network_.encoder, device)
            cluster = None if data.cluster is None else torch.tensor(data.cluster)
            self.history_ = train(self.network_, versions, self._schedule(len(arm)), hooks, cluster)

    def predict(self, features: Array) -> Array:
        return self.from_head(evaluate(self.network_, features, self.device))

    def from_head(self, outputs: Array) -> Array:
        return np.asarray(expit(outputs)) if self.is_binary_ else outputs

    def network(self) -> Network:
        return self.network_

    def export_state(self) -> State:
        return export_weights(self.network_) | {"is_bounded": self.is_bounded_}

    def import_state(self, state: State) -> None:
        with seeded(0):
            self.network_ = self.build(self.shape)
        weights = dict(state)
        self.is_bounded_ = weights.pop("is_bounded", False)
        import_weights(self.network_, weights)
        if self.is_bounded_:
            bound_inputs(self.network_)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        for name, value in state.items():
            if self.device != "cpu" and isinstance(value, Network):
                state[name] = copy.deepcopy(value).cpu()
        return state

    def check_parameters(self) -> None:
        if self.epochs < 1 or self.learning_rate <= 0 or not 0 <= self.validation_fraction < 1:
            raise ValueError(
                "expected epochs from 1, a positive learning_rate and a validation_fraction in "
                f"[0, 1), got {self.epochs}, {self.learning_rate} and {self.validation_fraction}"
            )
        for name in ("width", "depth", "head_width", "latent", "batch_size"):
            size = getattr(self, name, None)
            if size is not None and not (isinstance(size, int | np.integer) and size >= 1):
                raise ValueError(f"{name} must be a whole number from 1, got {size!r}")

    def _schedule(self, rows: int) -> Schedule:
        return Schedule(
            self.epochs,
            self.batch_size or int(np.clip(rows // 64, 128, 512)),
            self.learning_rate,
            # A prior's pull fades as rows accumulate.
            self.weight_decay * min(1, 1000 / rows),
            self.validation_fraction,
            self.patience,
            self.balances_arms,
            is_standardised=True,
        )
