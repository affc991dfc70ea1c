"""The options, requirements and outputs of each general report, needed before any job runs."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from depthdensity.core.registry import is_import_path
from depthdensity.report.contour_plan import ContourOptions, Selection, list_contour_figures
from depthdensity.report.declarations import Declaration
from depthdensity.report.labels import make_file_name
from depthdensity.report.table_options import TableOptions
from depthdensity.study.config_schema import Count, Section, Study
from depthdensity.study.grid import Variant
from depthdensity.study.metrics import get_metric

TABLE_FORMATS = ("csv", "md", "tex", "html")
FIGURE_FORMATS = ("png", "pdf")
CAPTION_SUFFIX = "caption.txt"
MATPLOTLIBRC = "matplotlibrc"
# Depths that are positive everywhere, so that the metric `zero_depth` is always 0.
POSITIVE_DEPTHS = ("mahalanobis", "mcd", "projection", "spatial")


class MiseOptions(Selection):
    """The options of the `mise` report.

    Attributes
    ----------
    replicates : int
        The maximum number of the study's replicates to refit.
    points : int
        The number of integration points per batch of replicates.
    """

    replicates: Annotated[Count, Field(ge=4, le=10_000)] = 200
    points: Annotated[Count, Field(ge=100, le=20_000)] = 4000


class Report(NamedTuple):
    """The definition of a report.

    Attributes
    ----------
    module : str
        The module whose function `build_report(context)` builds the outputs.
    description : str
        What the outputs show.
    tables, figures, pages : mapping of str to str
        The title of each table, figure and Markdown page, by file name without its suffix.
    options : type
        The schema of the report's options.
    uses_results : bool
        Whether the report reads the study's result files.
    find_unmet_requirement : callable
        Takes the study, and returns a description of what it lacks, or None.
    list_figures : callable
        Takes the study and the options, and returns the titles of the figures that depend on
        them, by file name. Raises ValueError if the options are invalid for the study.
    metrics : tuple of str
        The metrics that the study computes for the report, whether or not its config lists them.
    """

    module: str
    description: str
    tables: Mapping[str, str] = {}
    figures: Mapping[str, str] = {}
    options: type[Section] = Section
    uses_results: bool = True
    find_unmet_requirement: Callable[[Study], str | None] = lambda study: None
    list_figures: Callable[[Study, Any], Mapping[str, str]] = lambda study, options: {}
    pages: Mapping[str, str] = {}
    metrics: tuple[str, ...] = ()

    def list_outputs(self, study_name: str) -> dict[str, str]:
        """Return the title of each output file, by its path relative to the project directory."""
        return {
            f"{directory}/{study_name}/{name}.{suffix}": title
            for directory, titles, suffixes in [
                ("results", self.tables, TABLE_FORMATS),
                ("results", self.pages, ["md"]),
                ("figures", self.figures, [*FIGURE_FORMATS, CAPTION_SUFFIX]),
            ]
            for name, title in titles.items()
            for suffix in suffixes
        }


def check_rate_requirements(study: Study) -> str | None:
    """Return what the study lacks for fitting a convergence rate, or None."""
    if "l1" in study.scores and len(study.sizes) > 2:
        return None
    return "l1 and at least three sizes"


def _check_mise_requirements(study: Study) -> str | None:
    if study.distributions and study.replicates >= 4:
        return None
    return "distributions and at least four replicates"


def _check_coverage_requirements(study: Study) -> str | None:
    if {"coverage", "interval_width"} <= set(study.scores):
        return None
    return "the metrics coverage and interval_width"


def _check_league_requirements(study: Study) -> str | None:
    if study.datasets and "log_likelihood" in study.scores:
        return None
    return "datasets and log_likelihood"


def _list_mise_figures(study: Study, options: MiseOptions) -> dict[str, str]:
    for design_point in options.list_design_points(study):
        if study.find_scenario(design_point).entry.get("rotate") == "fresh":
            raise ValueError(
                f"the bias is undefined for {design_point['distribution']!r}, whose true density "
                "differs between replicates (rotate: fresh); omit it from distributions"
            )
    return {"mise": "Squared bias and variance"}


GENERAL_REPORTS = {
    "contours": Report(
        "depthdensity.report.contours",
        "The true density and each estimate of the median replicate: on common contour levels, as "
        "a slice or a marginal above two dimensions, and as curves in one.",
        options=ContourOptions,
        list_figures=list_contour_figures,
    ),
    "mise": Report(
        "depthdensity.report.mise",
        "The mean integrated squared error, split into integrated squared bias and variance. "
        "Bars are 95% intervals.",
        tables={"mise": "Squared bias and variance"},
        options=MiseOptions,
        find_unmet_requirement=_check_mise_requirements,
        list_figures=_list_mise_figures,
    ),
    "rates": Report(
        "depthdensity.report.rates",
        "Slopes of log mean error on log n, with 95% intervals, beside the asymptotic rates.",
        tables={"slopes": "Convergence rates"},
        find_unmet_requirement=check_rate_requirements,
    ),
    "coverage": Report(
        "depthdensity.report.coverage",
        "The coverage and the widths of pointwise 95% intervals, and how fast the widths decrease.",
        tables={"intervals": "Coverage and widths"},
        find_unmet_requirement=_check_coverage_requirements,
    ),
    "league": Report(
        "depthdensity.report.league",
        "On each data set, the baseline's held-out log-likelihood per row, minus that of the best "
        "external estimator and of the best other built-in estimator.",
        tables={"league": "Gain over the best competitor"},
        find_unmet_requirement=_check_league_requirements,
    ),
}


def define_declared_report(name: str, options: Declaration) -> Report:
    """Return the definition of the entry `name` of `tables` or `figures`."""
    description = options.caption or f"{name}, as declared in the config."
    report = Report(options.module, description, options=type(options))
    if isinstance(options, TableOptions):
        return report._replace(tables={f"tables/{name}": name})
    return report._replace(figures={name: name})


def _can_have_zero_depth(variant: Variant) -> bool:
    depth_name = variant.depth.partition("(")[0]
    return is_import_path(variant.entry["method"]) or depth_name not in ("", *POSITIVE_DEPTHS)


def define_overview_report(study: Study) -> Report:
    """Return the definition of the report that is built for every study."""
    figures = {
        make_file_name(metric): f"Mean {study.get_label('metric', metric)}"
        for metric in study.scores
    }
    if not any(map(_can_have_zero_depth, study.list_variants())):
        figures.pop("zero_depth", None)
    if len(study.list_variants()) > 1 and get_metric(study.scores[0]).comparison:
        figures["paired"] = "Paired comparison with the baseline"
    return Report(
        "depthdensity.report.overview",
        "Each estimator's mean score with its Monte Carlo error, and its paired comparison with "
        "the baseline. Bars are 95% intervals. The design is stated in the ADEMP form.",
        tables={"table": "Summary"},
        figures=figures,
        pages={"design": "Design"},
    )
