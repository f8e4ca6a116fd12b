"""Average the unchanged model over draws from the posterior of each clean row."""

from rda_core.methods.base import Method
from rda_core.models.backbone import Backbone
from rda_core.protocols import Array
from rda_core.restoration.averaging import average
from rda_core.restoration.posterior import DRAWS, Posterior


class Restore(Method):
    action = f"averages the model over {DRAWS} clean rows that each runtime row may have been"

    def responses(self, model: Backbone, posterior: Posterior, rows: Array) -> Array:
        return average(posterior, rows, model.clean_responses, len(model.arms_))
