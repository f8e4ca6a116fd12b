"""Pickles of models fitted elsewhere, as the commands open them."""

import pickle

import cloudpickle
import joblib
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from econml.dml import LinearDML
from econml.metalearners import TLearner
from sklearn.linear_model import LinearRegression

import rda_core as rda
from rda_core.cli import main
from rda_core.cli.foreign import Elsewhere, open_model
from rda_core.testing.problem import NUMBERS, Problem

STUDY = Problem.draw(200)
X = STUDY.X[NUMBERS].assign(member=STUDY.X["flag"] > 0)
ARM = np.where(STUDY.treatment, "mail", "no mail")
MODEL = TLearner(models=LinearRegression()).fit(STUDY.y, ARM, X=X)
EXPECTED = MODEL.effect(X, T0="no mail", T1="mail")


@pytest.fixture
def opened(tmp_path):
    X.assign(y=STUDY.y, t=ARM).to_csv(tmp_path / "train.csv", index=False)

    def opened(allow_pickle=True, control="no mail", **options):
        elsewhere = Elsewhere(**{"source": tmp_path / "train.csv"} | options)
        files = tmp_path / "model", tmp_path / "train.csv"
        return open_model(*files, elsewhere, control, allow_pickle, "utf-8")

    return opened


@pytest.mark.parametrize("compress", [None, 0, "zlib", "gzip", "bz2", "xz", "lzma"])
def test_a_pickle_opens_only_when_allowed(opened, tmp_path, compress):
    if compress is None:
        (tmp_path / "model").write_bytes(pickle.dumps(MODEL))
    else:
        joblib.dump(MODEL, tmp_path / "model", compress=compress and (compress, 1))
    with pytest.raises(ValueError, match="--allow-pickle"):
        opened(allow_pickle=False)
    np.testing.assert_allclose(opened().effect(X), EXPECTED)


def test_a_model_without_names_needs_its_columns_named(opened, tmp_path):
    both = pd.DataFrame({"visits": -STUDY.y, "spend": STUDY.y})
    joblib.dump(
        TLearner(models=LinearRegression()).fit(both, ARM, X=X.to_numpy(float)), tmp_path / "model"
    )
    with pytest.raises(ValueError, match="choose with --outcome"):
        opened()
    with pytest.raises(ValueError, match=r"fitted on 5 columns but --source has 7.*--columns"):
        opened(outcome="1")
    for options in ({"exclude": ("y,t",)}, {"columns": ("a:member",), "source": None}):
        np.testing.assert_allclose(opened(outcome="spend", **options).effect(X), EXPECTED)


def test_our_own_files_take_no_source_and_broken_pickles_are_named(opened, tmp_path):
    rda.save(
        rda.adapt(MODEL, X, source_X=X, control="no mail"), tmp_path / "model", allow_pickle=True
    )
    np.testing.assert_allclose(opened(source=None).effect(X), EXPECTED)
    with pytest.raises(ValueError, match="knows its training table already"):
        opened()
    (tmp_path / "model").write_bytes(pickle.dumps(MODEL)[:100])
    with pytest.raises(ValueError, match="cannot unpickle"):
        opened()


@pytest.fixture
def predicted(opened, tmp_path, monkeypatch):
    """Runs commands on `train.csv`, the last of which writes effects."""
    monkeypatch.chdir(tmp_path)

    def run(*lines):
        for line in (*lines[:-1], f"{lines[-1]} -o effects.parquet"):
            result = CliRunner().invoke(main, f"{line} --allow-pickle", catch_exceptions=False)
            assert result.exit_code == 0, result.output
        return pd.read_parquet("effects.parquet")

    return run


@pytest.mark.parametrize("source", ["--source train.csv", ""])
def test_the_commands_adapt_a_pickle_and_predict_with_it(predicted, source):
    joblib.dump(MODEL, "model.joblib")
    arguments = f"model.joblib train.csv {source} --control 'no mail'"
    np.testing.assert_allclose(predicted(f"predict {arguments}")["effect"], EXPECTED)
    found = predicted(f"adapt {arguments} -o adapted.rda", "predict adapted.rda train.csv")
    np.testing.assert_allclose(found["effect"], EXPECTED)


def test_predict_takes_doses(predicted):
    linear = LinearRegression()
    model = LinearDML(model_y=linear, model_t=linear).fit(STUDY.y, np.sin(STUDY.y), X=X)
    joblib.dump(model, "model.joblib")
    found = predicted("predict model.joblib train.csv --treated 9.5 --control 12 --interval")
    expected = model.effect_interval(X, T0=12, T1=9.5, alpha=0.1)
    np.testing.assert_allclose(found[["low", "high"]].T, expected)


def test_the_commands_carry_free_text(predicted, tmp_path):
    notes = X.assign(note=[f"seen {n} times" for n in range(len(X))])
    notes.to_csv("train.csv", index=False)
    (tmp_path / "model.pkl").write_bytes(cloudpickle.dumps(lambda rows: rows["note"].str.len()))
    found = predicted("adapt model.pkl train.csv -o adapted.rda", "predict adapted.rda train.csv")
    np.testing.assert_allclose(found["effect"], notes["note"].str.len())
