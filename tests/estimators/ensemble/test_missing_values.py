"""DepthEnsemble's missing values, imputation, quantiles and conditional regions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import ndtri

from depthdensity import DepthEnsemble
from depthdensity.estimators.ensemble.prediction import _compute_means

pytestmark = pytest.mark.slow


def draw_patients(size, seed):
    """The marker's mean and spread both grow with age."""
    rng = np.random.default_rng(seed)
    age = rng.normal(60, 10, size)
    marker = age / 5 + np.exp((age - 60) / 25) * rng.normal(size=size)
    stage = np.where(age + rng.normal(0, 3, size) > 62, "late", "early")
    return pd.DataFrame({"age": age, "marker": marker, "stage": stage})


@pytest.fixture(scope="module")
def model():
    """Fitted with the marker missing mostly in older patients, and with some stages missing."""
    frame = draw_patients(600, 0)
    uniforms = np.random.default_rng(1).random((2, 600))
    frame.loc[uniforms[0] < np.where(frame.age > 60, 0.6, 0.05), "marker"] = np.nan
    frame.loc[uniforms[1] < np.where(frame.age > 60, 0.5, 0.05), "stage"] = None
    return DepthEnsemble().fit(frame)


def test_values_that_are_missing_at_random_cause_no_bias(model):
    complete = draw_patients(600, 0)
    draws = model.sample(20_000, 0, as_frame=True)
    assert np.nanmean(model.rows_[:, 1]) < complete.marker.mean() - 0.5
    assert draws.marker.mean() == pytest.approx(complete.marker.mean(), abs=0.15)
    assert (draws.stage == "late").mean() == pytest.approx(
        (complete.stage == "late").mean(), abs=0.03
    )


def test_an_incomplete_row_has_its_marginal_density(model):
    rows = draw_patients(20, 2)
    expected = model.marginal(["age", "stage"]).logpdf(rows)
    assert_allclose(model.score_samples(rows.assign(marker=np.nan)), expected, atol=1e-6)
    assert model.score_samples([[np.nan, np.nan, None]]) == pytest.approx(0, abs=1e-9)


def test_imputation_gives_conditional_means_and_modes(model):
    rows = pd.DataFrame(
        {
            "note": ["a", "b", "c"],
            "stage": [None, "late", None],
            "age": [45, 66, 72],
            "marker": [9, None, None],
        },
        index=[7, 8, 9],
    )
    completed = model.impute(rows)
    assert completed.stage.tolist() == ["early", "late", "late"]
    assert_allclose(completed.marker, [9, 66 / 5, 72 / 5], atol=0.5)
    assert completed[["note", "age"]].equals(rows[["note", "age"]])
    assert rows.marker.isna().sum() == 2


def test_a_training_row_is_imputed_from_its_neighbors():
    rng = np.random.default_rng(0)
    complete = rng.normal(size=(25, 4)).repeat(6, axis=0) + 0.02 * rng.normal(size=(150, 4))
    complete = rng.permutation(complete)
    is_missing = np.arange(150)[:, None] % 10 == np.arange(4)
    data = np.where(is_missing, np.nan, complete)
    errors = (DepthEnsemble().fit(data).impute(data) - complete)[is_missing]
    assert np.abs(errors).mean() < 0.2


def test_a_tail_beyond_the_data_does_not_dominate_an_imputation():
    values = np.array([[0, 1, 2, 3, 1e6], [0, 1, 2, 3, 9], [18, 19, 20, 21, 22]])
    means = _compute_means(values, rows=None, training_values=np.array([0, np.nan, 10]))
    assert_allclose(means, [16 / 5, 15 / 5, 20])


def test_quantiles_match_the_true_conditional_ones(model):
    rows = draw_patients(3000, 3)
    quantiles = model.predict_quantiles(rows.drop(columns="marker"), "marker", [0.05, 0.5, 0.95])
    true_quantiles = rows.age.to_numpy()[:, None] / 5 + np.outer(
        np.exp((rows.age - 60) / 25), ndtri([0.05, 0.5, 0.95])
    )
    assert np.abs(quantiles - true_quantiles).mean() < 0.25
    assert rows.marker.between(quantiles[:, 0], quantiles[:, 2]).mean() == pytest.approx(
        0.9, abs=0.03
    )
    with pytest.raises(ValueError, match="column 'stage' is categorical"):
        model.predict_quantiles(rows, "stage", [0.5])


def test_regions_hold_their_probability_at_each_age_and_with_missing_values(model):
    rows = draw_patients(3000, 4)
    bands = np.digitize(rows.age, [52, 60, 68])
    assert (model.hdr_probability(rows) > 0.95)[bands == 3].mean() > 0.1
    is_flagged = pd.Series(model.hdr_probability(rows, given=["age"]) > 0.95)
    assert is_flagged.groupby(bands).mean().between(0.025, 0.08).all()
    for column in rows:
        assert 0.025 < (model.hdr_probability(rows.assign(**{column: None})) > 0.95).mean() < 0.09


@pytest.mark.filterwarnings("error")
def test_a_refit_with_a_constant_column_has_finite_scores():
    rows = np.random.default_rng(0).normal(size=(8, 3))
    rows[1, 0] = rows[0, 0]
    model = DepthEnsemble().fit(rows)
    assert np.isfinite(model.refit_density(np.arange(8) >= 2).logpdf(rows)).all()
