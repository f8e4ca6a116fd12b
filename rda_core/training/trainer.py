"""The one training loop."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from rda_core.progress import track
from rda_core.training.devices import torch_threads
from rda_core.training.hooks import TrainingHook
from rda_core.training.network import INPUT_BOUND, Batch, Network
from rda_core.training.optimiser import Adam
from rda_core.training.parts import dtype_of

_MOST_VALIDATION_ROWS = 10_000


@dataclass(frozen=True)
class Schedule:
    """With a `validation_fraction` of 0, training runs for all `epochs`.

    Otherwise it stops once the validation loss has not improved for `patience` steps. Where the
    rows are in standard units (`is_standardised`), far-out values are clipped.
    """

    epochs: int
    batch_size: int
    learning_rate: float
    weight_decay: float = 0.0
    validation_fraction: float = 0.0
    patience: int = 0
    balances_arms: bool = False
    is_standardised: bool = False


def train(
    network: Network,
    versions: Sequence[Batch],
    schedule: Schedule,
    hooks: Sequence[TrainingHook] = (),
    cluster: Tensor | None = None,
) -> dict[str, list[float]]:
    """Fit the network in place, and return each recorded loss by epoch.

    `versions` are the same rows with their gaps filled differently; epochs take them in turn. The
    weights that are kept are a running average, which is steadier than any one step's. Call this
    inside `seeded`, with the hooks started. Rows of one `cluster` are held out together.
    """
    device = versions[0].features.device
    versions = [rows.to(dtype_of(network)) for rows in versions]
    split = _split(versions[0].arm.cpu(), cluster, schedule)
    fitting, held_out = (rows.to(device) for rows in split)
    validation = versions[-1][held_out]
    if schedule.is_standardised:
        versions = [replace(rows, features=_clipped(rows.features)) for rows in versions]
        # One wild outcome would decide when to stop. Training keeps it, for it is part of the mean.
        features, outcome = _clipped(validation.features), _clipped(validation.outcome)
        validation = replace(validation, features=features, outcome=outcome)
    if schedule.balances_arms:
        # Validation keeps the plain weights, or a small arm's noise would decide when to stop.
        versions = [rows.with_equal_arms() for rows in versions]
    optimiser = Adam(network.parameters(), schedule.learning_rate, schedule.weight_decay)
    steps_per_epoch = math.ceil(len(fitting) / schedule.batch_size)
    average, best = optimiser.values.clone(), optimiser.values.clone()
    best_loss, best_epoch = math.inf, 0
    history: dict[str, list[float]] = defaultdict(list)
    with torch_threads(is_small=schedule.batch_size < 256), torch.enable_grad():
        for epoch in track(range(schedule.epochs), "Training"):
            shuffled = versions[epoch % len(versions)][fitting[torch.randperm(len(fitting))]]
            size = math.ceil(len(fitting) / steps_per_epoch)
            recorded = defaultdict(list)
            network.train()
            for start in range(0, len(fitting), size):
                batch = shuffled[start : start + size]
                loss = network.loss(batch)
                batch.record("training", loss)
                for hook in hooks:
                    loss = loss + hook.penalty(batch)
                optimiser.step(loss)
                average.lerp_(optimiser.values, max(0.02, 8 / (optimiser.steps + 7)))
                for name, value in batch.losses.items():
                    recorded[name].append(value)
            losses = {name: float(torch.stack(values).mean()) for name, values in recorded.items()}
            network.eval()
            if len(held_out):
                with torch.no_grad(), _holding(optimiser.values, average):
                    losses["validation"] = float(network.validation_loss(validation))
            _check_finite(losses, epoch)
            for name, mean in losses.items():
                history[name].append(mean)
            for hook in hooks:
                hook.epoch_end(losses)
            watched = losses.get("validation", -math.inf) + network.shortfall(losses)
            watched += sum(hook.shortfall() for hook in hooks)
            if watched <= best_loss:
                best.copy_(average)
                # A negligible gain is kept, but does not prolong training.
                best_epoch = (
                    epoch if not watched > best_loss - 2e-3 * abs(best_loss) else best_epoch
                )
                best_loss = watched
            if (
                epoch - best_epoch
            ) * steps_per_epoch > schedule.patience and epoch > best_epoch + 2:
                break
    optimiser.values.copy_(best)
    optimiser.release()
    _check_sane(network, versions[0][fitting[:_MOST_VALIDATION_ROWS]])
    return dict(history)


def _split(arm: Tensor, cluster: Tensor | None, schedule: Schedule) -> tuple[Tensor, Tensor]:
    """Hold out the same share of each arm's clusters, so that a thin arm keeps most of its rows."""
    share = min(schedule.validation_fraction, _MOST_VALIDATION_ROWS / len(arm))
    cluster = torch.arange(len(arm)) if cluster is None else cluster.unique(return_inverse=True)[1]
    cluster_arm = torch.zeros(int(cluster.max()) + 1, dtype=arm.dtype)
    cluster_arm.scatter_reduce_(0, cluster, arm, "amax")
    fitting, held_out = [], []
    for value in cluster_arm.unique():
        own = (cluster_arm == value).nonzero()[:, 0]
        own, cut = own[torch.randperm(len(own))], int(share * len(own))
        held_out.append(own[:cut])
        fitting.append(own[cut:])
    rows = torch.cat(fitting + held_out).argsort()[cluster].argsort(stable=True)
    count = int(cluster.bincount()[torch.cat(fitting)].sum())
    return rows[:count], rows[count:]


def _clipped(values: Tensor) -> Tensor:
    return values.clamp(-INPUT_BOUND, INPUT_BOUND)


@contextmanager
def _holding(values: Tensor, others: Tensor) -> Iterator[None]:
    own = values.clone()
    values.copy_(others)
    yield
    values.copy_(own)


def _check_finite(losses: dict[str, float], epoch: int) -> None:
    for name, loss in losses.items():
        if not math.isfinite(loss):
            raise ValueError(
                f"training diverged: the {name} loss is {loss} in epoch {epoch + 1}; "
                "lower learning_rate"
            )


def _check_sane(network: Network, rows: Batch) -> None:
    """A standardised outcome's mean has a loss near 1, so a far larger loss is a blow-up."""
    with torch.no_grad():
        loss = float(network.validation_loss(rows))
    if not loss < 100:
        raise ValueError(f"training diverged: the final loss is {loss:.3g}; lower learning_rate")
