"""The `rda` command. Each subcommand is the module of its name, and imports NumPy only to run."""

import atexit
import gc
import sys
import warnings
from importlib import import_module
from typing import Any, NoReturn

import click

from rda_core.cli.output import STALE, say
from rda_core.protocols import StaleError

_COMMANDS = (
    "demo",
    "fit",
    "adapt",
    "predict",
    "check",
    "repair",
    "evaluate",
    "diagnose",
    "average",
    "weights",
    "invariant",
    "bench",
    "plugins",
)
_OBJECTS_PER_COLLECTION = 50_000
# The library's messages name its Python arguments.
_SHELL_WORDS = {
    "pass the fitted one as estimator=, or allow_pickle=True": "add --allow-pickle",
    "known=[rda.faults.Unit(...)]": "a Unit in --known FILE",
    "known=": "--known",
    "by=": "--by",
    "control=": "--control",
    "treated=": "--treated",
    "event=": "--event",
    "cluster=": "--cluster",
    "source_X=": "--source",
    "backbone('auto')": "--backbone auto",
    "runtime_X": "the runtime table",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"{__name__}.{cmd_name}"), cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        # Imports leave many lasting objects, which the collector would walk again and again.
        thresholds = gc.get_threshold()
        ctx.call_on_close(lambda: gc.set_threshold(*thresholds))
        gc.set_threshold(_OBJECTS_PER_COLLECTION)
        atexit.register(gc.freeze)
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
            try:
                return super().invoke(ctx)
            except click.UsageError as error:
                command = (error.ctx or ctx).command_path
                _fail(f"{error.format_message()} See '{command} --help'.", error.exit_code)
            except BrokenPipeError:
                raise
            except StaleError as error:
                _fail(f"{error}, with `rda adapt` or --readapt", STALE)
            except (ValueError, TypeError, OSError, ImportError, MemoryError) as error:
                if ctx.params["traceback"]:
                    raise
                _fail(str(error) or type(error).__name__, 1)


def _fail(message: str, status: int) -> NoReturn:
    for python, shell in _SHELL_WORDS.items():
        message = message.replace(python, shell)
    say(f"Error: {message}")
    sys.exit(status)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="rda", prog_name="rda")
@click.option("--traceback", is_flag=True, help="Show where an error arose.")
def main(traceback: bool) -> None:
    """Adapt a treatment-effect model to the incomplete, corrupted rows that it meets at runtime.

    A table file is CSV or other delimited text, Parquet, JSON Lines, an Excel workbook, or a Stata,
    SPSS or SAS file.

    \b
      rda fit train.csv --outcome y --treatment t -o model.rda
      rda adapt model.rda new.csv -o adapted.rda --html report.html
      rda predict adapted.rda new.csv --id patient -o effects.csv
    """
