"""The work that the search and the screen spare themselves changes no answer."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import rda_core as rda
from clinic import effect, patients
from rda_core import faults
from rda_core.adaptation.regime import Regime
from rda_core.detection.sampling import searched, shuffled, take
from rda_core.detection.screen import SURPRISING, surprise
from rda_core.detection.setting import Setting
from rda_core.profile.gaussian import GaussianProfile


@pytest.fixture(scope="module")
def healthy():
    return rda.adapt(effect, patients(500, 1), source_X=patients(1500, 0))


def with_gaps(rows, share, seed=0):
    return rows.mask(np.random.default_rng(seed).random(rows.shape) < share)


def test_each_group_surprises_as_it_would_alone(healthy):
    groups = np.random.default_rng(0).integers(3, size=300)
    rows = with_gaps(patients(300, 2), 0.1)
    rows.loc[(groups == 1) & (rows.index % 2 == 0), "age"] = 60
    reading = healthy.schema_.read(rows)
    together = surprise(Setting(healthy.posterior_, reading), groups)
    for group, own in enumerate(together):
        setting = Setting(healthy.posterior_, take(reading, groups == group))
        alone = surprise(setting, np.zeros(len(setting.reading.rows), dtype=int))
        assert own == pytest.approx(alone[0], abs=1e-3)
    assert (together[:, 0] > SURPRISING).tolist() == [False, True, False]


@pytest.mark.parametrize("share", [0, 0.1, 0.5, 0.9])
def test_a_batch_with_only_gaps_is_not_searched(healthy, monkeypatch, share):
    searches = []
    monkeypatch.setattr(Regime, "refuse_if_stale", lambda *_: searches.append(1))
    for seed in range(8):
        healthy.read(with_gaps(patients(30 * 2**seed, seed + 2), share, seed))
    assert not searches
    healthy.read(patients(200, 2).assign(age=60))
    assert searches


def test_true_rows_with_gaps_are_conditioned_once(healthy, monkeypatch):
    passes, conditionals = [], GaussianProfile.conditionals
    monkeypatch.setattr(
        GaussianProfile, "conditionals", lambda *given: passes.append(1) or conditionals(*given)
    )
    assert rda.adapt(healthy, with_gaps(patients(3000, 2), 0.1), method="restore").faults == []
    assert len(passes) == 1


@pytest.mark.parametrize("copies", [1, 30])
def test_the_searched_rows_are_distinct_and_do_not_depend_on_the_order(healthy, copies):
    table, samples = pd.concat([with_gaps(patients(9000 // copies, 2), 0.1)] * copies), []
    for rows in (table, table.sort_values("cost")):
        reading = healthy.schema_.read(rows)
        sample = searched(healthy.posterior_.profile, reading, shuffled(reading.rows, 0))
        samples.append(pd.DataFrame(sample.rows))
    pd.testing.assert_frame_equal(*samples)
    assert len(samples[0].drop_duplicates()) == len(samples[0]) == min(9000 // copies, 2000)


def test_a_fault_of_its_own_kind_is_found_among_many_of_another():
    def wide(count, seed):
        parts = [patients(count, seed + at).add_suffix(str(at)) for at in range(6)]
        return pd.concat(parts, axis=1).select_dtypes(float)

    source, sent, rng = wide(1000, 0), wide(300, 10), np.random.default_rng(0)
    made = [faults.Offset(name, 4 * source[name].std(), rate=0.25) for name in source.columns[2:]]
    made.append(faults.Default("age0", 60, rate=0.2))
    for fault in made:
        sent = fault.apply(sent, rng)
    found = rda.adapt(lambda rows: rows["age0"], sent, source_X=source, method="restore").faults
    assert {f.column for f in found} == {f.column for f in made}
    assert [(f.column, f.value) for f in found if isinstance(f, faults.Default)] == [("age0", 60)]


def test_adapt_loads_nothing_that_only_a_report_needs():
    script = (
        "import sys, rda_core as rda; rda.adapt;"
        "print(sorted({'jinja2', 'matplotlib', 'rda_core.report.measure'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
