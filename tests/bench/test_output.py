import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats

from bench_plugin import linear
from rda_core.bench import report
from rda_core.bench.questions import question_tables
from rda_core.bench.scoring import METRICS
from rda_core.bench.summary import summarise
from rda_core.bench.tables import figure
from rda_core.cli import main

QUICK = ["-m", "zero-fill", "-c", "missing", "-l", "0,50%", "-r", "2", "-j", "1"]


def results(errors, backbone="m"):
    setting = {"dataset": "d", "corruption": "c", "level": 0.2, "backbone": backbone, "failure": ""}
    return pd.DataFrame(
        dict.fromkeys(METRICS, np.nan)
        | setting
        | {"method": method, "replication": at, "root_pehe": error, "in_sample_root_pehe": 2.0}
        for method, values in errors.items()
        for at, error in enumerate(values)
    )


def bench(folder, *arguments):
    return CliRunner().invoke(main, ["bench", *QUICK, "-o", str(folder), *map(str, arguments)])


def test_differences_are_paired_and_skip_a_failed_partner():
    before, after = np.array([1.0, 10, 100, 7]), np.array([0.5, 9, 98, 1])
    cells = results({"unadapted": before, "auto": after})
    cells.loc[3, "failure"] = "oops"
    row = summarise(cells.sample(frac=1, random_state=0)).set_index("method").loc["auto"]
    assert (row.replications, row.error) == (4, after.mean())
    assert row.error_se == pytest.approx(stats.sem(after))
    paired = stats.ttest_rel(after[:3], before[:3]).statistic
    assert row.difference / row.difference_se == pytest.approx(paired)
    assert row.change == pytest.approx(-(50 + 10 + 2) / 3)


def test_the_papers_tables_use_its_names_and_its_volatility():
    errors = {"zero-fill": [1, 5], "joint-adversary": [2, 2], "mice": [1, 4]}
    found = {table.title: table.rows for table in question_tables(results(errors, "VEGAN-I"))}
    rows = {title.partition(":")[0]: rows for title, rows in found.items()}
    assert rows["RQ2, Figure 3"] == [["VEGAN-I", "3.00 ± 2.00"], ["VEGAN", "2.00 ± 0.00"]]
    assert rows["RQ1, Figure 2 and Table VII"] == [["VEGAN-I", "50.0"], ["VEGAN", "0"]]
    assert rows["RQ4"] == [["VEGAN-I*", "-10.0 ± 10.0"]]


@pytest.mark.parametrize(
    ("numbers", "text"),
    [((1794.2, 60.7), "1794 ± 61"), ((0.4554, np.nan), "0.455"), ((2e-5, 1e-6), "2.0e-05 ± 1e-06")],
)
def test_figures_suit_any_unit(numbers, text):
    assert figure(*numbers) == text


def test_the_command_writes_three_files_in_which_text_stays_text(stranger, tmp_path):
    ran = bench(tmp_path, "--preset", "paper", "-d", "linear", "-b", "lines:spread=0.2,broken")
    assert ran.exit_code == 0 and "8 of 16 cells failed" in ran.stderr
    assert "| lines:spread=0.2 | zero-fill |" in ran.stdout and "50%" in ran.stdout
    assert len(pd.read_csv(tmp_path / "results.csv")) == 16
    page, markdown = ((tmp_path / name).read_text() for name in ("report.html", "summary.md"))
    assert "&lt;b&gt;no" in page and "<b>no" not in page and page.count("<img") == 1
    assert r"\<b\>no\</b\> \| luck" in markdown and "RQ1, Tables II and III" in markdown


def test_a_refusal_is_counted_apart_from_answers_and_failures(stranger, tmp_path):
    ran = bench(tmp_path, "-d", "linear", "-b", "lines", "-c", "times-100", "-l", "1")
    assert "refused" in ran.stdout and "failed" not in ran.stderr
    cells = pd.read_csv(tmp_path / "results.csv").assign(injected="")
    ((title, (table,)),) = list(report.headlines(cells))[-1:]
    assert title == "Refusals" and sum(int(row[-1]) for row in table.rows) == 2
    assert summarise(cells)["refusals"].sum() == 2


def test_a_users_own_table_with_named_arms(stranger, tmp_path):
    study, path = linear(0), tmp_path / "=trial.csv"
    arm = np.where(study.treatment, "drug", "placebo")
    study.X.assign(y=study.y, arm=arm, site=["x", "y"] * 80).to_csv(path, index=False)
    own = ["--table", path, "-y", "y", "-t", "arm", "-b", "lines", "--private", "c,site"]
    refused = bench(tmp_path, *own)
    assert refused.exit_code == 1 and "'drug', 'placebo'" in refused.stderr
    summary = json.loads(bench(tmp_path, *own, "--control", "placebo", "--json").stdout)["summary"]
    assert len(summary) == 4 and {row["root_pehe"] for row in summary} == {None}
    assert max(row["clean_distance"] for row in summary) < 1e-3, (
        "the effect needs no private column"
    )
    assert "Held-out scores, the best gain first" in (tmp_path / "summary.md").read_text()
    assert not pd.read_csv(tmp_path / "results.csv")["dataset"].str.startswith("=").any()

    kept = path.rename(tmp_path / "results.csv").read_bytes()
    clash = bench(tmp_path, *own, "--table", tmp_path / "results.csv", "--control", "placebo")
    assert "would replace" in clash.stderr and (tmp_path / "results.csv").read_bytes() == kept


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-y", "y"], "needs --table"),
        (["-l", "high"], "0.2 or 20%"),
        (["-d", "linear", "-b", "broken"], "every cell failed"),
    ],
)
def test_the_command_fails_in_a_line(stranger, tmp_path, arguments, message):
    ran = bench(tmp_path, *arguments)
    assert ran.exit_code and message in ran.stderr.splitlines()[-1]
