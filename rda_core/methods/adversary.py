"""The second-stage adversary, after the fit."""

from dataclasses import dataclass

from rda_core.methods.base import Method, Situation
from rda_core.models.alignment import Alignment
from rda_core.models.backbone import Backbone
from rda_core.protocols import Array, State
from rda_core.restoration.posterior import Posterior
from rda_core.table.schema import Reading
from rda_core.training.adversary import SecondStageAdversary


@dataclass(frozen=True)
class Adversary(Method):
    alignment: Alignment

    action = "tunes a copy of the encoder until runtime rows look like training rows to it"

    @classmethod
    def heeded(cls, posterior: Posterior) -> Posterior:
        """As in the paper, it meets the rows as they were sent, but for the declared faults."""
        corruption = posterior.corruption
        return posterior.with_faults(corruption.faults[: corruption.declared])

    @classmethod
    def learn(cls, situation: Situation) -> Method:
        hook = SecondStageAdversary(Reading(situation.rows, (), {}))
        return cls(Alignment.learn(situation.model, [hook], situation.seed))

    def responses(self, model: Backbone, posterior: Posterior, rows: Array) -> Array:
        return self.alignment.responses(model, rows)

    def export_state(self) -> State:
        return self.alignment.export_state()

    @classmethod
    def import_state(cls, model: Backbone, state: State) -> Method:
        return cls(Alignment.import_state(model, state))
