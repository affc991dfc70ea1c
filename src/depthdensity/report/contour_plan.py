"""The list of a study's contour figures, which is needed before any job runs."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal

from pydantic import Field

from depthdensity.core.registry import require_choice
from depthdensity.report.labels import format_design_point, make_file_name
from depthdensity.study import DESIGN_POINT_COLUMNS
from depthdensity.study.config_schema import Count, OneOrMany, Section, Study
from depthdensity.study.estimator_validation import estimates_density

MAX_FIGURES = 1000


class Selection(Section):
    """A subset of a study. An empty list selects all of the study's values."""

    distributions: OneOrMany[str] = []
    dims: OneOrMany[Count] = []
    sizes: OneOrMany[Count] = []
    estimators: OneOrMany[str] = []

    def list_design_points(self, study: Study) -> list[dict[str, Any]]:
        """List the selected combinations of scenario, dimension and sample size.

        Parameters
        ----------
        study : Study
            The study to select from.

        Returns
        -------
        list of dict
            Each design point, as values of the result columns.

        Raises
        ------
        ValueError
            If a selected value is not in the study, the selection is empty, or a selected
            estimator has no density.
        """
        selections: list[tuple[list[Any], str, list[Any]]] = [
            (self.distributions, "distribution", [*study.distributions, *study.datasets]),
            (self.estimators, "estimator", list(study.estimators)),
            (self.dims, "dimension", study.dims),
            (self.sizes, "size", study.sizes),
        ]
        for selected, kind, choices in selections:
            for value in selected:
                require_choice(kind, str(value), list(map(str, choices)))
        dims: Sequence[int | None] = self.dims or study.dims or [None]
        for dim in dims:
            for variant in study.list_variants(dim):
                is_selected = not self.estimators or variant.estimator in self.estimators
                if is_selected and not estimates_density(variant.entry):
                    raise ValueError(
                        f"needs a density, but the estimator {variant.estimator!r} has neither "
                        "score_samples nor pdf; list only the others under this report's estimators"
                    )
        design_points = [
            design_point
            for design_point in self._iterate_design_points(study)
            if not self.distributions or design_point["distribution"] in self.distributions
        ]
        if not design_points:
            raise ValueError(
                f"the study runs none of estimators={self.estimators or 'all'} on "
                f"distributions={self.distributions or 'all'} at dims={self.dims or 'all'}"
            )
        return design_points

    def _iterate_design_points(self, study: Study) -> Iterator[dict[str, Any]]:
        """Yield the design points of all distributions at which a selected estimator runs."""
        yield from ({"distribution": name} for name in study.datasets)
        for dim in self.dims or study.dims:
            estimators = {variant.estimator for variant in study.list_variants(dim)}
            if self.estimators:
                estimators &= set(self.estimators)
            if not estimators:
                continue
            for scenario in study.list_scenarios(dim):
                for n in self.sizes or study.sizes:
                    yield {"distribution": scenario.name, **scenario.varied, "dim": dim, "n": n}


class ContourOptions(Selection):
    """The options of the `contours` report.

    Attributes
    ----------
    view : {"slice", "marginal"}
        How a density in more than two dimensions is reduced to a plane.
    axes : list of int
        The two plotted coordinates, numbered from 1.
    at : list of float or None
        A point on the slice, padded with zeros. By default it is chosen automatically.
    """

    view: Literal["slice", "marginal"] = "slice"
    axes: Annotated[OneOrMany[Count], Field(min_length=2, max_length=2)] = [1, 2]
    at: list[Annotated[float, Field(allow_inf_nan=False)]] | None = None


def plan_contour_figures(study: Study, options: ContourOptions) -> dict[str, dict[str, Any]]:
    """Assign a file name to each selected design point.

    Parameters
    ----------
    study : Study
        The study to plot.
    options : ContourOptions
        The report's options.

    Returns
    -------
    dict of str to dict
        The design point of each figure, by file name.

    Raises
    ------
    ValueError
        If the options are invalid for the study, or select more than `MAX_FIGURES` figures.
    """
    design_points = options.list_design_points(study)
    _validate_options(options, design_points)
    names = [_make_figure_name(design_point) for design_point in design_points]
    name_counts = Counter(names)
    return {
        name if name_counts[name] == 1 else f"{name}_{index}": design_points[index]
        for index, name in enumerate(names)
    }


def list_contour_figures(study: Study, options: ContourOptions) -> dict[str, str]:
    """Return the title of each figure of `plan_contour_figures`, by file name."""
    return {
        name: f"Contours: {format_design_point(design_point)}"
        for name, design_point in plan_contour_figures(study, options).items()
    }


def _validate_options(options: ContourOptions, design_points: list[dict[str, Any]]) -> None:
    if len(design_points) > MAX_FIGURES:
        raise ValueError(
            f"{len(design_points)} figures exceed the limit of {MAX_FIGURES}; "
            "select fewer distributions, dims or sizes"
        )
    if options.at is not None and options.view != "slice":
        raise ValueError(f"at={options.at} requires view='slice', but view={options.view!r}")
    dims = [design_point["dim"] for design_point in design_points if "dim" in design_point]
    max_axis = max(options.axes)
    for dim in dims:
        if 2 < dim < max_axis:
            raise ValueError(
                f"axes={options.axes}: there is no axis {max_axis} at d = {dim}; "
                "change axes, or select other dims"
            )
    if dims and options.at and len(options.at) > max(dims):
        raise ValueError(f"at has {len(options.at)} values, but d is at most {max(dims)}")


def _make_figure_name(design_point: dict[str, Any]) -> str:
    varied = [key + value for key, value in design_point.items() if key not in DESIGN_POINT_COLUMNS]
    scenario_name = make_file_name("-".join([design_point["distribution"], *varied]))
    suffix = f"_d{design_point['dim']}_n{design_point['n']}" if "dim" in design_point else ""
    return f"contours_{scenario_name}{suffix}"
