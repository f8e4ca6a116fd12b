"""The shift report without a model."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from rda_core.detection.survey import Knowledge, survey
from rda_core.models.backbone import as_seed
from rda_core.models.summary import Propensity
from rda_core.profile.source import Source
from rda_core.report.measure import measure
from rda_core.report.population import Training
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
    """Report how runtime rows differ from training rows, without a model.

    Parameters
    ----------
    source_X, runtime_X : table
        The training covariates, and the rows that arrive.
    treatment : one label per training row, optional
        Adds the overlap.
    random_state, trust, distrust
        As in `adapt`.

    Returns
    -------
    Report
        For what the differences cost a model, see `adapt(model, runtime_X).report`.

    Examples
    --------
    >>> print(rda.diagnose(X, runtime_X, treatment=arm).verdict)
    """
    seed, source = as_seed(random_state), Source.read(source_X)
    schema, rows = source.schema, source.rows
    propensity = None
    if treatment is not None:
        arms = read_vector(treatment, "the treatment", len(rows))
        arm = read_arms(arms, control=arms.iloc[0])[1]
        at = np.random.default_rng(seed).permutation(len(rows))[:_PROPENSITY_ROWS]
        propensity = Propensity.learn(schema.features(rows[at]), arm[at])
    knowledge = Knowledge.read(schema, (), trust, distrust)
    found = survey(schema, Posterior.of(source.profile), runtime_X, seed, knowledge)
    return measure(found, Training.of(schema, found.posterior, propensity, rows))
