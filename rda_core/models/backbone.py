"""The scikit-learn-style estimator that every backbone extends."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import TYPE_CHECKING, Any, ClassVar, Self, dataclass_transform

import numpy as np
from sklearn.base import BaseEstimator

from rda_core.models.data import Shape, TrainingData, complete, read_study, shape_of
from rda_core.models.deconfounding import deconfounded
from rda_core.models.fitted import FittedModel
from rda_core.models.summary import TrainingSummary
from rda_core.profile.source import Source
from rda_core.protocols import Array, Capabilities, State, warn
from rda_core.regression.uncertain import BinnedCells
from rda_core.restoration.averaging import average
from rda_core.restoration.integration import integrate
from rda_core.restoration.posterior import Posterior
from rda_core.table.labels import Labels
from rda_core.threads import single_threaded
from rda_core.training.hooks import TrainingHook

if TYPE_CHECKING:
    from rda_core.models.alignment import Alignment
    from rda_core.training.network import Network

_THIN_ARM = 10
_SUMMARY_ROWS = 2_000


@dataclass_transform(kw_only_default=True, eq_default=False)
class _Estimator(BaseEstimator):  # type: ignore[misc]
    """Turns a subclass's annotated attributes into its constructor's keyword parameters."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        dataclass(kw_only=True, eq=False, repr=False, init="__init__" not in vars(cls))(cls)
        if "predict" in vars(cls):
            cls.predict = _for_features_only(vars(cls)["predict"])


def _for_features_only(predict: Callable[..., Array]) -> Callable[..., Array]:
    """A user who knows scikit-learn would pass raw rows, and get numbers that mean nothing."""

    @wraps(predict)
    def checked(self: Any, features: Any, *others: Any, **options: Any) -> Array:
        are_features = isinstance(features, np.ndarray) and features.dtype == np.float32
        # What a subclass hands to its parent is its own affair.
        if not are_features and type(self).predict is checked:
            raise TypeError(
                "predict takes a backbone's own float32 features; for a table, call effect(X), "
                "or potential_outcomes(X) for the outcome under each arm"
            )
        return predict(self, features, *others, **options)

    return checked


