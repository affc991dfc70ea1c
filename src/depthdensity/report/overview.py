"""The tables, the figures and the design page that are built for every study."""

from functools import partial

from matplotlib.figure import Figure

from depthdensity.report.design import format_design_page
from depthdensity.report.general_figure import plot_default_figure
from depthdensity.report.general_table import build_general_table
from depthdensity.report.labels import make_file_name
from depthdensity.report.render import ReportContext
from depthdensity.report.statistics import compute_statistics
from depthdensity.report.table_options import TableOptions
from depthdensity.report.tables import Table
from depthdensity.study import DESIGN_POINT_COLUMNS


def build_report(
    context: ReportContext,
) -> tuple[dict[str, Table | str], dict[str, partial[Figure]]]:
    """Return the summary table and the design page, and the figures, by file name."""
    metric_names = context.study.scores
    figures = {
        make_file_name(name): partial(plot_default_figure, context, name, "line")
        for name in metric_names
    }
    figures["paired"] = partial(plot_default_figure, context, metric_names[0], "ratio")
    return {"table": build_score_tables(context), "design": format_design_page(context)}, figures


def build_score_tables(context: ReportContext) -> Table:
    """Return the first metric's means, with the others as subtables and all scores as its data."""
    options = TableOptions(rows=DESIGN_POINT_COLUMNS if context.study.datasets else [])
    tables = {
        make_file_name(name): build_general_table(
            context, compute_statistics(context, [name]), options
        )
        for name in context.study.scores
    }
    table = tables.pop(next(iter(tables)))
    table.data = context.scores
    table.subtables = tables
    return table
