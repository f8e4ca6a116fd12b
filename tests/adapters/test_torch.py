import numpy as np
import pytest
import torch
from torch import nn

import rda_core as rda
from quick_backbones import quick
from rda_core.testing import check_adapter, check_backbone
from rda_core.testing.problem import Problem, with_gaps
from rda_core.training.devices import seeded

STUDY = Problem.draw()
X = STUDY.X.drop(columns="site").assign(flag=STUDY.X["flag"] * 2 + 1)
ROWS = torch.tensor(X.to_numpy())


class TwoHeads(nn.Module):
    def __init__(self):
        super().__init__()
        self.control, self.treated = nn.Linear(8, 1), nn.Linear(8, 1)

    def forward(self, encodings):
        return self.control(encodings), self.treated(encodings)


@pytest.fixture(autouse=True)
def fixed_weights():
    with seeded(0):
        yield


def test_modules_trained_here_conform_and_are_not_changed(tmp_path):
    encoder, head = nn.Sequential(nn.Linear(5, 8), nn.Tanh()), TwoHeads()
    before = encoder[0].weight.clone()
    model = quick("torch", encoder=encoder, head=head).fit(X, STUDY.y, treatment=STUDY.treatment)
    assert torch.equal(encoder[0].weight, before)
    assert np.sqrt(np.mean((model.effect(X) - STUDY.effect) ** 2)) < 0.4

    rda.save(model, tmp_path / "model")
    loaded = rda.load(tmp_path / "model", estimator=model.estimator_)
    np.testing.assert_array_equal(loaded.effect(X), model.effect(X))


def lazy_encoder(shape):
    return nn.Sequential(nn.LazyLinear(16), nn.BatchNorm1d(16), nn.ELU(), nn.Dropout(0.05))


def linear_head(shape):
    return nn.Linear(16, shape.arms)


def test_functions_of_the_shape_conform():
    check_backbone(quick("torch", encoder=lazy_encoder, head=linear_head))


@pytest.mark.parametrize(
    ("inputs", "arms", "message"),
    [(9, 2, "failed on 5 features"), (5, 3, "2 arms, but the head gives 3"), (5, 1, "each arm")],
)
def test_modules_of_the_wrong_size_are_refused(inputs, arms, message):
    model = rda.backbone("torch", encoder=nn.Linear(inputs, 4), head=nn.Linear(4, arms))
    with pytest.raises(ValueError, match=message):
        model.fit(X, STUDY.y, treatment=STUDY.treatment)


def test_a_fitted_pair_with_three_arms_conforms_and_keeps_its_mode():
    encoder = nn.Sequential(nn.Linear(5, 8), nn.ELU(), nn.Dropout()).double()
    head = nn.Linear(8, 3).double()
    outcomes = head(encoder[:2](ROWS)).detach()
    check_adapter((encoder, head), X, outcomes[:, 1:] - outcomes[:, :1])
    assert encoder.training and encoder[0].weight.dtype == torch.float64


def test_the_adversary_works_on_a_fitted_models_latent_space_in_any_units():
    source = X.assign(b=X["b"] * 1e4)
    model = rda.Network(nn.Sequential(nn.Linear(5, 8), nn.Tanh()), TwoHeads())
    model.encoder[0].weight.data[:, 1] /= 1e6
    rows = torch.tensor(source.to_numpy(), dtype=torch.float32)

    plain = rda.adapt(model, source, source_X=source, method="restore")
    np.testing.assert_allclose(plain.encodings(source), model.encoder(rows).detach(), atol=1e-5)
    aligned = rda.adapt(model, with_gaps(source), source_X=source, method="adversary")
    assert aligned.encodings(source).shape == (len(X), 8)
    assert np.std(aligned.effect(source) - plain.effect(source)) < 0.3 * plain.effect(source).std()


def test_a_module_that_gives_effects():
    module = nn.Linear(5, 1)
    check_adapter(module, X.to_numpy(), module(ROWS.float()).detach(), only=["same_effects"])


class Parts(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(5, 8), nn.Tanh(), nn.Dropout())
        self.head = nn.Linear(8, 2)


class Faithful(Parts):
    def forward(self, rows):
        outcomes = self.head(self.encoder(rows))
        return outcomes[:, 0].squeeze(), outcomes[:, 1].squeeze()


class Rescaled(Parts):
    def forward(self, rows):
        return torch.sigmoid(self.head(self.encoder(rows / 10)))


