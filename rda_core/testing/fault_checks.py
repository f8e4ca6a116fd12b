"""Checks of a kind of fault, through one example of it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from rda_core.detection.survey import Knowledge, Survey, survey
from rda_core.faults.base import CellFault, Fault
from rda_core.faults.preimages import likelihood
from rda_core.faults.records import from_json, to_json
from rda_core.profile.source import Source
from rda_core.protocols import Array
from rda_core.restoration.posterior import Posterior
from rda_core.testing.shared_checks import global_state_kept, require


@dataclass(frozen=True)
class FaultSubject:
    """Two thirds of a true table serve for training, and the rest are sent with the fault."""

    fault: Fault
    table: pd.DataFrame

    @cached_property
    def source(self) -> Source:
        return Source.read(self.table[: 2 * len(self.table) // 3])

    @cached_property
    def true(self) -> pd.DataFrame:
        return self.table[2 * len(self.table) // 3 :]

    @cached_property
    def sent(self) -> pd.DataFrame:
        return self.fault.apply(self.true, np.random.default_rng(0))

    @cached_property
    def declared(self) -> Survey:
        return self.survey(self.sent, [self.fault])

    def survey(self, rows: pd.DataFrame, known: Any = (), can_judge: bool = True) -> Survey:
        schema, posterior = self.source.schema, Posterior.of(self.source.profile)
        return survey(schema, posterior, rows, 0, Knowledge.read(schema, known, (), ()), can_judge)

    def error(self, found: Survey) -> float:
        """The mean squared error of the posterior mean, in the scores of the fault's columns."""
        draws, errors = found.posterior.draws(found.posterior.blank(found.all_rows)), []
        true = self.source.schema.encode(self.true)
        for at in map(self.source.schema.position, self.fault.columns):
            score = found.posterior.profile.marginals[at].score
            errors.append(np.nanmean((score(draws[:, :, at]).mean(1) - score(true[:, at])) ** 2))
        return float(np.mean(errors))


def corrupts(subject: FaultSubject) -> None:
    before = subject.true.copy()
    with global_state_kept():
        again = subject.fault.apply(subject.true, np.random.default_rng(0))
    require(subject.true.equals(before), "apply changed the table that it was given")
    require(again.equals(subject.sent), "one seed gave two results")
    require(not again.equals(before), "apply changed nothing")
    others = [name for name in before if name not in subject.fault.columns]
    require(again[others].equals(before[others]), "apply changed a column that is not its own")


def describes(subject: FaultSubject) -> None:
    words = str(subject.fault)
    require(all(name in words for name in subject.fault.columns), f"{words!r} lacks a column")
    require(bool(subject.fault.describe().strip()), "describe gave no words")


def round_trip(subject: FaultSubject) -> None:
    read = from_json(to_json([subject.fault]))
    require(read == [subject.fault], f"it came back from JSON as {read!r}")


def likelihood_fits_corruption(subject: FaultSubject) -> None:
    """`preimages` is the density of what `corrupt` makes: no other explains those cells better."""
    if (
        isinstance(subject.fault, CellFault)
        and subject.fault.is_refutable
        and not subject.fault.reads_labels
    ):
        whole = replace(subject.fault, rate=1.0)
        false, true = (
            _densities(subject, whole, rows)
            for rows in (whole.apply(subject.true, np.random.default_rng(0)), subject.true)
        )
        # A density ratio has a mean of at most 1 under its denominator.
        require(
            np.mean(np.minimum(true[0] / true[1], 50)) < 1.5, "the likelihood sums to more than 1"
        )
        require(np.mean(false[0] > 0) > 0.98, "it rules out cells that it makes itself")
        require(
            np.mean(np.log(np.maximum(false[0] / false[1], 1e-3))) > -0.05,
            "its own cells are likelier without it",
        )


def helps_when_declared(subject: FaultSubject) -> None:
    ignored = subject.error(subject.survey(subject.sent, can_judge=False))
    declared = subject.error(subject.declared)
    require(
        declared <= 1.02 * ignored + 1e-4,
        f"declaring it raised the error from {ignored:.3g} to {declared:.3g}",
    )


def is_found(subject: FaultSubject) -> None:
    found = subject.survey(subject.sent)
    faults = found.posterior.corruption.faults
    require(
        any(type(fault) is type(subject.fault) for fault in faults), f"adapt found {list(faults)!r}"
    )
    error, declared = subject.error(found), subject.error(subject.declared)
    require(
        error < 1.2 * declared + 0.01,
        f"found, it leaves an error of {error:.3g}, and declared {declared:.3g}",
    )


def spares_true_rows(subject: FaultSubject) -> None:
    column = subject.source.schema.position(subject.fault.columns[0])
    values = subject.source.schema.encode(subject.true)[:, column]
    for rows in (subject.true, subject.true[values >= np.nanmedian(values)]):
        faults = subject.survey(rows).posterior.corruption.faults
        require(
            not any(type(f) is type(subject.fault) for f in faults),
            f"true rows were given {list(faults)!r}",
        )


def _densities(subject: FaultSubject, fault: CellFault, rows: pd.DataFrame) -> tuple[Array, Array]:
    """Of the rows' cells, were they false and were they true."""
    cells = subject.source.schema.encode(rows)[:, subject.source.schema.position(fault.column)]
    sent = subject.declared.posterior.repairs.sent(
        subject.source.schema.position(fault.column), cells[~np.isnan(cells)]
    )
    return likelihood(fault.preimages(sent), sent.marginal.alone), sent.marginal.alone.density(
        sent.values
    )


FAULT_CHECKS = (
    corrupts,
    describes,
    round_trip,
    likelihood_fits_corruption,
    helps_when_declared,
    is_found,
    spares_true_rows,
)
