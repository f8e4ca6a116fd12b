"""The choice between methods, made once and without labels."""

import numpy as np

from rda_core.methods.base import Method, Situation
from rda_core.methods.integrate import Integrate
from rda_core.restoration.averaging import effects_of

# From this many doubtful rows, teaching a student is quicker than averaging over draws.
_MANY_ROWS = 30_000
_CHECKED_ROWS = 1_500
# The student may add this share to the squared error that the corruption leaves, or else this
# share of the effects' variance.
_ERROR_SHARE, _SPREAD_SHARE = 0.15, 0.005


class Auto(Integrate):
    """`integrate`, which leaves complete and trusted rows alone; or `replay`, where it pays."""

    @classmethod
    def learn(cls, situation: Situation) -> Method:
        model, posterior = situation.model, situation.posterior
        if situation.count < _MANY_ROWS or (
            model.has_closed_form and not posterior.repairs.doubtful
        ):
            return Integrate()
        runtime = posterior.blank(situation.rows)
        if (~posterior.is_certain(runtime)).mean() * situation.count < _MANY_ROWS:
            return Integrate()
        from rda_core.methods.replay import Replay, corrupt

        # Both candidates answer rows whose clean answers are known.
        rng = np.random.default_rng([situation.seed, 1])
        clean = posterior.draw_each(runtime[-_CHECKED_ROWS:], rng)
        rows, truth = (
            corrupt(model, posterior, clean, runtime, rng),
            effects_of(model.clean_responses(clean)),
        )
        replay, averaging = Replay.learn(situation), Integrate()
        quick, careful = (
            np.mean((effects_of(method.responses(model, posterior, rows)) - truth) ** 2)
            for method in (replay, averaging)
        )
        allowed = max(_ERROR_SHARE * careful, _SPREAD_SHARE * truth.var(0).mean())
        return replay if quick - careful <= allowed + 1e-10 * np.mean(truth**2) else averaging