class Factual(Parts):
    def forward(self, rows, arm):
        return self.head(self.encoder(rows)).gather(1, arm.long())


class OwnEffect(Parts):
    def effect(self, rows):
        return 3 * self.head(self.encoder(rows)).diff()


def own_effects(module, rows):
    if isinstance(module, OwnEffect):
        return module.effect(rows)
    if isinstance(module, Rescaled):
        return module(rows).diff()
    return module.head(module.encoder(rows)).diff()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("kind", "prepare", "has_latent_space"),
    [
        (Parts, None, True),
        (Faithful, None, True),
        (Faithful, "script", True),
        (Factual, None, True),
        (Factual, "script", True),
        (Rescaled, None, False),
        (Rescaled, "script", False),
        (Rescaled, "trace", False),
        (Rescaled, "export", False),
        (OwnEffect, None, False),
    ],
)
def test_a_modules_own_answer_counts_and_its_parts_only_if_they_give_it(
    kind, prepare, has_latent_space
):
    module, rows = kind().eval(), ROWS.float()
    expected = own_effects(module, rows).detach()
    given = {
        None: module.train,
        "script": lambda: torch.jit.script(module.train()),
        "trace": lambda: torch.jit.trace(module, rows),
        "export": lambda: torch.export.export(
            module, (rows,), dynamic_shapes=({0: torch.export.Dim("rows")},)
        ).module(),
    }[prepare]()
    only = ["same_effects", "shapes", "saving"]
    check_adapter(given, X, expected, only=[*only, "takes_adversary"] if kind is Faithful else only)
    encodings = rda.adapt(given, X, source_X=X).encodings(X)
    assert encodings.shape[1] == (8 if has_latent_space else 5)


@pytest.mark.filterwarnings("ignore")
def test_torchscript_is_saved_as_a_pickle_on_request(tmp_path):
    adapted = rda.adapt(torch.jit.script(Rescaled()), X, source_X=X)
    rda.save(adapted, tmp_path / "model", allow_pickle=True)
    loaded = rda.load(tmp_path / "model", allow_pickle=True)
    np.testing.assert_array_equal(loaded.effect(X), adapted.effect(X))


def test_a_function_of_tensors_gets_tensors_where_the_source_is_one():
    layer = nn.Linear(5, 1).double()
    check_adapter(lambda rows: layer(rows), ROWS, layer(ROWS).detach(), only=["same_effects"])


def test_the_adversary_keeps_the_chosen_control():
    module = Faithful().eval()
    expected = -own_effects(module, ROWS.float()).detach().numpy()[:, 0]
    adapted = rda.adapt(module, X, source_X=X, method="adversary", control=1)
    assert np.corrcoef(adapted.effect(X), expected)[0, 1] > 0.9


def test_a_module_keeps_its_precision_under_a_float64_default():
    torch.set_default_dtype(torch.float64)
    try:
        module = Faithful().eval()
        found = rda.adapt(module, X, source_X=X).effect(X)
    finally:
        torch.set_default_dtype(torch.float32)
    np.testing.assert_allclose(found, own_effects(module, ROWS).detach()[:, 0], rtol=1e-10)


def test_a_module_that_still_holds_a_tensor_from_training():
    module = Faithful().eval()
    module.last_encodings = module.encoder(ROWS.float())
    check_adapter(module, X, own_effects(module, ROWS.float()).detach(), only=["same_effects"])


def test_a_forward_that_returns_more_than_outcomes_is_refused():
    class Chatty(Parts):
        def forward(self, rows):
            return self.head(self.encoder(rows)), self.encoder(rows)

    with pytest.raises(ValueError, match="not one outcome for each arm"):
        rda.adapt(Chatty(), X, source_X=X)


def test_the_adversary_and_the_backbone_run_under_a_float64_default():
    torch.set_default_dtype(torch.float64)
    try:
        module = Faithful().eval()
        adapted = rda.adapt(module, X, source_X=X, method="adversary").effect(X)
        model = quick("torch", encoder=nn.Linear(5, 8), head=TwoHeads())
        fitted = model.fit(X, STUDY.y, treatment=STUDY.treatment).effect(X)
    finally:
        torch.set_default_dtype(torch.float32)
    assert np.corrcoef(adapted, own_effects(module, ROWS).detach()[:, 0])[0, 1] > 0.9
    assert np.corrcoef(fitted, STUDY.effect)[0, 1] > 0.8
