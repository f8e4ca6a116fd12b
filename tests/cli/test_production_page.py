"""The production page's code runs, and does what the text says."""

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient

from clinic import patients, study
from manual import run_page
from quick_backbones import quick


def with_pounds(rows):
    return rows.assign(weight=rows["weight"] * np.where(rows["site"] == "north", 2.2046, 1))


def test_every_way_of_serving_gives_the_clean_effects(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    X, y, treatment = study(1000, 0)
    model = quick("tarnet").fit(X, y, treatment=treatment)
    first, mended = (
        patients(300, seed).assign(site=["north", "south"] * 150, patient=range(300))
        for seed in (1, 2)
    )
    mended.to_csv("batch.csv", index=False)
    names = run_page("production.md", model=model, first_batch=with_pounds(first), batch=mended)
    expected = pytest.approx(model.effect(mended), abs=1e-4)
    assert names["effects"] == expected
    assert pd.read_csv("effects.csv")["effect"].to_numpy() == expected

    client = TestClient(names["app"])
    answers = [
        client.post("/effects", json=rows.to_dict("records"))
        for rows in (with_pounds(mended), mended, mended[["patient"]])
    ]
    assert [answer.status_code for answer in answers] == [200, 409, 422]
    assert answers[0].json() == expected
    wrapped = names["mlflow"].pyfunc.load_model("effects-model")
    assert wrapped.predict(with_pounds(mended)) == expected
