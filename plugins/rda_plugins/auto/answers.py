"""A stack's answers, with the products of all its sums and trees evaluated once."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np

from rda_core.protocols import Array
from rda_core.regression.process import ProcessModel, pieces
from rda_core.regression.uncertain import Uncertain
from rda_plugins.auto.index import IndexModel
from rda_plugins.auto.products import Product, Products
from rda_plugins.auto.stack import Kind, Member, Stack, differences
from rda_plugins.auto.terms import TermModel
from rda_plugins.auto.trees import TreeModel

Smooth = ProcessModel | IndexModel

# Averaging the folds' fits removes part of the variance that each has alone.
_LEFT_BY_AVERAGING = 0.6
# Trees have no variance of their own. Folds share most rows, so theirs is scaled up.
_BETWEEN_FOLDS = 3
# Trees have hundreds of slight differences between arms. Together, those that are dropped may
# hold this share of the effects' variance.
_DROPPED_SHARE, _DIFFERENCES = 4e-4, np.geomspace(1e-4, 0.05, 19)


@dataclass(frozen=True)
class Outcomes:
    """Each arm's outcome. If it `is_relative`, what all arms share is left out.

    `owners` has each feature's column.
    """

    stack: Stack
    owners: Array
    is_relative: bool

    def __call__(self, inputs: Uncertain) -> Array:
        """The mean over the gaps: (rows, arms)."""
        products, table = self._terms
        outcomes = products.weighed(table, inputs).T + self._constant
        for member, matrix in self._weighted:
            if isinstance(member, Smooth):
                outcomes += member.expected(inputs, self.is_relative) @ matrix
        return np.asarray(outcomes)

    @cached_property
    def _constant(self) -> Array:
        return np.asarray(self.stack.offsets + sum(k.share * k.constant for k in self.stack.kinds))

    @cached_property
    def _weighted(self) -> list[tuple[Member, Array]]:
        """Each member, with the matrix from its outcomes to what they add to the stack's."""
        kinds, interactions = self.stack.kinds, self.stack.interactions
        weighted = [(member, k.share * k.shrinkage) for k in kinds for member in k.members]
        if interactions is not None:
            apart = differences(np.eye(len(self.stack.offsets)), kinds[0].arm_shares)
            weighted.append((interactions, (1 - kinds[0].real) * apart))
        return weighted

    def least_difference(self, features: Array) -> float:
        """The stack's, such that the differences under it hardly move these rows' effects."""
        inputs, (products, table) = Uncertain(features.T), self._terms
        outcomes, apart = self(inputs), table[1:] - table[:1]
        allowed = _DROPPED_SHARE * (outcomes[:, 1:] - outcomes[:, :1]).var(0)
        dropped = apart * (np.abs(apart).max(0) < _DIFFERENCES[:, None, None])
        moves = products.weighed(np.vstack(list(dropped)), inputs)
        is_slight = ((moves**2).mean(1).reshape(len(dropped), -1) <= allowed).all(1)
        return float(_DIFFERENCES[np.logical_and.accumulate(is_slight)].max(initial=0))

    @cached_property
    def _terms(self) -> tuple[Products, Array]:
        sums: dict[Product, Array] = defaultdict(lambda: np.zeros(len(self.stack.offsets)))
        for member, matrix in self._weighted:
            if not isinstance(member, Smooth):
                own, coefficients = member.terms
                is_used = (
                    np.ptp(coefficients, axis=1) > 0 if self.is_relative else coefficients.any(1)
                )
                for at, added in zip(
                    np.flatnonzero(is_used), coefficients[is_used] @ matrix, strict=True
                ):
                    sums[own[at]] += added
        table = np.reshape(list(sums.values()), (len(sums), len(self.stack.offsets)))
        apart = table - table[:, :1]
        apart[np.abs(apart).max(1) < self.stack.least_difference] = 0
        table = apart if self.is_relative else apart + table[:, :1]
        products = list(compress(sums, table.any(1)))
        shared = Products(products, self.owners)
        return shared, shared.table(products, table[table.any(1)])


