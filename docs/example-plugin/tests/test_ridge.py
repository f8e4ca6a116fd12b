import numpy as np
import pandas as pd

import rda_core as rda


def test_conforms():
    rda.testing.check_backbone("ridge")


def test_the_fault_conforms():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        rng.normal(size=(1500, 1)) + 0.4 * rng.normal(size=(1500, 3)), columns=[*"abc"]
    )
    rda.testing.check_fault(rda.faults.Unsigned("a", rate=0.6), X)


def test_adapts_to_an_absent_column():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 1)) + 0.2 * rng.normal(size=(600, 3))
    treatment = rng.integers(0, 2, 600)
    model = rda.backbone("ridge").fit(X, treatment * X[:, 0], treatment=treatment)

    runtime = X.copy()
    runtime[:, 0] = np.nan
    effects = rda.adapt(model, runtime).effect(runtime)

    # The other two columns know most of what the absent one did.
    assert np.sqrt(np.mean((effects - X[:, 0]) ** 2)) < 0.35
