"""A study's design in the ADEMP form of Morris, White and Crowther (2019)."""

from collections.abc import Iterable, Iterator, Mapping
from inspect import Parameter, signature
from typing import Any

import numpy as np
import pandas as pd

from depthdensity.core.registry import load_object
from depthdensity.distributions import FAMILIES
from depthdensity.report.render import ReportContext
from depthdensity.report.significance import describe_tests
from depthdensity.report.tables import Table, escape_markdown, format_number
from depthdensity.study.config_schema import Study
from depthdensity.study.estimator_validation import estimates_density
from depthdensity.study.fitting import STUDY_METHODS
from depthdensity.study.grid import format_config_value
from depthdensity.study.metrics import get_metric

INTRODUCTION = (
    "In the ADEMP form of Morris, White and Crowther (2019), Using simulation studies to evaluate "
    "statistical methods, Statistics in Medicine 38, 2074-2102. provenance.json has the whole "
    "config and the software's versions."
)

# The content of a section: each block is a paragraph, or the rows of a table.
type Blocks = Iterator[str | list[dict[str, Any]]]


def format_design_page(context: ReportContext) -> str:
    """Return the study's design as Markdown, with one section per letter of ADEMP."""
    describe_data = _describe_datasets if context.study.datasets else _describe_distributions
    sections = {
        "Aims": _describe_aims,
        "Data-generating mechanisms": describe_data,
        "Estimands": _describe_estimands,
        "Methods": _describe_methods,
        "Performance measures": _describe_metrics,
    }
    study_name = context.results_directory.name
    page = [f"# Design of the study {escape_markdown(study_name)}", INTRODUCTION]
    for heading, describe_section in sections.items():
        page.append(f"## {heading}")
        page += [
            escape_markdown(block) if isinstance(block, str) else _format_table(block)
            for block in describe_section(context)
        ]
    return "\n\n".join(page) + "\n"


def _format_table(rows: list[dict[str, Any]]) -> str:
    """Return a Markdown table without its empty columns."""
    frame = pd.DataFrame(rows)
    frame = frame.loc[:, (frame != "").any()]
    return Table("", frame, frame).to_markdown().strip()


def _format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _format_list(values: Iterable[Any]) -> str:
    return ", ".join(map(str, values))


def _format_settings(entry: Mapping[str, Any], *excluded_keys: str) -> str:
    return _format_list(
        f"{key}: {format_config_value(value)}"
        for key, value in entry.items()
        if key not in excluded_keys
    )


def _get_docstring_summary(factory: Any) -> str:
    """Return the first paragraph of `factory.__doc__` as one line of plain text."""
    paragraph = (factory.__doc__ or "").strip().partition("\n\n")[0]
    return " ".join(paragraph.split()).replace("`", "")


def _format_defaults(factory: Any, entry: Mapping[str, Any]) -> str:
    """List the scalar defaults of the parameters of `factory` that the study does not set."""
    overridden = {*entry, *entry.get("vary", {}), "depth", "random_state"}
    if isinstance(entry.get("oracle"), dict):
        overridden.add(entry["oracle"].get("parameter"))
    return _format_settings(
        {
            name: parameter.default
            for name, parameter in signature(factory).parameters.items()
            if name not in overridden
            and parameter.default is not Parameter.empty
            and isinstance(parameter.default, str | int | float)
        }
    )


def _format_entry_label(study: Study, key: str, name: str) -> str:
    """Return the label of an entry, or "" if it is the name."""
    label = study.get_label(key, name)
    return "" if label == name else str(label)


def _is_density_study(study: Study) -> bool:
    """Return whether every variant estimates a density, as opposed to having only `fit`."""
    return all(estimates_density(variant.entry) for variant in study.list_variants())


def _describe_entries(
    entries: Mapping[str, Any], kind: str, registry: dict[str, str], study: Study
) -> Iterator[dict[str, Any]]:
    """Yield a table row per config entry. `kind` is the key "family" or "method"."""
    label_key = "distribution" if kind == "family" else "estimator"
    for name, entry in entries.items():
        factory = load_object(kind, entry[kind], registry) if kind in entry else None
        yield {
            "Name": name,
            "Label": _format_entry_label(study, label_key, name),
            kind.title(): entry.get(kind, "varied"),
            "Description": _get_docstring_summary(factory) if factory else "",
            "Settings": _format_settings(entry, kind, "vary", "dims"),
            "Varied": _format_settings(entry.get("vary", {})),
            "Defaults": _format_defaults(factory, entry) if factory else "",
        }


def _describe_aims(context: ReportContext) -> Blocks:
    study = context.study
    if study.aims:
        yield " ".join(study.aims.split())
    if study.datasets:
        sources = _format_count(len(study.datasets), "data set")
    else:
        sources = _format_count(len(study.list_scenarios()), "true distribution")
    variant_count = len(study.list_variants())
    verb = "compare" if variant_count > 1 else "assess"
    noun = "density estimator" if _is_density_study(study) else "estimator"
    estimators = _format_count(variant_count, noun)
    metrics = "; ".join(study.get_label("metric", name) for name in study.scores)
    yield f"To {verb} {estimators} on {sources}, by {metrics}."


