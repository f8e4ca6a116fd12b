import numpy as np
import pytest
import torch
from torch import nn

from quick_backbones import quick
from rda_core.testing.problem import Problem
from rda_core.training.devices import present_device, seeded, torch_threads
from rda_core.training.layers import ArmHeads
from rda_core.training.network import Batch
from rda_core.training.optimiser import Adam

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
