import json
import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import rda_core as rda
from bench_plugin import Lines, linear
from quick_backbones import quick
from rda_core.bench import corruptions, plan
from rda_core.bench.plugin import FAMILIES
from rda_core.bench.simulator import simulate


def run(small, **changes):
    return rda.benchmark(**small | changes)


def figures(results):
    return results.drop(columns=results.filter(like="seconds").columns)


def test_metrics_have_their_known_values(small):
    results = run(small, corruptions="nudge", levels=[0, 1], replications=9)
    assert len(results) == 3 * 2 * 2, "the data set has three replications"
    clean, nudged = (results[results["level"] == level] for level in (0, 1))
    errors = ["root_pehe", "average_error", "clean_distance"]
    np.testing.assert_allclose(clean[[*errors, "in_sample_root_pehe"]], 0, atol=1e-3)
    np.testing.assert_allclose(nudged[errors], 2 * 0.1, atol=1e-3)
    assert (clean["coverage"] == 1).all() and (results["fit_seconds"] > 0).all()
    inside = nudged["in_sample_root_pehe"]
    np.testing.assert_allclose(nudged["volatility"], 100 * (nudged["root_pehe"] / inside - 1))


def test_fills_match_a_computation_by_hand(small):
    methods = ["zero-fill", "screened-zero-fill", "mean-fill", "mice", "restore"]
    results = run(small, methods=methods, levels=0.5, replications=1).set_index("method")
    training, runtime = linear(0).split(0)
    lost = corruptions.missing(linear(0).X, 0.5, 0, ["a"])["a"].isna()[runtime.X.index]
    errors = 2 * lost * (runtime.X["a"] - training.X["a"].mean())
    expected = np.sqrt(np.mean(errors**2))
    np.testing.assert_allclose(results.loc[methods[:3], "root_pehe"], expected, rtol=1e-3)
    assert (results.loc[["mice", "restore"], "root_pehe"] < expected / 4).all()
    assert results.at["zero-fill", "coverage"] < results.at["restore", "coverage"]


def test_screening_alone_removes_a_sentinel(small):
    methods = ["zero-fill", "screened-zero-fill"]
    results = run(small, methods=methods, corruptions="sentinels", levels=0.2, replications=1)
    plain, screened = results.set_index("method").loc[methods, "root_pehe"]
    assert plain > 500 and screened < 2


def test_without_true_effects_the_distance_from_clean_answers_is_still_measured(small):
    known = run(small, datasets=linear(0))
    unknown = run(small, datasets={"mine": replace(linear(0), effect=None)})
    assert unknown["root_pehe"].isna().all() and set(unknown["dataset"]) == {"mine"}
    np.testing.assert_allclose(unknown["clean_distance"], known["root_pehe"], atol=1e-3)


def test_the_adversary_reports_its_losses_and_the_time_of_an_epoch(small):
    model = quick("vegan", epochs=4)
    results = run(small, backbones=model, methods="joint-adversary", levels=0.5, replications=1)
    plain, joint = (row for _, row in results.iterrows())
    assert np.isnan(plain.runtime_discriminator) and 0.3 < joint.runtime_discriminator < 1
    assert 0 < plain.prior_discriminator < 1 and 0 < 4 * plain.epoch_seconds < plain.fit_seconds
    assert plain.root_pehe != joint.root_pehe and not hasattr(model, "arms_")


def test_a_bias_refits_on_the_selected_training_rows(small):
    bent = linear(0, 400)
    bent = replace(bent, y=bent.y + bent.treatment * bent.X["c"].to_numpy() ** 2, effect=None)
    bent = replace(bent, effect=linear(0, 400).effect + bent.X["c"].to_numpy() ** 2)
    results = run(small, datasets=bent, corruptions="disjoint", levels=[0, 1], context="C")
    error = results.groupby("level")[["root_pehe", "in_sample_root_pehe"]].mean()
    assert error.at[1, "in_sample_root_pehe"] < 0.7 * error.at[0, "in_sample_root_pehe"]
    assert error.at[1, "root_pehe"] > error.at[0, "root_pehe"]


@pytest.mark.filterwarnings("error::rda_core.RDAWarning")
def test_population_methods_take_part(small):
    methods = ["shift-entropy", "stable-srdo", "invariant", "average-dr", "average-entropy"]
    shifted = {"corruptions": "selection", "levels": 1, "replications": 1}
    results = run(small | shifted, methods=methods, datasets=linear(0, 600), context="b")
    averages = results[results["backbone"] == ""]
    assert list(averages["method"]) == methods[3:] and averages["root_pehe"].isna().all()
    assert (results["average_error"] < 0.3).all(), "the training average is off by more than 1"
    binary = simulate(0, 600, 12, is_binary=True)
    crlr = run(small | shifted, methods="crlr", datasets=binary).set_index("method").loc["crlr"]
    assert crlr.root_pehe < np.sqrt(np.mean(binary.effect**2))
    assert all(rda.registry.installed().load("baseline", name) for name in FAMILIES)


