"""From names to the studies, backbones and methods that take part."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from itertools import islice, repeat
from pathlib import Path
from typing import Any

import joblib
from sklearn.base import clone

from rda_core import registry
from rda_core.adaptation.adapt import adapt
from rda_core.adaptation.adapted import AdaptedModel
from rda_core.bench.failure import Failure, attempt
from rda_core.bench.pipeline_faults import PIPELINE_FAULTS
from rda_core.bench.plan import PAPER_BACKBONES, offered
from rda_core.bench.study import Study
from rda_core.bench.trial import Trial
from rda_core.models.backbone import Backbone
from rda_core.progress import track
from rda_core.table.frames import listing


def labelled(given: Any, label: Callable[[Any], str]) -> dict[str, Any] | None:
    """One entry, a list of them, or a mapping from labels to them, as such a mapping."""
    if given is None:
        return None
    if isinstance(given, Mapping):
        return {str(name): entry for name, entry in given.items()}
    entries: dict[str, Any] = {}
    for entry in given if isinstance(given, Iterable) and not isinstance(given, str) else [given]:
        name = entry if isinstance(entry, str) else label(entry)
        if entries.setdefault(name, entry) != entry:
            raise ValueError(f"two entries would be called {name!r}; pass a dict that names each")
    return entries


def studies(entry: Any, folder: Path | None, count: int) -> list[Study | Failure]:
    """Up to `count` replications. A single study is split anew in each."""
    if isinstance(entry, Study):
        return list(repeat(entry.checked(), count))
    if not isinstance(entry, str):
        raise TypeError(f"a data set must be a name or a Study, got {type(entry).__name__}")
    source = plugin("dataset", entry)

    def read() -> list[Study | Failure]:
        found = track(islice(source(folder), count), f"Reading {entry}", count)
        return [study.checked() for study in found]

    if isinstance(source, Failure):
        return [source]
    try:
        return read() or [Failure(f"data set {entry!r} has no replication")]
    except (ValueError, OSError):
        # These are about the user's files, and are better heard before a long run than after.
        raise
    except Exception as error:
        return [Failure.of(error)]


def backbone(entry: Any) -> Backbone | Failure:
    if isinstance(entry, Backbone):
        return clone(entry)  # type: ignore[no-any-return]
    if not isinstance(entry, str):
        raise TypeError(f"a backbone must be a name or a Backbone, got {type(entry).__name__}")
    name, params = PAPER_BACKBONES.get(entry, (entry, {}))
    return attempt(lambda make: make(**params), plugin("backbone", name))  # type: ignore[no-any-return]


def method(name: str) -> Any:
    """A baseline, or else an adaptation method in a baseline's form."""
    if name in offered("method"):
        return attempt(lambda _: partial(_adapted, name), plugin("method", name))
    if name not in offered("baseline"):
        known = listing(sorted([*offered("baseline"), *offered("method")]), 50)
        raise ValueError(f"unknown method {name!r}; installed: {known}")
    return plugin("baseline", name)


def corruption(name: str) -> Any:
    """An installed corruption, or else a kind of pipeline fault, which has yet to be aimed."""
    is_fault = name in PIPELINE_FAULTS and name not in offered("corruption")
    return PIPELINE_FAULTS[name] if is_fault else plugin("corruption", name)


def plugin(kind: str, name: str) -> Any:
    """An unknown name is the user's mistake and raises; a broken plugin gives a `Failure`."""
    try:
        return registry.installed().load(kind, name)
    except ImportError as error:
        return Failure(str(error))


def fingerprint(thing: Any) -> str:
    """Changes with a plugin's parameters and its module's text, so that an edit is run anew."""
    if isinstance(thing, partial) and thing.func is _adapted:
        thing = plugin("method", thing.args[0])
    thing = getattr(thing, "run", thing)
    source = params = ""
    with suppress(OSError, TypeError):
        source = inspect.getsource(inspect.getmodule(getattr(thing, "func", thing)))  # type: ignore[arg-type]
    if isinstance(thing, Backbone):
        # Parameters that cannot be pickled have only their text to go by.
        params = attempt(joblib.hash, thing.get_params())
        params = repr(thing) if isinstance(params, Failure) else params
    return str(joblib.hash([source, params, getattr(thing, "__name__", type(thing).__name__)]))


def _adapted(name: str, trial: Trial) -> AdaptedModel:
    return adapt(trial.model, trial.runtime_X, method=name, random_state=trial.seed)