@dataclass(frozen=True)
class Errors:
    """The variance of the effect of the arm `treated` against `control`."""

    stack: Stack
    treated: int
    control: int

    def __call__(self, features: Array) -> Array:
        """The kinds' own variances, their disagreement, the interactions' and the offsets'."""
        stack, inputs, (products, table) = self.stack, Uncertain(features.T), self._terms
        effects, deviations = np.split(products.weighed(table, inputs), [len(stack.kinds)])
        variance = np.einsum("dr,dr->r", deviations, deviations).astype(float)
        effects = effects + [[self._contrast(kind.constant)] for kind in stack.kinds]
        for kind, own in zip(stack.kinds, effects, strict=True):
            for member in (each for each in kind.members if isinstance(each, Smooth)):
                own += self._contrast(member.expected(inputs, True) @ kind.shrinkage)
                each = [member.variance(p, self.treated, self.control) for p in pieces(features)]
                variance += self._weight(kind) * np.concatenate(each)
        shares = np.array([kind.share for kind in stack.kinds])
        variance += shares**2 @ (effects - shares @ effects) ** 2
        if stack.interactions is not None:
            # The variation that was given up may have been real after all.
            real, typical = stack.kinds[0].real, [self._contrast(k.typical) for k in stack.kinds]
            variance += (1 - real) / (real or 1) * (shares @ effects - shares @ typical) ** 2
        return np.asarray(variance + stack.offset_variances[[self.treated, self.control]].sum())

    def _contrast(self, by_arm: Array) -> Array:
        return np.asarray(by_arm[..., self.treated] - by_arm[..., self.control])

    def _weight(self, kind: Kind) -> float:
        """What each member's own variance counts for."""
        count = len(kind.members)
        return self.stack.inflation * kind.share * (_LEFT_BY_AVERAGING / count if count > 1 else 1)

    @cached_property
    def _terms(self) -> tuple[Products, Array]:
        """A table whose rows give each kind's effect, then deviations whose squares add up."""
        stack, kinds = self.stack, self.stack.kinds
        sums = [m for kind in kinds for m in kind.members if not isinstance(m, Smooth)]
        products: list[Product] = []
        for member in [*sums, *filter(None, [stack.interactions])]:
            own, mean = member.terms
            is_used = self._contrast(mean) != 0
            if isinstance(member, TermModel):
                is_used |= self._contrast(member.draws).any(0)
            products += [own[at] for at in np.flatnonzero(is_used)]
        shared = Products(products)

        def placed(member: TermModel | TreeModel, by_arm: Array) -> Array:
            """Of coefficients (k, products, arms)."""
            contrasts, own = self._contrast(by_arm).T, member.terms[0]
            used = np.flatnonzero(contrasts.any(1))
            return shared.table([own[at] for at in used], contrasts[used])

        def deviations(rows: Array, weight: float) -> Array:
            return np.asarray((rows - rows.mean(0)) * np.sqrt(weight / (len(rows) - 1)))

        effects, spreads = np.zeros((len(kinds), len(shared.places))), []
        for kind, effect in zip(kinds, effects, strict=True):
            members = [each for each in kind.members if not isinstance(each, Smooth)]
            means = [placed(member, member.terms[1][None])[0] for member in members]
            effect += kind.real * np.sum(means, axis=0) / len(kind.members)
            if isinstance(kind.members[0], TreeModel):
                weight = stack.inflation * kind.share * _BETWEEN_FOLDS
                spreads.append(deviations(np.array(means), weight))
            for member in (each for each in members if isinstance(each, TermModel)):
                spreads.append(deviations(placed(member, member.draws), self._weight(kind)))
        if (plain := stack.interactions) is not None:
            spreads.append(deviations(placed(plain, plain.draws), 1 - kinds[0].real ** 2))
        table = np.concatenate([effects, *spreads], dtype=np.float32)
        return shared, table
