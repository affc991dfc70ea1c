"""The inputs of a report, and the job that builds one and writes its files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import matplotlib
import numpy as np
import pandas as pd

from depthdensity.core.atomic_write import write_text
from depthdensity.core.registry import allow_local_imports
from depthdensity.plotting.style import load_report_style, save_figure
from depthdensity.report.declarations import filter_rows
from depthdensity.report.definitions import CAPTION_SUFFIX, FIGURE_FORMATS, MATPLOTLIBRC
from depthdensity.report.labels import label_variant
from depthdensity.study import RESULT_COLUMNS, VARIANT_COLUMNS
from depthdensity.study.config_schema import Study
from depthdensity.study.fitted_replicate import FittedReplicate
from depthdensity.study.fitting import fit_replicate
from depthdensity.study.labels import Label
from depthdensity.study.samples import Replicate
from depthdensity.study.summary import read_results


@dataclass
class ReportContext:
    """The argument of a report's function `build_report`.

    That function returns two dictionaries keyed by file name: one of tables and Markdown pages,
    and one of figures or of functions that draw them.

    Attributes
    ----------
    results_directory : Path
        The directory of the study's result files.
    seed : int
        The config's seed.
    study : Study
        The study's design.
    options : Section
        The report's validated options.
    output_name : str
        The stem of the first output, which for a declared table or figure is its name.
    """

    results_directory: Path
    seed: int
    study: Study
    options: Any
    output_name: str = ""

    @cached_property
    def replicates(self) -> pd.DataFrame:
        """The rows of replicates.csv: one per fit and metric."""
        return read_results(self.results_directory / "replicates.csv")

    @cached_property
    def summary(self) -> pd.DataFrame:
        """The rows of summary.csv: one per design point, estimator variant and metric."""
        return read_results(self.results_directory / "summary.csv")

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        """The rows of comparisons.csv: the paired comparisons with the baseline."""
        return read_results(self.results_directory / "comparisons.csv")

    @cached_property
    def scores(self) -> pd.DataFrame:
        """The summary joined with the paired comparisons, in the config's order of metrics."""
        keys = [*self.study.design_point_columns, *self.study.variant_columns, "metric"]
        rows = self.summary.merge(self.comparisons, how="left", on=keys)
        columns = sorted(rows, key=lambda column: column not in RESULT_COLUMNS)
        metric_indices = rows.metric.map(self.study.scores.index)
        return rows[columns].iloc[np.argsort(metric_indices, kind="stable")]

    @property
    def replicate_count(self) -> int:
        """The number of replicates, or of folds in a study of data sets."""
        return self.study.folds if self.study.datasets else self.study.replicates

    @property
    def replicates_label(self) -> str:
        """`replicate_count` with its noun, such as "200 replicates" or "5 folds"."""
        noun = "fold" if self.study.datasets else "replicate"
        return f"{self.replicate_count:,} {noun}{'s' if self.replicate_count > 1 else ''}"

    @property
    def baseline_label(self) -> Label:
        """How the baseline variant is displayed."""
        return label_variant(self.study, self.summary[self.is_baseline(self.summary)].iloc[0])

    def refit_replicate(self, row: Mapping[str, Any], replicate: Replicate) -> FittedReplicate:
        """Reproduce the fit that a row of results scores.

        Parameters
        ----------
        row : mapping
            A row of a result file, which identifies the estimator variant.
        replicate : Replicate
            The sample to fit.

        Returns
        -------
        FittedReplicate
            The fitted model with its sample.
        """
        variant = self.study.find_variant(row)
        return fit_replicate(variant.entry, variant.estimator, variant.depth, replicate)

    def select_rows(self, rows: pd.DataFrame, values: Mapping[str, Any]) -> pd.DataFrame:
        """Filter rows by column values and by `options.estimators`.

        Parameters
        ----------
        rows : DataFrame
            Rows of a result file.
        values : mapping
            The required value of each of some columns.

        Returns
        -------
        DataFrame
            The matching rows.
        """
        rows = rows[_match_rows(rows, values)]
        return rows[rows.estimator.isin(self.options.estimators or list(self.study.estimators))]

    def select_replicates(
        self, metric_names: Sequence[str], where: Mapping[str, Sequence[Any]] | None = None
    ) -> pd.DataFrame:
        """Return the rows of replicates.csv for some metrics.

        Parameters
        ----------
        metric_names : sequence of str
            The metrics to keep.
        where : mapping, optional
            The values to keep in each of some key columns, as in `Declaration.where`.

        Returns
        -------
        DataFrame
            The matching rows, in the config's order.
        """
        return filter_rows(self.replicates, {"metric": metric_names, **(where or {})})

    def pivot_replicates(
        self, rows: pd.DataFrame, metrics: Sequence[str], column: str = "value"
    ) -> pd.DataFrame:
        """Arrange the scores of some estimator variants by replicate.

        Parameters
        ----------
        rows : DataFrame of shape (n_rows, n_columns)
            Rows of a result file, each of which identifies a design point and a variant.
        metrics : sequence of str
            The names of the metrics.
        column : str, default "value"
            The column of replicates.csv to arrange.

        Returns
        -------
        DataFrame of shape (n_replicates, len(metrics) * n_rows)
            A column for each metric and position in `rows`, with NaN where a fit has no score.
        """
        keys = [*self.study.design_point_columns, *self.study.variant_columns]
        results = self.replicates[self.replicates.metric.isin(metrics)]
        results = results.merge(rows[keys].assign(position=np.arange(len(rows))), on=keys)
        scores = results.pivot(index="replicate", columns=["metric", "position"], values=column)
        return scores.reindex(columns=pd.MultiIndex.from_product([metrics, range(len(rows))]))

    def is_baseline(self, rows: pd.DataFrame) -> pd.Series:
        """Return a mask of the rows of the baseline variant, shape (n_rows,)."""
        variant = self.study.baseline_variant
        values = {"estimator": variant.estimator, "depth": variant.depth, **variant.varied}
        return _match_rows(rows, values)

    def format_estimator_names(self, rows: pd.DataFrame) -> pd.Series:
        """Identify each row's variant by its estimator, its depth and its varied parameters.

        Parameters
        ----------
        rows : DataFrame of shape (n_rows, n_columns)
            Rows of a result file.

        Returns
        -------
        Series of shape (n_rows,)
            Names that no `label` changes. They include the depth only if `rows` has several.
        """
        names = rows.estimator
        if rows.depth[rows.depth != ""].nunique() > 1:
            names = names.where(rows.depth == "", names + " (" + rows.depth + ")")
        for column in self.study.variant_columns[len(VARIANT_COLUMNS) :]:
            names = names.where(rows[column] == "", names + f", {column} = " + rows[column])
        return names

    def map_estimator_labels(self, rows: pd.DataFrame) -> dict[str, Label]:
        """Return how each value of `format_estimator_names(rows)` is displayed."""
        variants = rows.drop_duplicates(self.study.variant_columns)
        names = self.format_estimator_names(variants)
        labels = (label_variant(self.study, row) for row in variants.to_dict("records"))
        return dict(zip(names, labels, strict=True))


