"""The covariates that an evaluation's scores adjust for, when the rows may have faults.

The scores describe the columns afresh, so a change of unit or labels in all rows costs nothing.
A fault in some rows blurs a confounder, and would bias a fitted propensity.
"""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from rda_core.table.frames import as_frame, header


def named(table: Any) -> pd.DataFrame:
    """With text for column names, as a schema gives them, and rows numbered from 0."""
    frame, is_named = as_frame(table)
    names = header(frame) if is_named else [f"x{at}" for at in range(frame.shape[1])]
    return frame.set_axis(names, axis=1).reset_index(drop=True)


def without(frame: pd.DataFrame, labels: Iterable[Any]) -> pd.DataFrame:
    """Less those of its own columns that were also passed as labels, such as the outcome."""
    # A Series that was computed from a covariate has that one's name too.
    copies = [
        str(cells.name)
        for cells in labels
        if isinstance(cells, pd.Series)
        and cells.reset_index(drop=True).equals(frame.get(str(cells.name)))
    ]
    return frame.drop(columns=copies)


def repaired_columns(model: Any, X: Any) -> pd.DataFrame:
    """The columns in which an adapted model knows of faults, as it believes them to be."""
    faulty = dict.fromkeys(name for fault in getattr(model, "faults", ()) for name in fault.columns)
    return model.unchecked().repair(X).filter(faulty) if faulty else pd.DataFrame()


def with_versions(covariates: pd.DataFrame, versions: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Add each column that differs in another version of the rows. The fit weighs them all."""
    columns = {
        f"{name} (version {number})": cells
        for number, version in enumerate(versions, 2)
        for name, cells in named(version).items()
        if not cells.equals(covariates.get(name))
    }
    return pd.concat([covariates, pd.DataFrame(columns, covariates.index)], axis=1)
