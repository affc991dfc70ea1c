"""The outlier score and its attribution to columns."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from depthdensity import DepthEnsemble, ProductKDE
from depthdensity.estimators.outliers.replacement_model import DEGREES_OF_FREEDOM, ReplacementModel
from depthdensity.estimators.outliers.tail_scale import TailScale


def sample_table(row_count=200, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        rng.normal(size=(row_count, 1)) + 0.3 * rng.normal(size=(row_count, 4)),
        columns=list("abcd"),
    )


def fit_kernel(table):
    return ProductKDE(bandwidth=0.4).fit(table)


@pytest.mark.parametrize("transform", [lambda z: 3 * z + 7, lambda z: np.exp(z / 2)])
def test_tail_scale_recovers_normal_and_lognormal_upper_tails(transform):
    scale = TailScale(transform(special.ndtri(np.linspace(0, 1, 20_001)[1:-1])))
    z_scores = np.array([0.8, 1.6, 3, 6])
    assert_allclose(scale.transform(transform(z_scores)), z_scores, rtol=0.01)


def test_replacement_model_matches_explicit_marginals():
    rows = sample_table(30).to_numpy()
    model = ReplacementModel(rows, len(rows))
    covariance = np.linalg.inv(model._precision)
    for point in np.array([[0.3, -2, 1, 0.5], [0.3, np.nan, 1, 4]]):
        observed = np.flatnonzero(~np.isnan(point))
        expected = []
        for kept in (observed[observed != j] for j in observed):
            log_densities = [
                stats.multivariate_t.logpdf(
                    point[kept],
                    center[kept],
                    variance * covariance[kept][:, kept],
                    DEGREES_OF_FREEDOM,
                )
                for center, variance in zip(model._centers, model._variances, strict=True)
            ]
            expected.append(special.logsumexp(log_densities + model._log_weights))
        log_marginals, _ = model.evaluate_replacements(point[None])
        assert_allclose(np.diff(log_marginals[0, observed]), np.diff(expected), atol=1e-9)


@pytest.mark.slow
def test_an_isolated_row_and_a_group_of_errors_rank_first():
    table = sample_table().set_axis(range(1000, 1200))
    table.iloc[:6] = [2, -2, 2, -2] + 0.02 * sample_table(6, 1).to_numpy()
    table.iloc[6] = [-1, -1, 1.6, -1]
    report = fit_kernel(table).outlier_report()
    assert set(report.outlier_score.nlargest(7).index) == set(range(1000, 1007))
    assert report.outlier_column[1006] == "c"
    assert report.outlier_reason[1006].startswith("c is 1.6, where -")


@pytest.mark.slow
def test_new_rows_and_training_rows_have_the_same_scale():
    model = fit_kernel(sample_table(400))
    scores = [model.outlier_score(), model.outlier_score(sample_table(400, 1))]
    assert_allclose(*np.quantile(scores, [0.1, 0.5, 0.9], axis=1).T, atol=0.3)


@pytest.mark.slow
def test_a_value_below_a_short_tail_outranks_a_long_tail():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": 18 + rng.gamma(2, 7, 400), "cost": rng.lognormal(0, 1, 400)})
    table.loc[:3, "age"] = [0.5, 0.2, 0.7, 0.6]
    report = ProductKDE(bandwidth=[3, 0.5]).fit(table).outlier_report().nlargest(4, "outlier_score")
    assert sorted(report.index) == [0, 1, 2, 3]
    assert set(report.outlier_column) == {"age"}


def test_columns_that_are_extreme_together_are_named():
    (reason,) = fit_kernel(sample_table()).outlier_report([[7, 0, 9, 0]]).outlier_reason
    assert reason == "c is 9 and a is 7, which are extreme together"


def test_a_broken_derived_column_is_an_outlier():
    table = sample_table().round(2)
    table["total"] = table.a + table.b
    table.loc[5] = [0.5, 0.25, 0.4, 0.4, 0.85]
    report = fit_kernel(table).outlier_report()
    assert report.outlier_score.idxmax() == 5
    assert report.outlier_reason[5] in {
        "total is 0.85, but 0.75 is derived from a and b",
        "a is 0.5, but 0.6 is derived from b and total",
        "b is 0.25, but 0.35 is derived from a and total",
    }


@pytest.mark.slow
def test_given_columns_are_conditioned_on_and_never_attributed():
    table = sample_table()
    model = fit_kernel(table)
    assert "a" not in model.outlier_column(given="a")
    consistent, inconsistent = model.outlier_score([[2, 2, 2, 2], [-1.5, 1, 1, 1]], given="a")
    assert consistent < 2 < 5 < inconsistent


@pytest.mark.slow
def test_a_mixed_table_in_other_units_and_orders_has_the_same_report():
    table = sample_table(120)[["a", "b"]]
    table["kind"] = np.where(table.a > 0, "high", "low")
    table["lead"] = np.where(table.index % 10, 0, 7 + table.index / 40)
    table.loc[3, "lead"] = 900
    table.loc[10:19, "b"] = np.nan
    table.loc[20] = np.nan
    model = DepthEnsemble(bounds={"lead": (0, None)}).fit(table)
    report = model.outlier_report()
    assert report.outlier_score.idxmax() == 3
    assert report.outlier_column[3] == "lead"
    assert pd.isna(report.outlier_column[20])

    other = table.assign(a=1000 * table.a + 5).iloc[::-1, ::-1]
    other_report = DepthEnsemble(bounds={"lead": (0, None)}).fit(other).outlier_report()[::-1]
    differences = (other_report.outlier_score - report.outlier_score).abs()
    assert differences.max() < 1e-6
    assert other_report.outlier_column.equals(report.outlier_column)

    new_rows = [[0, 0, "new", 0], [1, 1, "high", -0.1], [2, 2, "low", 0]]
    new_report = model.outlier_report(pd.DataFrame(new_rows, columns=table.columns))
    assert new_report.outlier_reason.tolist() == [
        "kind is an unseen category",
        "lead is -0.1, outside its bounds",
        "kind is low, where high is likelier",
    ]
    assert (new_report.outlier_score[:2] > 5).all()


@pytest.mark.parametrize("shape", [(3, 1), (4, 2), (6, 10)])
def test_a_tiny_table_has_finite_scores(shape):
    rows = np.random.default_rng(0).normal(size=shape)
    model = fit_kernel(rows)
    assert np.isfinite(model.outlier_score()).all()
    assert np.isfinite(model.outlier_score(1e200 * rows)).all()
    assert set(model.outlier_column()) <= set(range(shape[1]))
