"""Files of format 1 keep their answers. They are never written again."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rda_core as rda
from clinic import distance, effect

FOLDER = Path(__file__).parent / "fixtures" / "format-1"
FOREIGN = ("fault-", "impossible", "replay")


@pytest.mark.parametrize("name", sorted(path.stem for path in FOLDER.glob("*.rda")))
def test_a_file_keeps_its_answers_also_when_saved_again(name, tmp_path):
    is_foreign = name.startswith(FOREIGN) or name == "adversary"
    options = {"estimator": effect} if is_foreign else {"allow_pickle": True}
    model = rda.load(FOLDER / f"{name}.rda", **options)
    rows = pd.read_parquet(FOLDER / f"{name}.parquet")
    found, spread = model.effect(rows), rows["effect"].std()
    assert distance(found, rows["effect"]) < 0.05 * spread
    if not name.startswith(("fault-", "replay")):
        complete = rows.notna().all(axis=1) & (rows["weight"] > 0) & (rows["age"] < 250)
        assert found[complete] == pytest.approx(rows["effect"][complete], abs=1e-5)
    if "low" in rows:
        ends, expected = np.transpose(model.effect_interval(rows)), rows[["low", "high"]].to_numpy()
        assert ends[complete] == pytest.approx(expected[complete], abs=1e-5)
        assert np.diff(ends).mean() == pytest.approx(np.diff(expected).mean(), rel=0.05)
    rda.save(model, tmp_path / "model.rda", allow_pickle=not is_foreign)
    assert np.array_equal(rda.load(tmp_path / "model.rda", **options).effect(rows), found)
