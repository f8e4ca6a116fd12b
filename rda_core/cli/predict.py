"""`rda predict`."""

import io
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from rda_core.cli import options
from rda_core.cli.foreign import Elsewhere, elsewhere_options, open_model
from rda_core.cli.output import show, show_json, show_json_rows


@click.command()
@click.argument("model", type=options.INPUT)
@click.argument("runtime", type=options.INPUT)
@click.option(
    "-o", "--output", type=options.OUTPUT, help="A .csv or .parquet file. Default: standard output."
)
@options.ids
@click.option("--interval", "--intervals", is_flag=True, help="Add each effect's low and high.")
@click.option(
    "--alpha",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    help="The share of true effects that may be missed. It implies --interval.  [default: 0.1]",
)
@options.treated
@click.option("--control", metavar="ARM", help="The arm to compare with. Default: as fitted.")
@click.option("--recommend", is_flag=True, help="Add each row's best arm. The next three imply it.")
@options.cost
@options.budget
@options.minimise
@click.option(
    "--chunk-rows", type=click.IntRange(1), help="Rows to hold at once. It changes no answer."
)
@options.readapt
@options.unchecked
@options.scheduler
@options.allow_pickle
@options.encoding
@options.sheet
@options.as_json
@elsewhere_options
def predict(
    model: Path,
    runtime: Path,
    output: Path | None,
    ids: tuple[str, ...],
    interval: bool,
    alpha: float | None,
    treated: str | None,
    control: str | None,
    recommend: bool,
    cost: Any,
    budget: float | None,
    minimise: bool,
    chunk_rows: int | None,
    readapt: bool,
    unchecked: bool,
    scheduler: str | None,
    allow_pickle: bool,
    encoding: str | None,
    sheet: str | None,
    as_json: bool,
    elsewhere: Elsewhere,
) -> None:
    """Write each row's treatment effect, and on request the arm to give it.

    MODEL comes from `rda adapt` or `rda fit`, or is a joblib or pickle file.
    RUNTIME is a table file of any length. The output has a row for each of its rows, in the same
    order. If its faults plainly differ from those that the model was adapted to, nothing is
    written, and the exit status is 3. A long file is judged by a sample from all through it.

    \b
      rda predict adapted.rda new.csv --id patient --interval -o effects.csv
    """
    from rda_core.cli.recommending import COLUMN, Recommending
    from rda_core.cli.runtime import Runtime
    from rda_core.cli.scoring import Question, Scoring
    from rda_core.cli.tables import check_output
    from rda_core.models.policy import Policy, scale_of
    from rda_core.table.io.writing import write_chunks, write_csv

    check_output(output, [model, runtime, elsewhere.source])
    fitted = open_model(model, runtime, elsewhere, control, allow_pickle, encoding)
    question = Question.ask(fitted, treated, control, alpha or (0.1 if interval else None))
    table = Runtime(fitted, runtime, encoding, sheet, ids).watched(readapt, unchecked)
    recommend = recommend or minimise or cost is not None or budget is not None
    scoring = Scoring(replace(question, model=table.model), table, [COLUMN] * recommend)
    chunks = scoring.chunks(chunk_rows, scheduler)
    counts: dict[Any, int] = {}
    if recommend:
        policy = Policy.read(question.compared, cost or 0, budget, minimise, scale_of(fitted))
        recommending = Recommending(policy, question.effect_columns)
        chunks, counts = recommending.chunks(chunks), recommending.counts
    if output is None:
        if as_json:
            return show_json_rows(row for chunk in chunks for row in chunk.to_pylist())
        if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
            # A redirected table is a file like any other, whatever the locale.
            sys.stdout.reconfigure(encoding="utf-8", newline="")
        return write_csv(chunks, sys.stdout, is_terminal=sys.stdout.isatty())
    with _tidy_termination():
        write_chunks(chunks, output)
    means = {name: total / scoring.count for name, total in scoring.totals.items() if scoring.count}
    if as_json:
        summary = {"output": output, "rows": scoring.count, "means": means}
        return show_json(summary | ({COLUMN: counts} if recommend else {}))
    show(f"Wrote {scoring.count:,} rows to {output}.")
    show(*(f"Mean {name}: {mean:.4g}" for name, mean in means.items()))
    return show(*(f"Recommended {arm!r}: {count:,} rows" for arm, count in counts.items()))


@contextmanager
def _tidy_termination() -> Iterator[None]:
    """A job scheduler's SIGTERM unwinds the stack, which removes the half-written file."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