def _describe_distributions(context: ReportContext) -> Blocks:
    study = context.study
    summary = context.summary
    design_point_count = len(summary.drop_duplicates(study.design_point_columns))
    yield (
        f"{_format_count(design_point_count, 'design point')}: each distribution, with every "
        "combination of its varied values, in each of its dimensions d, at the sample sizes "
        f"n = {_format_list(study.sizes)}. "
        f"Each has {context.replicates_label}: samples of n independent rows."
    )
    yield [
        row | {"d": _format_list(summary.dim[summary.distribution == row["Name"]].unique())}
        for row in _describe_entries(study.distributions, "family", FAMILIES, study)
    ]
    yield (
        f"The seed is {context.seed}. A sample's random numbers depend on it and on the "
        "distribution's name, d, n and the replicate. So all methods see the same samples, and the "
        "varied values of one distribution use common random numbers."
    )


def _describe_datasets(context: ReportContext) -> Blocks:
    shapes = context.summary.groupby("distribution").first()
    has_groups = any("groups" in entry for entry in context.study.datasets.values())
    unit = "a group's rows, or without `groups` duplicate rows," if has_groups else "duplicate rows"
    yield (
        f"Nothing is simulated. Each data set is split into {context.replicates_label} with the "
        f"seed {context.seed}, and {unit} stay in one fold. Each method is fitted to all "
        "folds but one and scored on that one; all methods see the same folds."
    )
    yield [
        {
            "Name": name,
            "Label": _format_entry_label(context.study, "distribution", name),
            "Source": _format_settings(entry),
            "d": shapes.dim[name],
            "n": shapes.n[name],
        }
        for name, entry in context.study.datasets.items()
    ]


def _describe_estimands(context: ReportContext) -> Blocks:
    study = context.study
    if not _is_density_study(study):
        source = (
            "the unknown distribution of the rows" if study.datasets else "the true distribution"
        )
        yield f"The property of {source}, f, that each performance measure below defines."
        noun = "distribution"
    elif study.datasets:
        yield "The unknown density f of the rows. Estimates are scored on held-out rows."
        return
    else:
        yield "The true density f, as a function of all d coordinates."
        noun = "density"
    if any(
        key.startswith("contaminate")
        for entry in study.distributions.values()
        for key in [*entry, *entry.get("vary", {})]
    ):
        yield f"Where a sample is contaminated, f is the clean {noun}, without the contamination."
    if "point_error" in study.scores:
        yield f"Also its value at the point ({_format_list([*study.probe, 0, '...'])})."


def _describe_methods(context: ReportContext) -> Blocks:
    study = context.study
    is_density_study = _is_density_study(study)
    action = "gives an estimate g of f," if is_density_study else "is fitted to each sample,"
    yield f"Each method {action} once for every combination of its varied values."
    rows = list(_describe_entries(study.estimators, "method", STUDY_METHODS, study))
    for row in rows:
        results = context.summary[context.summary.estimator == row["Name"]]
        has_dims = "dims" in study.estimators[row["Name"]]
        row["Depths"] = _format_list(
            study.get_label("depth", depth) for depth in results.depth.unique()
        )
        row["Only at d"] = _format_list(results.dim.unique()) if has_dims else ""
    yield rows
    oracle_names = dict.fromkeys(
        study.get_label("estimator", variant.estimator)
        for variant in study.list_variants()
        if "oracle" in variant.entry
        or any(variant.entry.get(key) in ("ase", "ise", "l1") for key in ("bandwidth", "k"))
    )
    if oracle_names:
        noun = "density" if is_density_study else "distribution"
        yield (
            f"Tuned in each sample against the true {noun}, "
            f"as no method can be in practice: {'; '.join(oracle_names)}."
        )


def _describe_metrics(context: ReportContext) -> Blocks:
    study = context.study
    if study.datasets:
        test_point = "a held-out row"
        caveat = " The folds' training sets overlap, so this error is approximate."
    else:
        test_point = f"one of {study.fresh_points:,} test points drawn from f"
        caveat = ""
    yield (
        f"Each is computed for every fit and averaged over the {context.replicates_label}; "
        f"Y is {test_point}. A mean's Monte Carlo error is the SD of its values over the square "
        f"root of their number.{caveat}"
    )
    rows = []
    for name, scores in context.scores.groupby("metric", sort=False):
        metric = get_metric(name)
        median_mcse = np.median(scores.mcse.dropna().tolist() or np.nan)
        fit_count = len(scores) * context.replicate_count
        rows.append(
            {
                "Metric": name,
                "Meaning": study.get_label("metric", name),
                "Definition": metric.definition,
                "Better": {"ratio": "lower", "difference": "higher"}.get(metric.comparison, ""),
                "Median Monte Carlo error": format_number(median_mcse, 2),
                "Largest": format_number(scores.mcse.max(), 2),
                "Failed": f"{scores.failures.sum():,} of {fit_count:,}",
            }
        )
    yield rows
    yield "A failed fit is counted and left out of the mean; replicates.csv gives its reason."
    if len(study.list_variants()) > 1:
        baseline = study.baseline_variant
        baseline = baseline._replace(
            estimator=study.get_label("estimator", baseline.estimator),
            depth=study.get_label("depth", baseline.depth),
        )
        yield (
            f"Each method is compared with the baseline ({baseline.label}) on the "
            "samples that both scored, by the ratio or the difference of the means, with a paired "
            "95% interval. The tables put in bold the best mean at each design point, and any that "
            f"is not worse by {describe_tests(context)}, with no adjustment for multiplicity."
        )
