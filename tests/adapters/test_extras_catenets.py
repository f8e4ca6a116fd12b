import copy

import numpy as np
import pytest

import rda_core as rda
from rda_core.testing import check_adapter
from rda_core.testing.problem import NUMBERS, Problem

in_jax = pytest.importorskip("catenets.models.jax")
in_torch = pytest.importorskip("catenets.models.torch")

STUDY = Problem.draw(100)
X = STUDY.X[NUMBERS].apply(lambda column: (column - column.mean()) / column.std())
SMALL = {"n_iter": 3, "n_layers_r": 1, "n_layers_out": 1, "n_units_r": 8, "n_units_out": 8}


def test_a_jax_model():
    model = in_jax.TARNet(**SMALL).fit(X.to_numpy(), STUDY.y, STUDY.treatment)
    only = ["same_effects", "columns_by_name", "takes_adversary", "saving"]
    check_adapter(model, X, np.asarray(model.predict(X.to_numpy())), only=only)


def test_a_torch_model_conforms_and_keeps_its_mode():
    model = in_torch.TARNet(4, **SMALL).fit(X.to_numpy(), STUDY.y, STUDY.treatment)
    # Left alone, its heads normalise over whichever rows are predicted together.
    reference = copy.deepcopy(model)
    for head in reference._po_estimators:
        head.eval()
    check_adapter(model.train(), X, reference.predict(X.to_numpy()).detach())
    assert model.training


def test_an_unfitted_model_is_refused():
    with pytest.raises(ValueError, match="not fitted"):
        rda.adapt(in_jax.TARNet(), X)


def test_a_torch_model_goes_to_the_device_that_its_library_sends_inputs_to(monkeypatch):
    model, devices = in_torch.TARNet(4, **SMALL), []

    def predict(self, rows):
        devices.extend(parameter.device.type for parameter in self.parameters())
        return rows[:, 0]

    # The meta device stands in for a GPU.
    monkeypatch.setattr("catenets.models.torch.base.DEVICE", "meta")
    monkeypatch.setattr(in_torch.TARNet, "predict", predict)
    rda.adapt(model, X, source_X=X)
    assert set(devices) == {"meta"}
    assert not next(model.parameters()).is_meta
