"""A model's answers, averaged over draws of what each row may have been."""

from collections.abc import Callable, Iterator

import numpy as np

from rda_core.profile.marginals import LevelMarginal
from rda_core.progress import track
from rda_core.protocols import Array
from rda_core.restoration.posterior import Posterior
from rda_core.table.hashes import row_hashes
from rda_core.threads import MOST_WORKERS, in_parallel

# From complete coded rows to answers of shape (rows, k).
Answer = Callable[[Array], Array]

_CHUNK_CELLS = 4_000_000
# Draws are stratified in each cell, so few are needed unless many cells interact.
_FEW_DRAWS, _MORE_DRAWS, _FEW_GAPS = 16, 32, 4


def over_draws(
    posterior: Posterior, rows: Array, answer: Answer | None, least: int = 0
) -> Iterator[tuple[Array, Array, Array]]:
    """Yield row numbers, their draws, and the answers (rows, draws, k), in bounded chunks.

    A complete and trusted row is its own only draw. Any other gets as many as its mean needs, and
    at `least` so many. With no `answer`, the draws stand for it.
    """
    rows = posterior.blank(rows)
    counts, chunks = draw_counts(posterior, rows, least), []
    for count in np.unique(counts).tolist():
        group = np.flatnonzero(counts == count)
        parts = -(-len(group) * count * feature_count(posterior) // _CHUNK_CELLS)
        chunks += [(at, count) for at in np.array_split(group, min(parts, len(group)))]

    def draw(chunk: tuple[Array, int]) -> tuple[Array, Array, Array, Array | None]:
        at, count = chunk
        own = rows.T.take(at, axis=1).T
        drawn = posterior.filled(own)[:, None] if count == 1 else posterior.draws(own, count)
        return at, drawn, *_distinct(drawn if answer else drawn[:, :1])

    # A stranger's model may not bear threads, so only the drawing has them.
    for start in track(range(0, len(chunks), MOST_WORKERS), "Computing effects"):
        for at, drawn, asked, copy_of in in_parallel(draw, chunks[start : start + MOST_WORKERS]):
            if answer is None:
                yield at, drawn, drawn
                continue
            answers = answer(asked) if copy_of is None else answer(asked)[copy_of]
            yield at, drawn, answers.reshape(drawn.shape[1], len(at), -1).swapaxes(0, 1)


def draw_counts(posterior: Posterior, rows: Array, least: int = 0) -> Array:
    """How many draws `over_draws` gives each of the blanked rows."""
    gaps, is_trusted = posterior.gaps(rows).sum(1), posterior.is_trusted(rows)
    counts = np.where(is_trusted & (gaps <= _FEW_GAPS), _FEW_DRAWS, _MORE_DRAWS)
    return np.where(is_trusted & (gaps == 0), 1, np.maximum(counts, least))


def average(posterior: Posterior, rows: Array, answer: Answer, width: int, least: int = 0) -> Array:
    """The expected answer for each row: (rows, width)."""
    averages = np.empty((len(rows), width))
    for at, _, answers in over_draws(posterior, rows, answer, least):
        averages[at] = answers.mean(1)
    return averages


def effects_of(responses: Array) -> Array:
    """Each further arm against the control, along the last axis."""
    return np.asarray(responses[..., 1:] - responses[..., :1])


def feature_count(posterior: Posterior) -> int:
    """A model sees one feature for each level of a category."""
    marginals = posterior.profile.marginals
    levels = [len(each.mass) for each in marginals if isinstance(each, LevelMarginal)]
    return len(marginals) + sum(count - 1 for count in levels if count > 2)


def _distinct(drawn: Array) -> tuple[Array, Array | None]:
    """The draws as a table, by draw and then by row, without repeats; and each one's place in it.

    Draws often repeat, above all where only flags are in doubt.
    """
    count, draws, columns = drawn.shape
    table = drawn.T.reshape(columns, -1)
    if draws == 1:
        return table.T, None
    keys = row_hashes(table.T).reshape(draws, count).T
    order = np.argsort(keys, axis=1)
    keys, is_new = np.take_along_axis(keys, order, 1), np.ones(order.shape, dtype=bool)
    is_new[:, 1:] = keys[:, 1:] != keys[:, :-1]
    flat = order * count + np.arange(count)[:, None]
    copy_of = np.empty(count * draws, dtype=int)
    copy_of[flat.ravel()] = np.cumsum(is_new) - 1
    return table.take(flat[is_new], axis=1).T, copy_of
