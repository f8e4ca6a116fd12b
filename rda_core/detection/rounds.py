"""Alternating between what the rows say about each cell, and what that says about each column."""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np

from rda_core.detection.evidence import RATES, Evidence
from rda_core.detection.impossible import LEAST_ROWS, find_impossible
from rda_core.detection.levels import level_evidence
from rda_core.detection.numbers import number_evidence
from rda_core.detection.pooling import drift_chances, pool
from rda_core.faults.corruption import Corruption, Fault
from rda_core.profile.gaussian import Profile
from rda_core.profile.marginals import LevelMarginal
from rda_core.profile.mixtures import Message
from rda_core.progress import track
from rda_core.protocols import Array
from rda_core.restoration.posterior import Posterior
from rda_core.threads import single_threaded

_ROUNDS = 3
# The evidence, in nats, for a fault to count towards a habit, and to need no second look.
_PLAIN, _SURE = 8, 30
_FEW = 15
_MOST_ROWS, _MOST_CELLS = 2_000, 100_000
# Columns this correlated can make each other look false.
_ENTANGLED = 0.45
_PROFILE_FAILED = (
    "The columns relate to each other differently than in training, so false values cannot be "
    "told from true ones. Only missing and impossible cells are handled."
)


@single_threaded()
def detect(
    posterior: Posterior, rows: Array, distrusted: tuple[int, ...] = ()
) -> tuple[Corruption, tuple[str, ...]]:
    """Learn the corruption from shuffled, coded runtime rows. Also returns notes for the user."""
    plain = find_impossible(posterior, rows)
    rows = rows[: int(np.clip(_MOST_CELLS // rows.shape[1], 500, _MOST_ROWS))].copy()
    if len(rows) < LEAST_ROWS:
        return plain, ("There are too few runtime rows to look for false values.",)
    for at, cells in enumerate(rows.T):
        cells[np.isinf(cells) | np.isin(cells, plain.sentinels[at])] = np.nan
    judged = [
        at for at in np.flatnonzero(~np.isnan(rows).all(0)).tolist() if at not in plain.trusted
    ]
    if not judged:
        return plain, ()
    corruption, messages = _search(replace(posterior, corruption=plain), rows, judged, distrusted)
    if corruption.faulty and not _profile_holds(posterior.profile, rows, messages, corruption):
        return plain, (_PROFILE_FAILED,)
    return corruption, ()


def _search(
    posterior: Posterior, rows: Array, judged: list[int], distrusted: tuple[int, ...]
) -> tuple[Corruption, list[Message]]:
    """The faults of the `judged` columns, and the last round's messages."""
    profile, plain = posterior.profile, posterior.corruption
    withheld, is_distrusted = _withheld(profile, rows)[judged], np.isin(judged, distrusted)

    def with_faults(found: dict[int, Fault]) -> Corruption:
        every = range(rows.shape[1])
        return replace(plain, faults=tuple((found[at],) if at in found else () for at in every))

    # Each column is first seen alone, where the others' errors cannot mislead.
    messages = [Message.silent(len(rows), marginal.size) for marginal in profile.marginals]
    evidence = alone = _gather(profile, rows, messages, judged, {})
    drift = drift_chances(np.array([alone[at].beyond_slack() for at in judged]), withheld)
    corruption = with_faults({at: fault for at in judged if (fault := alone[at].suspicion())})
    habit = _habit(profile, alone)
    # Where the table has a habit, each number is as suspect as if the user had said so.
    suspects = [at for at in judged if at in distrusted or (habit and not _is_level(profile, at))]
    for round_ in track(range(_ROUNDS), "Looking for false values"):
        current = replace(posterior, corruption=corruption)
        messages = current.messages(current.blank(rows), sweeps=min(round_, 1))
        # Refining a sure fault gains little, which a table with many of them cannot afford.
        sure = [at for at in judged if evidence[at].is_sure(_SURE, habit)]
        open_ = [at for at in judged if len(sure) <= _FEW or at not in sure]
        evidence = evidence | _gather(profile, rows, messages, open_, evidence, habit)
        tables = np.array([evidence[at].discounted(drift[-1], at in suspects) for at in judged])
        chances = zip(judged, pool(tables, withheld, is_distrusted, drift), strict=True)
        found = {at: fault for at, own in chances if (fault := _fault(evidence[at], own))}
        changed = found.keys() ^ set(corruption.faulty)
        # Among many faulty columns, a few more or less hardly change what the rows say.
        if len(changed) <= len(found) / (2 if habit else 4):
            break
        waiting = _outranked(profile, [at for at in found if at in changed], evidence)
        corruption = with_faults({at: found[at] for at in found.keys() - waiting})
    return with_faults(found), messages


def _is_level(profile: Profile, at: int) -> bool:
    return isinstance(profile.marginals[at], LevelMarginal)


def _habit(profile: Profile, evidence: dict[int, Evidence]) -> Fault | None:
    """The kind, rate and noise of fault, if many of the numbers plainly have the same one."""
    numbers = [own for at, own in evidence.items() if not _is_level(profile, at)]
    plain = [own.fault for own in numbers if own.fault and own.is_sure(_PLAIN)]
    for kind, count in Counter(fault.kind for fault in plain).most_common(1):
        if count >= max(5, 0.2 * len(numbers), 0.6 * len(plain)):
            rate, noise = np.median([(f.rate, f.noise) for f in plain if f.kind == kind], axis=0)
            return Fault(kind, float(rate), noise=float(noise))
    return None


def _withheld(profile: Profile, rows: Array) -> Array:
    """Each column's share of missing cells beyond what it had in training."""
    before = profile.missing_rates
    excess = np.isnan(rows).mean(0) - before
    return np.where(excess > 0.005 + 3 * np.sqrt(before * (1 - before) / len(rows)), excess, 0)


def _gather(
    profile: Profile,
    rows: Array,
    messages: list[Message],
    judged: list[int],
    earlier: dict[int, Evidence],
    habit: Fault | None = None,
) -> dict[int, Evidence]:
    evidence: dict[int, Evidence] = {}
    by_levels: dict[int, dict[int, LevelMarginal]] = defaultdict(dict)
    for at in judged:
        marginal, present = profile.marginals[at], ~np.isnan(rows[:, at])
        if isinstance(marginal, LevelMarginal):
            by_levels[len(marginal.mass)][at] = marginal
        else:
            told = messages[at][present]
            evidence[at] = number_evidence(
                marginal, rows[present, at], told, earlier.get(at), profile.count, habit
            )
    for group in by_levels.values():
        told_each = [messages[at] for at in group]
        found = level_evidence([*group.values()], rows[:, [*group]].T, told_each, profile.count)
        evidence |= zip(group, found, strict=True)
    return evidence


def _fault(evidence: Evidence, chances: Array) -> Fault | None:
    if evidence.fault is not None and evidence.fault.kind == "swap":
        # The mean rate already shrinks with the doubt, so less certainty will do.
        return replace(evidence.fault, rate=float(chances @ RATES)) if chances[0] < 0.6 else None
    return evidence.fault if chances[0] < 0.5 else None


def _outranked(profile: Profile, new: list[int], evidence: dict[int, Evidence]) -> set[int]:
    """Suspects that wait a round, in case a stronger suspect's errors explain theirs."""
    waiting = set()
    for block in profile.blocks:
        spans = {at: span for at, span in zip(block.columns, block.spans, strict=True) if at in new}
        admitted: list[int] = []
        for at in sorted(spans, key=lambda at: -evidence[at].weight):
            ties = (np.abs(block.covariance[spans[at], spans[other]]).max() for other in admitted)
            if any(tie > _ENTANGLED for tie in ties):
                waiting.add(at)
            else:
                admitted.append(at)
    return waiting


def _profile_holds(
    profile: Profile, rows: Array, messages: list[Message], corruption: Corruption
) -> bool:
    """Whether hidden runtime cells are predicted better with their rows than without.

    Only the columns that are taken as true, and that training showed to be predictable, count.
    """
    gains = []
    for at in np.flatnonzero(profile.gains > 0.05):
        marginal, cells = profile.marginals[at], rows[:, at]
        present = ~np.isnan(cells)
        if not corruption.faults[at] and present.sum() >= LEAST_ROWS:
            told = messages[at][present]
            with_row, alone = (
                marginal.likelihood(cells[present], told.scaled(strength)) + 1e-6
                for strength in (marginal.strength, 0)
            )
            gains.append(np.log(0.05 + 0.95 * with_row / alone).mean())
    return len(gains) < 3 or float(np.median(gains)) > 0