def test_dica_refits_on_components_which_cannot_show_the_context(small):
    study, changes = linear(0, 600), {"methods": ["dica", "udica"], "levels": 0, "replications": 1}
    for context, is_kept in (("c", True), ("a", False)):
        results = run(small | changes, datasets=study, context=context)[1:]
        assert ((results["root_pehe"] < study.effect.std() / 2) == is_kept).all()
        assert (results["in_sample_root_pehe"] > 0.01).all(), "the first fit was exact"


def test_a_failing_plugin_is_recorded_and_stops_nothing(small):
    with pytest.warns(rda.RDAWarning, match="16 of 24 cells failed"):
        results = run(small, backbones=["broken", "unloadable", "lines"])
    failures = results.groupby("backbone")["failure"].first()
    assert "RuntimeError" in failures["broken"] and "'stranger'" in failures["unloadable"]
    assert results["root_pehe"].notna().equals(results["backbone"] == "lines")


def test_an_installed_plugin_joins_every_preset(stranger):
    for preset in ("default", "paper", "corruptions", "population", "faults"):
        for grid in plan.grids(preset, has_data=False):
            assert "lines" in grid.backbones and "logged" in grid.methods
    (grid,) = plan.grids("default", has_data=False, methods="all", corruptions="all")
    assert {*plan.offered("method"), "mice", "average-dcb"} < set(grid.methods)
    assert "nudge" in grid.corruptions


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"backbones": "line"}, "did you mean 'lines'"),
        ({"methods": "fill"}, "unknown method 'fill'.*'zero-fill'"),
        ({"datasets": "acic2019"}, "--data"),
        ({"levels": [20]}, "between 0 and 1"),
        ({"methods": []}, "methods is empty"),
        ({"replications": 0}, "replications"),
        ({"runtime_rows": 0.5}, "runtime_rows must be a whole number"),
        ({"context": "site"}, "no context column 'site'"),
        ({"preset": "papers"}, "unknown preset"),
    ],
)
def test_mistakes_are_refused_before_any_work(small, changes, message):
    with pytest.raises(ValueError, match=message):
        run(small | changes)


def test_a_cell_depends_on_the_seed_and_not_on_its_company(small):
    state = np.random.get_state()[1].copy()
    whole = figures(run(small, methods=["mice", "zero-fill"]))
    part = figures(run(small, levels=0.5, replications=1))
    assert len(part.merge(whole)) == len(part) == 2
    assert figures(run(small, levels=0.5, replications=1, random_state=1)).merge(whole).empty
    np.testing.assert_array_equal(np.random.get_state()[1], state)


def test_a_killed_run_resumes_with_no_cell_lost_or_repeated(small, tmp_path, monkeypatch):
    arguments = small | {"methods": "logged", "output": str(tmp_path / "out")}
    monkeypatch.setenv("BENCH_KILL_AT", "2")
    script = f"import rda_core; rda_core.benchmark(**{arguments!r})"
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    monkeypatch.delenv("BENCH_KILL_AT")
    with (tmp_path / "out" / "cells.jsonl").open("a") as journal:
        journal.write('\n{"key": "cut sho')
    resumed = run(arguments)
    pd.testing.assert_frame_equal(run(arguments), resumed)
    calls = (tmp_path / "log").read_text().splitlines()
    assert calls[1] == calls[2] and len(calls) == len(set(calls)) + 1 == 5
    pd.testing.assert_frame_equal(figures(resumed), figures(run(arguments, output=None)))


def test_a_record_that_lacks_the_newer_columns_still_serves(small, tmp_path):
    small |= {"methods": "logged", "levels": 0, "replications": 1, "output": tmp_path}
    first, journal = run(small), tmp_path / "cells.jsonl"
    records = [json.loads(line) for line in journal.read_text().split("\n")[1:]]
    older = [{k: v for k, v in r.items() if k not in ("clean_spread", "found")} for r in records]
    journal.write_text("\n".join(map(json.dumps, older)))
    pd.testing.assert_frame_equal(run(small), first.assign(clean_spread=np.nan))


def test_changed_settings_are_not_answered_from_the_journal(small, tmp_path, monkeypatch):
    monkeypatch.setattr("rda_core.bench.report.write_report", lambda *_, **__: None)
    small |= {"methods": "logged", "levels": 0, "replications": 1, "output": tmp_path}
    small |= {"backbones": {"m": Lines()}, "datasets": {"d": linear(0)}}
    changes = [{}, {"backbones": {"m": Lines(spread=1)}}, {"datasets": {"d": linear(1)}}]
    for change in 2 * [*changes, {"random_state": 1}]:
        run(small | change)
    assert len((tmp_path / "log").read_text().splitlines()) == 4
