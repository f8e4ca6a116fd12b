"""Reading a runtime table and learning how it was corrupted."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from rda_core.detection.changes import PLAIN, refutation
from rda_core.detection.inquiry import LEAST_ROWS
from rda_core.detection.sampling import searched, shuffled, take
from rda_core.detection.search import Detection, detect
from rda_core.detection.setting import Setting
from rda_core.detection.units import check_units
from rda_core.faults.base import Fault
from rda_core.protocols import Array, StaleError, warn
from rda_core.restoration.posterior import Posterior
from rda_core.table.frames import listing
from rda_core.table.schema import Reading, Schema

_NO_SOURCE = (
    "The training rows are unknown, so only missing cells are handled. Pass source_X= to look for "
    "false values too."
)
_FEW_ROWS = "There are too few runtime rows to look for false values."


@dataclass(frozen=True)
class Doubt:
    """Another reading of the rows, which has this `chance`: with a fault more, or one less.

    One that `is_change` differs from the rows that a model was adapted to.
    """

    fault: Fault
    chance: float
    has_gone: bool = False
    is_change: bool = False

    def applied_to(self, posterior: Posterior) -> Posterior:
        if self.has_gone:
            return posterior.without(self.fault)
        return posterior.with_faults([*posterior.corruption.faults, self.fault])


@dataclass(frozen=True)
class Survey:
    """Runtime rows, with the `posterior` that knows their faults.

    `reading` has the rows at hand, of `count` in all, and `order` a shuffled sample of them.
    `searched` keeps the work of a search for `setting`, and is large.
    """

    schema: Schema
    posterior: Posterior
    reading: Reading
    order: Array
    count: int
    doubts: tuple[Doubt, ...] = ()
    notes: tuple[str, ...] = ()
    searched: Setting | None = None

    @cached_property
    def setting(self) -> Setting:
        """The rows that a search looks at, under the `posterior`."""
        if self.searched is not None:
            return self.searched.under(self.posterior)
        return Setting(self.posterior, searched(self.posterior.profile, self.reading, self.order))

    @cached_property
    def all_rows(self) -> Array:
        """The coded rows, with the faults undone that leave no doubt."""
        return self.posterior.repairs.undo(self.reading)

    @cached_property
    def rows(self) -> Array:
        """The sample of `all_rows`."""
        return np.asarray(self.all_rows[self.order])

    def sample(self, count: int | None = None) -> Reading:
        """The first rows of that sample, as they were sent."""
        return take(self.reading, self.order[:count])

    @cached_property
    def absent(self) -> tuple[str, ...]:
        is_empty = np.asarray(np.isnan(self.all_rows).all(0))
        return tuple(name for name in self.reading.absent if is_empty[self.schema.position(name)])

    @cached_property
    def unseen(self) -> dict[str, Counter[str]]:
        """The cells that are no known value, and that no fault has made one."""
        found = {}
        for name in self.reading.unseen:
            sent = self.posterior.repairs.batch(self.all_rows, self.reading).sent(name)
            if sent.labels is not None and sent.is_unread.any():
                found[name] = sent.column.encode(sent.labels[sent.is_unread])[1]
        return found

    def placed(self, origin: Any) -> "Survey":
        """This survey, with its faults and doubts put down to one origin."""
        posterior = self.posterior.with_faults(
            f.at(origin) for f in self.posterior.corruption.faults
        )
        doubts = tuple(replace(doubt, fault=doubt.fault.at(origin)) for doubt in self.doubts)
        return replace(self, posterior=posterior, doubts=doubts)

    def after(self, detection: Detection) -> "Survey":
        """This survey, with what a search of its rows found."""
        doubts = tuple(Doubt(found.fault, found.chance) for found in detection.doubts)
        notes = (_FEW_ROWS,) * (len(self.order) < LEAST_ROWS)
        return replace(self, posterior=detection.posterior, doubts=doubts, notes=notes)

    def refuse_contradicted(self, where: str = "") -> None:
        """Raise for a declared fault that the rows plainly do not have."""
        faults, count = self.posterior.corruption.faults, self.posterior.corruption.declared
        declared, found = faults[:count], faults[count:]
        for fault in declared:
            # What the search made of the rows may only be a declared fault's undoing.
            others = [f for f in found if not set(f.columns) & set(fault.columns)]
            posterior = self.posterior.with_faults([*declared, *others])
            if refutation(posterior, self.setting.reading, fault)[0] > PLAIN:
                raise ValueError(
                    f"the runtime rows{where} contradict the declared fault {fault!r}: they fit "
                    "the training rows far better without it; correct it, or leave it out"
                )

    def refuse_unknown_units(self, where: str = "") -> None:
        """Raise for a column that is plainly in another unit, which the search could not name."""
        try:
            check_units(
                self.schema, self.posterior, self.posterior.repairs.undo(self.setting.reading)
            )
        except StaleError as error:
            raise ValueError(
                f"{error.reason}; these rows{where} cannot say which, so declare it as "
                "known=[rda.faults.Unit(...)]"
            ) from None

    def warn_of_unseen(self, where: str = "") -> None:
        for name, unread in self.unseen.items():
            if unread.total() > len(self.reading.rows) / 2 > 2:
                warn(
                    f"most of column {name!r}{where} is unknown to the model, "
                    f"such as {listing(unread, 3)}"
                )


@dataclass(frozen=True)
class Knowledge:
    """What the user says of the runtime rows. Columns go by position."""

    faults: tuple[Fault, ...] = ()
    trusted: tuple[int, ...] = ()
    distrusted: tuple[int, ...] = ()

    @classmethod
    def read(
        cls, schema: Schema, known: Any, trust: Iterable[Any], distrust: Iterable[Any]
    ) -> "Knowledge":
        trusted, distrusted = _positions(schema, trust), _positions(schema, distrust)
        if both := [schema.columns[at].name for at in trusted if at in distrusted]:
            raise ValueError(f"{listing(both)} cannot be both trusted and distrusted")
        faults = []
        for fault in [known] if isinstance(known, Fault | str) else known:
            if not isinstance(fault, Fault):
                raise TypeError(f"known= takes faults such as rda.faults.Unit(...), got {fault!r}")
            faults.append(
                fault.on(*(schema.columns[at].name for at in _positions(schema, fault.columns)))
            )
        return cls(tuple(faults), trusted, distrusted)

    def given(self, schema: Schema, source: Posterior, seed: int) -> Posterior:
        """A model's posterior, under what the user has said."""
        corruption = replace(
            source.corruption, columns=schema.columns, faults=self.faults, declared=len(self.faults)
        )
        return Posterior(source.profile, corruption, seed).trusting(self.trusted)


def survey(
    schema: Schema,
    source: Posterior,
    runtime_X: Any,
    seed: int,
    knowledge: Knowledge = Knowledge(),
    can_judge: bool = True,
    count: int | None = None,
) -> Survey:
    """`count` is the size of the table that `runtime_X` was sampled from, if it was."""
    reading = schema.read(runtime_X)
    if not len(reading.rows):
        raise ValueError("runtime_X has no rows, so there is nothing to adapt to")
    posterior, order = knowledge.given(schema, source, seed), shuffled(reading.rows, seed)
    found = Survey(
        schema, posterior, reading, order, count or len(reading.rows), notes=(_NO_SOURCE,)
    )
    if can_judge:
        detection = detect(found.setting, knowledge.distrusted)
        found = replace(found.after(detection), searched=found.setting)
        found.refuse_contradicted()
        found.refuse_unknown_units()
    found.warn_of_unseen()
    return found


def _positions(schema: Schema, names: Iterable[Any]) -> tuple[int, ...]:
    return tuple(schema.position(name) for name in ([names] if isinstance(names, str) else names))
