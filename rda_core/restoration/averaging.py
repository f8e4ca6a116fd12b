"""A model's answers, averaged over draws of what each row may have been."""

from collections.abc import Callable, Iterator

import numpy as np

from rda_core.profile.marginals import LevelMarginal
from rda_core.progress import track
from rda_core.protocols import Array
from rda_core.restoration.posterior import DRAWS, Posterior
from rda_core.table.hashes import row_hashes
from rda_core.threads import MOST_WORKERS, in_parallel

# From complete coded rows to answers of shape (rows, k).
Answer = Callable[[Array], Array]

# What one piece of work may hold, in cells of features.
CHUNK_CELLS = 4_000_000


def draw_chunks(
    posterior: Posterior, rows: Array, count: int | Array = DRAWS
) -> Iterator[tuple[Array, Array]]:
    """Yield row numbers and their draws (rows, draws, columns), in bounded chunks.

    A complete and trusted row is its own only draw. `count` may have a number for each row.
    """
    rows, chunks = posterior.blank(rows), []
    counts = np.where(posterior.is_certain(rows), 1, count)
    for draws in np.unique(counts).tolist():
        group = np.flatnonzero(counts == draws)
        parts = -(-len(group) * draws * feature_count(posterior) // CHUNK_CELLS)
        chunks += np.array_split(group, min(parts, len(group)))

    def draw(at: Array) -> tuple[Array, Array]:
        own, draws = rows.T.take(at, axis=1).T, int(counts[at[0]])
        return at, posterior.filled(own)[:, None] if draws == 1 else posterior.draws(own, draws)

    for start in track(range(0, len(chunks), MOST_WORKERS), "Computing effects"):
        yield from in_parallel(draw, chunks[start : start + MOST_WORKERS])


def over_draws(
    posterior: Posterior, rows: Array, answer: Answer, count: int | Array = DRAWS
) -> Iterator[tuple[Array, Array, Array]]:
    """As `draw_chunks`, with the answers (rows, draws, k). They are asked for in this thread."""
    for at, drawn in draw_chunks(posterior, rows, count):
        table = drawn.T.reshape(drawn.shape[2], -1)
        if drawn.shape[1] == 1:
            answers = answer(table.T)
        else:
            # Draws often repeat, above all where only flags are in doubt.
            first, copy_of = _distinct(row_hashes(table.T).reshape(-1, len(at)))
            answers = answer(table.take(first, axis=1).T)[copy_of]
        yield at, drawn, answers.reshape(drawn.shape[1], len(at), -1).swapaxes(0, 1)


def average(
    posterior: Posterior, rows: Array, answer: Answer, width: int, count: int = DRAWS
) -> Array:
    """The expected answer for each row: (rows, width)."""
    averages = np.empty((len(rows), width))
    for at, _, answers in over_draws(posterior, rows, answer, count):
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


def _distinct(keys: Array) -> tuple[Array, Array]:
    """Of keys (draws, rows): where a row's distinct ones lie, and each one's place among those."""
    order = np.argsort(keys.T, axis=1)
    ordered, is_new = np.take_along_axis(keys.T, order, 1), np.ones(order.shape, dtype=bool)
    is_new[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    flat = order * len(order) + np.arange(len(order))[:, None]
    copy_of = np.empty(keys.size, dtype=int)
    copy_of[flat.ravel()] = np.cumsum(is_new) - 1
    return flat[is_new], copy_of
