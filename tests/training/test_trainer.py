import numpy as np
import pytest
import torch
from torch import nn

import rda_core as rda
from quick_backbones import quick
from rda_core.testing.problem import Problem
from rda_core.training.devices import place, present_device, seeded, torch_threads
from rda_core.training.layers import ArmHeads, mlp
from rda_core.training.network import Batch, Network
from rda_core.training.optimiser import Adam
from rda_core.training.trainer import Schedule, train

STUDY = Problem.draw()


def fit(y=STUDY.y, X=STUDY.X, **params):
    return quick("tarnet", **params).fit(X, y, treatment=STUDY.treatment)


def test_the_flat_optimiser_follows_torchs_adamw():
    def start():
        with seeded(0):
            return nn.Linear(3, 2)

    ours, theirs, rows = start(), start(), torch.arange(12.0).reshape(4, 3)
    flat = Adam(ours.parameters(), 0.01, 0.3)
    reference = torch.optim.AdamW(theirs.parameters(), 0.01, weight_decay=0.3)
    for _ in range(20):
        flat.step(ours(rows).square().mean())
        reference.zero_grad()
        theirs(rows).square().mean().backward()
        reference.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_arms_start_alike_and_share_no_weight():
    with seeded(0):
        heads = ArmHeads(4, 3, 8, 2)
    outcomes = heads(torch.ones(5, 4))
    assert torch.allclose(outcomes[:, 0], outcomes[:, 2])
    outcomes[:, 1].sum().backward()
    assert heads.weights[0].grad.flatten(1).any(1).tolist() == [False, True, False]


def test_equal_arms_keep_the_weights_within_each_arm():
    arm, weight = torch.tensor([0, 0, 0, 1]), torch.tensor([1.0, 1.0, 2.0, 0.5])
    rows = Batch(torch.zeros(4, 1), arm, torch.zeros(4), weight)
    assert rows.with_equal_arms().weight.tolist() == [0.5, 0.5, 1, 2]


def test_training_on_noise_stops_early_unless_nothing_is_held_out():
    noise = np.random.default_rng(9).normal(size=len(STUDY.y))
    assert len(fit(noise).history_["validation"]) < 30
    assert len(fit(noise, validation_fraction=0, epochs=30).history_["training"]) == 30


def test_units_do_not_matter():
    rescaled = STUDY.X.assign(a=STUDY.X["a"] * 1000)
    found = fit(STUDY.y * 1000 + 1e6, rescaled).effect(rescaled) / 1000
    np.testing.assert_allclose(found, fit().effect(STUDY.X), atol=1e-3)


def test_seeds_matter():
    first, second = (fit(random_state=seed, epochs=1).effect(STUDY.X) for seed in (0, 1))
    assert not np.allclose(first, second)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"learning_rate": 1e4}, "diverged"),
        ({"epochs": 0}, "epochs from 1"),
        ({"batch_size": 0}, "batch_size must be"),
        ({"device": "abacus"}, "unknown device"),
    ],
)
def test_bad_settings_are_refused(params, message):
    with pytest.raises(ValueError, match=message):
        fit(**params)


@pytest.mark.skipif(torch.accelerator.is_available(), reason="needs a machine with no GPU")
def test_a_missing_gpu_refuses_to_train_but_predicts_on_the_cpu():
    with pytest.raises(ValueError, match="'cuda' is not available"):
        fit(device="cuda")
    model = fit(device="auto", epochs=1)
    expected = model.effect(STUDY.X)
    np.testing.assert_array_equal(model.set_params(device="cuda").effect(STUDY.X), expected)
    assert present_device("cuda").type == "cpu"


def test_the_thread_count_comes_back_after_an_error():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        with pytest.raises(KeyError), torch_threads(is_small=True):
            raise KeyError
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(before)


def test_a_wild_cell_counts_as_five_deviations_also_after_loading(tmp_path):
    rda.save(model := fit(epochs=3), tmp_path / "model")
    features = np.zeros((2, model.shape.features), dtype=np.float32)
    features[:, 0] = 5, 262
    for each in (model, rda.load(tmp_path / "model")):
        np.testing.assert_allclose(*each.predict(features), atol=1e-6)


def test_a_wild_outcome_does_not_steer_early_stopping():
    rows = Batch(
        torch.zeros(100, 1), torch.zeros(100).long(), torch.full((100,), 9.0), torch.ones(100)
    )
    with seeded(0):
        network = Network(nn.Identity(), nn.Linear(1, 1, bias=False))
        history = train(network, [rows], Schedule(1, 100, 0.1, 0, 0.5, is_standardised=True))
    assert (history["training"], history["validation"]) == ([81], [25])


def test_a_cluster_is_held_out_whole():
    class Spy(Network):
        def loss(self, batch):
            trained.update(batch.outcome.tolist())
            return super().loss(batch)

    trained, cluster = set(), torch.arange(200) // 10
    rows = Batch(torch.zeros(200, 1), cluster % 2, cluster / 4, torch.ones(200))
    with seeded(0):
        train(
            Spy(nn.Identity(), nn.Linear(1, 2)), [rows], Schedule(1, 50, 0.1, 0, 0.3), (), cluster
        )
    assert len(trained) == 14


@pytest.mark.parametrize("name", ["vegan", "bcevae", "site"])
def test_training_and_adapting_under_a_float64_default(name):
    torch.set_default_dtype(torch.float64)
    try:
        hooks = [rda.SecondStageAdversary(STUDY.X[:50])]
        model = quick(name, epochs=2).fit(STUDY.X, STUDY.y, treatment=STUDY.treatment, hooks=hooks)
        expected = model.effect(STUDY.X)
    finally:
        torch.set_default_dtype(torch.float32)
    assert np.isfinite(expected).all()
    np.testing.assert_array_equal(model.effect(STUDY.X), expected)


def test_a_network_whose_encoder_went_ahead_follows_it():
    network = Network(nn.Linear(2, 2, device="meta"), nn.Linear(2, 2))
    place(network, torch.device("meta"))
    assert {parameter.device.type for parameter in network.parameters()} == {"meta"}


def test_a_perceptron_takes_its_activation():
    assert [type(layer) for layer in mlp(2, 3, 1, 1, activation=nn.Tanh)][1] is nn.Tanh