def _match_rows(rows: pd.DataFrame, values: Mapping[str, Any]) -> pd.Series:
    return (rows[list(values)] == list(values.values())).all(axis=1)


def write_report(spec: Mapping[str, Any], inputs: Sequence[str], outputs: Sequence[str]) -> None:
    """Build one report and write its files.

    Parameters
    ----------
    spec : mapping
        The job specification: `module`, `options_type`, `options`, `seed` and `study`.
    inputs : sequence of str
        The paths of the study's result files. Empty if the report uses no results.
    outputs : sequence of str
        The paths to write. A stem selects the table, page or figure, and a suffix the format.
    """
    allow_local_imports()
    options = resolve_name(spec["options_type"]).model_validate(spec["options"] or {})
    if spec["study"]:
        study = Study.model_validate(spec["study"])
    else:
        study = Study.model_construct(estimators={})
    results_directory = Path((inputs or outputs)[0]).parent
    context = ReportContext(results_directory, spec["seed"], study, options, Path(outputs[0]).stem)
    with matplotlib.rc_context(load_report_style(Path(MATPLOTLIBRC))):
        tables, figures = import_module(spec["module"]).build_report(context)
        figure_paths: dict[str, list[Path]] = {}
        caption_paths: dict[str, Path] = {}
        for path in map(Path, outputs):
            if path.name.endswith(CAPTION_SUFFIX):
                caption_paths[path.name.removesuffix(f".{CAPTION_SUFFIX}")] = path
            elif path.suffix[1:] in FIGURE_FORMATS:
                figure_paths.setdefault(path.stem, []).append(path)
            elif isinstance(tables[path.stem], str):
                write_text(path, tables[path.stem])
            else:
                tables[path.stem].write(path, results_directory.name)
        for name, paths in figure_paths.items():
            # A report with many figures returns functions, so that they are not all in memory.
            figure = figures[name]() if callable(figures[name]) else figures[name]
            save_figure(figure, *paths)
            write_text(caption_paths[name], f"{figure.get_label()}\n")
