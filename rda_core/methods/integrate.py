"""Average the unchanged model over each clean row's posterior, by the quickest sound means."""

from rda_core.methods.base import Method
from rda_core.models.backbone import Backbone
from rda_core.protocols import Array
from rda_core.restoration.posterior import Posterior


class Integrate(Method):
    """In closed form where the model has one, and otherwise over as few draws as a row needs."""

    action = "averages the model over the clean rows that each runtime row may have been"

    def responses(self, model: Backbone, posterior: Posterior, rows: Array) -> Array:
        return model.averaged(posterior, rows)
