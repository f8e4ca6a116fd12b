"""The fitted stack: a weighted mean of kinds of model, plain interactions, and offsets."""

from dataclasses import dataclass

import numpy as np

from rda_core.protocols import Array
from rda_core.regression.process import ProcessModel
from rda_plugins.auto.index import IndexModel
from rda_plugins.auto.terms import TermModel
from rda_plugins.auto.trees import TreeModel

Member = IndexModel | TermModel | TreeModel | ProcessModel

# Bounds the memory of a member's factors.
_CHUNK_ROWS = 10_000


@dataclass(frozen=True)
class Kind:
    """One kind of model, usually fitted without each fold, and its `share` of the stack.

    Its arms differ by `typical` on average, and the share `real` of the rest is kept.
    """

    members: tuple[Member, ...]
    share: float
    arm_shares: Array
    typical: Array
    real: float

    @property
    def shrinkage(self) -> Array:
        """The matrix from one member's outcomes to what they add to the kind's."""
        same = np.eye(len(self.arm_shares))
        kept = same - (1 - self.real) * differences(same, self.arm_shares)
        return np.asarray(kept / len(self.members))

    @property
    def constant(self) -> Array:
        return np.asarray((1 - self.real) * self.typical)


@dataclass(frozen=True)
class Stack:
    """`interactions` take the part of the effects' variation that the kinds give up.

    `inflation` multiplies the models' own variances, which take the rows to be independent. A
    product whose coefficients differ by less than `least_difference` has the control's in each arm.
    """

    kinds: tuple[Kind, ...]
    offsets: Array
    offset_variances: Array
    interactions: TermModel | None = None
    inflation: float = 1.0
    least_difference: float = 0.0


def predict(member: Member, features: Array) -> Array:
    """The outcome under each arm: (rows, arms)."""
    chunks = np.array_split(features, 1 + len(features) // _CHUNK_ROWS)
    return np.concatenate([member.predict(chunk) for chunk in chunks])


def differences(outcomes: Array, arm_shares: Array) -> Array:
    """Each arm's outcome less the mean over arms, along the last axis."""
    return np.asarray(outcomes - (outcomes @ arm_shares)[..., None])
