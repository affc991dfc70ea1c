"""Tuned values of `DepthDensity`, `DepthKDE` and the robust t fit that both start from."""

from dataclasses import dataclass, field

import numpy as np

from depthdensity.core.validation import Array


@dataclass(frozen=True)
class RobustTTuning:
    """Tuned values of the multivariate t fit that excludes outliers."""

    # Fraction of the rows in the initial minimum covariance determinant (MCD) subset. At most the
    # remaining fraction is flagged as outliers.
    support_fraction: float = 0.75
    # Expected fraction of the flagged rows that belong to the tail of the fitted t.
    false_discovery_rate: float = 0.02
    # Above this row count, the initial fit uses a systematic subsample.
    max_initial_rows: int = 30_000


@dataclass(frozen=True)
class ParametricStartTuning:
    """Candidate grids and prior probabilities of the parametric start.

    Adjacent grid values are indistinguishable in a sample of a few thousand rows.
    """

    # Degrees of freedom of the t candidates.
    heavy_dfs: Array = field(default_factory=lambda: np.geomspace(0.4, 60, 28))
    # Powers p of the generator exp(-r^p): the normal at p = 2, the uniform ball in the limit.
    peaked_powers: Array = field(default_factory=lambda: np.geomspace(0.6, 1.8, 8))
    flat_powers: Array = field(default_factory=lambda: np.geomspace(2.25, 8, 11))
    steep_powers: Array = field(default_factory=lambda: np.geomspace(10, 300, 13))
    # Gamma shapes of r^p for the annular candidates, whose mode is away from the center.
    annular_shapes: Array = field(
        default_factory=lambda: np.array([0.15, 0.3, 0.6, 1.2, 2.5, 6, 20, 200])
    )
    # Factors on the annular power p that matches the sample's standard deviation of log r.
    annular_power_factors: Array = field(default_factory=lambda: np.exp(np.linspace(-0.3, 0.3, 9)))
    # Prior probability of each family, divided equally among its candidates.
    priors: dict[str, float] = field(
        default_factory=lambda: {
            "normal": 0.2,  # A single candidate, and the most common true density.
            "heavy": 0.15,  # The likelihood of a few extreme rows dominates any prior.
            "peaked": 0.07,  # Like "heavy", except for a cusp that small samples cannot show.
            "flat": 0.4,  # Light tails show only as absent rows, so small samples rely on priors.
            "steep": 0.09,  # A sharp boundary is rare, and evident in the likelihood if present.
            "annular": 0.09,  # The same holds for an annular density.
        }
    )
    # A candidate with a lower posterior probability has a negligible effect on the average.
    min_posterior: float = 1e-4
    # Radii are merged into this many bins, which determines each scale to four digits.
    max_bins: int = 600


@dataclass(frozen=True)
class DepthDensityTuning:
    """Tuned values of `DepthDensity`."""

    # Bandwidths of the kernel correction on the probability scale of the parametric start, in
    # decreasing order. The first leaves the start unchanged.
    bandwidths: Array = field(default_factory=lambda: np.append(10.0, np.geomspace(0.5, 0.004, 18)))
    # The smoothest candidate whose leave-one-out log-likelihood is within this of the maximum is
    # selected.
    log_likelihood_tolerance: float = 1.5
    # Pseudo-count of a Cauchy background component, which keeps the density positive everywhere.
    background_pseudo_count: float = 0.1
    # Beyond the outermost row, the background decays like a t with these degrees of freedom:
    # slowly enough to protect the likelihood, and fast enough that fewer than one draw in a
    # million is implausibly extreme.
    background_tail_df: int = 6
    # Iterations of Fisher scoring for the center and the shape.
    max_scoring_iterations: int = 4
    # Fisher scoring estimates d (d + 3) / 2 parameters from the few rows near the boundary.
    min_scoring_rows_per_dimension: int = 5
    # Significance level of the tests for uniform directions of the outer rows.
    anisotropy_significance: float = 1e-3
    # A depth region lies between the balls of these multiples of its volume. Heavy-tailed
    # samples give regions with long thin spikes, whose volume needs too many integration points.
    volume_ratios: tuple[float, float] = (0, 10)
    # If the regions need more integration points than this, which take seconds, they get the
    # narrower volume_ratios of DepthKDE, provided that those raise the leave-one-out likelihood.
    elongated_point_count: int = 2**17
    # Target standard error of the total mass: four standard errors keep the mass within 1% of 1.
    target_error: float = 0.0025
    # The target for refits, which is small relative to the variation of the rows' log densities.
    low_precision_error: float = 0.02
    # This many integration points attain low_precision_error up to low_precision_max_dim.
    low_precision_point_count: int = 4096
    low_precision_max_dim: int = 6


@dataclass(frozen=True)
class DepthKDETuning:
    """Tuned values of `DepthKDE`."""

    # On the radius scale, a depth region lies between the balls of these multiples of its volume.
    # Without the upper limit, the outer regions have a spike towards each extreme row, and lose to
    # a kernel estimate on t data. Without the lower, sampled simplices leave holes at the center.
    volume_ratios: tuple[float, float] = (0.5, 2)
    # The default h_f / h on each scale. The L1 error changes little with it, but in high dimension
    # a larger ratio makes the center too low, and a smaller one too high.
    depth_bandwidth_ratio: float = 0.65
    radius_bandwidth_ratio: float = 0.85
    # A local minimum at the center is filled unless the lack of rows there is this significant.
    dip_significance: float = 1e-3
    # The candidates of bandwidth="cv", as multiples of the rule of thumb.
    cv_multipliers: Array = field(default_factory=lambda: np.geomspace(4, 1 / 8, 21))
    # A row's leave-one-out kernel sum is at least this fraction of its own kernel. Otherwise the
    # most isolated row alone determines the cross-validated bandwidth.
    min_held_out_fraction: float = 0.05
    # Cross-validation scores at most this many rows, at equally spaced ranks.
    max_scored_rows: int = 2000
    # With groups, cross-validation refits the depth once per fold.
    group_fold_count: int = 5

    # Each level costs a kernel sum at every candidate bandwidth, and more do not change the result.
    max_levels: int = 400
    # With fewer integration points of positive depth, the volume's relative error exceeds 20%.
    min_points_in_hull: int = 30
    # The number of integration points doubles from initial_point_count, up to max_point_count,
    # until the relative standard error of the mass is below target_error.
    initial_point_count: int = 4096
    max_point_count: int = 2**16
    target_error: float = 0.015
    # A fit with a larger relative standard error is rejected. Batch means overstate the error of
    # Sobol points about twofold, so this keeps the mass within 2% of 1.
    max_error: float = 0.03


ROBUST_T_TUNING = RobustTTuning()
START_TUNING = ParametricStartTuning()
DEPTH_DENSITY_TUNING = DepthDensityTuning()
DEPTH_KDE_TUNING = DepthKDETuning()
