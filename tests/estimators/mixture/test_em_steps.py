"""Compare the compiled EM steps with their formulas."""

import numpy as np
import pytest
from helpers import sample_normal
from numpy.testing import assert_allclose
from scipy.special import logsumexp
from scipy.stats import multivariate_t

from depthdensity.densities.student_mixture import StudentMixture
from depthdensity.estimators.mixture.k_means import run_k_means
from depthdensity.estimators.mixture.scatter_matrices import fit_sparse_scatter
from depthdensity.estimators.mixture.t_mixture import (
    COVARIANCE_STRUCTURES,
    MixtureData,
    encode_one_hot,
    run_em,
)


@pytest.mark.parametrize("structure_name", ["full", "diagonal", "shared"])
@pytest.mark.parametrize("dim", [1, 4, 9])
def test_em_iteration_matches_formulas(structure_name, dim):
    rows = sample_normal(600, dim) @ (np.eye(dim) + sample_normal(dim, dim, seed=1) / 4)
    sample_weight = 1 + np.arange(600) % 2.0
    data = MixtureData(rows, sample_weight, np.full(600, -30.0))
    structure = COVARIANCE_STRUCTURES[structure_name]
    initialization = encode_one_hot(np.arange(600) % 3, 3)
    case_weights = run_em(data, structure, initialization, 1).compute_case_weights(sample_weight)
    fit = run_em(data, structure, initialization, 2)

    totals = case_weights.sum(axis=1)[:, None, None]
    cross_products = totals * [
        np.atleast_2d(np.cov(rows.T, aweights=weights, ddof=0)) for weights in case_weights
    ]
    cross_products *= np.eye(dim) if structure.diagonal else 1
    prior_size = structure.pooled_prior_size
    pooled = cross_products.sum(axis=0) / totals.sum()
    expected_scatters = (cross_products + prior_size * pooled) / (totals + prior_size)
    assert_allclose(fit.centers, case_weights @ rows / totals[:, 0], atol=1e-10)
    assert_allclose(fit.scatters, expected_scatters, atol=1e-10)

    log_terms = np.log(fit.weights)[:, None] + [
        multivariate_t(center, scatter, fit.df).logpdf(rows)
        for center, scatter in zip(fit.centers, fit.scatters, strict=True)
    ]
    log_mixture = logsumexp(log_terms, axis=0)
    log_total = np.logaddexp(log_mixture, -30)
    assert_allclose(fit.responsibilities, np.exp(log_terms - log_total), atol=1e-9)
    assert fit.log_likelihood == pytest.approx(sample_weight @ log_total, rel=1e-10)
    cholesky_factors = np.linalg.cholesky(fit.scatters)
    mixture = StudentMixture(fit.weights, fit.centers, cholesky_factors, np.full(3, fit.df))
    assert_allclose(mixture.logpdf(rows), log_mixture)


def test_sparse_scatter_is_the_sample_without_penalty_and_a_markov_chain_with_it():
    order = np.random.default_rng(0).permutation(8)
    lags = np.abs(order - order[:, None])
    cholesky_factor = np.linalg.cholesky(0.8**lags)
    covariance = np.cov((sample_normal(500, 8) @ cholesky_factor.T).T)
    assert_allclose(fit_sparse_scatter(covariance, 8, 500.0, 0.0), covariance, atol=1e-12)
    precision = np.linalg.inv(fit_sparse_scatter(covariance, 8, 500.0, 15.0))
    assert ((np.abs(precision) > 1e-9) == (lags <= 1)).all()


def test_k_means_finds_separate_clusters():
    true_labels = np.arange(300) % 3
    rows = sample_normal(300, 2) + 30 * true_labels[:, None]
    distortion, labels = run_k_means(np.ascontiguousarray(rows.T), np.array([0.2, 0.5, 0.7]), 20)
    assert len({*zip(true_labels, labels, strict=True)}) == len({*labels}) == 3
    within_variances = [rows[true_labels == k].var(axis=0).sum() for k in range(3)]
    assert distortion == pytest.approx(np.mean(within_variances))
