"""Each backbone's own idea, against a known answer or an independent implementation."""

import numpy as np
import ot
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import rbf_kernel
from torch import nn

import rda_core as rda
from quick_backbones import NEURAL, quick
from rda_core.profile.distances import mmd as sample_mmd
from rda_core.testing.problem import Problem
from rda_core.training.network import Network
from rda_plugins import cfr, site, variational
from rda_plugins.dropout import ThinnedNetworks

STUDY = Problem.draw()


def fit(name, **params):
    return quick(name, **params).fit(STUDY.X, STUDY.y, treatment=STUDY.treatment)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(0, 1000), st.integers(2, 30), st.floats(0, 3))
def test_distances_agree_with_pot_and_scikit_learn(seed, count, shift):
    rng = np.random.default_rng(seed)
    is_first = np.arange(40) < count
    points = rng.normal(size=(40, 8)) + shift * is_first[:, None]
    weights = rng.uniform(0.5, 2, 40)
    first, second = (weights * side / weights[side].sum() for side in (is_first, ~is_first))
    tensors = [torch.tensor(part) for part in (points, first, second)]

    exact = ot.emd2(first, second, cdist(points, points))
    assert float(cfr.wasserstein(*tensors)) == pytest.approx(exact, rel=0.15)
    squared = (first - second) @ rbf_kernel(points, gamma=0.5) @ (first - second)
    assert float(cfr.mmd(*tensors)) == pytest.approx(squared**0.5)


@pytest.mark.parametrize(
    ("name", "off", "on"),
    [
        ("cfr", {"alpha": 0}, {"alpha": 3}),
        ("cfr", {"alpha": 0}, {"alpha": 3, "distance": "mmd"}),
        ("site", {"gamma": 0}, {"gamma": 1}),
    ],
)
def test_a_balancing_penalty_brings_the_arms_together(name, off, on):
    def distance(params):
        encodings = fit(name, validation_fraction=0, epochs=25, **params).encodings(STUDY.X)
        return sample_mmd(encodings[STUDY.treatment == 0], encodings[STUDY.treatment == 1])

    assert distance(on) < 0.8 * distance(off)


def test_dragonnets_third_head_learns_the_propensity():
    model = fit("dragonnet")
    logits = model.network_.propensity(torch.tensor(model.encodings(STUDY.X))).detach()
    assert np.corrcoef(logits[:, 1] - logits[:, 0], STUDY.X["a"])[0, 1] > 0.7
    assert "targeted" in model.history_
    assert "targeted" not in fit("dragonnet", targeted=False, epochs=1).history_


def test_sites_hard_rows_and_similarity():
    propensity = torch.tensor([0.95, 0.52, 0.9, 0.6, 0.45, 0.05, 0.3, 0.1])
    rows = site.hard_rows(propensity, torch.arange(4), torch.arange(4, 8))
    assert rows.tolist() == [1, 4, 5, 7, 0, 2]
    first, second = torch.tensor([[0.0, 0.5, 1.0], [1.0, 0.5, 1.0]])
    assert site.similarity(first, second).tolist() == [0, 0.5, 0.875]


def test_the_divergence_agrees_with_torch():
    mean, raw = torch.tensor([[0.3, -2.0]]), torch.tensor([[1.0, 3.0]])
    posterior = torch.distributions.Normal(mean, nn.functional.softplus(raw - 2))
    expected = torch.distributions.kl_divergence(posterior, torch.distributions.Normal(0, 1)).sum()
    found = variational.divergence(torch.cat([mean, raw], 1))
    assert float(found) == pytest.approx(float(expected), rel=1e-3)


def test_tedvaes_outcomes_ignore_the_instrumental_factors():
    head = quick("tedvae").build(fit("tedvae", epochs=1).shape).head
    factors = torch.ones(1, 25, requires_grad=True)
    head(factors).sum().backward()
    assert (factors.grad[0] != 0).tolist() == [False] * 5 + [True] * 20


def test_vegans_first_stage_pulls_encodings_to_the_prior():
    def fitted(strength):
        return fit("vegan", strength=strength, latent=4, validation_fraction=0)

    assert np.mean(fitted(0.3).history_["prior discriminator"][-10:]) > 0.55
    assert np.mean(fitted(0).history_["prior discriminator"][-10:]) < 0.3


def test_fixed_masks_give_dropouts_known_variance():
    network = Network(nn.Dropout(0.2), nn.Identity())
    outputs = ThinnedNetworks(network, 2000).eval()(torch.full((3, 2), 2.0))
    assert torch.equal(outputs[0], outputs[2])
    np.testing.assert_allclose(outputs[0].var(0), 4 * 0.2 / 0.8, rtol=0.1)


@pytest.mark.parametrize(
    ("name", "params", "message"),
    [
        ("cfr", {"distance": "euclid"}, "'wasserstein' or 'mmd', got 'euclid'"),
        ("btarnet", {"dropout": 0}, "dropout between 0 and 1"),
        ("vegan", {"latent": 0}, "latent must be"),
    ],
)
def test_bad_parameters_are_named(name, params, message):
    with pytest.raises(ValueError, match=message):
        fit(name, **params)


@pytest.mark.parametrize("name", NEURAL)
def test_three_treated_rows_give_finite_effects_that_survive_saving(name, tmp_path):
    X, treatment = STUDY.X[:100], np.arange(100) < 3
    with pytest.warns(rda.RDAWarning, match="overlap"):
        model = quick(name, batch_size=16, epochs=2).fit(X, STUDY.y[:100], treatment=treatment)
    rda.save(model, tmp_path / "model")
    assert np.isfinite(model.effect(X)).all()
    np.testing.assert_array_equal(rda.load(tmp_path / "model").effect(X), model.effect(X))


def test_vegan_stops_only_once_its_first_stage_is_near_equilibrium():
    model = rda.backbone("vegan").fit(STUDY.X, STUDY.y, treatment=STUDY.treatment)
    assert np.mean(model.history_["prior discriminator"][-20:]) > 0.55


@pytest.mark.parametrize("name", ["btarnet", "bcevae"])
def test_intervals_count_the_error_that_every_thinned_network_shares(name):
    # A short fit with little dropout is far off, and its thinned networks all agree.
    low, high = fit(name, epochs=2, dropout=0.01).effect_interval(STUDY.X)
    assert 0.8 < np.mean((low <= STUDY.effect) & (STUDY.effect <= high)) < 0.98
