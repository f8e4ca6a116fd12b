"""Fitted CATENets models, in JAX or in torch."""

from functools import partial
from typing import Any

import numpy as np

from rda_adapters.recognition import comes_from, require_fitted
from rda_adapters.torch_calls import frozen_copy, run
from rda_core.protocols import Foreign


def view(model: Any) -> Foreign | None:
    if comes_from(model, "catenets.models.jax"):
        require_fitted(model, "_params")
        return Foreign(lambda table: np.asarray(model.predict(np.asarray(table, np.float32))))
    if comes_from(model, "catenets.models.torch"):
        from catenets.models.torch.base import DEVICE

        # Its `predict` switches the model to evaluation mode, so a copy takes the calls. It also
        # sends every input to the library's own device, so the copy must be there.
        frozen = frozen_copy(model, DEVICE)
        # Its networks squeeze a lone row's dimension away, so that row goes in twice.
        return Foreign(
            partial(run, lambda x: frozen.predict(x.expand(max(2, len(x)), -1))[: len(x)])
        )
    return None
