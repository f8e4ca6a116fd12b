"""The commands, from files to effects."""

import io
import json
import os
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import rda_core as rda
from clinic import distance
from rda_core.cli import main
from shop import customers, trial, true_effect

FIT = "fit train.csv -y sales -t offer --control none --id customer"
TARNET = "-b tarnet -p epochs=60 -p width=32 -p learning_rate=0.01"
CLEAN = customers(120, seed=1)
RUNTIME = CLEAN.assign(age=CLEAN["age"].mask(CLEAN.index % 4 == 0))
IDS = ["007", "1e5", "NA", "", "a,b", *(f"{n:04}" for n in range(115))]


def run(command, status=0):
    result = CliRunner().invoke(main, command, prog_name="rda", catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def read(source):
    return pd.read_csv(source, dtype={"customer": str}, keep_default_na=False)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("commands")
    X = customers()
    y, arm = trial(X, arms=3)
    offer = np.array(["none", "mail", "call"])[arm]
    training = X.assign(customer=X.index[::-1], sales=y, offer=offer)
    training.to_csv(folder / "train.csv", index=False)
    RUNTIME.assign(customer=IDS).to_csv(folder / "new.csv", index=False)
    RUNTIME.assign(customer=IDS).to_parquet(folder / "new.parquet", row_group_size=50)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        run(f"{FIT} {TARNET} -o model.rda")
        run("adapt model.rda new.csv -o adapted.rda")
    return folder


@pytest.fixture(autouse=True)
def _in_folder(folder, monkeypatch):
    monkeypatch.chdir(folder)


def test_help_imports_no_numerical_library():
    script = (
        "import sys; from rda_core.cli import main\n"
        "for name in ['', *main.list_commands(None)]:\n"
        "    main([*name.split(), '--help'], standalone_mode=False)\n"
        "print({'numpy', 'pandas', 'torch', 'econml'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.count("Usage:") == 1 + len(main.list_commands(None))
    assert printed.endswith("set()\n")


def test_predict_gives_what_python_gives_and_keeps_ids_as_typed():
    run("predict adapted.rda new.csv --id Customer -o effects.csv")
    effects = read("effects.csv")
    assert effects.columns.tolist() == ["customer", "effect_call", "effect_mail"]
    assert effects["customer"].tolist() == IDS
    expected = rda.adapt(rda.load("model.rda"), RUNTIME).effect(RUNTIME, treated="mail")
    np.testing.assert_allclose(effects["effect_mail"], expected, 1e-6)
    assert distance(expected, true_effect(CLEAN)) < 0.6


def test_format_and_chunk_size_change_no_answer():
    RUNTIME.assign(customer=IDS).to_csv("german.csv", index=False, sep=";", decimal=",")
    ask = "--id customer --treated call --control mail"
    expected = read(io.StringIO(run(f"predict adapted.rda new.csv {ask}").stdout))
    for name, rows in [("german.csv", 7), ("new.parquet", 33)]:
        run(f"predict adapted.rda {name} {ask} --chunk-rows {rows} -o effects.parquet")
        pd.testing.assert_frame_equal(pd.read_parquet("effects.parquet"), expected, atol=1e-5)
    records = json.loads(run(f"predict adapted.rda new.csv {ask} --json").stdout)
    pd.testing.assert_frame_equal(pd.DataFrame(records), expected)


def test_a_change_of_unit_is_judged_on_the_whole_file():
    rescaled = CLEAN.assign(spend=CLEAN["spend"] * 1000)
    rescaled.to_csv("cents.csv", index=False)
    assert "change of unit" in run("predict adapted.rda cents.csv --chunk-rows 2", 3).stderr
    pd.concat([CLEAN, rescaled[:5]]).to_csv("tail.csv", index=False)
    assert run("predict adapted.rda tail.csv --chunk-rows 120").stdout.count("\n") == 126


def test_an_empty_row_keeps_its_place_and_no_row_gives_a_header(folder):
    (folder / "gaps.csv").write_text("age,member\n20,0\n,\n85,east\n")
    result = run("predict adapted.rda gaps.csv --treated mail")
    low, average, high = read(io.StringIO(result.stdout))["effect"]
    assert low < average < high
    absent, unknown = result.stderr.splitlines()
    assert absent.startswith("Warning: gaps.csv lacks 'spend', 'region'")
    assert "'member'" in unknown
    (folder / "none.csv").write_text("age,member\n")
    assert run("predict adapted.rda none.csv --treated mail").stdout == "effect\n"


def test_an_econml_model_needs_the_opt_in_and_gives_intervals():
    fit = f"{FIT} -b econml-linear-dml -p trees=30 -x age:member,region -o dml.rda --json"
    assert "add --allow-pickle" in run(fit, 1).stderr
    summary = json.loads(run(f"{fit} --allow-pickle").stdout)
    assert summary["arms"] == ["none", "call", "mail"]
    assert list(summary["covariates"].values()) == ["number", "number", "flag", "category"]
    predict = "predict dml.rda new.csv --treated mail --alpha 0.2"
    assert "add --allow-pickle if you trust the file" in run(predict, 1).stderr
    found = read(io.StringIO(run(f"{predict} --allow-pickle").stdout))
    expected = rda.load("dml.rda", allow_pickle=True).effect_interval(RUNTIME, 0.2, treated="mail")
    np.testing.assert_allclose(found[["low", "high"]].T, expected, 1e-6)


def test_reports_come_as_text_json_and_a_page(folder):
    text = run("adapt model.rda new.parquet --html report.html --trust age --distrust member")
    assert "effects for these rows" in text.stdout
    assert "the error bound" in (folder / "report.html").read_text(encoding="utf-8")
    compare = "diagnose train.csv new.csv -y sales -t offer --exclude customer --json"
    report = json.loads(run(compare).stdout)
    assert [column["missing_rate"] for column in report["columns"]] == [0.25, 0, 0, 0]
    assert (report["runtime_rows"], report["overlap"], report["adaptation"]) == (120, 1, None)


def test_adapt_samples_a_long_file_and_says_so(monkeypatch):
    monkeypatch.setattr("rda_core.table.io.runtime._SAMPLE_CELLS", 0)
    monkeypatch.setattr("rda_core.table.io.runtime._LEAST_SAMPLE_ROWS", 50)
    run("adapt model.rda new.parquet -o sampled.rda")
    report = rda.load("sampled.rda").report
    assert report.runtime_rows == 120
    assert 50 <= int(re.search(r"random sample of (\d+)", report.notes[-1])[1]) <= 75


def test_fit_says_how_it_read_each_column_and_which_rows_it_left_out():
    table = pd.read_csv("train.csv")
    table["sales"] = table["sales"].mask((table["offer"] == "mail").cumsum() <= 7, "n/a")
    lost = table["offer"][table["sales"] == "n/a"].value_counts()
    table.assign(spend=table["spend"].map("{} kg".format)).to_csv("lost.csv", index=False)
    fit = f"{FIT.replace('train', 'lost')} -b tarnet -p epochs=1 -o lost.rda"
    assert "--drop-missing-outcome leaves them out" in run(fit, 1).stderr
    result = run(f"{fit} --drop-missing-outcome")
    assert f"7 of {(table['offer'] == 'mail').sum()} in 'mail'" in result.stderr
    assert f"to {400 - lost.sum()} rows" in result.stdout
    assert "'spend' is a number in kg" in result.stdout
    assert "'region' is a category: 'north', 'south', 'west'" in result.stdout


def test_every_command_reads_a_named_sheet():
    with pd.ExcelWriter("book.xlsx") as book:
        pd.read_csv("train.csv").to_excel(book, sheet_name="Trial", index=False)
        RUNTIME.to_excel(book, sheet_name="New", index=False)
    assert "choose one with --sheet" in run("predict adapted.rda book.xlsx", 1).stderr
    labels = "-y sales -t offer --exclude customer"
    for line in (
        "predict adapted.rda {new}",
        "adapt model.rda {new} --json",
        f"fit {{trial}} {labels} --control none -b tarnet -p epochs=1 -o m.rda",
        f"diagnose {{trial}} {{new}} {labels}",
        f"weights {{trial}} {{new}} {labels} -o w.csv",
        f"average {{trial}} --target {{new}} {labels} --control none --treated mail -m ipw",
        "invariant {trial} -y sales -e region -x age,spend",
    ):
        sheets = line.format(trial="book.xlsx --sheet trial", new="book.xlsx --sheet New")
        assert run(sheets).stdout == run(line.format(trial="train.csv", new="new.csv")).stdout


def test_plugins_lists_names_and_parameters():
    assert json.loads(run("plugins --json").stdout)["backbones"]["tarnet"] == "rda"
    assert "restore" in run("plugins").stdout
    assert "  learning_rate=" in run("plugins tarnet").stdout


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit train.csv -y profit -t offer -o m.rda", "no column 'profit'; the table has 'age'"),
        (f"fit train.csv -y sales -t offer {TARNET} -o m.rda", "control arm with --control"),
        (f"{FIT} -b tarnit -o m.rda", "did you mean 'tarnet'"),
        (f"{FIT} -b tarnet -p epoch=3 -o m.rda", "did you mean 'epochs'"),
        (f"{FIT} -b tarnet -p epochs=few -o m.rda", "'epochs' takes a value like"),
        (f"{FIT} -x sales -o m.rda", "no column is left"),
        (f"{FIT} -p epochs -o m.rda", "NAME=VALUE"),
        (f"{FIT} -o nowhere/m.rda", "no folder nowhere"),
        ("fit absent.csv -y a -t b -o m.rda", "'absent.csv' does not exist"),
        ("adapt new.csv model.rda", "new.csv"),
        ("adapt model.rda new.csv --trust height", "no column 'height'"),
        ("adapt model.rda new.csv -o same --html same", "would replace same"),
        ("predict adapted.rda new.csv --treated fax", "unknown arm 'fax'"),
        ("predict adapted.rda new.csv --interval", "no uncertainty of its own"),
        ("predict adapted.rda new.csv -o effects.xlsx", "name a .csv or a .parquet"),
    ],
)
def test_an_error_is_one_line_that_names_the_cause(command, message):
    result = CliRunner().invoke(main, command, catch_exceptions=False)
    assert result.exit_code != 0
    assert (result.stdout, result.stderr.count("\n")) == ("", 1)
    assert message in result.stderr


