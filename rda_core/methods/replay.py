"""Corrupt source rows in the learned way, and teach a student the model's clean answers."""

from dataclasses import dataclass

import numpy as np

from rda_core.methods.base import Method, Situation
from rda_core.methods.student import Student
from rda_core.models.backbone import Backbone
from rda_core.protocols import Array, State
from rda_core.restoration.posterior import Posterior
from rda_core.state import from_state, to_state

_MOST_ROWS, _MOST_CELLS = 120_000, 5_000_000
_RESTORED_CELLS, _DRAWS_EACH = 450_000, 4
_VERSIONS = 5
# Rows seen in training, repeats included.
_TRAINING_EXAMPLES, _MOST_EPOCHS = 1_800_000, 24
# A row with more gaps than this many times the usual most is unlike the student's examples.
_UNFAMILIAR = 1.25


@dataclass(frozen=True)
class Replay(Method):
    """The student learned rows with gaps in the `gappy` columns, up to `most_gaps` of them."""

    student: Student
    gappy: Array
    most_gaps: int

    action = "answers with a small network, taught on training-like rows corrupted in the same way"

    @classmethod
    def learn(cls, situation: Situation) -> "Replay":
        model, posterior = situation.model, situation.posterior
        rng, runtime = np.random.default_rng(situation.seed), posterior.blank(situation.rows)
        count = min(_MOST_ROWS, _MOST_CELLS // runtime.shape[1], 90_000 + situation.count // 4)
        # Restored runtime rows join in, so that a population that has truly moved is covered too.
        # Restoring a row is the slow part, so each gives several draws.
        lent = runtime[: max(min(count // 5, _RESTORED_CELLS // runtime.shape[1]), 1)]
        restored = np.vstack(list(posterior.draw_each(lent, rng, _DRAWS_EACH)))
        clean = np.vstack([restored, posterior.profile.sample(count - len(restored), rng)])
        versions = [corrupt(model, posterior, clean, runtime, rng) for _ in range(_VERSIONS)]
        versions[0][: len(restored)] = np.tile(lent, (_DRAWS_EACH, 1))
        responses = model.clean_responses(clean)
        student = Student.learn(
            model.schema_,
            posterior,
            versions,
            responses,
            int(np.clip(_TRAINING_EXAMPLES // count, 2, _MOST_EPOCHS)),
            model.device,
        )
        gaps = np.isnan(runtime)
        return cls(student, gaps.mean(0) > 0.002, int(_UNFAMILIAR * gaps.sum(1).max()))

    def responses(self, model: Backbone, posterior: Posterior, rows: Array) -> Array:
        """Rows that are complete and trusted, or unlike its examples, bypass the student."""
        rows = posterior.blank(rows)
        gaps = np.isnan(rows)
        counts = gaps.sum(1)
        is_strange = gaps[:, ~self.gappy].any(1) | (counts > min(self.most_gaps, rows.shape[1] - 1))
        bypass = is_strange | posterior.is_certain(rows)
        taught = rows[~bypass] if bypass.any() else rows
        answers = self.student.responses(model.schema_, posterior, taught, model.device)
        if model.is_binary_:
            answers = _as_chances(answers, model.capabilities.potential_outcomes)
        if not bypass.any():
            return answers
        responses = np.empty((len(rows), len(model.arms_)))
        responses[~bypass] = answers
        responses[bypass] = model.averaged(posterior, rows[bypass])
        return responses

    def export_state(self) -> State:
        state: State = to_state(self)
        return state

    @classmethod
    def import_state(cls, model: Backbone, state: State) -> Method:
        return from_state(cls, state)


def corrupt(
    model: Backbone, posterior: Posterior, clean: Array, runtime: Array, rng: np.random.Generator
) -> Array:
    """Clean rows with the learned faults, and the gaps of whole runtime rows, blocks and all."""
    rows = posterior.repairs.falsify(model.schema_, clean, rng)
    rows[np.isnan(runtime[rng.integers(len(runtime), size=len(rows))])] = np.nan
    return posterior.blank(rows)


def _as_chances(responses: Array, are_outcomes: bool) -> Array:
    return np.asarray(np.clip(responses, 0 if are_outcomes else -1, 1))
