"""Every built-in kind of fault meets the contract, alone and as the user writes it."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rda_core as rda
from clinic import patients
from rda_core import faults, registry

X = patients(1800, 0)
ROTATION = {"acute": "day", "day": "general", "general": "acute"}
EXAMPLES = [
    faults.Unit("weight", 2.2046),
    faults.Unit("weight", 1 / 2.54, rate=0.3),
    faults.Unit("pressure", 1.8, 32, rate=0.8),
    faults.Unit("cost", 147.5),
    faults.Offset("age", 25, rate=0.2),
    faults.Noise("waist", 25, rate=0.3),
    faults.Replaced("weight", 110, 25, rate=0.3),
    faults.Default("weight", 75.0),
    faults.Default("age", 60, rate=0.3),
    faults.Default("ward", "day", rate=0.4),
    faults.Flipped("frail", rate=0.2),
    faults.Flipped("ward", rate=0.3),
    faults.Recoded("frail", {1: 0, 0: 1}),
    faults.Recoded("frail", {1: 0, 2: 1}),
    faults.Recoded("ward", ROTATION),
    faults.Recoded("ward", ROTATION, rate=0.4),
    faults.Recoded("ward", {"W1": "day", "W7": "general", "W3": "acute"}),
    faults.Renamed("weight", "field_9"),
    faults.Swapped("weight", "waist"),
    faults.Swapped("age", "pressure", rate=0.25),
    faults.Swapped("obese", "ward"),
    faults.BadJoin(("age", "cost"), rate=0.3),
    faults.Rounded("age", 10),
    faults.Rounded("weight", 20, "down", rate=0.5),
    faults.Banded("waist", (80.0, 88.0, 101.0), (70.0, 80.0, 88.0, 101.0)),
    faults.Capped("age", 65),
    faults.Capped("pressure", 125, "bottom"),
]


@pytest.mark.parametrize("fault", EXAMPLES, ids=repr)
def test_a_built_in_fault_conforms(fault):
    rda.testing.check_fault(fault, X)


def test_every_installed_kind_has_an_example():
    kinds = {type(fault).__name__ for fault in EXAMPLES} | {"Impossible"}
    assert kinds == set(registry.installed().names("fault"))


def test_the_suite_catches_a_likelihood_that_forgets_its_jacobian():
    class Careless(faults.Unit):
        def preimages(self, sent):
            return [faults.Preimage.exactly(sent.values / self.factor, 3.0)]

    with pytest.raises(AssertionError, match=r"(?s)no plugin registers it.*sums to more than 1"):
        rda.testing.check_fault(Careless("cost", 1.1), X)


@given(st.sampled_from(EXAMPLES), st.sampled_from([None, "north", 7]))
def test_faults_come_back_from_json_as_they_went(fault, origin):
    placed = [replace(fault, origin=origin), faults.Impossible("age", (-999.0,), high=130.0)]
    assert faults.from_json(faults.to_json(placed)) == placed


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[{", "not valid JSON"),
        ('[{"column": "age"}]', "expected a fault"),
        ('[{"kind": "Units", "column": "age"}]', "did you mean 'Unit'"),
        ('[{"kind": "Unit", "column": "age"}]', "factor"),
        ('[{"kind": "Unit", "column": "age", "factor": 0}]', "other than 0"),
        ('[{"kind": "Unit", "column": "age", "factor": "2,2"}]', "factor.*'2,2'"),
        ('[{"kind": "Rounded", "column": "age", "step": 5, "direction": "half"}]', "direction"),
        ('[{"kind": "Flipped", "column": "frail", "rate": 20}]', "rate"),
    ],
)
def test_faults_that_were_typed_wrongly_are_named(text, message):
    with pytest.raises(ValueError, match=message):
        faults.from_json(text)


def test_a_mapping_may_be_typed_as_a_plain_object():
    typed = faults.from_json('{"kind": "Recoded", "column": "frail", "mapping": {"1": 0, "2": 1}}')
    rows = pd.DataFrame({"frail": [1, 2], "age": 60})
    adapted = rda.adapt(lambda X: X["frail"], rows, source_X=X, known=typed)
    assert adapted.effect(rows).tolist() == [0, 1]


@given(st.floats(0.05, 1), st.integers(0, 5))
def test_a_fault_befalls_its_share_of_rows(rate, seed):
    sent = faults.Offset("age", 0.5, rate=rate).apply(X, np.random.default_rng(seed))
    assert (sent["age"] != X["age"]).mean() == pytest.approx(rate, abs=0.045)


@pytest.mark.parametrize("step", [1, 100, 5000])
def test_a_declared_rounding_moves_no_value_past_its_step(step):
    rng = np.random.default_rng(0)
    source, clean = (pd.DataFrame({"income": rng.lognormal(10, 0.8, 800)}) for _ in range(2))
    clean.loc[0, "income"] = 1.5 * source["income"].max()
    fault = rda.faults.Rounded("income", step)
    runtime = fault.apply(clean, rng)
    adapted = rda.adapt(lambda X: X["income"], runtime, source_X=source, known=[fault])
    assert adapted.faults == [fault]
    slack = step + adapted.posterior_.profile.marginals[0].resolution
    assert adapted.effect(runtime) == pytest.approx(clean["income"].to_numpy(), abs=slack)
