"""The `recommended` column of `rda predict`. Import it inside a command: it loads NumPy."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from tempfile import TemporaryFile
from typing import Any

import numpy as np
import pyarrow as pa

from rda_core.models.policy import Policy, Quota
from rda_core.protocols import Array

COLUMN = "recommended"
_BLOCK_ROWS = 250_000


@dataclass
class Recommending:
    """`effects` names the column of each of the policy's arms but the control.

    `counts` has each arm's rows, and grows as the chunks are taken.
    """

    policy: Policy
    effects: Sequence[str]
    counts: Counter[Any] = field(default_factory=Counter)

    def chunks(self, chunks: Iterable[pa.Table]) -> Iterator[pa.Table]:
        """The same chunks with one more column."""
        labels = self.policy.labels
        names = pa.array(labels.astype(str) if labels.dtype == object else labels)
        budget = self.policy.budget
        chosen = (
            ((chunk, self._best(chunk)[0]) for chunk in chunks)
            if budget is None
            else self._within(budget, chunks)
        )
        for chunk, arm in chosen:
            counts = np.bincount(arm, minlength=len(labels)).tolist()
            self.counts.update(dict(zip(self.policy.arms.labels, counts, strict=True)))
            yield chunk.append_column(COLUMN, names.take(arm))

    def _best(self, chunk: pa.Table) -> tuple[Array, Array]:
        effects = [chunk[name].to_numpy() for name in self.effects]
        return self.policy.best(np.column_stack([np.zeros(len(chunk)), *effects]))

    def _within(
        self, budget: float, chunks: Iterable[pa.Table]
    ) -> Iterator[tuple[pa.Table, Array]]:
        """No row's arm is known until the last is scored, so the chunks wait on disk."""
        with TemporaryFile() as waiting, TemporaryFile() as benefits:
            count = 0
            for chunk in chunks:
                with pa.ipc.new_stream(waiting, chunk.schema) as writer:
                    writer.write_table(chunk)
                benefits.write(self._best(chunk)[1].tobytes())
                count += 1

            def blocks() -> Iterator[Array]:
                benefits.seek(0)
                while block := benefits.read(8 * _BLOCK_ROWS):
                    yield np.frombuffer(block)

            quota = Quota.of(blocks, budget, self.policy.scale)
            waiting.seek(0)
            for _ in range(count):
                chunk = pa.ipc.open_stream(waiting).read_all()
                arm, benefit = self._best(chunk)
                yield chunk, arm * quota.admit(benefit)
