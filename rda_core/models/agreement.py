"""The one rule for a foreign model: on real rows, our answers are its own, or it is refused."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
import pandas as pd

from rda_core.models.foreign import ForeignModel
from rda_core.models.foreign_table import Sample
from rda_core.protocols import Array
from rda_core.table.frames import listing

# Shares of the largest effect. Single precision rounds differently in a batch of another size,
# or behind our standardisation, and a difference of two large outcomes magnifies that.
_SAME, _CLOSE = 1e-4, 1e-2
_FEW_ROWS = 3

# The model's own responses for a frame of the user's cells.
Ask = Callable[[pd.DataFrame], Array]


def agrees(found: Array, expected: Array, tolerance: float = _SAME) -> bool:
    return not _differing(found, expected, tolerance).any()


def require_agreement(model: ForeignModel, sample: Sample, ask: Ask) -> None:
    """Raise, with the cause, unless coding the sample's rows leaves their effects as they are."""
    own, cells = ask(sample.frame), _carried(model, sample)
    try:
        ours = model.holding(cells).clean_responses(sample.coded)
    except Exception as error:
        raise ValueError(
            f"the model takes the rows as they are, but not as adapting would pass them ({error}): "
            f"{_cause(model, sample, 0)}"
        ) from error
    # An inner solver with no seed, or a GPU, does not repeat its last digits.
    is_repeatable = agrees(ours, own) or agrees(ask(sample.frame), own)
    if not agrees(ours, own, _SAME if is_repeatable else _CLOSE):
        if not is_repeatable:
            raise ValueError(
                "the model gives other effects each time that it is asked about the same rows; "
                "seed it, or switch off its dropout or sampling"
            )
        differing = _differing(ours, own, _SAME)
        at = int(differing.argmax())
        raise ValueError(
            f"adapting would change the model's effects on {differing.sum()} of {len(own)} clean "
            f"rows, such as from {own[at, -1]:.4g} to {ours[at, -1]:.4g}: "
            + _cause(model, sample, at)
        )
    try:
        few = model.holding(cells[:_FEW_ROWS]).clean_responses(sample.coded[:_FEW_ROWS])
    except Exception:
        # It will fail as loudly on any small table, with or without us.
        return
    if not agrees(np.vstack([few, own[_FEW_ROWS:]]), own, _CLOSE):
        raise ValueError(
            "the model's effect for a row depends on the other rows that it is given, so it cannot "
            "be averaged over what a row may have been; let it scale and encode each table with "
            "what it learned in training"
        )


def network_agrees(model: ForeignModel, sample: Sample) -> bool:
    """Whether the view's encoder and head reproduce the model's effects."""
    if model.view.network is not None:
        from rda_core.training.network import evaluate

        with suppress(Exception):
            outputs = evaluate(model.network(), model.schema_.features(sample.coded), "cpu")
            found = model.to_responses(model.from_head(outputs), len(outputs))
            return agrees(found, model.clean_responses(sample.coded), _CLOSE)
    return False


def _differing(found: Array, expected: Array, tolerance: float) -> Array:
    return np.asarray((np.abs(found - expected) > tolerance * np.abs(expected).max()).any(1))


def _carried(model: ForeignModel, sample: Sample) -> pd.DataFrame:
    return sample.frame[model.carried]


def _cause(model: ForeignModel, sample: Sample, at: int) -> str:
    """How the table that we give the model differs from the user's, in one row."""
    ours = model.holding(_carried(model, sample)).frame(sample.coded)
    changes = [
        f"{name!r} is {theirs!r} but would arrive as {given!r}"
        for name in ours
        if name not in model.schema_.left_out
        if (theirs := sample.frame[name].iloc[at]) != (given := ours[name].iloc[at])
    ]
    if changes:
        return f"{'; '.join(changes[:3])}; give each level one spelling, and each column one type"
    return (
        f"it reads more than the cells of {listing(ours, 6)}, such as the table's index or a dtype "
        "that cannot be rebuilt; give it that as a plain column"
    )
