"""The fitted stack: a weighted mean of kinds of model, plain interactions, and offsets."""

from dataclasses import dataclass

import numpy as np

from rda_core.protocols import Array
from rda_core.regression.process import ProcessModel, pieces
from rda_plugins.auto.index import IndexModel
from rda_plugins.auto.terms import TermModel
from rda_plugins.auto.trees import TreeModel

Member = IndexModel | TermModel | TreeModel | ProcessModel

# Averaging the folds' fits removes part of the variance that each has alone.
_LEFT_BY_AVERAGING = 0.6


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

    def predict(self, features: Array) -> Array:
        outcomes = np.mean([predict(member, features) for member in self.members], axis=0)
        varying = differences(outcomes, self.arm_shares) - self.typical
        return np.asarray(outcomes - (1 - self.real) * varying)

    def variance(self, features: Array, treated: int, control: int) -> Array:
        if isinstance(self.members[0], TreeModel):
            # Trees have no variance of their own. Folds share most rows, so theirs is scaled up.
            each = np.array([member.predict(features) for member in self.members])
            return np.asarray((each[:, :, treated] - each[:, :, control]).var(0, ddof=1) * 3)
        own = [member.variance(features, treated, control) for member in self.members]  # type: ignore[union-attr]
        return np.asarray((_LEFT_BY_AVERAGING if len(own) > 1 else 1) * np.mean(own, axis=0))


@dataclass(frozen=True)
class Stack:
    """`interactions` take the part of the effects' variation that the kinds give up.

    `inflation` multiplies the models' own variances, which take the rows to be independent.
    """

    kinds: tuple[Kind, ...]
    offsets: Array
    offset_variances: Array
    interactions: TermModel | None = None
    inflation: float = 1.0

    def predict(self, features: Array) -> Array:
        outcomes = sum(kind.share * kind.predict(features) for kind in self.kinds) + self.offsets
        if self.interactions is not None:
            plain = differences(predict(self.interactions, features), self.kinds[0].arm_shares)
            outcomes += (1 - self.kinds[0].real) * plain
        return np.asarray(outcomes)

    def variance(self, features: Array, treated: int, control: int) -> Array:
        """The kinds' own variances, their disagreement, the interactions' and the offsets'."""
        shares = np.array([kind.share for kind in self.kinds])
        variance = shares @ [kind.variance(features, treated, control) for kind in self.kinds]
        variance *= self.inflation
        outcomes = np.array([kind.predict(features) for kind in self.kinds])
        effects = outcomes[:, :, treated] - outcomes[:, :, control]
        variance += shares**2 @ (effects - shares @ effects) ** 2
        if self.interactions is not None:
            real = self.kinds[0].real
            variance += (1 - real**2) * self.interactions.variance(features, treated, control)
            # The variation that was given up may have been real after all.
            typical = shares @ [
                kind.typical[treated] - kind.typical[control] for kind in self.kinds
            ]
            variance += (1 - real) / (real or 1) * (shares @ effects - typical) ** 2
        return np.asarray(variance + self.offset_variances[[treated, control]].sum())


def predict(member: Member, features: Array) -> Array:
    """The outcome under each arm: (rows, arms)."""
    return np.concatenate([member.predict(piece) for piece in pieces(features)])


def differences(outcomes: Array, arm_shares: Array) -> Array:
    """Each arm's outcome less the mean over arms, along the last axis."""
    return np.asarray(outcomes - (outcomes @ arm_shares)[..., None])
