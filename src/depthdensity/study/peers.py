"""Competing estimators that need an adapter. The vine and the flow need the `league` extra.

None uses this package's statistics.
"""

from copy import deepcopy
from importlib.util import find_spec
from typing import Any, Self

import numpy as np
from scipy import stats
from scipy.optimize import minimize_scalar
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GroupKFold, GroupShuffleSplit
from sklearn.preprocessing import StandardScaler
lazy import torch
lazy import zuko
lazy from pyvinecopulib import FitControlsVinecop, families
lazy from pyvinecopulib.sklearn import VineDensity

from depthdensity.core.registry import MissingDependencyError
from depthdensity.core.validation import Array, Indices

FLOW_LEARNING_RATE = 5e-3
FLOW_BATCH_SIZE = 256
KERNEL_FOLD_COUNT = 5
# In standard deviations; adjacent ones differ by 15%.
KERNEL_BANDWIDTHS = np.geomspace(0.02, 2, 33)
T_DF_RANGE = (1, 1000)
T_MAX_ITERATIONS = 200
T_TOLERANCE = 1e-6  # In the log-likelihood per row.
NORMALIZATION_DRAW_COUNT = 100_000
# Transformed values with a smaller SD, relative to their magnitude, are dominated by round-off.
MIN_RELATIVE_SD = 1e-8


def _require_package(package: str) -> None:
    if find_spec(package) is None:
        raise MissingDependencyError(f'needs {package}; install it with pip install ".[league]"')


def _fill_groups(groups: Indices | None, row_count: int) -> Indices:
    return np.arange(row_count) if groups is None else groups


class CrossValidatedKernel:
    """SciPy's Gaussian kernel estimate on whitened data, with a cross-validated bandwidth.

    As under a study's `floor`, each validation density is mixed with a t of weight 1 / (n + 1).
    Otherwise one outlier would determine the bandwidth.

    Attributes
    ----------
    kde_ : scipy.stats.gaussian_kde
        The fitted estimate. Its `factor` is the bandwidth.
    """

    def fit(self, X: Array, groups: Indices | None = None) -> Self:
        """Fit to `X`, shape (n_samples, n_features), holding out whole `groups`."""
        groups = _fill_groups(groups, len(X))
        splitter = GroupKFold(min(KERNEL_FOLD_COUNT, len(np.unique(groups))))
        rows = StandardScaler().fit_transform(X)
        scores = np.zeros(len(KERNEL_BANDWIDTHS))
        for training, validation in splitter.split(rows, groups=groups):
            kde = stats.gaussian_kde(rows[training].T)
            background = stats.multivariate_t(shape=np.cov(rows.T), df=3).logpdf(rows[validation])
            for index, bandwidth in enumerate(KERNEL_BANDWIDTHS):
                kde.set_bandwidth(bandwidth)
                log_densities = kde.logpdf(rows[validation].T)
                scores[index] += np.logaddexp(log_densities, background - np.log(kde.n)).sum()
        self.kde_ = stats.gaussian_kde(X.T, KERNEL_BANDWIDTHS[scores.argmax()])
        return self

    def score_samples(self, X: Array) -> Array:
        """Return the log density at each row of `X`, shape (n_points,)."""
        return self.kde_.logpdf(X.T)


