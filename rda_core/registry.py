"""Plugin discovery. One plugin's failure is recorded and stops no other."""

from __future__ import annotations

import difflib
import pkgutil
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

import pluggy

from rda_core import hookspecs
from rda_core.protocols import warn

# Each hook `rda_<kind>s` offers named things of one kind.
KINDS = tuple(name[4:-1] for name in vars(hookspecs) if name.startswith("rda_"))


@dataclass(frozen=True)
class Offer:
    target: Any
    distribution: str


class Registry:
    """What the given entry points offer, by kind and name, and what went wrong among them."""

    def __init__(self, points: Iterable[EntryPoint]) -> None:
        self.offers: dict[str, dict[str, Offer]] = defaultdict(dict)
        self.problems: list[str] = []
        # Our own distribution goes first, so that a stranger cannot displace a built-in name.
        home = __name__.partition(".")[0]
        # Each look at a distribution's name parses its metadata.
        named = [(_distribution(point), point) for point in points]
        named.sort(key=lambda pair: (not _ships(pair[1], home), pair[0], pair[1].name))
        for distribution, point in named:
            try:
                self._register(point, distribution)
            except (Exception, SystemExit) as error:
                self.problems.append(
                    f"plugin {point.name!r} of distribution {distribution!r} failed to "
                    f"load: {type(error).__name__}: {error}"
                )

    def names(self, kind: str) -> list[str]:
        return sorted(self.offers[kind])

    def name_of(self, kind: str, target: type) -> str | None:
        """The name under which this very class is offered."""
        path = f"{target.__module__}:{target.__qualname__}"
        return next((n for n, o in self.offers[kind].items() if o.target in (target, path)), None)

    def load(self, kind: str, name: str) -> Any:
        """Import and return what is offered under a name."""
        if name not in self.offers[kind]:
            close = difflib.get_close_matches(str(name).casefold(), self.names(kind), n=1)
            hint = f" (did you mean {close[0]!r}?)" if close else ""
            known = f"unknown {kind} {name!r}{hint}; installed: {', '.join(self.names(kind))}"
            raise ValueError("; ".join([known, *self.problems]))
        offer = self.offers[kind][name]
        if not isinstance(offer.target, str):
            return offer.target
        try:
            return pkgutil.resolve_name(offer.target)
        except Exception as error:
            raise ImportError(
                f"{kind} {name!r} of distribution {offer.distribution!r} failed to load: "
                f"{type(error).__name__}: {error}"
            ) from error

    def _register(self, point: EntryPoint, distribution: str) -> None:
        # A manager for each plugin ties every answer and every error to its distribution.
        manager = pluggy.PluginManager("rda")
        manager.add_hookspecs(hookspecs)
        plugin = point.load()
        manager.register(plugin)
        manager.check_pending()
        if not manager.get_hookcallers(plugin):
            raise ValueError("it implements no hook; mark each with @rda_core.hookimpl")
        offered = [
            (kind, name, target)
            for kind in KINDS
            for answer in getattr(manager.hook, f"rda_{kind}s")()
            for name, target in answer.items()
        ]
        for kind, name, target in offered:
            offer = Offer(target, distribution)
            holder = self.offers[kind].setdefault(name, offer)
            if holder is not offer:
                self.problems.append(
                    f"{kind} {name!r} of distribution {offer.distribution!r} is ignored: "
                    f"distribution {holder.distribution!r} already uses that name"
                )


@cache
def installed() -> Registry:
    """The registry of this environment's plugins."""
    registry = Registry(entry_points(group="rda"))
    for problem in registry.problems:
        warn(problem)
    return registry


def backbone(name: str = "auto", **params: Any) -> Any:
    """An unfitted estimator from the plugin registry.

    Parameters
    ----------
    name : str, default "auto"
        One of `backbones()`. `"auto"` is the recommended one.
    **params
        That backbone's parameters.

    Returns
    -------
    Backbone

    Examples
    --------
    >>> model = rda.backbone("tarnet", width=64).fit(X, y, treatment=arm)
    """
    model = installed().load("backbone", name)(**params)
    # A class that only a factory function knows can be found again by this name alone.
    model.__dict__["_registered_as"] = name
    return model


def backbones() -> list[str]:
    """The names that `backbone` accepts."""
    return installed().names("backbone")


def methods() -> list[str]:
    """The names that `adapt(method=...)` accepts."""
    return installed().names("method")


def _distribution(point: EntryPoint) -> str:
    return point.dist.name if point.dist else point.module


def _ships(point: EntryPoint, package: str) -> bool:
    siblings = point.dist.entry_points if point.dist else ()
    return any(sibling.module.partition(".")[0] == package for sibling in siblings)
