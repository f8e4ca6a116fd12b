"""`rda adapt --by --known`, `rda check`, `rda repair`, and `rda predict` on a stale file."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import rda_core as rda
from clinic import distance, patients, study
from quick_backbones import quick
from rda_core.cli import main
from rda_core.cli.runtime import Runtime
from rda_core.methods import replay

CLEAN = patients(400, 1).assign(
    patient=[f"00{n}" for n in range(400)], site=["north", "south"] * 200
)
SENT = CLEAN.assign(weight=CLEAN["weight"].mask(CLEAN["site"] == "north", CLEAN["weight"] * 2.2046))


def run(line, status=0):
    result = CliRunner().invoke(main, line, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


@pytest.fixture(scope="module")
def model():
    X, y, treatment = study(1000, 0)
    return quick("tarnet").fit(X, pd.Series(y, name="days at home"), treatment=treatment)


@pytest.fixture(autouse=True)
def folder(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rda.save(model, "model.rda")
    SENT.to_csv("sent.csv", index=False)
    CLEAN.to_csv("clean.csv", index=False)
    return tmp_path


def effects(name="effects.csv"):
    return pd.read_csv(name)["effect"].to_numpy()


def test_faults_are_written_edited_and_declared(model, folder):
    printed = run("adapt model.rda sent.csv --by site --faults faults.json -o adapted.rda").stdout
    assert printed.startswith("The effect of arm 1 against 0 on 'days at home', from the TARNet")
    (fault,) = json.loads((folder / "faults.json").read_text())
    assert (fault["kind"], fault["factor"], fault["origin"]) == ("Unit", 2.2046, "north")
    run("predict adapted.rda sent.csv -o effects.csv --chunk-rows 7")
    assert effects() == pytest.approx(model.effect(CLEAN), abs=1e-5)
    run("adapt model.rda sent.csv --by site --known faults.json")
    refusal = run("adapt model.rda clean.csv --by site --known faults.json", 1).stderr
    assert "contradict the declared fault Unit" in refusal


def test_a_renamed_column_is_followed_through_the_commands(model):
    CLEAN.rename(columns={"age": "years"}).to_csv("renamed.csv", index=False)
    run("adapt model.rda renamed.csv -o adapted.rda")
    assert run("predict adapted.rda renamed.csv -o effects.csv").stderr == ""
    assert effects() == pytest.approx(model.effect(CLEAN), abs=1e-5)


def test_check_reports_a_stale_batch_and_can_fail_on_it():
    run("adapt model.rda sent.csv --by site -o adapted.rda --fail-on caution")
    assert not json.loads(run("check adapted.rda sent.csv --json --fail-on stale").stdout)["stale"]
    report = json.loads(run("check adapted.rda clean.csv --json").stdout)
    assert [report["by"][site]["stale"] for site in ("north", "south")] == [True, False]
    run("check adapted.rda clean.csv --fail-on stale", 3)
    assert "adapted model" in run("check model.rda clean.csv", 1).stderr


def test_a_poor_verdict_sets_the_status_and_is_repeated_by_predict():
    CLEAN[["cost"]].to_csv("little.csv", index=False)
    run("adapt model.rda little.csv -o adapted.rda --fail-on caution", 4)
    assert "The model's verdict is 'bad'" in run("predict adapted.rda little.csv").stderr


def test_predict_watches_the_whole_file_and_may_adapt_again(model, folder):
    run("adapt model.rda clean.csv -o adapted.rda")
    clean = patients(12_000, 2)
    clean.assign(
        weight=clean["weight"].mask(clean.index >= 11_000, clean["weight"] * 2.2046)
    ).to_csv("late.csv", index=False)
    for output in ("-o effects.csv", ""):
        result = run(f"predict adapted.rda late.csv {output}", 3)
        assert "weight" in result.stderr and "--readapt" in result.stderr
        assert result.stdout == "" and not (folder / "effects.csv").exists()
    assert "Adapting again" in run("predict adapted.rda late.csv --readapt -o effects.csv").stderr
    assert distance(effects(), model.effect(clean)) < 0.02
    run("predict adapted.rda late.csv --unchecked -o effects.csv")
    assert np.abs(effects() - model.effect(clean))[-1000:].mean() > 0.5


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_repair_writes_the_table_and_the_queries(suffix):
    SENT.assign(age=SENT["age"].mask(SENT.index == 1, -999)).to_csv("sent.csv", index=False)
    run("adapt model.rda sent.csv --by site -o adapted.rda")
    assert (
        "201 queries" in run(f"repair adapted.rda sent.csv --id patient -o mended.{suffix}").stdout
    )
    read = (
        pd.read_parquet
        if suffix == "parquet"
        else lambda name: pd.read_csv(name, dtype={"patient": str})
    )
    mended, queries = read(f"mended.{suffix}"), read(f"mended-queries.{suffix}")
    assert mended["weight"].to_numpy() == pytest.approx(CLEAN["weight"])
    assert mended[["patient", "site", "ward"]].equals(CLEAN[["patient", "site", "ward"]])
    assert list(queries) == ["patient", "column", "sent", "believed", "probability"]
    first, second = queries[:2].astype({"sent": float, "believed": float}).itertuples(index=False)
    assert first == (
        "000",
        "weight",
        pytest.approx(SENT["weight"][0]),
        pytest.approx(CLEAN["weight"][0]),
        1,
    )
    assert second == ("001", "age", -999, pytest.approx(CLEAN["age"][1], abs=12), 1)


def test_unchecked_lets_an_unadapted_model_answer_too(model):
    CLEAN.assign(weight=CLEAN["weight"] * 1000).to_csv("grams.csv", index=False)
    run("predict model.rda grams.csv -o effects.csv", 3)
    run("predict model.rda grams.csv --unchecked -o effects.csv")
    assert effects() == pytest.approx(model.effect(CLEAN.drop(columns="weight")), abs=1e-4)


@pytest.mark.parametrize(("method", "again"), [("replay", "integrate"), ("restore", "restore")])
def test_adapting_again_keeps_a_method_that_auto_never_picks(model, monkeypatch, method, again):
    monkeypatch.setattr(replay, "_TRAINING_EXAMPLES", 0)
    adapted = rda.adapt(model, CLEAN, method=method)
    assert Runtime(adapted, Path("sent.csv"), None, None).adapt_again().method.name == again


def test_diagnose_finds_a_renamed_column():
    patients(1000, 0).to_csv("training.csv", index=False)
    CLEAN.rename(columns={"weight": "field_9"}).to_csv("renamed.csv", index=False)
    assert "field_9" in run("diagnose training.csv renamed.csv").stdout


def test_bench_takes_an_outcome_in_words():
    X, y, treatment = study(300, 0)
    X.assign(arm=treatment, end=np.where(y > np.median(y), "Dead", "Alive")).to_excel(
        "t.xlsx", index=False
    )
    options = "-y end --event Dead -t arm -b econml-t-learner -m mean-fill -l 0.2 -r 1 -j 1 --json"
    result = json.loads(run(f"bench --table t.xlsx --sheet Sheet1 {options}").stdout)
    assert result["summary"] and not result["failures"]
