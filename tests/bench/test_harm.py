import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import rda_core as rda
from bench_plugin import Lines, linear
from rda_core.bench import plan, run
from rda_core.bench.aiming import Aim
from rda_core.bench.harm import rank_harms
from rda_core.bench.pipeline_faults import PIPELINE_FAULTS
from rda_core.bench.study import Study
from rda_core.cli import main


def shop(rows=800):
    """No noise. The effect is 3 member + spend / 10, and `points` tells both."""
    rng = np.random.default_rng(0)
    member, spend = rng.random(rows) < 0.3, rng.normal(50, 10, rows)
    X = pd.DataFrame(
        {
            "idle": rng.normal(size=rows),
            "region": rng.choice(["north", "south", "west"], rows),
            "joined": pd.Timestamp("2020") + pd.to_timedelta(rng.integers(300, size=rows), "D"),
            "spend": spend,
            "member": np.where(member, "yes", "no"),
            "points": spend + 40 * member + rng.normal(0, 3, rows),
        }
    )
    treatment = rng.integers(2, size=rows)
    return Study(X, treatment * (3 * member + spend / 10), treatment)


def faults(study, corruptions, **options):
    options = {"backbones": {"lines": Lines()}, "methods": "restore", "n_jobs": 1} | options
    return rda.benchmark(datasets=study, corruptions=corruptions, preset="faults", **options)


def injections(study):
    study = study.checked()
    grids = Aim(study, list(study.X)).grids(plan.Grid(levels=[1]), PIPELINE_FAULTS)
    return {name: each for _, found in grids for name, each in found.items() if name != "none"}


def test_harm_has_its_known_value_and_a_refusal_is_no_failure():
    kinds = ["inverted-flag", "doubled", "times-100", "absent-column"]
    results = faults(shop(), kinds, levels=1)
    assert (results["failure"] == "").all()
    ranked = rank_harms(results)
    assert ranked["harm"].dropna().is_monotonic_decreasing
    harms = ranked.set_index(["fault", "column"])
    assert list(harms.loc["absent-column"].index.sort_values()) == ["member", "spend"]
    spend = shop().split(0)[1].X["spend"]
    assert harms.index[0] == ("doubled", "spend")
    assert harms["harm"].iloc[0] == pytest.approx(np.sqrt(np.mean(spend**2)) / 10, rel=0.02)
    inverted, cents = harms.loc["inverted-flag", "member"], harms.loc["times-100", "spend"]
    assert inverted.harm == pytest.approx(3, abs=1e-3) and inverted.recovered > 0.99
    assert cents.is_refused and not cents.is_still_refused and np.isnan(cents.harm)
    assert cents.left < 1e-3 and harms.loc["none", ""].left == 0
    cell = results.set_index(["corruption", "method"]).loc["times-100: spend"]
    assert "'spend' is about 100 times" in cell.at["unadapted", "refusal"]
    assert cell.at["restore", "found"] == cell.at["restore", "injected"] != ""
    results.loc[results["found"] != "", "failure"] = "oops"
    failed = rank_harms(results).iloc[0]
    assert (failed.fault, failed.method) == ("doubled", "restore") and np.isnan(failed.left)


def test_the_preset_has_every_kind_of_fault_and_each_keeps_to_its_columns():
    X, found = shop().checked().X, injections(shop())
    assert {name.partition(":")[0] for name in found} == set(PIPELINE_FAULTS)
    assert {type(each.fault).__name__ for each in found.values()} > {*plan.offered("fault")}
    for injection in found.values():
        arrived, others = (
            injection(X.copy(), 1, 0, None),
            X.columns.drop([*injection.fault.columns]),
        )
        assert arrived[others].equals(X[others]) and not arrived.equals(X)
    some = found["times-100: idle"](X, 0.3, 0, None)
    assert np.mean(some["idle"] != X["idle"]) == pytest.approx(0.3, abs=0.05)


@pytest.mark.parametrize(
    ("columns", "tried", "skipped"),
    [
        (["spend", "points"], "swapped-columns: points, spend", "labels"),
        (["member", "region"], "rotated-labels: region", "swapped"),
        (["joined", "member"], "bad-join: joined", "doubled"),
        (["spend"], "gaps: spend", "-column"),
    ],
)
def test_a_table_gets_the_faults_that_suit_it(columns, tried, skipped):
    found = injections(replace(shop(), X=shop().X[columns]))
    assert tried in found and not [name for name in found if skipped in name]


def test_only_private_columns_are_damaged():
    found = injections(replace(shop(), private=("idle", "points")))
    assert {name for each in found.values() for name in each.fault.columns} == {"idle", "points"}


def test_one_fit_serves_aiming_and_every_fault_and_resuming_needs_none(tmp_path, monkeypatch):
    fits, fit = [], run.fit
    monkeypatch.setattr(run, "fit", lambda *given: fits.append(len(given[1].X)) or fit(*given))
    monkeypatch.setattr("rda_core.bench.report.write_report", lambda *_, **__: None)
    options = {"methods": "zero-fill", "output": tmp_path}
    first = faults(linear(0), ["gaps", "absent-column"], **options)
    assert set(first.query("corruption == 'absent-column: a'")["level"]) == {1}
    pd.testing.assert_frame_equal(faults(linear(0), ["gaps", "absent-column"], **options), first)
    assert fits == [120]
    fewer = faults(linear(0), "gaps", runtime_rows=10, **options)
    assert fewer["clean_spread"][0] != first["clean_spread"][0]


def test_a_backbone_that_cannot_be_fitted_is_recorded(stranger):
    with pytest.warns(rda.RDAWarning, match="cells failed"):
        results = faults(linear(0), "gaps", backbones=["broken", "lines"], methods="zero-fill")
    assert set(rank_harms(results)["backbone"]) == {"lines"}


def test_the_command_ranks_faults_in_text_json_and_a_page(stranger, tmp_path):
    study, path = shop(), tmp_path / "shop.csv"
    study.X.rename(columns={"spend": "<i>$"}).assign(y=study.y, t=study.treatment).to_csv(
        path, index=False
    )
    arguments = f"bench --preset faults --table {path} -y y -t t -b lines -m restore -j 1 -l 1"
    arguments = [*arguments.split(), "-c", "times-100,inverted-flag", "-o", str(tmp_path)]
    text = CliRunner().invoke(main, arguments).stdout
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines()]
    assert ["inverted-flag", "member", "100%", "3.00", "0.00", "100%"] in rows
    assert ["times-100", r"\<i\>\$", "100%", "refused", "0.00", ""] in rows
    page = (tmp_path / "report.html").read_text()
    assert "what could hurt lines" in page and "&lt;i&gt;$" in page and "<i>$" not in page
    harms = json.loads(CliRunner().invoke(main, [*arguments, "--json"]).stdout)["harms"]
    assert (harms[0]["fault"], harms[-1]["is_refused"]) == ("inverted-flag", True)
