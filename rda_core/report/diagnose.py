"""The shift report without a model."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from rda_core.detection.survey import survey
from rda_core.models.backbone import as_seed
from rda_core.models.summary import Propensity
from rda_core.profile.source import Source
from rda_core.report.measure import measure
from rda_core.report.report import Report
from rda_core.restoration.posterior import Posterior
from rda_core.table.labels import read_arms, read_vector

_PROPENSITY_ROWS = 10_000


def diagnose(
    source_X: Any,
    runtime_X: Any,
    *,
    treatment: Any = None,
    random_state: int | None = 0,
    trust: Iterable[Any] = (),
    distrust: Iterable[Any] = (),
) -> Report:
    """Report how runtime rows differ from training rows.

    The training `treatment` adds the overlap. For what the differences cost a model, see
    `adapt(model, runtime_X).report`.
    """
    seed, source = as_seed(random_state), Source.read(source_X)
    schema, rows = source.schema, source.rows
    propensity = None
    if treatment is not None:
        arms = read_vector(treatment, "the treatment", len(rows))
        arm = read_arms(arms, control=arms.iloc[0])[1]
        at = np.random.default_rng(seed).permutation(len(rows))[:_PROPENSITY_ROWS]
        propensity = Propensity.learn(schema.features(rows[at]), arm[at])
    found = survey(schema, Posterior.of(source.profile), runtime_X, seed, trust, distrust)
    return measure(found, source=rows, propensity=propensity)
