"""The contract of an adaptation method."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from rda_core import registry
from rda_core.models.backbone import Backbone
from rda_core.protocols import Array, State
from rda_core.restoration.posterior import Posterior
from rda_core.table.schema import Reading


@dataclass(frozen=True)
class Situation:
    """What a method may learn from: `count` runtime rows, whose corruption `posterior` knows.

    `sample(size)` codes a shuffled sample of up to that many of them, and `rows` is the largest.
    """

    model: Backbone
    posterior: Posterior
    sample: Callable[[int], Array]
    count: int
    seed: int

    @cached_property
    def rows(self) -> Array:
        return self.sample(self.count)


class Method(ABC):
    """`action` says in plain words what it does.

    A method keeps no runtime row, because it is saved with the model.
    """

    action: ClassVar[str] = "applies a plugin's own method"

    @property
    def name(self) -> str:
        """The name that this very class is registered under, or else the class's own."""
        return registry.installed().name_of("method", type(self)) or type(self).__name__

    @classmethod
    def heeded(cls, posterior: Posterior) -> Posterior:
        """The posterior with just the faults that this method acts on."""
        return posterior

    @classmethod
    def rows(cls, posterior: Posterior, reading: Reading) -> Array:
        """The coded rows that it is given: with the faults undone that leave no doubt."""
        return cls.heeded(posterior).repairs.undo(reading)

    @classmethod
    def learn(cls, situation: Situation) -> "Method":
        return cls()

    def effects_posterior(self, posterior: Posterior) -> Posterior:
        """The posterior to use where only effects are asked for."""
        return posterior

    @abstractmethod
    def responses(self, model: Backbone, posterior: Posterior, rows: Array) -> Array:
        """For coded `rows`: (rows, arms), whose differences are the effects."""

    def export_state(self) -> State:
        """What `learn` learned, as arrays and JSON values."""
        return dict(vars(self))

    @classmethod
    def import_state(cls, model: Backbone, state: State) -> "Method":
        return cls(**state)