def test_no_output_replaces_an_input_even_through_a_link(folder):
    before = (folder / "new.csv").read_bytes()
    os.symlink("new.csv", "soft.csv")
    os.link("new.csv", "hard.csv")
    for name in ("new.csv", "./soft.csv", "hard.csv", "adapted.rda"):
        assert "would replace" in run(f"predict adapted.rda new.csv -o {name}", 1).stderr
    assert (folder / "new.csv").read_bytes() == before


def test_a_failure_midway_leaves_the_old_output(folder):
    (folder / "broken.csv").write_text("age,member\n" + "50,1\n" * 110_000 + "50,1,1\n")
    (folder / "kept.csv").write_text("old")
    before = set(folder.iterdir())
    result = run("predict adapted.rda broken.csv -o kept.csv --chunk-rows 200000", 1)
    assert "line 110002 of broken.csv" in result.stderr
    assert (folder / "kept.csv").read_text() == "old"
    assert set(folder.iterdir()) == before


def test_the_demo_scores_each_way_against_the_true_effects():
    printed = run("demo --replications 1 -b econml-t-learner").stdout
    row = next(line for line in printed.splitlines() if line.startswith("econml-t-learner"))
    zero_filled, adversary, adapted, clean = map(float, row.split()[1:])
    assert 0 < clean < adapted < min(zero_filled, adversary)


def test_event_cluster_and_weight_reach_the_estimators():
    table = pd.read_csv("train.csv").query("offer != 'call'").drop(columns="customer")
    y = np.where(table.pop("sales") > 4, "Dead", "Alive")
    arm, site, weight = table.pop("offer"), table.index % 40, 1 + table.index % 3
    table.assign(y=y, arm=arm, site=site, w=weight).to_csv("sites.csv", index=False)
    line = "sites.csv -y y -t arm --control none --cluster site --weight w"
    assert "--event" in run(f"average {line}", 1).stderr
    given = {"control": "none", "event": "Dead", "cluster": site, "sample_weight": weight}
    expected = rda.average_effect(table, y, treatment=arm, **given)
    found = json.loads(run(f"average {line} --event Dead --json").stdout)
    assert (found["value"], found["low"]) == pytest.approx((expected.value, expected.low))
    run(f"fit {line} --event Dead -b tarnet -p epochs=2 -o sites.rda")
    model = rda.backbone("tarnet", epochs=2).fit(table, y, treatment=arm, **given)
    np.testing.assert_allclose(rda.load("sites.rda").effect(CLEAN), model.effect(CLEAN), atol=1e-6)
