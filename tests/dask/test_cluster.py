"""On worker processes, results equal the single-process ones, even when a worker dies."""

import os
import signal

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from threadpoolctl import threadpool_info

import rda_core as rda
from rda_core.cli import main
from shop import customers

dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")

CLEAN = customers(600, seed=1)
RUNTIME = CLEAN.assign(age=CLEAN["age"].mask(CLEAN.index % 3 == 0))


@pytest.fixture(scope="module")
def client():
    # Dask would set one thread itself; here each worker starts with two.
    threads = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "2")
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None, "env": threads}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(host="127.0.0.1", silence_logs=50, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def adapted_model(fuse):
    """The first worker to meet a certain row while the file `fuse` exists removes it and dies."""
    home, fatal = os.getpid(), RUNTIME["spend"].iloc[400]

    def effect(X):
        if os.getpid() != home:
            assert {pool["num_threads"] for pool in threadpool_info()} == {1}
            if (X["spend"] == fatal).any() and fuse.exists():
                fuse.unlink()
                os.kill(os.getpid(), signal.SIGKILL)
        return X["age"] / 20 + X["member"]

    return rda.adapt(effect, RUNTIME, source_X=customers())


def test_effects_stay_lazy_and_equal_those_of_one_process(client, tmp_path):
    adapted = adapted_model(tmp_path / "fuse")
    table = dd.from_pandas(RUNTIME, npartitions=6)
    (tmp_path / "fuse").touch()
    effects = adapted.effect(table)
    assert isinstance(effects, dd.Series)
    assert (tmp_path / "fuse").exists()
    expected = pd.Series(adapted.effect(RUNTIME), name="effect")
    pd.testing.assert_series_equal(effects.compute(), expected, rtol=1e-6)
    assert adapted.ate(table) == pytest.approx(expected.mean())
    with pytest.raises(ValueError, match="one pair of arms or doses"):
        adapted.effect(table, T1=np.ones(600))
    with pytest.raises(ValueError, match="shares no covariate"):
        adapted.effect(table.rename(columns=lambda name: f"other {name}"))
    assert not (tmp_path / "fuse").exists()


def test_adapt_samples_a_dask_table(client, monkeypatch):
    def adapt(table):
        return rda.adapt(lambda X: X["age"] / 20, table, source_X=customers())

    table = dd.from_pandas(RUNTIME, npartitions=6)
    np.testing.assert_array_equal(adapt(table).effect(RUNTIME), adapt(RUNTIME).effect(RUNTIME))
    monkeypatch.setattr("rda_core.adaptation.adapt.SAMPLE_ROWS", 200)
    report = adapt(table).report
    assert report.runtime_rows == 600
    assert report.to_frame().loc["age", "missing_rate"] == pytest.approx(1 / 3, abs=0.1)


def test_predict_on_a_scheduler_survives_a_killed_worker(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rda.save(adapted_model(tmp_path / "fuse"), "adapted.rda", allow_pickle=True)
    RUNTIME.assign(id=[f"{n:05}" for n in RUNTIME.index]).to_csv("new.csv", index=False)
    (tmp_path / "fuse").touch()
    command = "predict adapted.rda new.csv --id id --allow-pickle"
    for more in (
        "-o one.parquet",
        f"-o many.parquet --chunk-rows 50 --scheduler {client.scheduler.address}",
    ):
        assert CliRunner().invoke(main, f"{command} {more}", catch_exceptions=False).exit_code == 0
    assert not (tmp_path / "fuse").exists()
    pd.testing.assert_frame_equal(*map(pd.read_parquet, ["one.parquet", "many.parquet"]), rtol=1e-6)
