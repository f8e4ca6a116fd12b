from functools import cache

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import rda_core as rda
from quick_backbones import NEURAL, PRESETS, quick
from rda_core.models.alignment import Alignment
from rda_core.testing.problem import Problem
from rda_core.training.adversary import Discriminator
from rda_core.training.devices import seeded
from rda_core.training.network import Network

STUDY, FRESH = Problem.draw(600), Problem.draw(600, seed=1)


def corrupted(X):
    """Columns b and d are offset in every row. Columns a and c say nearly all that they did."""
    return X.assign(b=X["b"] + 10, d=X["d"] - 0.1)


RUNTIME = corrupted(Problem.draw(600, seed=2).X)


@cache
def fit(name, *hooks):
    return quick(name).fit(STUDY.X, STUDY.y, treatment=STUDY.treatment, hooks=hooks)


def separability(model):
    """The held-out AUC of a new classifier, on rows that the adversary never saw."""
    clean, false = model.encodings(FRESH.X[:300]), model.encodings(corrupted(FRESH.X[300:]))
    encodings, is_false = np.vstack([clean, false]), np.arange(600) >= 300
    classifier = make_pipeline(StandardScaler(), LogisticRegression(C=0.03))
    classifier.fit(encodings[::2], is_false[::2])
    return roc_auc_score(is_false[1::2], classifier.decision_function(encodings[1::2]))


def error(model, X=FRESH.X):
    return np.sqrt(np.mean((model.effect(X) - FRESH.effect) ** 2))


def assert_aligned(aligned, plain):
    assert separability(aligned) < separability(plain) - 0.1
    # A collapsed encoder gives a constant effect, whose error is 1.
    assert error(aligned) < error(plain) + 0.15


@pytest.mark.parametrize("name", ["auto", *NEURAL, *PRESETS])
def test_after_the_fit_encodings_align_and_clean_accuracy_stays(name):
    plain = fit(name)
    assert_aligned(rda.adapt(plain, RUNTIME, method="adversary"), plain)


@pytest.mark.parametrize("name", [*NEURAL, "econml-linear-dml"])
def test_as_a_hook_encodings_align_and_clean_accuracy_stays(name):
    assert_aligned(fit(name, rda.SecondStageAdversary(RUNTIME)), fit(name))


def test_the_recorded_loss_settles_at_equilibrium():
    hook = rda.SecondStageAdversary(RUNTIME)
    assert fit("tarnet", hook).history_["discriminator"] == hook.losses_
    assert np.mean(hook.losses_[-5:]) == pytest.approx(np.log(2), abs=0.05)


def test_a_hook_serves_many_fits_and_its_model_survives_saving(tmp_path):
    hook = rda.SecondStageAdversary(RUNTIME)
    first, second = (
        quick("vegan", epochs=2).fit(STUDY.X, STUDY.y, treatment=STUDY.treatment, hooks=[hook])
        for _ in range(2)
    )
    assert len(hook.losses_) == 2
    rda.save(second, tmp_path / "model")
    gappy = RUNTIME.drop(columns="a")
    np.testing.assert_array_equal(rda.load(tmp_path / "model").effect(gappy), first.effect(gappy))


def test_no_runtime_rows():
    with pytest.raises(ValueError, match="no rows"):
        fit("tarnet", rda.SecondStageAdversary(RUNTIME[:0]))


def test_the_discriminator_is_fooled_by_neither_shrinking_nor_a_huge_row():
    def last_loss(shift, scale, spike=0):
        with seeded(0):
            discriminator = Discriminator(16)
            for _ in range(60):
                real, fake = torch.randn(2, 256, 3)
                fake[0] += spike
                loss, _ = discriminator.contest(scale * real, scale * (fake + shift))
        return float(loss)

    assert last_loss(0, 1) == pytest.approx(np.log(2), abs=0.02)
    assert last_loss(3, 0.01) < 0.1
    assert last_loss(3, 1, spike=1e4) < 0.2


def test_any_encoder_and_head_will_do_if_they_keep_their_protocols(monkeypatch):
    model = quick("tarnet", epochs=1).fit(STUDY.X, STUDY.y, treatment=STUDY.treatment)

    def align(encoder, head):
        monkeypatch.setattr(model, "network", lambda: Network(encoder, head))
        return Alignment.learn(model, [rda.SecondStageAdversary(RUNTIME)], 0)

    losses = align(torch.tanh, lambda encodings: encodings[:, :2]).history["discriminator"]
    assert losses[-1] > losses[0]
    with pytest.raises(ValueError, match=r"the head to give a tensor \(rows, arms\)"):
        align(torch.tanh, lambda encodings: encodings.sum(1))
    with pytest.raises(ValueError, match=r"the encoder to give .* got tuple"):
        align(lambda features: (features, features), torch.tanh)