class YeoJohnsonT:
    """A multivariate t after SciPy's Yeo-Johnson transform of each column, by maximum likelihood.

    A column is standardized before its transform if that gives a higher likelihood. A transform
    with a power outside [0, 2] has a bounded range, so the t is truncated to it.

    Parameters
    ----------
    random_state
        Seeds the draws that estimate the t's mass within the transforms' ranges.

    Attributes
    ----------
    centers_, scales_, powers_ : ndarray of shape (n_features,)
        Each column's transform is `yeojohnson((x - center) / scale, power)`.
    scaler_ : StandardScaler
        Standardizes the transformed columns.
    t_ : scipy.stats.multivariate_t
        The distribution of the result.
    mass_ : float
        Its mass within the transforms' ranges.
    """

    def __init__(self, random_state: int = 0) -> None:
        self.random_state = random_state

    def fit(self, X: Array) -> Self:
        """Fit to `X`, shape (n_samples, n_features), and return the estimator."""
        self.centers_, self.scales_, self.powers_ = np.array([*map(_fit_yeo_johnson, X.T)]).T
        transformed, _ = self._transform(X)
        self.scaler_ = StandardScaler().fit(transformed)
        self.t_ = _fit_multivariate_t(self.scaler_.transform(transformed))
        draws = self.t_.rvs(NORMALIZATION_DRAW_COUNT, np.random.default_rng(self.random_state))
        draws = self.scaler_.inverse_transform(draws.reshape(-1, X.shape[1]))
        signed_powers = np.where(draws >= 0, self.powers_, 2 - self.powers_)
        self.mass_ = (signed_powers * abs(draws) > -1).all(axis=1).mean()
        return self

    def score_samples(self, X: Array) -> Array:
        """Return the log density at each row of `X`, shape (n_points,)."""
        transformed, log_jacobians = self._transform(X)
        log_normalizer = np.log(self.scaler_.scale_).sum() + np.log(self.mass_)
        return self.t_.logpdf(self.scaler_.transform(transformed)) + log_jacobians - log_normalizer

    def _transform(self, X: Array) -> tuple[Array, Array]:
        columns = map(
            _apply_yeo_johnson, X.T, self.centers_, self.scales_, self.powers_, strict=True
        )
        values, log_slopes = zip(*columns, strict=True)
        return np.column_stack(values), np.sum(log_slopes, axis=0)


def _apply_yeo_johnson(
    column: Array, center: float, scale: float, power: float
) -> tuple[Array, Array]:
    """Return the transformed values, and the logarithm of the transform's slope at each."""
    values = (column - center) / scale
    log_slopes = (power - 1) * np.sign(values) * np.log1p(abs(values)) - np.log(scale)
    return stats.yeojohnson(values, power), log_slopes


def _fit_yeo_johnson(column: Array) -> tuple[float, float, float]:
    """Return the center, scale and power under which `column` is likeliest to be normal."""

    def compute_log_likelihood(parameters: tuple[float, float, float]) -> float:
        values, log_slopes = _apply_yeo_johnson(column, *parameters)
        if not MIN_RELATIVE_SD * abs(values).max() < values.std() < np.inf:
            return -np.inf
        return log_slopes.mean() - np.log(values.std())

    candidates = [
        (center, scale, stats.yeojohnson_normmax((column - center) / scale))
        for center, scale in [(column.mean(), column.std()), (0.0, 1.0)]
    ]
    with np.errstate(over="ignore"):
        return max(candidates, key=compute_log_likelihood)


def _fit_multivariate_t(rows: Array) -> Any:
    """Return the `scipy.stats.multivariate_t` of maximum likelihood, which SciPy cannot fit."""

    def fit_with_df(log_df: float) -> tuple[float, Any]:
        df = np.exp(log_df)
        weights = np.ones(len(rows))
        loss = np.inf
        for _ in range(T_MAX_ITERATIONS):
            center = np.average(rows, axis=0, weights=weights)
            shape = np.atleast_2d(np.cov(rows.T, aweights=weights, bias=True))
            distribution = stats.multivariate_t(center, shape, df)
            previous_loss = loss
            loss = -distribution.logpdf(rows).mean()
            if previous_loss - loss < T_TOLERANCE:
                break
            squared_distances = ((rows - center) @ np.linalg.inv(shape) * (rows - center)).sum(1)
            weights = 1 / (df + squared_distances)
        return loss, distribution

    optimum = minimize_scalar(
        lambda log_df: fit_with_df(log_df)[0], bounds=np.log(T_DF_RANGE), options={"xatol": 0.02}
    )
    return fit_with_df(optimum.x)[1]


class StandardizedMixture:
    """scikit-learn's `GaussianMixture` on standardized columns, since its start depends on units.

    Parameters
    ----------
    n_components, random_state
        Passed to `GaussianMixture`.

    Attributes
    ----------
    scaler_ : StandardScaler
        Standardizes the columns.
    mixture_ : GaussianMixture
        The fitted mixture.
    """

    def __init__(self, n_components: int = 200, random_state: int = 0) -> None:
        self.n_components = n_components
        self.random_state = random_state

    def fit(self, X: Array) -> Self:
        """Fit to `X`, shape (n_samples, n_features), and return the estimator."""
        self.scaler_ = StandardScaler().fit(X)
        mixture = GaussianMixture(self.n_components, random_state=self.random_state)
        self.mixture_ = mixture.fit(self.scaler_.transform(X))
        return self

    def score_samples(self, X: Array) -> Array:
        """Return the log density at each row of `X`, shape (n_points,)."""
        log_densities = self.mixture_.score_samples(self.scaler_.transform(X))
        return log_densities - np.log(self.scaler_.scale_).sum()


