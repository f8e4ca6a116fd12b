"""The choice between methods, made once and without labels."""

import numpy as np

from rda_core.methods.base import Method, Situation
from rda_core.methods.integrate import Integrate
from rda_core.restoration.averaging import effects_of
from rda_core.restoration.posterior import DRAWS, Posterior

# In answers to one clean row: the work of teaching a student, and of weighing one doubted cell.
_STUDENT_WORK, _DOUBT_WORK = 2_000_000, 1.5
_CHECKED_ROWS = 3_000
# The student may add this share to the squared error that the corruption leaves, or else this
# share of the effects' variance.
_ERROR_SHARE, _SPREAD_SHARE = 0.05, 0.002


class Auto(Integrate):
    """`integrate`, which leaves complete and trusted rows alone; or `replay`, where it pays."""

    @classmethod
    def learn(cls, situation: Situation) -> Method:
        model, posterior = situation.model.for_effects, situation.posterior
        averaging = Integrate.learn(situation)
        if _work(situation, averaging.effects_posterior(posterior)) < _STUDENT_WORK:
            return averaging
        from rda_core.methods.replay import Replay, corrupt

        # Both candidates answer rows whose clean answers are known.
        rng, runtime = np.random.default_rng([situation.seed, 1]), posterior.blank(situation.rows)
        clean = posterior.draw_each(runtime[-_CHECKED_ROWS:], rng)
        rows, truth = (
            corrupt(model, posterior, clean, runtime, rng),
            effects_of(model.clean_responses(clean)),
        )

        def error(method: Method) -> float:
            answers = method.responses(model, method.effects_posterior(posterior), rows)
            return float(np.mean((effects_of(answers) - truth) ** 2))

        replay = Replay.learn(situation)
        quick, careful = error(replay), error(averaging)
        allowed = max(_ERROR_SHARE * careful, _SPREAD_SHARE * truth.var(0).mean())
        return replay if quick - careful <= allowed + 1e-10 * np.mean(truth**2) else averaging


def _work(situation: Situation, posterior: Posterior) -> float:
    """What averaging over all the rows takes, in answers of an ordinary model to one clean row.

    Measured times would make the choice, and so the effects, differ between runs.
    """
    is_drawn = bool(posterior.repairs.by_row) or not situation.model.has_closed_form
    if not (is_drawn or posterior.repairs.by_cell):
        return 0.0
    rows = posterior.blank(situation.sample(_CHECKED_ROWS))
    draws = DRAWS * (~posterior.is_certain(rows)).mean() * is_drawn
    return float(situation.count * (draws + _DOUBT_WORK * posterior.doubted(rows).sum(1).mean()))
