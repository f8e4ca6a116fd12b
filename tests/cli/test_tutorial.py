"""The tutorial's code runs, and does what the text says."""

import numpy as np
import pandas as pd

from manual import run_page


def test_python_and_the_shell_give_the_same_improved_effects(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = run_page("tutorial.md")
    assert names["errors"]["adapted"] < names["errors"]["filled"]
    written = pd.read_csv("effects.csv", dtype={"child": str})
    assert written["child"].str.len().eq(4).all()
    expected = [names["effects"], names["low"], names["high"]]
    np.testing.assert_allclose(written[["effect", "low", "high"]].T, expected, atol=1e-4)
    np.testing.assert_array_equal(names["loaded"].effect(names["new"]), names["effects"])
