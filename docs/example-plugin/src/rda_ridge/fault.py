"""A fault on one screen: a ledger that sends some amounts with their sign lost."""

import numpy as np

from rda_core.faults import CellFault, Preimage, Proposal


class Unsigned(CellFault):
    def corrupt(self, cells, rng):
        return cells.abs()

    def preimages(self, sent):
        # A cell that lost its sign is not negative, and was either itself or its opposite.
        is_possible = sent.values >= 0
        return [
            Preimage.exactly(sent.values, is_possible),
            Preimage.exactly(-sent.values, sent.values > 0),
        ]

    def describe(self):
        return "has lost its sign"

    @classmethod
    def propose(cls, suspect):
        sent = suspect.sent
        if sent.is_number and sent.number.bounds[0] < 0 < np.nanmax(sent.values):
            yield Proposal(cls(sent.name))
