"""Average the unchanged model over each clean row's posterior, by the quickest sound means."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rda_core.methods.base import Method, Situation
from rda_core.models.backbone import Backbone
from rda_core.protocols import Array
from rda_core.restoration.averaging import effects_of
from rda_core.restoration.posterior import Posterior
from rda_core.restoration.sensitivity import probe_count, total_effects

_RATE_ROWS = 2_000
# The most that the unread columns may hold of the effects' variance, were they all absent; and of
# the doubt in these rows.
_VARIANCE_SHARE, _DOUBT_SHARE = 0.006, 0.01


@dataclass(frozen=True)
class Integrate(Method):
    """In closed form where the model has one, and otherwise over as few draws as a row needs.

    The effects hardly depend on the `unread` columns, so a gap there takes a typical value.
    """

    unread: Sequence[int] = ()

    action = "averages the model over the clean rows that each runtime row may have been"

    @classmethod
    def learn(cls, situation: Situation) -> Method:
        model, posterior = situation.model.for_effects, situation.posterior
        runtime = posterior.blank(situation.sample(_RATE_ROWS))
        if not np.isnan(runtime).any():
            return Integrate()
        # A column may matter in this population alone, or in that of training alone.
        count, rng = probe_count(posterior.profile), np.random.default_rng([situation.seed, 2])
        restored = posterior.draw_each(runtime[: count // 2], rng)
        probes = np.vstack([restored, posterior.profile.sample(count - len(restored), rng)])
        shares = total_effects(
            rng.permutation(probes), lambda rows: effects_of(model.clean_responses(rows))
        )
        doubts = shares * (np.isnan(runtime) | posterior.doubted(runtime)).mean(0)
        grouped = [at for group in posterior.profile.one_hots for at in group.columns]
        tied = {*posterior.corruption.faulty, *grouped}
        order = np.array([at for at in np.argsort(shares, kind="stable") if at not in tied], int)
        is_faint = shares[order].cumsum() <= _VARIANCE_SHARE
        is_faint &= doubts[order].cumsum() <= _DOUBT_SHARE * doubts.sum()
        return Integrate(sorted(order[is_faint].tolist()))

    def for_effects(self, posterior: Posterior) -> Posterior:
        return replace(posterior, unread=tuple(self.unread)) if self.unread else posterior

    def responses(self, model: Backbone, posterior: Posterior, rows: Array) -> Array:
        return model.averaged(posterior, rows)
