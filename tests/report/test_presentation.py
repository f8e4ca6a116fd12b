"""The report as a verdict, as text and as a page."""

import base64
import json
import os
import re
import shutil
import subprocess
from dataclasses import replace
from urllib.parse import unquote
from xml.etree import ElementTree

import pytest

from rda_core.report.findings import Adaptation, Bound, ColumnFinding
from rda_core.report.report import Report

NAN = float("nan")
HOSTILE = "<script>document.title='x'</script>\x1b[2J[bold]$\\frac$\u202e{{7*7}}"


def column(name, **changes):
    return replace(ColumnFinding(name, "number", False, 0, 0, 0, (), 0.05, 0, ""), **changes)


def report(error=0.0, **changes):
    bounds = Bound(1.25, 0.2, 0.31), Bound(1.25, 0.2, 0.07)
    adaptation = Adaptation("adversary", "tunes", error, 2 * error, 2, 4, *bounds, (0.3, 0.68))
    unused = column("note", use="left out: a date", missing_rate=NAN, false_rate=NAN, cost=NAN)
    columns = column("age"), unused
    return replace(Report(columns, 1000, 200, 0.52, 0.04, 950, 1, (), 0, (), adaptation), **changes)


DAMAGED = report(
    1.5,
    columns=(
        column("age", missing_rate=0.25, cost=0.4),
        column(HOSTILE, false_rate=0.12, cost=1.4, unseen=3, unseen_levels=(HOSTILE,)),
        column("\u5e74\u9f62", finding=HOSTILE),
    ),
    outside_support=(17, 42),
    outside_support_rate=0.01,
    notes=(HOSTILE,),
)


@pytest.mark.parametrize(
    ("found", "level", "reason"),
    [
        (report(), "good", "No gap or false value"),
        (report(0.3), "good", "by about 0.3, where the effects themselves are about 4"),
        (report(1.5), "caution", "by about 1.5"),
        (report(3), "bad", "by about 3"),
        (
            report(adaptation=replace(report(0.3).adaptation, expected_error=0.9)),
            "caution",
            "worse",
        ),
        (report(outside_support_rate=0.6), "bad", "60% of the rows lie outside"),
        (report(overlap=0.8), "caution", "For 20% of the rows"),
        (report(effective_sample_size=12), "bad", "worth about 12"),
        (report(columns=(column("age", unseen=150),)), "caution", "never occur"),
        (report(adaptation=None, overlap=NAN), "good", "No cell is missing"),
        (report(adaptation=None, columns=(column("age", missing_rate=0.7),)), "bad", "70% of"),
    ],
)
def test_the_gravest_finding_decides_the_verdict_and_comes_first(found, level, reason):
    assert found.verdict.level == level
    assert reason in found.verdict.reasons[0]
    assert str(found).startswith(found.verdict.headline)


def test_the_text_has_every_figure_and_no_escape():
    text = str(DAMAGED)
    assert re.search(r"age +25% +0% +0\.05 +0\.4", text)
    assert re.search(r"training and runtime +0\.31 +0\.07", text)
    assert "1.5 with adaptation and 3 without" in text
    assert "17, 42" in text
    assert "began at 0.30 and ended near 0.68" in text
    assert text.index("12%") < text.index("25%")
    assert "\\x1b[2J[bold]" in text
    assert all(line.isprintable() for line in text.splitlines())


def test_the_dict_is_strict_json():
    found = json.loads(json.dumps(report().to_dict(), allow_nan=False))
    assert found["verdict"]["level"] == "good"
    assert found["columns"][1]["missing_rate"] is None
    assert found["adaptation"]["after"]["runtime_distance"] == 0.07


def test_a_notebook_gets_a_fragment_in_which_text_stays_text():
    html = DAMAGED._repr_html_()
    assert not re.search("<html|<script|\x1b", html)
    assert "&lt;script&gt;" in html
    pictures = [base64.b64decode(found) for found in re.findall(r'base64,([^"]+)', html)]
    words = [word for picture in pictures for word in ElementTree.fromstring(picture).itertext()]
    assert len(pictures) == 3
    assert any(word.startswith("<script>document") for word in words)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_a_browser_shows_the_verdict_first_and_every_plot(tmp_path):
    DAMAGED.to_html(tmp_path / "report.html")
    # The page allows no script, so one around it looks in.
    (tmp_path / "probe.html").write_text(
        """<iframe src="report.html" width="420" onload="const page = this.contentDocument;
        document.body.textContent = encodeURIComponent(JSON.stringify({
          text: page.body.innerText, scripts: page.scripts.length,
          drawn: [...page.images].map(image => image.naturalWidth > 0),
          fetched: this.contentWindow.performance.getEntriesByType('resource').length,
          overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
        }))"></iframe>"""
    )
    flags = (
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
        "--disable-component-update --disable-sync --allow-file-access-from-files --dump-dom"
    )
    command = ["chromium", *flags.split(), f"--user-data-dir={tmp_path / 'profile'}"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        command.append("--no-sandbox")
    dom = subprocess.run(
        [*command, (tmp_path / "probe.html").as_uri()], capture_output=True, text=True, timeout=120
    ).stdout
    seen = json.loads(unquote(re.search("<body>(.*)</body>", dom, re.S)[1]))
    assert seen.pop("text").splitlines()[:2] == ["Runtime report", DAMAGED.verdict.headline]
    assert seen == {"scripts": 0, "drawn": [True] * 3, "fetched": 0, "overflow": 0}
