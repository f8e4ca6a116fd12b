"""Average the unchanged model over each clean row's posterior, by the quickest sound means."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rda_core.methods.base import Method, Situation
from rda_core.models.backbone import Backbone
from rda_core.profile.marginals import Marginal
from rda_core.protocols import Array
from rda_core.restoration.averaging import effects_of
from rda_core.restoration.posterior import DRAWS, Posterior
from rda_core.restoration.sensitivity import moves, probe_count, variance_shares

_RATE_ROWS = 2_000
# The most that the negligible columns may hold of the effects' variance, were they all absent; and
# of the doubt in these rows.
_VARIANCE_SHARE, _DOUBT_SHARE = 0.006, 0.01
# In standard deviations of the effects: the most that one may move any row, however unusual.
_FURTHEST_MOVE = 0.5


@dataclass(frozen=True)
class Integrate(Method):
    """In closed form where the model has one, and otherwise over draws.

    The effects hardly depend on the `negligible` columns, so a gap there takes a typical value.
    """

    negligible: Sequence[int] = ()

    action = "averages the model over the clean rows that each runtime row may have been"

    @classmethod
    def learn(cls, situation: Situation) -> Method:
        model, posterior = situation.model.for_effects, situation.posterior
        if model.carried or model.dose_response == "curved":
            # What matters at one dose, or beside one text, says nothing of the others.
            return Integrate()
        runtime = posterior.blank(situation.sample(_RATE_ROWS))
        gaps, probes = np.isnan(runtime), 2 * probe_count(posterior.profile) * runtime.shape[1]
        draws = DRAWS * gaps.any(1).mean() * situation.count
        if not draws or (draws < probes and not model.has_closed_form):
            return Integrate()
        try:
            with warnings.catch_warnings(action="ignore"):
                return Integrate(_negligible(model, posterior, runtime))
        except Exception:
            # A stranger's model may fail on rows that no population has.
            return Integrate()

    def effects_posterior(self, posterior: Posterior) -> Posterior:
        columns = tuple(self.negligible)
        return replace(posterior, negligible=columns) if columns else posterior

    def responses(self, model: Backbone, posterior: Posterior, rows: Array) -> Array:
        return model.averaged(posterior, rows)


def _negligible(model: Backbone, posterior: Posterior, runtime: Array) -> list[int]:
    """Of the columns with gaps, those that matter neither on average nor in any unusual row."""
    profile, rng = posterior.profile, np.random.default_rng([posterior.seed, 2])
    count, is_open = probe_count(profile), np.isnan(runtime) | posterior.doubted(runtime)
    grouped = [at for group in profile.one_hots for at in group.columns]
    probed = np.flatnonzero(is_open.any(0))
    usual = posterior.draw_each(runtime[np.arange(count) % len(runtime)], rng)
    unusual = np.column_stack([_anywhere(each, count, rng) for each in profile.marginals])
    # Flags of one category must stay consistent, so they change together.
    unusual[:, grouped] = usual[:, grouped]
    changes = [grouped if at in grouped else [at] for at in probed.tolist()]

    def effects(rows: Array) -> Array:
        return effects_of(model.clean_responses(rows))

    (answers, moved), (_, far) = (moves(r, changes, effects) for r in (usual, unusual))
    shares = variance_shares(answers, moved)
    doubts = shares * is_open.mean(0)[probed]
    is_faint = (np.abs(far).max(1) <= _FURTHEST_MOVE * answers.std(0)).all(1)
    is_faint &= ~np.isin(probed, [*posterior.corruption.faulty, *grouped])
    order = np.flatnonzero(is_faint)[np.argsort(shares[is_faint], kind="stable")]
    fits = shares[order].cumsum() <= _VARIANCE_SHARE
    fits &= doubts[order].cumsum() <= _DOUBT_SHARE * doubts.sum()
    return sorted(probed[order[fits]].tolist())


def _anywhere(marginal: Marginal, count: int, rng: np.random.Generator) -> Array:
    """Values among which a rare level is as common as any other, and the two ends are commoner."""
    values = np.unique(marginal.bin_values)
    return values.take(
        np.floor(rng.uniform(-0.1, 1.1, count) * len(values)).astype(int), mode="clip"
    )
