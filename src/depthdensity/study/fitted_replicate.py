"""A model fitted to a replicate. A study evaluates a model's density only through this module."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from depthdensity.core.global_seeds import seed_global_generators
from depthdensity.core.validation import Array
from depthdensity.study.proposal import fit_background, fit_proposal
from depthdensity.study.samples import Replicate

MASS_TEST_POINT_COUNT = 500  # Enough to detect a mass of 1.1.
MAX_MASS = 1.02  # An estimate may be normalized by numerical integration.
MASS_TEST_LEVEL = 1e-15  # Per fit, so that a study of a billion fits has no false rejection.
ROUND_OFF_MASS = 1e-12  # A density from an FFT has negative round-off errors in its tails.
BETTING_FRACTIONS = np.array([[0.01], [0.1], [0.5], [0.99]])


class UndefinedMetricError(Exception):
    """The metric is not defined for this estimator; the message gives the reason."""


class SignedLog(NamedTuple):
    """An estimate g that may be negative, as log |g| and signs of -1 or 1, one per point."""

    log_magnitudes: Array
    signs: Array

    @classmethod
    def from_log_densities(cls, log_densities: Array) -> Self:
        """Represent an estimate that is nowhere negative."""
        return cls(log_densities, np.ones(log_densities.shape[-1]))

    @property
    def log_positive_part(self) -> Array:
        """The log of max(g, 0)."""
        return np.where(self.signs < 0, -np.inf, self.log_magnitudes)

    def divide_by_exp(self, log_scale: Array | float = 0.0) -> Array:
        """Return g / exp(log_scale), which may be representable where g underflows."""
        return self.signs * np.exp(self.log_magnitudes - log_scale)


def has_density(model: Any) -> bool:
    """Return whether `model` estimates a density, as opposed to having only `fit`."""
    return hasattr(model, "score_samples") or hasattr(model, "pdf")


@dataclass
class FittedReplicate:
    """A fitted model and its replicate, with the evaluations that several metrics use cached.

    Attributes
    ----------
    model : object
        The fitted estimator.
    replicate : Replicate
        The sample that it was fitted to, and the test points.
    probe : sequence of float
        The leading coordinates of the point at which `point_error` is evaluated.
    is_user_defined : bool
        Whether the model runs a user's code. If so, each call gets a copy of the points, and the
        global generators are first seeded with `seed`.
    seed : int
        The seed of the fit.
    has_background : bool
        Whether the estimate is mixed with a t density of weight 1 / (n_samples + 1).
    seconds : float
        The CPU time of the fit.
    oracle_value : float or None
        The value of the parameter that an oracle tunes.
    note : str
        The `note` column of the rows that succeed.
    """

    model: Any
    replicate: Replicate
    probe: Sequence[float] = ()
    is_user_defined: bool = True
    seed: int = 0
    has_background: bool = False
    seconds: float = np.nan
    oracle_value: float | None = None
    note: str = ""
    _intervals: dict[float, Array] = field(default_factory=dict, init=False)

    @property
    def has_unit_mass(self) -> bool:
        """Whether the estimate integrates to 1; true unless the model declares otherwise."""
        return getattr(self.model, "has_unit_mass", True)

    def call_method(self, method: Any, points: Array, *arguments: Any) -> Array:
        """Return `method(points, *arguments)` as a float array, isolating a user's code."""
        if self.is_user_defined:
            seed_global_generators(self.seed)
            points = points.copy()
        return np.array(method(points, *arguments), float)

    @cached_property
    def may_be_negative(self) -> bool:
        """Whether the model has a user's `pdf` that no subclass's `score_samples` supersedes."""
        for owner in type(self.model).__mro__:
            if vars(owner).keys() & {"pdf", "score_samples"}:
                return "pdf" in vars(owner) and not owner.__module__.startswith("depthdensity.")
        return not hasattr(self.model, "score_samples")

    def evaluate_estimate(self, points: Array) -> SignedLog:
        """Return the estimate, with any background, at `points` of shape (n_points, n_features)."""
        if self.may_be_negative:
            densities = self._call_density_method("pdf", points)
            # Where both methods apply, `score_samples` is better, because it does not underflow.
            if (densities < 0).any() or not hasattr(self.model, "score_samples"):
                if self.has_background:
                    sample = self.replicate.sample
                    densities = len(sample) * densities + fit_background(sample).pdf(points)
                    densities /= len(sample) + 1
                with np.errstate(divide="ignore"):
                    return SignedLog(np.log(np.abs(densities)), np.where(densities < 0, -1.0, 1.0))
        log_densities = self._call_density_method("score_samples", points)
        return SignedLog.from_log_densities(self._mix_with_background(log_densities, points))

    def compute_log_density(self, points: Array) -> Array:
        """Return the log of the estimate's positive part at `points`, shape (n_points,)."""
        return self.evaluate_estimate(points).log_positive_part

    def _call_density_method(self, name: str, points: Array) -> Array:
        values = self.call_method(getattr(self.model, name), points)
        if values.shape != (len(points),) or np.isnan(values).any():
            quantity = "density" if name == "pdf" else "log density"
            raise ValueError(f"{name} must return one {quantity} per row, and no NaN")
        return values

    def _mix_with_background(self, log_densities: Array, points: Array) -> Array:
        if not self.has_background:
            return log_densities
        sample = self.replicate.sample
        log_background = fit_background(sample).logpdf_validated(points)
        log_sum = np.logaddexp(log_densities + np.log(len(sample)), log_background)
        return log_sum - np.log(len(sample) + 1)

    @cached_property
    def test_estimate(self) -> SignedLog:
        """The estimate at the test points."""
        estimate = self.evaluate_estimate(self.replicate.test_points)
        log_densities = estimate.log_positive_part
        if self.replicate.truth is not None:
            self._check_mass(log_densities, self.replicate.test_log_densities)
        elif self.is_user_defined and np.isposinf(log_densities).any():
            raise ValueError("impossible scores: the log density is +inf at a held-out row")
        return estimate

    @cached_property
    def negative_mass(self) -> float:
        """The integral of max(-g, 0), by importance sampling; 0 if no point has g < 0."""
        if not self.may_be_negative:
            return 0.0
        replicate = self.replicate
        if replicate.truth is None:
            estimate, log_proposal = self._proposal_estimate
        else:
            if replicate.test_point_count < MASS_TEST_POINT_COUNT:
                replicate = replace(replicate, test_point_count=MASS_TEST_POINT_COUNT)
            points, log_true, log_proposal = replicate.importance_sample
            estimate = self.evaluate_estimate(np.vstack([replicate.test_points, points]))
            log_proposal = np.logaddexp(log_true, log_proposal) - np.log(2)
        return np.maximum(-estimate.divide_by_exp(log_proposal), 0).mean()

    @cached_property
    def _proposal_estimate(self) -> tuple[SignedLog, Array]:
        """The estimate and a proposal's log density at draws from that proposal, for a data set."""
        rng = self.replicate.derive_generator("check")
        proposal = fit_proposal(self.replicate.sample, rng)
        points = proposal.sample(MASS_TEST_POINT_COUNT, rng)
        estimate = SignedLog.from_log_densities(np.full(MASS_TEST_POINT_COUNT, -np.inf))
        # A correct estimator may raise an error at points so far from its data.
        with suppress(Exception):
            estimate = self.evaluate_estimate(points)
        return estimate, proposal.logpdf_validated(points)

    def require_unit_mass(self) -> None:
        """Raise UndefinedMetricError if the model declares that it does not integrate to 1."""
        if not self.has_unit_mass:
            raise UndefinedMetricError("the estimate does not integrate to 1")

    @property
    def normalized_log_densities(self) -> Array:
        """The log of the estimate at the test points, if it is a probability density."""
        self.require_unit_mass()
        if self.negative_mass > ROUND_OFF_MASS or (self.test_estimate.signs < 0).any():
            raise UndefinedMetricError("the estimate takes negative values")
        return self.test_estimate.log_magnitudes

    def compute_interval(self, level: float) -> Array:
        """Return the lower and upper confidence limits at the test points, shape (2, n_points)."""
        if level in self._intervals:
            return self._intervals[level]
        method = self.get_model_attribute("interval")
        points = self.replicate.test_points
        limits = self.call_method(method, points, level)
        if limits.shape != (2, len(points)) or not (limits[0] <= limits[1]).all():
            raise ValueError(
                f"interval must return (lower, upper), each of shape ({len(points)},), "
                "with lower <= upper"
            )
        self._intervals[level] = limits
        return limits

    def get_model_attribute(self, *names: str) -> Any:
        """Return the first of these attributes that exists, or raise UndefinedMetricError."""
        for name in names:
            if hasattr(self.model, name):
                return getattr(self.model, name)
        raise UndefinedMetricError(f"the estimator has no {names[0]}")

    def check_scores(self) -> None:
        """Raise ValueError if no density could give the model's scores, whatever the metrics."""
        replicate = self.replicate
        if not has_density(self.model):
            return
        if replicate.truth is None:
            estimate, log_proposal = self._proposal_estimate
            self._check_mass(estimate.log_positive_part, log_proposal)
        elif replicate.test_point_count < MASS_TEST_POINT_COUNT:
            points = replicate.draw_points("check", MASS_TEST_POINT_COUNT)
            self._check_mass(
                self.compute_log_density(points), replicate.compute_true_log_density(points)
            )
        self.test_estimate  # noqa: B018

    def _check_mass(self, log_densities: Array, sampling_log_densities: Array) -> None:
        """Test that the estimate g has mass at most `MAX_MASS`, at points drawn from f.

        For any density g, E[g/f] is at most 1. So for a betting fraction s, the product of
        1 - s + s g/f has a mean of at most 1 too, and by Markov's inequality it exceeds 1/p with
        probability at most p, however heavy the tails of g/f (Ville 1939).

        The positive part of a signed estimate has the mass 1 + `negative_mass`. Twice that excess
        is allowed, because it is only estimated.
        """
        if np.isposinf(log_densities).any():
            raise ValueError("impossible scores: the log density is +inf at a random point")
        ratios = np.exp(np.minimum(log_densities - sampling_log_densities, 600))
        if not self.has_unit_mass or ratios.mean() <= MAX_MASS:
            return
        max_mass = MAX_MASS + 2 * self.negative_mass
        log_e_values = np.log1p(BETTING_FRACTIONS * (ratios / max_mass - 1)).sum(axis=1)
        if log_e_values.max() > np.log(len(BETTING_FRACTIONS) / MASS_TEST_LEVEL):
            raise ValueError(
                f"impossible scores: the mean of g/f over draws from f is "
                f"{ratios.mean():.3g}, but E[g/f] cannot exceed 1; return "
                f"{'' if self.may_be_negative else 'the log of '}a density that integrates to 1, "
                "or set has_unit_mass = False"
            )
