import itertools
from dataclasses import replace

import numpy as np
import pytest

from rda_core import Backbone, Capabilities
from rda_core.testing import check_adapter, check_backbone
from rda_core.testing.problem import NUMBERS, Problem


class Sound(Backbone):
    ridge: float = 0.1

    def learn(self, data, hooks):
        design = np.column_stack([np.ones(len(data.arm)), data.features])
        solutions = []
        for arm in range(data.shape.arms):
            weighted = design.T * data.weight * (data.arm == arm)
            gram = weighted @ design + self.ridge * np.eye(design.shape[1])
            solutions.append(np.linalg.solve(gram, weighted @ data.outcome))
        self.slopes_ = np.transpose(solutions)

    def predict(self, features):
        return self.slopes_[0] + features @ self.slopes_[1:]

    def export_state(self):
        return {"slopes": self.slopes_}

    def import_state(self, state):
        self.slopes_ = state["slopes"]


class Confounded(Sound):
    def learn(self, data, hooks):
        super().learn(replace(data, completions=(np.nan * data.completions[0],)), hooks)


class Unweighted(Sound):
    def learn(self, data, hooks):
        super().learn(replace(data, weight=np.ones(len(data.arm))), hooks)


class Unseeded(Sound):
    fits = itertools.count()

    def learn(self, data, hooks):
        super().learn(data, hooks)
        self.slopes_[0, 1] += 0.01 * next(self.fits)


class DrawsGlobally(Sound):
    def learn(self, data, hooks):
        np.random.random()
        super().learn(data, hooks)


class Retunes(Sound):
    def learn(self, data, hooks):
        self.ridge *= 2
        super().learn(data, hooks)


class Unpicklable(Sound):
    def learn(self, data, hooks):
        super().learn(data, hooks)
        self.link_ = lambda outcomes: outcomes


class CentresEachBatch(Sound):
    def predict(self, features):
        return super().predict(features - features.mean(0))


class SwapsArms(Sound):
    def predict(self, features):
        outcomes = super().predict(features)
        return np.column_stack([outcomes[:, 0], outcomes[:, :0:-1]])


class GivesLogits(Sound):
    def predict(self, features):
        outcomes = super().predict(features)
        return 8 * outcomes - 4 + [-4, 4] if self.is_binary_ else outcomes


class Certain(Sound):
    capabilities = Capabilities(uncertainty=True)

    def predict_sd(self, features, treated, control):
        return np.zeros(len(features))


class DropsHooks(Sound):
    capabilities = Capabilities(joint_hooks=True)


class ForgetsState(Sound):
    def import_state(self, state):
        self.slopes_ = state["slopes"].round(1)


class KeepsRows(Sound):
    def learn(self, data, hooks):
        super().learn(data, hooks)
        self.inducing_points_ = data.features[100:103].T

    def export_state(self):
        return super().export_state() | {"kernel": [{"points": self.inducing_points_}]}


class PrintsRows(KeepsRows):
    def export_state(self):
        return {"slopes": self.slopes_, "points": str(self.inducing_points_.T.tolist())}


class KeepsRanges(Sound):
    def learn(self, data, hooks):
        super().learn(data, hooks)
        self.ranges_ = " ".join(f"[{c.min():.7g}:{c.max():.7g}]" for c in data.features.T)

    def export_state(self):
        return super().export_state() | {"ranges": self.ranges_}


@pytest.mark.parametrize(
    ("faulty", "check"),
    [
        (Confounded, "known_effect"),
        (Confounded, "potential_outcomes"),
        (Unweighted, "sample_weights"),
        (Unseeded, "seeds"),
        (DrawsGlobally, "seeds"),
        (Retunes, "parameters"),
        (Unpicklable, "pickling"),
        (CentresEachBatch, "row_independence"),
        (SwapsArms, "multiple_arms"),
        (GivesLogits, "binary_outcome"),
        (Certain, "intervals"),
        (DropsHooks, "hooks"),
        (ForgetsState, "state_round_trip"),
        (KeepsRows, "no_rows_in_state"),
        (PrintsRows, "no_rows_in_state"),
        (KeepsRanges, "no_extremes_in_state"),
    ],
)
def test_a_fault_fails_its_check(faulty, check):
    with pytest.raises(AssertionError, match=f"{faulty.__name__} failed .*\n  {check}: "):
        check_backbone(faulty, only=[check])


def test_a_backbone_for_yes_no_outcomes_alone_conforms():
    class YesNo(Sound):
        capabilities = Capabilities(continuous_outcome=False)

    checks = ["known_effect", "potential_outcomes", "sample_weights", "multiple_arms"]
    assert check_backbone(YesNo, only=checks) == checks


def test_an_undeclared_capability_is_not_demanded():
    class Honest(Unweighted):
        capabilities = Capabilities(sample_weight=False)

    assert check_backbone(Honest(), only=["sample_weights"]) == ["sample_weights"]


def test_an_adapter_with_the_wrong_sign_or_fresh_samples_fails():
    X, rng = Problem.draw().X[NUMBERS], np.random.default_rng(0)
    with pytest.raises(AssertionError, match=r"(?s)same_effects: .*row_independence: "):
        check_adapter(
            lambda rows: 0.01 * rng.normal(size=len(rows)) - rows["a"],
            X,
            X["a"],
            only=["same_effects", "row_independence"],
        )


def test_bad_arguments():
    with pytest.raises(TypeError, match="Backbone, got dict"):
        check_backbone(dict)
    with pytest.raises(ValueError, match="unknown check 'seed'"):
        check_backbone(Sound, only=["seed"])
