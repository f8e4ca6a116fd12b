"""`rda evaluate` gives what the library gives, and the manual's pages run."""

import json
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from econml.metalearners import TLearner
from sklearn.linear_model import LinearRegression

import rda_core as rda
from clinic import study
from manual import run_page
from quick_backbones import quick
from rda_core.cli import main

X, Y, ARM = study(400, 1)
LABELS = "-y y -t arm"
HOSTILE = "<b>$x$\x1b[2J"


@pytest.fixture(scope="module")
def model():
    rows, y, arm = study(800, 0)
    return quick("tarnet").fit(rows, y, treatment=arm)


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch, model):
    monkeypatch.chdir(tmp_path)
    rda.save(model, "model.rda")
    site = np.r_[["lone"], np.resize([HOSTILE, "south", None], 399)]
    table = X.assign(y=Y, arm=ARM, later=Y + 1, site=site, family=X.index // 4, chance=0.5)
    table.to_csv("held.csv", index=False)
    return table


def evaluate(arguments):
    return CliRunner().invoke(main, f"evaluate {arguments} {LABELS}", catch_exceptions=False)


def test_one_model(model, table):
    options = "--propensity chance --cluster family --by site,age --cost 0.5 --budget 0.3"
    found = json.loads(evaluate(f"model.rda held.csv {options} --json --html page.html").stdout)
    terms = {"propensity": 0.5, "cluster": table["family"], "cost": 0.5, "budget": 0.3}
    expected = rda.evaluate(model, X, Y, treatment=ARM, **terms).to_dict()
    for name in "calibration", "qini", "gain":
        assert found[name] == pytest.approx(expected[name], rel=1e-4)
    assert found["policy"]["over_no_one"] == pytest.approx(expected["policy"]["over_no_one"])
    groups = [row["group"] for row in found["by"]["site"]]
    assert groups == [HOSTILE, "south", "(other)", "(missing)"]
    page, text = Path("page.html").read_text(), evaluate(f"model.rda held.csv {options}").stdout
    assert (page.count("<img"), "&lt;b&gt;$x$" in page, "<b>" in page) == (3, True, False)
    assert ("There is evidence of heterogeneity" in text, "\x1b" in text) == (True, False)


def test_versions_of_rows_that_lack_some_outcomes(model, table):
    sent = table.assign(weight=1000 * X["weight"], y=np.where(X.index % 9, Y, np.nan))
    sent.to_parquet("sent.parquet")
    rda.save(rda.adapt(model, sent[list(X)]), "adapted.rda")
    models = f"clean=model.rda model.rda '{HOSTILE}=adapted.rda' sent.parquet"
    result = evaluate(f"{models} --rows clean=held.csv --drop-missing-outcome --json --html a.html")
    assert "model 'model.rda' refuses these rows" in result.stderr
    unadapted, adapted, _ = (pair["gain"] for pair in json.loads(result.stdout)["differences"])
    assert unadapted["high"] < 0
    assert adapted["value"] == pytest.approx(0, abs=1e-3)
    assert "<b>" not in Path("a.html").read_text()


def test_a_pickled_model(table):
    numbers = X[["weight", "age"]]
    learner = TLearner(models=LinearRegression()).fit(Y, ARM, X=numbers.to_numpy())
    joblib.dump(learner, "learner.joblib")
    expected = rda.evaluate(learner, numbers, Y, treatment=ARM).gain.value
    for source in "", "--source held.csv":
        result = evaluate(f"learner.joblib held.csv -x weight,age --allow-pickle --json {source}")
        assert json.loads(result.stdout)["gain"]["value"] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("model.rda model.rda held.csv", "comes twice"),
        ("gone.rda held.csv", "'gone.rda' does not exist"),
        ("model.rda held.csv --rows other=held.csv", "--rows names 'other'"),
        ("model.rda held.csv --rows model.rda=short.csv", "400 rows but short.csv has 9"),
        ("model.rda held.csv --propensity 0.5 --propensity 0.4", "ARM=VALUE each time"),
        ("model.rda held.csv --propensity half", "no column 'half'"),
        ("model.rda held.csv -x age,later", "gives away the outcome"),
        ("model.rda held.csv --html model.rda", "would replace"),
    ],
)
def test_mistakes_are_one_line(table, arguments, message):
    table[:9].to_csv("short.csv")
    result = evaluate(arguments)
    assert result.exit_code
    assert message in result.stderr.splitlines()[-1]


@pytest.mark.filterwarnings("ignore:in use")
def test_the_evaluation_page(model, table):
    sent = X.assign(weight=2.2046 * X["weight"])
    adapted = rda.adapt(model, sent)
    rda.save(adapted, "adapted.rda")
    names = {"model": model, "adapted": adapted, "X": sent, "clean": X, "y": Y, "t": ARM}
    assert (run_page("evaluation.md", **names)["arms"] == 1).sum() == 120


@pytest.mark.filterwarnings("ignore:in use")
def test_the_hillstrom_page_on_a_simulated_table():
    rng, count = np.random.default_rng(0), 4000
    history, womens = rng.lognormal(5, 0.9, count).round(2), rng.integers(2, size=count)
    arm = rng.integers(3, size=count)
    risk = 0.1 + 0.1 * (arm == 1) + 0.4 * (arm == 2) * womens
    visit = (rng.random(count) < risk) * 1
    columns = {
        "recency": rng.integers(1, 13, count),
        "history_segment": np.array(["1) low", "2) mid", "3) high"])[
            np.digitize(history, [100, 350])
        ],
        "history": history,
        "mens": np.maximum(1 - womens, rng.random(count) < 0.2),
        "womens": womens,
        "zip_code": rng.choice(["Rural", "Suburban", "Urban"], count),
        "newbie": rng.integers(2, size=count),
        "channel": rng.choice(["Phone", "Web", "Multichannel"], count),
        "segment": np.array(["No E-Mail", "Mens E-Mail", "Womens E-Mail"])[arm],
        "visit": visit,
        "conversion": visit * (rng.random(count) < 0.1),
    }
    pd.DataFrame(columns).eval("spend = 90 * conversion").to_csv("hillstrom.csv.gz", index=False)
    names = run_page("hillstrom.md")
    assert {fault.column for fault in names["adapted"].faults} == {"history", "womens"}
    assert names["result"].difference("adapted", "unadapted").gain.low > 0
    assert pd.read_csv("mails.csv")["recommended"].value_counts()["Womens E-Mail"] == 800
