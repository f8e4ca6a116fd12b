"""The production page's code runs, and does what the text says."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from fastapi.testclient import TestClient

from clinic import patients, study
from quick_backbones import quick
from rda_core.cli import main

PAGE = Path(__file__).parents[2] / "docs" / "production.md"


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
    names = {"model": model, "first_batch": with_pounds(first), "batch": mended}
    for language, code in re.findall(r"```(\w+)\n(.*?)```", PAGE.read_text("utf-8"), re.S):
        if language == "python":
            exec(code, names)
            continue
        for line in code.splitlines():
            result = CliRunner().invoke(main, line.removeprefix("rda "), catch_exceptions=False)
            assert result.exit_code == 0, result.output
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