class Backbone(_Estimator, FittedModel):
    """An estimator of each row's treatment effect.

    Subclass this and write `learn` and `predict`; tables, gaps and scaling are done here.
    Annotated class attributes become parameters. Learned attributes end in an underscore. A
    backbone that is not `exportable` keeps all that it learned in `estimator_`.

    Parameters
    ----------
    random_state : int or None
        Seeds the fit. None takes a fresh seed. Global random state is never used.
    device : str
        Where a network runs: "cpu", "cuda", or "auto" for a GPU if there is one.

    Examples
    --------
    >>> class ArmMeans(Backbone):
    ...     def learn(self, data, hooks):
    ...         self.means_ = np.bincount(data.arm, data.outcome) / np.bincount(data.arm)
    ...
    ...     def predict(self, features):
    ...         return np.tile(self.means_, (len(features), 1))
    >>> effects = ArmMeans().fit(X, y, treatment=t).effect(runtime_X)
    """

    random_state: int | None = 0
    device: str = "cpu"

    capabilities = Capabilities()
    # Whether `learn` compares arms within the levels of a wide category. If not, it gets weights
    # that balance the arms within them.
    adjusts_for_levels: ClassVar[bool] = False
    # Whether it has `integrated_responses` and `independence_biases`, and so draws few rows.
    has_closed_form: ClassVar[bool] = False

    def learn(self, data: TrainingData, hooks: Sequence[TrainingHook]) -> None:
        """Fit, and set the learned attributes.

        Parameters
        ----------
        data : TrainingData
            Complete rows, their arms, a scaled outcome, weights and clusters.
        hooks : sequence of TrainingHook
            Empty unless `joint_hooks` is declared.
        """
        raise NotImplementedError(f"{type(self).__name__} must define learn")

    def predict(self, features: Array) -> Array:
        """The standardised outcome, or the probability, under each arm. Users call `effect`.

        Parameters
        ----------
        features : ndarray of shape (rows, width)
            Complete rows, coded as `TrainingData.features` are.

        Returns
        -------
        ndarray of shape (rows, arms)
            Without `potential_outcomes`, each further arm's effect instead: (rows, arms - 1).
        """
        raise NotImplementedError(f"{type(self).__name__} must define predict")

    def predict_sd(self, features: Array, treated: int, control: int) -> Array:
        """With `uncertainty`: the standard error of one contrast, on `predict`'s scale.

        Parameters
        ----------
        features : ndarray of shape (rows, width)
        treated, control : int
            The positions of the two arms.

        Returns
        -------
        ndarray of shape (rows,)
        """
        raise NotImplementedError(f"{type(self).__name__} must define predict_sd")

    def export_state(self) -> State:
        """With `exportable`: what `learn` learned, as arrays and JSON values, and no row."""
        raise NotImplementedError(f"{type(self).__name__} must define export_state")

    def import_state(self, state: State) -> None:
        """The inverse of `export_state`. Parameters and `shape` are in place."""
        raise NotImplementedError(f"{type(self).__name__} must define import_state")

    def network(self) -> Network | None:
        """The encoder and head, where there are any, so that the adversary can tune the encoder."""
        return None

    def from_head(self, outputs: Array) -> Array:
        """The `network`'s outputs on `predict`'s scale."""
        return outputs

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        treatment: Any,
        control: Any = None,
        sample_weight: Any = None,
        cluster: Any = None,
        event: Any = None,
        hooks: Sequence[TrainingHook] = (),
    ) -> Self:
        """Learn each row's effect. A failed fit changes nothing.

        Parameters
        ----------
        X : table
            The covariates, all known before the treatment. They may have gaps.
        y : one value per row
            The outcome: a number, or yes/no.
        treatment : one label per row
            Each row's arm.
        control : label, optional
            The control arm. Arms 0, 1, ... and booleans need none.
        sample_weight : one number per row, optional
        cluster : one label per row, optional
            Groups of rows that are not independent, such as a patient's visits. They are held out
            together, and intervals widen. Rows that repeat in every cell are grouped without it.
        event : label, optional
            For an outcome of two words, such as "Dead" and "Alive", the one that counts as 1.
        hooks : sequence of TrainingHook

        Returns
        -------
        self

        Raises
        ------
        ValueError
            If the labels do not fit `X`, the treatment is a dose, or a covariate gives away the
            treatment or the outcome.

        Examples
        --------
        >>> model = rda.backbone().fit(X, y, treatment=arm, control="placebo", cluster=patient)
        >>> low, high = model.effect_interval(runtime_X)
        """
        hooks = list(hooks)
        if others := [hook for hook in hooks if not isinstance(hook, TrainingHook)]:
            raise TypeError(f"hooks must be TrainingHook instances, got {type(others[0]).__name__}")
        labels = Labels.read(X, y, treatment, control, sample_weight, cluster=cluster, event=event)
        self._check_task(labels, sample_weight is not None)
        fresh = type(self)(**self.get_params(deep=False))
        fresh._fit(X, labels, hooks)
        fresh.outcome_name_ = str(y.name) if isinstance(getattr(y, "name", None), str) else ""
        fresh.fitted_params_ = self.get_params(deep=False)
        self.__dict__.update(vars(fresh))
        return self

    def describe_source(self, source: Source) -> None:
        """Take on a schema, and profile the rows that the model was fitted on."""
        self.schema_ = source.schema
        self.fitted_params_: dict[str, Any] = {}
        self.posterior_ = Posterior.of(source.profile)
        self.outcome_center_, self.outcome_scale_ = 0.0, 1.0
        self.alignment_: Alignment | None = None
        self.summary_: TrainingSummary | None = None
        self.history_: dict[str, list[float]] = {}

    @property
    def shape(self) -> Shape:
        return shape_of(self.schema_, len(self.arms_), self.is_binary_)

    def responses(self, rows: Array) -> Array:
        if self.alignment_ is None:
            return self.averaged(self.posterior_, rows)
        return self.alignment_.responses(self, rows)

    def averaged(self, posterior: Posterior, rows: Array) -> Array:
        """The mean of `clean_responses` over the posterior of each coded row."""
        width = len(self.arms_)
        if self.has_closed_form:
            integral, biases = self.integrated_responses, self.independence_biases
            return integrate(posterior, rows, integral, biases, self.clean_responses, width)
        return average(posterior, rows, self.clean_responses, width)

    def integrated_responses(self, rows: Array, cells: Sequence[BinnedCells]) -> Array:
        """With `has_closed_form`: the mean of `clean_responses` over independent open cells."""
        raise NotImplementedError(f"{type(self).__name__} must define integrated_responses")

    @property
    def independence_biases(self) -> Array:
        """With `has_closed_form`: its `Interplay.biases`, which say where that form would err."""
        raise NotImplementedError(f"{type(self).__name__} must define independence_biases")

    def clean_responses(self, rows: Array) -> Array:
        return self.to_responses(self.predict(self.schema_.features(rows, "K")), len(rows))

    def clean_effect_sd(self, rows: Array, treated: int, control: int) -> Array:
        spread = self.predict_sd(self.schema_.features(rows, "K"), treated, control)
        return np.asarray(np.reshape(spread, len(rows)) * self.outcome_scale_, dtype=float)

    def to_responses(self, predictions: Any, count: int) -> Array:
        """Check what `predict` returned, and put it in the outcome's units."""
        predictions = np.asarray(predictions, dtype=float)
        has_outcomes = self.capabilities.potential_outcomes
        width = len(self.arms_) - (not has_outcomes)
        if predictions.size != count * width or predictions.shape[:1] != (count,):
            raise ValueError(
                f"expected predictions of shape {(count, width)} from the model, "
                f"got {predictions.shape}"
            )
        predictions = predictions.reshape(count, width)
        if broken := int((~np.isfinite(predictions)).any(1).sum()):
            raise ValueError(
                f"the model gave NaN or infinity for {broken} of {count} complete rows"
            )
        if self.is_binary_:
            predictions = np.clip(predictions, 0 if has_outcomes else -1, 1)
        if has_outcomes:
            return np.asarray(predictions * self.outcome_scale_ + self.outcome_center_)
        return np.column_stack([np.zeros(count), predictions * self.outcome_scale_])

    def encodings(self, X: Any) -> Array:
        """What the encoder makes of each row. A model without one gives the features.

        Parameters
        ----------
        X : table
            Rows with the training table's columns. Gaps reach the encoder as zeros.

        Returns
        -------
        ndarray of shape (rows, latent)
        """
        self.check_fitted()
        return self.encode_rows(self.encode(X))

    def encode_rows(self, rows: Array, alignment: Alignment | None = None) -> Array:
        """`encodings` for coded rows, under this model's alignment or another."""
        features = self.schema_.features(self.posterior_.blank(rows))
        alignment, network = alignment or self.alignment_, self.network()
        encoder = alignment.encoder if alignment and alignment.encoder else None
        if encoder is None and network is None:
            return features
        from rda_core.training.network import evaluate

        return evaluate(encoder or network.encoder, features, self.device)  # type: ignore[union-attr]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "arms_")

    def _check_task(self, labels: Labels, is_weighted: bool) -> None:
        can = self.capabilities
        for unmet, what in (
            (len(labels.arms) > 2 and not can.multiple_arms, f"{len(labels.arms)} arms, only two"),
            (labels.is_binary and not can.binary_outcome, "a yes/no outcome"),
            (not labels.is_binary and not can.continuous_outcome, "a continuous outcome"),
            (is_weighted and not can.sample_weight, "sample_weight"),
        ):
            if unmet:
                raise ValueError(f"{type(self).__name__} cannot take {what}; try backbone('auto')")
        counts = np.bincount(labels.arm)
        if counts.min() < _THIN_ARM:
            warn(
                f"poor overlap: arm {labels.arms.labels[counts.argmin()]!r} has only "
                f"{counts.min()} of {counts.sum()} rows, so its effects rest on extrapolation"
            )

    def _fit(self, X: Any, labels: Labels, hooks: list[TrainingHook]) -> None:
        source, labels = read_study(X, labels, is_kept=True)
        schema, rows = source.schema, source.rows
        self.describe_source(source)
        self.arms_, self.is_binary_ = labels.arms, labels.is_binary
        if not labels.is_binary:
            self.outcome_center_ = float(labels.outcome.mean())
            self.outcome_scale_ = float(labels.outcome.std() or 1.0)
        # Rounding removes the last-digit differences between one outcome in two units.
        outcome = np.round((labels.outcome - self.outcome_center_) / self.outcome_scale_, 6)
        seed = as_seed(self.random_state)
        completions = complete(schema, rows, labels, seed)
        data = TrainingData(
            schema,
            completions,
            labels.arm,
            outcome,
            labels.weight,
            self.shape,
            seed,
            labels.cluster,
        )
        with single_threaded():
            balanced = deconfounded(
                data,
                rows,
                balances_levels=not self.adjusts_for_levels,
                takes_weights=self.capabilities.sample_weight,
            )
        self.learn(balanced, hooks if self.capabilities.joint_hooks else [])
        if hooks:
            from rda_core.models.alignment import Alignment

            if not self.capabilities.joint_hooks:
                self.alignment_ = Alignment.learn(self, hooks, seed)
                self.history_ |= self.alignment_.history
            elif any(hook.pads_gaps for hook in hooks):
                self.alignment_ = Alignment(None, {})
        self._summarise(data, labels)

    @single_threaded()
    def _summarise(self, data: TrainingData, labels: Labels) -> None:
        spaced = np.arange(0, len(data.arm), -(-len(data.arm) // _SUMMARY_ROWS))
        at = np.union1d(spaced, np.unique(data.arm, return_index=True)[1])
        rows = data.completions[0][at]
        factual = self.clean_responses(rows)[np.arange(len(at)), data.arm[at]]
        errors = factual - labels.outcome[at] if self.capabilities.potential_outcomes else None
        features, encodings = self.schema_.features(rows), self.encode_rows(rows)
        self.summary_ = TrainingSummary.learn(features, encodings, data.arm, at, errors)


def as_seed(random_state: Any) -> int:
    """An integer seed. None gives a fresh one, without touching global random state."""
    if random_state is None:
        return int(np.random.default_rng().integers(2**31))
    if not isinstance(random_state, int | np.integer) or random_state < 0:
        raise ValueError(
            f"random_state must be a whole number from 0 or None, got {random_state!r}"
        )
    return int(random_state) % 2**31
