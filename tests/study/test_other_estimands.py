"""Metrics with options, estimators with only `fit`, and estimates that are negative."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from studies import compute_scores, load_study, make_replicate, run_study

from depthdensity.pipeline.fingerprints import find_sources
from depthdensity.pipeline.reports import check_report
from depthdensity.report.design import format_design_page
from depthdensity.report.mise import compute_weighted_errors
from depthdensity.report.render import ReportContext
from depthdensity.study.fitting import fit_replicate
from depthdensity.study.metric_names import format_metric_name, parse_metric_name
from depthdensity.study.samples import Replicate
from depthdensity.study.yaml_file import ConfigError

LOCATION_ERROR = {"name": "mine.compute_location_error", "power": 2}


@pytest.fixture(autouse=True)
def importable_module(monkeypatch):
    monkeypatch.setitem(sys.modules, "mine", sys.modules[__name__])


class Mean:
    def fit(self, rows):
        self.location_ = rows.mean(axis=0)


class FourthOrder:
    """`mass` times phi(x) (1 + weight (1 - x^2)), which at weight 0.5 is a fourth-order kernel."""

    def __init__(self, weight=0.5, mass=1):
        self.weight = weight
        self.mass = mass

    def fit(self, rows):
        pass

    def pdf(self, points):
        return (
            self.mass * stats.norm.pdf(points[:, 0]) * (1 + self.weight * (1 - points[:, 0] ** 2))
        )


class ClippedFourthOrder(FourthOrder):
    pdf = FourthOrder.pdf

    def score_samples(self, points):
        return np.log(np.maximum(self.pdf(points), 1e-300))


class Superseded(FourthOrder):
    def score_samples(self, points):
        return stats.norm.logpdf(points[:, 0])


def compute_location_error(model, truth, sample, fresh, power):
    return (np.abs(model.location_ - truth.center) ** power).sum()


def load_location_study(**keys):
    defaults = {
        "distributions": {"t": {"family": "t", "center": [50]}},
        "estimators": {"mean": {"method": "mine.Mean"}},
        "metrics": [LOCATION_ERROR],
    }
    return load_study(**defaults | keys, dims=1, sizes=20, replicates=4)


@pytest.mark.parametrize("value", [0.9, -np.inf, "1", "a, b='(c)\n", None, [1, {0: True}]])
def test_a_metric_name_holds_its_options(value):
    name = format_metric_name({"name": "a.B", "z": value, "metric": "Max"})
    assert parse_metric_name(name) == ("a.B", {"metric": "Max", "z": value})
    assert format_metric_name(name) == name


def test_a_location_estimator_runs_under_one_metric_with_two_options(tmp_path):
    study = load_location_study(
        metrics=[LOCATION_ERROR | {"power": 1, "label": "AE"}, LOCATION_ERROR]
    )
    assert study.scores == [f"mine.compute_location_error(power={power})" for power in (1, 2)]
    labels = [study.get_label("metric", name) for name in study.scores]
    assert labels == ["AE", "compute location error (power = 2)"]
    replicates, _, _ = run_study(tmp_path, study)
    absolute, squared = (replicates.value[replicates.metric == name] for name in study.scores)
    assert_allclose(absolute**2, squared)
    assert absolute.max() < 2
    check_report("tables", {"a": {"metric": LOCATION_ERROR}}, study)
    with pytest.raises(ValueError, match="listed with several options"):
        check_report("tables", {"a": {"metric": LOCATION_ERROR["name"]}}, study)
    assert load_location_study().find_metric(LOCATION_ERROR["name"]) == study.scores[1]


def test_the_design_page_of_a_location_study_names_no_density(tmp_path):
    study = load_location_study(estimators={"mean": {"method": "mine.Mean", "label": "Average"}})
    run_study(tmp_path, study)
    page = format_design_page(ReportContext(tmp_path, 1, study, None))
    assert "| mean | Average |" in page
    assert "density" not in page


def test_the_module_of_a_metric_with_options_is_a_source(tmp_path, monkeypatch):
    (tmp_path / "metric_module.py").touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    assert list(find_sources([], ["metric_module.error(power=0.5)"]).files) == ["metric_module.py"]


@pytest.mark.parametrize(
    ("metrics", "message"),
    [
        ([LOCATION_ERROR | {"powr": 1}], "unknown option 'powr'; did you mean 'power'"),
        ([LOCATION_ERROR["name"]], "missing a required argument: 'power'"),
        ([LOCATION_ERROR, LOCATION_ERROR], "listed twice"),
        ([{"power": 1}], "write a metric as its name"),
        ([{"name": "l1", "level": 0.9}], "l1 takes no options"),
        ([{"name": "coverage", "level": 90}], "level must lie between 0 and 1"),
        (["l1"], "l1 needs a density, but mine.Mean has neither"),
        (["point_error"], "point_error needs a density"),
        ([], "ase needs a density"),
    ],
)
def test_invalid_metrics_are_rejected(metrics, message):
    with pytest.raises(ConfigError, match=message):
        load_location_study(metrics=metrics)


@pytest.mark.parametrize("report", ["contours", "mise"])
def test_a_report_that_needs_a_density_is_rejected(report):
    study = load_location_study(estimators={"mean": {"method": "mine.Mean"}, "t": {"method": "t"}})
    with pytest.raises(ValueError, match="needs a density, but the estimator 'mean'"):
        check_report(report, {}, study)
    check_report(report, {"estimators": ["t"]}, study)


def test_the_true_density_has_its_parameters():
    entry = {"family": "t", "center": [1, 2], "scale": [3, 1], "equicorrelation": 0.5}
    truth = make_replicate(entry | {"rotate": "fresh"}).truth
    assert truth.parameters == entry | {"df": 4, "rotate": "fresh"}
    points = truth.sample(5, 0)
    expected = stats.multivariate_t(truth.center, truth.scatter, df=4).logpdf(points)
    assert_allclose(truth.logpdf(points), expected)


class FixedInterval(Mean):
    def interval(self, points, level):
        return np.zeros(len(points)), np.full(len(points), level)


def test_interval_metrics_take_a_level():
    names = ["interval_width", "interval_width(level=0.5)"]
    rows = compute_scores({"method": "mine.FixedInterval"}, names)
    assert_allclose([rows[name]["value"] for name in names], [0.95, 0.5])


@pytest.mark.parametrize("method", ["mine.FourthOrder", "mine.ClippedFourthOrder"])
@pytest.mark.parametrize("family", ["normal", "uniform_ball"])
def test_errors_of_a_signed_estimate_match_quadrature(method, family):
    replicate = make_replicate({"family": family}, dim=1, size=5, test_point_count=20_000)
    grid = np.linspace(-10, 10, 20_001)
    model = FourthOrder(weight=2)
    errors = model.pdf(grid[:, None]) - replicate.truth.pdf(grid)
    expected = {
        "ise": np.trapezoid(errors**2, grid),
        "l1": np.trapezoid(np.abs(errors), grid),
        "fresh_ase": np.trapezoid(errors**2 * replicate.truth.pdf(grid), grid),
    }
    entry = {"method": method, "weight": 2}
    log_metrics = ["kl", "hellinger", "log_likelihood"]
    rows = compute_scores(entry, [*expected, *log_metrics], replicate)
    assert {name: rows[name]["value"] for name in expected} == pytest.approx(expected, rel=0.03)
    assert {rows[name]["note"] for name in log_metrics} == {"the estimate takes negative values"}
    weighted_errors = compute_weighted_errors([fit_replicate(entry, "", "", replicate)], 20_000)
    assert (weighted_errors**2).mean() == pytest.approx(expected["ise"], rel=0.03)


def test_a_signed_estimate_on_a_data_set_has_no_likelihood():
    rows = np.linspace(-1, 1, 20)[:, None]
    fold = Replicate(0, "", 20, 0, rows[::2], None, held_out=rows[1::2])
    row = compute_scores({"method": "mine.FourthOrder"}, ["log_likelihood"], fold)["log_likelihood"]
    assert row["status"] == "undefined"


@pytest.mark.parametrize(
    "entry", [{"method": "mine.FourthOrder", "weight": 0}, {"method": "mine.Superseded"}]
)
def test_a_nonnegative_estimate_has_every_metric(entry):
    rows = compute_scores(entry, ["kl", "l1", "ase"], dim=1)
    assert_allclose([row["value"] for row in rows.values()], 0, atol=1e-12)


def test_a_signed_estimate_with_excess_mass_fails():
    row = compute_scores({"method": "mine.FourthOrder", "mass": 2}, dim=1)["l1"]
    assert "impossible scores" in row["note"]
