import json
import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load_file

import rda_core as rda
from clinic import effect, patients, spoil, study
from quick_backbones import quick
from rda_core.methods.restore import Restore
from rda_core.storage import container

FIXTURES = Path(__file__).parent / "fixtures"
X, Y, TREATMENT = study(300, 0)
RUNTIME = spoil(patients(200, 1), "weight", lambda cells: cells + 60).drop(columns="frail")


@pytest.fixture(scope="module")
def adapted():
    return rda.adapt(rda.backbone(folds=2).fit(X, Y, treatment=TREATMENT), RUNTIME)


@pytest.fixture
def path(adapted, tmp_path):
    rda.save(adapted, tmp_path / "model.rda")
    return tmp_path / "model.rda"


def test_a_fresh_process_gives_the_same_effects_and_adapts_again(adapted, path):
    RUNTIME.to_parquet(path.with_name("rows.parquet"))
    script = (
        "import pandas, rda_core as rda;"
        "model, rows = rda.load('model.rda'), pandas.read_parquet('rows.parquet');"
        "print([m.effect(rows).tolist() for m in (model, rda.adapt(model, rows))])"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=path.parent)
    for effects in json.loads(printed):
        assert effects == pytest.approx(adapted.effect(RUNTIME), abs=1e-6)


def test_intervals_and_the_report_survive(adapted, path):
    loaded = rda.load(path)
    assert np.array_equal(loaded.effect_interval(RUNTIME), adapted.effect_interval(RUNTIME))
    assert loaded.report.to_dict() == adapted.report.anonymous().to_dict()


@pytest.mark.parametrize("joint", [True, False])
def test_the_adversarys_encoder_survives(joint, tmp_path):
    hooks = [rda.SecondStageAdversary(RUNTIME)] if joint else []
    model = quick("tarnet").fit(X, Y, treatment=TREATMENT, hooks=hooks)
    model = model if joint else rda.adapt(model, RUNTIME, method="adversary")
    rda.save(model, tmp_path / "model.rda")
    assert np.array_equal(rda.load(tmp_path / "model.rda").effect(RUNTIME), model.effect(RUNTIME))


def test_no_row_is_in_the_file_or_in_a_pickle(adapted, path):
    columns = ["pressure", "weight", "waist", "cost"]
    cells = pd.concat([X, RUNTIME])[columns].to_numpy()
    scaled = (cells - X[columns].mean().to_numpy()) / X[columns].std(ddof=0).to_numpy()
    stored = np.concatenate([array.ravel() for array in load_file(path).values()]).astype("f4")
    for blob in (path.read_bytes(), pickle.dumps(adapted)):
        for form in (cells, scaled):
            in_bytes = [
                [c.tobytes() in blob or f"{c:.9f}"[:-1].encode() in blob for c in r] for r in form
            ]
            assert (in_bytes | np.isin(form.astype("f4"), stored)).sum(1).max() <= 1
            assert np.mean(in_bytes) < 0.01


@pytest.mark.parametrize("kept", [0, 7, 500, -1])
def test_a_truncated_file_is_named(path, kept):
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(ValueError, match=r"model\.rda is truncated"):
        rda.load(path)


def test_a_changed_byte_is_noticed(path):
    content = bytearray(path.read_bytes())
    content[-3] ^= 1
    path.write_bytes(content)
    with pytest.raises(ValueError, match="checksum"):
        rda.load(path)


def test_a_newer_format_asks_for_an_upgrade(adapted, tmp_path, monkeypatch):
    with monkeypatch.context() as future:
        future.setattr(container, "FORMAT", container.FORMAT + 1)
        rda.save(adapted, tmp_path / "model.rda")
    with pytest.raises(ValueError, match=r"newer than.*upgrade"):
        rda.load(tmp_path / "model.rda")


def test_a_missing_plugin_is_named(path):
    state = container.read(path)
    state["backbone"]["name"] = "os:system"
    container.write(state, path)
    with pytest.raises(ValueError, match="needs the plugin that provides backbone 'os:system'"):
        rda.load(path)


def test_a_failed_save_keeps_the_old_file(path):
    before = path.read_bytes()
    with pytest.raises(TypeError, match="cannot save a object"):
        container.write({"state": object()}, path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_foreign_model_is_supplied_again_or_pickled_on_request(tmp_path):
    adapted, path = rda.adapt(effect, RUNTIME, source_X=X), tmp_path / "model.rda"
    rda.save(adapted, path)
    assert np.array_equal(rda.load(path, estimator=effect).effect(RUNTIME), adapted.effect(RUNTIME))
    with pytest.raises(ValueError, match="estimator="):
        rda.load(path)
    with pytest.raises(ValueError, match="other effects"):
        rda.load(path, estimator=lambda rows: 2 * effect(rows))
    rda.save(adapted, path, allow_pickle=True)
    with pytest.raises(ValueError, match="can run code"):
        rda.load(path)
    assert np.array_equal(
        rda.load(path, allow_pickle=True).effect(RUNTIME), adapted.effect(RUNTIME)
    )


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: (
        st.lists(inner)
        | st.tuples(inner)
        | st.dictionaries(st.sampled_from(["array", "map", "float", "tuple", "a"]), inner)
    ),
    max_leaves=8,
)


@given(VALUES)
def test_any_plain_state_comes_back_as_it_went(tmp_path_factory, value):
    path = tmp_path_factory.getbasetemp() / "state.rda"
    container.write({"value": value}, path)
    assert container.read(path) == {"value": value}


@pytest.mark.parametrize("name", ["format-1-auto", "format-1-tarnet"])
def test_files_of_format_1_still_open(name):
    """These files are never written again: every later release has to read them as they are."""
    model, rows = rda.load(FIXTURES / f"{name}.rda"), pd.read_csv(FIXTURES / "rows.csv")
    assert model.effect(rows) == pytest.approx(rows[name], abs=0.05 * rows[name].std())
    assert model.report.to_frame().loc["weight", "false_rate"] > 0.1
    assert np.isfinite(rda.adapt(model, rows).effect(rows)).all()


def test_parameters_set_after_the_fit_do_not_spoil_the_file(tmp_path):
    model = quick("tarnet").fit(X, Y, treatment=TREATMENT).set_params(width=7)
    rda.save(model, tmp_path / "model.rda")
    assert np.array_equal(rda.load(tmp_path / "model.rda").effect(X), model.effect(X))


def test_an_unregistered_method_is_not_saved_as_its_parent(adapted, tmp_path):
    class Stranger(Restore):
        pass

    model = rda.AdaptedModel(
        adapted.model, replace(adapted.regime_, method=Stranger()), adapted.report
    )
    with pytest.raises(ValueError, match="no plugin registers it"):
        rda.save(model, tmp_path / "model.rda")
