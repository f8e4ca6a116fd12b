"""Opening a model file for a command: one of our own, or a pickle of a model fitted elsewhere."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rda_core.cli import options

if TYPE_CHECKING:
    import pandas as pd

# How a pickle starts, and each compressed file that joblib writes.
_MARKS = (b"\x80", b"\x78", b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x5d\x00", b"\x04\x22\x4d\x18")
_OPTIONS = (
    click.option("--source", type=options.INPUT, help="A pickled model's training table."),
    options.column_list(
        "-x",
        "--columns",
        help="Its covariates in the order of the fit, if the model does not remember their names.",
    ),
    options.column_list("--exclude", help="Or those columns of --source that are no covariates."),
    click.option("--outcome", metavar="NAME", help="One of its outcomes, by name or position."),
)


@dataclass(frozen=True)
class Elsewhere:
    """What the user says about a model that was fitted elsewhere."""

    source: Path | None = None
    columns: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    outcome: str | None = None


def elsewhere_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options for a pickled model, which the command gets as one argument, `elsewhere`."""

    @wraps(command)
    def run(source: Any, columns: Any, exclude: Any, outcome: Any, **others: Any) -> Any:
        return command(elsewhere=Elsewhere(source, columns, exclude, outcome), **others)

    for option in reversed(_OPTIONS):
        option(run)
    return run


def open_model(
    path: Path,
    runtime: Path,
    elsewhere: Elsewhere,
    control: str | None,
    allow_pickle: bool,
    encoding: Any,
) -> Any:
    """The fitted or adapted model in a file. `control` counts only for one fitted elsewhere."""
    from rda_core.models.fitted import FittedModel
    from rda_core.models.wrapping import wrap

    model = read_model(path, allow_pickle)
    if isinstance(model, FittedModel):
        if elsewhere != Elsewhere():
            raise ValueError(
                f"{path} knows its training table already; --source, --columns, --exclude and "
                "--outcome are for a model that was fitted elsewhere"
            )
        return model
    table = _covariates(elsewhere.source or runtime, elsewhere, encoding)
    outcome = outcome_of(elsewhere.outcome)
    try:
        return wrap(model, table if elsewhere.source else None, table, control, outcome)
    except ValueError as error:
        advice = "give the training table as --source, and name its covariates with --columns"
        message = str(error).replace("pass the training covariates as source_X=", advice)
        message = message.replace("source_X", "--source").replace("outcome=", "--outcome")
        raise ValueError(message) from error


def read_model(path: Path, allow_pickle: bool) -> Any:
    """One of our own models, or whatever a pickle holds."""
    from rda_core.storage.models import load

    if _is_pickle(path):
        return _unpickled(path, allow_pickle)
    return load(path, allow_pickle=allow_pickle)


def outcome_of(option: str | None) -> int | str | None:
    """One of a model's outcomes, by position or by name."""
    return int(option) if option and option.isdecimal() else option


def _is_pickle(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(9)
    # Our own files start with eight bytes of length, which may spell anything, and then JSON.
    return head.startswith(_MARKS) and head[6:] != b"\0\0{"


def _unpickled(path: Path, allow_pickle: bool) -> Any:
    import joblib

    if not allow_pickle:
        raise ValueError(
            f"{path} is no model of ours; if it is a pickle, which can run code, and you trust it, "
            "add --allow-pickle"
        )
    try:
        return joblib.load(path)
    except Exception as error:
        raise ValueError(
            f"cannot unpickle {path} ({type(error).__name__}: {error}); the packages and code "
            "that define the model must be importable here"
        ) from error


def _covariates(path: Path, elsewhere: Elsewhere, encoding: Any) -> pd.DataFrame:
    from rda_core.cli.tables import covariates, read_table

    table = covariates(read_table(path, encoding), elsewhere.columns, elsewhere.exclude)
    return with_booleans(table)


def with_booleans(table: pd.DataFrame) -> pd.DataFrame:
    """A pickled model most likely met its file through pandas, which reads these words so."""
    truths = {
        "True": True,
        "TRUE": True,
        "true": True,
        "False": False,
        "FALSE": False,
        "false": False,
    }
    return table.apply(lambda cells: cells.map(truths) if cells.isin(truths).all() else cells)
