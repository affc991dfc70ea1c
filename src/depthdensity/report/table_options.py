"""The keys of an entry of `tables`."""

from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, Field, model_validator

from depthdensity.core.registry import require_choice
from depthdensity.report.declarations import Declaration, Design, require_keys
from depthdensity.study.config_schema import Choice, OneOrMany, Study
lazy from depthdensity.study.metrics import get_metric

STATISTICS = ("mean", "sd", "median", "iqr", "ratio", "failures")
# The line width of a one-column article at 10 pt.
ARTICLE_WIDTH_INCHES = 4.77


def _validate_statistic(name: str) -> str:
    require_choice("statistic", name, STATISTICS)
    return name


class TableOptions(Declaration):
    """A table of one metric's statistics. config/README.md documents each key."""

    module: ClassVar[str] = "depthdensity.report.general_table"

    statistics: Annotated[
        OneOrMany[Annotated[Choice, AfterValidator(_validate_statistic)]], Field(min_length=1)
    ] = ["mean"]
    rows: OneOrMany[str] = []
    columns: OneOrMany[str] = []
    digits: Annotated[int, Field(ge=0, le=10)] | None = None
    errors: bool = True
    bold: bool = True

    @model_validator(mode="before")
    @classmethod
    def _add_defaults(cls, content: Any) -> Any:
        """Default to a width that fits any article, and to the estimators in the columns."""
        if not isinstance(content, dict):
            return content
        rows = content.get("rows")
        has_estimator_rows = "estimator" in (rows if isinstance(rows, list) else [rows])
        columns = [] if has_estimator_rows else ["estimator"]
        return {"width": ARTICLE_WIDTH_INCHES, "columns": columns} | content

    def check_layout(self, study: Study, design: Design) -> None:
        """Raise ValueError unless the keys are distinct keys of `design`, and a ratio exists."""
        require_keys([*self.rows, *self.columns], design)
        metric_name = self.get_metric_name(study)
        if "ratio" in self.statistics:
            others = ", ".join(name for name in STATISTICS if name != "ratio")
            if get_metric(metric_name).comparison != "ratio":
                raise ValueError(
                    f"a ratio needs a metric for which lower is better, unlike {metric_name!r}; "
                    f"choose from {others}"
                )
            if len(study.list_variants()) < 2:
                raise ValueError(f"a ratio needs a second estimator; choose from {others}")
