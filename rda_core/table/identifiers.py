"""Recognising a column that says who a row is, also where each person has several rows."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from rda_core.protocols import Array

# Fewer distinct values than this are groups, whatever the column is called.
MANY_VALUES = 20

_SUFFIX = r"(id|no|nr|num|number|name|key|code)"
_PERSON = re.compile(
    rf"(patient|person|subject|participant|respondent|customer|user|employee|student){_SUFFIX}?"
    rf"|(pat|client|member|account|(medical)?record|case|row|nhs){_SUFFIX}"
    r"|(first|last|full|given|family|sur)?name|email(address)?|phone(number)?|mrn|ssn"
    r"|p?id|index|unnamed\d+"
)
_KEY = re.compile(r"(?i:(^|[\W_])id$|^id[\W_])|[a-z]I[dD]$")
_MOST_ROWS_OF_A_PERSON = 30
_LEAST_TRAITS = 3


def names_a_person(name: str) -> bool:
    return bool(_PERSON.fullmatch(re.sub(r"[\W_]", "", name).casefold()))


def names_a_key(name: str) -> bool:
    """Whether whole numbers under this name, such as `store_id`, are labels and not amounts."""
    return bool(_KEY.search(name.strip()))


def follows_people(codes: Array, others: Sequence[Array]) -> bool:
    """Whether small levels fix most other columns, as a patient fixes sex, age and height."""
    levels = len(np.unique(codes[~np.isnan(codes)]))
    if levels <= MANY_VALUES or len(codes) > _MOST_ROWS_OF_A_PERSON * levels:
        return False
    fixed = sum((pd.Series(other).groupby(codes).nunique() <= 1).mean() > 0.9 for other in others)
    return bool(fixed >= _LEAST_TRAITS and fixed > len(others) / 2)
