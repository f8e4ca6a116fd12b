"""Noticing a whole column that arrives in another unit."""

import numpy as np

from rda_core.detection.memo import once_per_marginal
from rda_core.profile.marginals import NumberMarginal
from rda_core.protocols import Array, StaleError
from rda_core.restoration.posterior import Posterior
from rda_core.table.codes import is_code
from rda_core.table.schema import Schema

# No population differs from another by this factor.
_IMPOSSIBLE_RATIO = 40
_LEAST_VALUES = 5
_SAMPLE_ROWS = 2_000


def check_units(schema: Schema, posterior: Posterior, rows: Array) -> None:
    """Refuse a column that has been rescaled beyond doubt: no answer from it would be right."""
    if len(rows) < _LEAST_VALUES:
        return
    sample = rows[:: -(-len(rows) // _SAMPLE_ROWS)]
    for at, marginal in enumerate(posterior.profile.marginals):
        is_settled = at in posterior.corruption.trusted or at in posterior.repairs.by_cell
        if isinstance(marginal, NumberMarginal) and not is_settled:
            ratio = unit_ratio(marginal, sample[:, at], _IMPOSSIBLE_RATIO)
            if ratio and _fits_better(posterior, sample, at, ratio):
                name = schema.columns[at].name
                raise StaleError(
                    f"column {name!r} is {describe_ratio(ratio)} its training scale, which is "
                    "likely a change of unit"
                )


def _fits_better(posterior: Posterior, rows: Array, column: int, ratio: float) -> bool:
    """A chunk of a sorted, heavy-tailed table is far off scale too, but its rows bear that out."""
    rows = rows[np.isfinite(rows[:, column])]
    ((_, given),) = posterior.profile.conditionals(posterior.blank(rows), [column], posterior)
    sent, converted = given.density(rows[:, column]), given.density(rows[:, column] / ratio) / ratio
    return bool(np.log(converted / sent).sum() > 0)


def unit_ratio(marginal: NumberMarginal, cells: Array, least: float = 1.5) -> float | None:
    """The factor between a column and its training self, if one past `least` explains it."""
    low, middle, high = _trained_sizes(marginal)
    sizes = np.abs(cells)
    is_usual = (sizes >= middle / least) & (sizes <= middle * least)
    if np.isnan(middle) or 2 * np.count_nonzero(is_usual) > np.count_nonzero(sizes > 0):
        return None
    sizes = np.sort(sizes[np.isfinite(cells) & (sizes > 0) & ~(is_code(cells) & (sizes >= 999))])
    if len(sizes) < _LEAST_VALUES:
        return None
    ratio = float(sizes[len(sizes) // 2] / middle)
    # Nearly every value must have moved, and together.
    if ratio > least:
        has_moved = sizes[len(sizes) // 10] > max(high, low * ratio / 10)
    else:
        has_moved = ratio < 1 / least and sizes[-1 - len(sizes) // 10] < min(low, high * ratio * 10)
    if not has_moved or len(np.unique(sizes[~is_code(sizes)])) < 2:
        return None
    # A change of unit keeps the column's shape. An offset or a sorted table's chunk does not.
    fifths = sizes[[len(sizes) // 5, -1 - len(sizes) // 5]]
    return ratio if np.log(fifths[1] / fifths[0]) > 0.6 * np.log(high / low) else None


@once_per_marginal
def _trained_sizes(marginal: NumberMarginal) -> tuple[float, ...]:
    """The 20th, 50th and 80th percentiles of the absolute training values other than 0."""
    sizes = np.abs(marginal.mean * marginal.scale + marginal.center)
    order = np.argsort(sizes)
    if not len(order := order[sizes[order] > 1e-6 * marginal.scale]):
        return (np.nan,) * 3
    mass = np.cumsum(marginal.mass[order])
    return tuple(sizes[order][np.searchsorted(mass / mass[-1], (0.2, 0.5, 0.8))].tolist())


def describe_ratio(ratio: float) -> str:
    factor = max(ratio, 1 / ratio)
    power = 10.0 ** round(np.log10(factor))
    rounded = power if abs(np.log(factor / power)) < 0.3 else float(f"{factor:.2g}")
    return f"about {rounded:,g} times" if ratio > 1 else f"about 1/{rounded:,g} of"