class ParametricVine:
    """pyvinecopulib's vine copula, with kernel margins and families fitted by Kendall's tau.

    Attributes
    ----------
    vine_ : VineDensity
        The fitted vine.
    """

    def check_parameters(self) -> None:
        """Raise MissingDependencyError if pyvinecopulib is not installed."""
        _require_package("pyvinecopulib")

    def fit(self, X: Array) -> Self:
        """Fit to `X`, shape (n_samples, n_features), and return the estimator."""
        controls = FitControlsVinecop(family_set=families.itau, parametric_method="itau")
        self.vine_ = VineDensity(controls=controls).fit(X)
        return self

    def score_samples(self, X: Array) -> Array:
        """Return the log density at each row of `X`, shape (n_points,)."""
        return self.vine_.score_samples(X)


class SplineFlow:
    """zuko's neural spline flow on whitened data, with early stopping on a fifth of the groups.

    Parameters
    ----------
    steps
        The maximum number of Adam steps.
    patience
        The number of steps without a better validation score after which training stops.
    random_state
        The seed of PyTorch's generator and of the validation split.
    validation_interval
        The number of steps between validation scores.

    Attributes
    ----------
    center_ : ndarray of shape (n_features,)
        The sample mean.
    whitening_ : ndarray of shape (n_features, n_features)
        The transposed inverse of the Cholesky factor of the sample covariance.
    flow_ : zuko.flows.NSF
        The flow with the best validation score.
    """

    def __init__(
        self,
        steps: int = 300,
        patience: int = 20,
        random_state: int = 0,
        validation_interval: int = 1,
    ) -> None:
        self.steps = steps
        self.patience = patience
        self.random_state = random_state
        self.validation_interval = validation_interval

    def check_parameters(self) -> None:
        """Raise MissingDependencyError if zuko is not installed."""
        _require_package("zuko")

    def fit(self, X: Array, groups: Indices | None = None) -> Self:
        """Fit to `X`, shape (n_samples, n_features), holding out whole `groups`."""
        torch.manual_seed(self.random_state % 2**63)
        self.center_ = X.mean(axis=0)
        self.whitening_ = np.linalg.inv(np.linalg.cholesky(np.atleast_2d(np.cov(X.T)))).T
        splitter = GroupShuffleSplit(1, test_size=0.2, random_state=self.random_state % 2**32)
        (split,) = splitter.split(X, groups=_fill_groups(groups, len(X)))
        training, validation = (self._whiten(X[indices]) for indices in split)
        flow = zuko.flows.NSF(X.shape[1], transforms=2, hidden_features=(32, 32))
        optimizer = torch.optim.Adam(flow.parameters(), FLOW_LEARNING_RATE)
        best_score = -np.inf
        best_step = 0
        for step in range(self.steps + 1):
            if step % self.validation_interval == 0:
                with torch.no_grad():
                    score = float(flow().log_prob(validation).mean())
                if score > best_score:
                    best_score = score
                    best_step = step
                    self.flow_ = deepcopy(flow)
                if step - best_step >= self.patience:
                    break
            optimizer.zero_grad()
            batch = training[torch.randperm(len(training))[:FLOW_BATCH_SIZE]]
            loss = -flow().log_prob(batch).mean()
            loss.backward()
            optimizer.step()
        return self

    def score_samples(self, X: Array) -> Array:
        """Return the log density at each row of `X`, shape (n_points,)."""
        log_densities = self.flow_().log_prob(self._whiten(X)).detach().numpy()
        return log_densities.astype(float) + np.log(self.whitening_.diagonal()).sum()

    def _whiten(self, X: Array) -> torch.Tensor:
        return torch.tensor((X - self.center_) @ self.whitening_).float()
