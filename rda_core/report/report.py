"""The report that users hold."""

import os
from dataclasses import asdict, dataclass, replace
from typing import Any

import pandas as pd

from rda_core.report.findings import Findings
from rda_core.report.sections import opening, sections
from rda_core.report.text import as_text
from rda_core.report.verdict import Verdict, judge
from rda_core.table.plain import jsonable


@dataclass(frozen=True, repr=False)
class Report(Findings):
    """What was found in some runtime rows, what was done, and whether to trust the effects.

    Print it, or see `verdict`, `expected_error`, `stale`, `by`, `to_frame` and `to_html`.
    """

    origins: tuple[bool | int | float | str, ...] = ()
    origin_reports: tuple["Report", ...] = ()

    @property
    def by(self) -> dict[Any, "Report"]:
        """With `adapt(by=...)`: each origin's own report."""
        return dict(zip(self.origins, self.origin_reports, strict=True))

    @property
    def verdict(self) -> Verdict:
        """Whether the effects can be trusted, and why."""
        return judge(self)

    def to_frame(self) -> pd.DataFrame:
        """One row for each training column. With a model, the costliest come first."""
        frame = pd.DataFrame(map(asdict, self.columns)).set_index("name").rename_axis("column")
        if self.adaptation is None:
            return frame.drop(columns=["cost", "quoted"])
        return frame.drop(columns="quoted").sort_values("cost", ascending=False, kind="stable")

    def to_dict(self) -> dict[str, Any]:
        """The verdict and every field as JSON values, with None for NaN."""
        own = asdict(replace(self, origin_reports=()))
        del own["origins"], own["origin_reports"]
        by = {name: report.to_dict() for name, report in self.by.items()}
        return dict(
            jsonable({"verdict": asdict(self.verdict), "stale": self.stale, **own, "by": by})
        )

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str:
        """One self-contained page with plots, which is also written to `path` if there is one."""
        return self._render("report.html", path)

    def anonymous(self) -> "Report":
        """Without the runtime rows' own text, values and positions: the report that is saved."""
        columns = tuple(
            replace(own, unseen_levels=(), finding=own.finding.replace(own.quoted, ""), quoted="")
            for own in self.columns
        )
        others = tuple(report.anonymous() for report in self.origin_reports)
        return replace(self, columns=columns, outside_support=(), origin_reports=others)

    def __repr__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str:
        return self._render("notebook.html")

    def _render(self, template: str, path: str | os.PathLike[str] | None = None) -> str:
        # Jinja and Matplotlib take longer to load than `adapt` takes to run.
        from rda_core.report.page import render
        from rda_core.report.plots import plots

        parts = {"opening": opening(self), "sections": sections(self), "plots": plots(self)}
        return render(template, path, title="Runtime report", verdict=self.verdict, **parts)
