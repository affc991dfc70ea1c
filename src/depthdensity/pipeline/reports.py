"""The reports that a config may name, and those that a study gets."""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import TypeAdapter

from depthdensity.core.registry import require_choice
from depthdensity.papers.definitions import PAPER_REPORTS
from depthdensity.report.declarations import Declaration, DeclarationName
from depthdensity.report.definitions import (
    GENERAL_REPORTS,
    Report,
    define_declared_report,
    define_overview_report,
)
from depthdensity.report.figure_options import FigureOptions
from depthdensity.report.table_options import TableOptions
from depthdensity.study.config_schema import Section, Study
from depthdensity.study.estimator_validation import check_estimator_entry
from depthdensity.study.grid import validate_unique

REPORTS = GENERAL_REPORTS | PAPER_REPORTS
DECLARATION_TYPES: dict[str, type[Declaration]] = {"tables": TableOptions, "figures": FigureOptions}


def add_report_metrics(study: Study) -> Study:
    """Return the study with the metrics that its reports declare appended to its own."""
    declared = [
        metric for name in study.reports if name in REPORTS for metric in REPORTS[name].metrics
    ]
    if not declared:
        return study
    return study.model_copy(update={"metrics": list(dict.fromkeys(study.scores + declared))})


def check_report(name: str, options: Mapping[str, Any], study: Study) -> None:
    """Raise ValueError if an item of the study's `reports` is invalid or does not suit it."""
    require_choice("report", name, [*DECLARATION_TYPES, *REPORTS])
    study = add_report_metrics(study)
    if name in DECLARATION_TYPES:
        _parse_declarations(name, options, study)
    else:
        parse_report_options(name, options, study)


def _parse_declarations(
    section: str, entries: Mapping[str, Any], study: Study
) -> dict[str, Declaration]:
    """Validate the entries of `tables` or `figures`. An error's location has the entry's name."""
    option_type = DECLARATION_TYPES[section]
    adapter = TypeAdapter(dict[DeclarationName, option_type])  # type: ignore[valid-type]
    declarations = adapter.validate_python(entries, context={"study": study})
    validate_unique([name.lower() for name in declarations])  # File systems may ignore case.
    return declarations


def parse_report_options(name: str, options: Mapping[str, Any], study: Study) -> Section:
    """Return the report's validated options; raise ValueError if it does not suit the study."""
    if requirement := REPORTS[name].find_unmet_requirement(study):
        raise ValueError(f"needs {requirement}; or leave it out of the study's reports")
    if REPORTS[name].metrics:
        _check_size_limits(study)
    validated_options = REPORTS[name].options.model_validate(options)
    REPORTS[name].list_figures(study, validated_options)
    return validated_options


def _check_size_limits(study: Study) -> None:
    """Repeat the config's checks that depend on the metrics."""
    study.check_size()
    for dim in study.dims:
        for variant in study.list_variants(dim):
            check_estimator_entry(
                variant.entry, [dim], study.sizes, study.fresh_points, study.scores
            )


def list_study_reports(study: Study) -> Iterator[tuple[str, Report, dict[str, Any] | None]]:
    """Yield the name, the definition and the options of each report that the study gets."""
    yield "overview", define_overview_report(study), None
    for name, raw_options in study.reports.items():
        if name in DECLARATION_TYPES:
            for entry_name, entry in _parse_declarations(name, raw_options or {}, study).items():
                report = define_declared_report(entry_name, entry)
                yield f"{name}_{entry_name}", report, entry.model_dump()
            continue
        options = parse_report_options(name, raw_options or {}, study)
        report = REPORTS[name]
        figures = {**report.figures, **report.list_figures(study, options)}
        yield name, report._replace(figures=figures), options.model_dump()


def build_render_spec(report: Report, options: Any, seed: int, design: Any) -> dict[str, Any]:
    """Return what `write_report` needs, as plain data. `design` is a dump of the study."""
    return {
        "module": report.module,
        "options_type": f"{report.options.__module__}:{report.options.__name__}",
        "options": options,
        "seed": seed,
        "study": design if report.uses_results else None,
    }
