"""`backbone("auto")`."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal, Self

import numpy as np

from rda_core.models.backbone import Backbone
from rda_core.models.data import TrainingData
from rda_core.models.levels import CompactFeatures, column_owners
from rda_core.protocols import Array, Capabilities, State
from rda_core.regression.sample import Sample
from rda_core.regression.uncertain import BinnedCells, Uncertain
from rda_core.restoration.averaging import effects_of
from rda_core.restoration.sensitivity import Interplay
from rda_core.state import from_state, to_state
from rda_core.table.limits import MIN_GROUP
from rda_core.threads import in_parallel, single_threaded
from rda_core.training.hooks import TrainingHook
from rda_plugins.auto.answers import Errors, Outcomes
from rda_plugins.auto.stack import Stack

# How far past the training range, in standard deviations, a number still moves the answer.
_MARGIN = 1.0
_LEAST_ROWS = 10
_CHUNK_ROWS, _PRUNING_ROWS = 12_000, 4_000


class Auto(Backbone):
    """The default backbone: several kinds of model, stacked by a loss that is about effects.

    They are a Gaussian process, a single-index model, a sparse sum of interactions and boosted
    trees. It needs no tuning, and runs on the CPU whatever the `device`.

    Parameters
    ----------
    folds : int
        The folds on which the kinds are compared.
    estimand : {"mean", "median"}
        With "median" an effect is a difference of medians, which a skewed outcome gives far more
        precisely.
    """

    folds: int = 5
    estimand: Literal["mean", "median"] = "mean"

    capabilities = Capabilities(uncertainty=True)
    adjusts_for_levels = True
    has_closed_form = True

    @single_threaded()
    def learn(self, data: TrainingData, hooks: Sequence[TrainingHook]) -> None:
        # Answering needs none of the libraries that fitting does.
        from rda_plugins.auto.stacking import learn_stack

        count = int((data.weight > 0).sum())
        if self.folds < 2 or count < _LEAST_ROWS:
            raise ValueError(
                f"expected at least 2 folds and {_LEAST_ROWS} rows with weight, "
                f"got {self.folds} and {count}"
            )
        if self.estimand not in ("mean", "median"):
            raise ValueError(f"estimand must be 'mean' or 'median', got {self.estimand!r}")
        has_weight = data.weight > 0
        labels = data.arm[has_weight], data.outcome[has_weight], data.weight[has_weight]
        cluster = None if data.cluster is None else data.cluster[has_weight]
        completions = [rows[has_weight] for rows in data.completions]
        compact = CompactFeatures.learn(data.schema, completions[0], *labels)
        self.compact_: CompactFeatures | None = compact
        task = data.shape.arms, data.shape.is_binary, self.estimand == "median"
        versions = [
            Sample(compact.of_rows(data.schema, rows), *labels, cluster, compact.owners, *task)
            for rows in completions
        ]
        self.reach_ = _reach(versions[0].features)
        stack = learn_stack(versions, self.folds, np.random.default_rng(data.seed))
        spaced = versions[0].features[:: -(-count // _PRUNING_ROWS)]
        least = Outcomes(stack, compact.owners, True).least_difference(spaced)
        self._take(replace(stack, least_difference=least))

    def predict(self, features: Array) -> Array:
        return self._by_chunk(lambda inputs: self.outcomes_(Uncertain(inputs.T)), features)

    def predict_sd(self, features: Array, treated: int, control: int) -> Array:
        errors = self.errors_.setdefault((treated, control), Errors(self.stack_, treated, control))
        return np.asarray(np.sqrt(self._by_chunk(errors, features)))

    def integrated_responses(self, rows: Array, cells: Sequence[BinnedCells]) -> Array:
        marginals = self.posterior_.profile.marginals
        bins = np.zeros((max(each.chances.shape[1] for each in cells), rows.shape[1]))
        for each in cells:
            bins[: each.chances.shape[1], each.column] = marginals[each.column].bin_values
        values, by_bin = (self._inputs(self.schema_.features(r, "K")).T for r in (rows, bins))
        outcomes = self.outcomes_(Uncertain(values, self.outcomes_.owners, by_bin, cells))
        return self.to_responses(outcomes, len(rows))

    @property
    def independence_biases(self) -> Array:
        return self.biases_

    @property
    def for_effects(self) -> Self:
        model = copy.copy(self)
        model.outcomes_ = self.differences_
        return model

    def export_state(self) -> State:
        parts = {"stack": self.stack_, "reach": self.reach_, "compact": self.compact_}
        state: State = to_state({**parts, "interplay": self.interplay_})
        return state

    def import_state(self, state: State) -> None:
        self.reach_ = state["reach"]
        self.compact_ = (
            from_state(CompactFeatures, state["compact"]) if state.get("compact") else None
        )
        interplay = from_state(Interplay, state["interplay"]) if "interplay" in state else None
        self._take(from_state(Stack, state["stack"]), interplay)

    def _take(self, stack: Stack, interplay: Interplay | None = None) -> None:
        owners = self.compact_.owners if self.compact_ else column_owners(self.schema_)
        self.stack_, self.outcomes_ = stack, Outcomes(stack, owners, False)
        # Chances are clipped, so their differences need what the arms share.
        self.differences_ = self.outcomes_ if self.is_binary_ else Outcomes(stack, owners, True)
        self.errors_: dict[tuple[int, int], Errors] = {}
        self.interplay_ = interplay or Interplay.learn(self.posterior_.profile, self._probed)
        self.biases_ = self.interplay_.biases(self.posterior_.profile)

    def _probed(self, rows: Array) -> Array:
        """The control's outcome and each effect."""
        effects = effects_of(self.for_effects.clean_responses(rows))
        return np.column_stack([self.clean_responses(rows)[:, 0], effects])

    def _by_chunk(self, answer: Callable[[Array], Array], features: Array) -> Array:
        chunks = np.array_split(features, 1 + len(features) // _CHUNK_ROWS)
        return np.concatenate(in_parallel(lambda chunk: answer(self._inputs(chunk)), chunks))

    def _inputs(self, features: Array) -> Array:
        return np.asarray(
            np.clip(self.compact_(features) if self.compact_ else features, *self.reach_)
        )


def _reach(features: Array) -> Array:
    """How far each feature is followed: a margin past its likely ends, which are no row's own.

    In an exponential tail, the last row is as far past the fifth as that is past the 25th.
    """
    near, far = MIN_GROUP - 1, min(MIN_GROUP**2, len(features) // 2) - 1
    ordered = np.sort(features, axis=0)
    low, high = 2 * ordered[[near, -1 - near]] - ordered[[far, -1 - far]]
    return np.array([np.floor(4 * low) / 4 - _MARGIN, np.ceil(4 * high) / 4 + _MARGIN], np.float32)
