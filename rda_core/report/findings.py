"""The report's contents."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

_NAN = float("nan")


@dataclass(frozen=True)
class ColumnFinding:
    """One training column at runtime. Rates and `shift` are NaN for a column that is not used.

    `use` says how the model reads it. `missing_rate` includes unseen levels. `false_rate` is the
    estimated share of its present cells that are false. `unseen` counts cells that were no known
    level or no number, and `unseen_levels` has the commonest of them. `shift` runs from 0 to 1: the
    Kolmogorov-Smirnov distance of a number, the total variation of a level. `cost` is the root mean
    square by which its gaps and false values still move the effects, in the outcome's units.
    `quoted` is the part of `finding` that quotes runtime values.
    """

    name: str
    use: str
    absent: bool = False
    missing_rate: float = _NAN
    false_rate: float = _NAN
    unseen: int = 0
    unseen_levels: tuple[str, ...] = ()
    shift: float = _NAN
    cost: float = _NAN
    finding: str = ""
    quoted: str = ""

    @property
    def is_used(self) -> bool:
        return not math.isnan(self.missing_rate)


@dataclass(frozen=True)
class Picture:
    """A column's shares in each of some bins: in `training`, as `sent` and as `repaired`.

    A number has the bins' `edges`, and any other column their `labels`.
    """

    column: str
    edges: tuple[float, ...]
    labels: tuple[str, ...]
    training: tuple[float, ...]
    sent: tuple[float, ...]
    repaired: tuple[float, ...]


@dataclass(frozen=True)
class FaultFinding:
    """A fault that was declared or found, and what is done about it, in a `sentence`."""

    sentence: str
    picture: Picture | None


@dataclass(frozen=True)
class Alternative:
    """Another reading of the rows than the one in use, which has this `chance`.

    `fault` is in words and `code` in Python. `cost` is the root mean square by which the effects
    would move, in the outcome's units.
    """

    columns: tuple[str, ...]
    fault: str
    code: str
    chance: float
    has_gone: bool
    cost: float


@dataclass(frozen=True)
class Bound:
    """The terms of Theorem 1 of Wen et al., which bound the error on runtime rows.

    `factual_error` sums the arms' mean squared training errors. The distances are maximum mean
    discrepancies between encodings. A term is NaN where the model cannot supply it.
    """

    factual_error: float = _NAN
    arm_distance: float = _NAN
    runtime_distance: float = _NAN


@dataclass(frozen=True)
class Adaptation:
    """What `adapt` did, and to what gain.

    The expected errors are root mean square distances from the answers that the model would give
    for the clean rows. `effect_sd` and `effect_rms` are the spread and size of those answers, and
    `effect_means` has each further arm's mean. `model`, `outcome` and `comparison` are in words.
    """

    method: str
    action: str
    expected_error: float
    expected_error_unadapted: float
    effect_sd: float
    effect_rms: float
    before: Bound = Bound()
    after: Bound = Bound()
    discriminator_losses: tuple[float, ...] = ()
    effect_means: tuple[float, ...] = ()
    model: str = ""
    outcome: str = ""
    comparison: str = ""

    @property
    def material(self) -> float:
        """The least change in the effects that could matter to a decision."""
        return max(0.1 * self.effect_sd, 0.02 * self.effect_rms, 1e-12)


@dataclass(frozen=True, repr=False)
class Findings:
    """How runtime rows differ from training rows. `adaptation` is None without a model.

    `auc` is that of a classifier between the two (0.5: alike). `effective_sample_size` is what the
    training rows are worth once weighted to resemble the runtime rows. `overlap` is the share of
    runtime rows that had a real chance of every arm, or NaN where the treatment is unknown.
    `outside_support` has the positions of the runtime rows unlike any in training. `doubts` were
    nearly chosen, and `changes` are faults that have appeared or gone since `adapt`.
    """

    columns: tuple[ColumnFinding, ...]
    training_rows: int
    runtime_rows: int
    auc: float
    non_iid_index: float
    effective_sample_size: float
    overlap: float
    outside_support: tuple[int, ...]
    outside_support_rate: float
    notes: tuple[str, ...]
    adaptation: Adaptation | None
    faults: tuple[FaultFinding, ...] = ()
    doubts: tuple[Alternative, ...] = ()
    changes: tuple[Alternative, ...] = ()

    @property
    def by(self) -> Mapping[Any, "Findings"]:
        return {}

    @property
    def expected_error(self) -> float:
        """The expected distance from the model's clean answers, with adaptation."""
        return self.adaptation.expected_error if self.adaptation else _NAN

    @property
    def expected_error_unadapted(self) -> float:
        """The same for the model as it was."""
        return self.adaptation.expected_error_unadapted if self.adaptation else _NAN

    @property
    def stale(self) -> bool:
        """For a later batch: whether a fault has appeared or gone since `adapt`."""
        return bool(self.changes)
