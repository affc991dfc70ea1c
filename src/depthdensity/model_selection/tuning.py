"""The tuned values of held-out scoring, highest-density regions and confidence intervals."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ModelSelectionTuning:
    """The values that all estimators use. docs/methods.md describes the procedures."""

    # Above this many rows, one row influences the tuning too little to justify refits.
    large_sample_threshold: int = 5000
    # The minimum number of folds up to that threshold, and above it.
    min_folds: int = 10
    min_large_sample_folds: int = 3

    # Up to this many runs of similar rows are classes of a sorted table, and more are subjects.
    max_class_count: int = 10
    # The runs of a sort key are classes, however many, if their mean length is at least this.
    min_class_size: int = 10
    # The variogram at lag 1 over that at a lag L. Above this, which is a correlation of about 1/3,
    # holding out blocks costs more than the dependence does.
    max_adjacent_distance_ratio: float = 0.8
    # The variogram's rise from lag L to 2L, over that from 1 to L, is about 1 in a sorted table,
    # and up to 0.5 in 300 rows of an AR(1) series at 0.95.
    max_variogram_slope_ratio: float = 0.6
    min_concavity_z: float = 2.5
    # The terms of this statistic are correlated, so its null standard deviation is about 1.15.
    min_dependence_z: float = 4.5
    # The t statistic over this many contiguous batches is below 3 unless half of them contribute.
    batch_count: int = 10
    min_batch_t: float = 3.0
    # The length of a block of dependent rows, in lags at which the dependence halves.
    half_ranges_per_block: int = 10
    min_blocks: int = 5

    # The fraction of the lowest held-out scores that sets the decay rate of their tail.
    region_tail_fraction: float = 0.1

    # For regions given some columns: the draws from the fit, how many of them are a row's
    # neighbors, and the quantile of their scores that is made equal everywhere.
    conditional_draws: int = 10_000
    conditional_neighbors: int = 600
    conditional_quantile: float = 0.05
    # Held-out rows then correct what the fit smooths away, at twice that quantile, where they are
    # less noisy. A row has this times n^(3/4) neighbors, and half the correction with this many.
    held_out_neighbor_factor: float = 2.0
    held_out_prior_neighbors: int = 60
    # The draws that estimate how missing values change a score: at least this many, and per column.
    min_pattern_draws: int = 2000
    pattern_draws_per_column: int = 10

    # Each split gives two half-sample fits.
    interval_split_count: int = 15
    # The number of splits if refits are slow. The t quantile allows for the noisier variance.
    slow_interval_split_count: int = 5
    # The bandwidth on the probability scale is this times n^(-1/5): a third of the reference rule.
    interval_bandwidth_factor: float = 0.1
    interval_bin_count: int = 512
    # The minimum variance, as a fraction of the count variance. The bound can only increase the
    # variance, so at 1 the intervals overcover.
    min_variance_fraction: float = 0.75
    # Monte Carlo error then adds 10% to the variance, or more when a maximum below applies.
    draws_per_row: int = 10
    min_draws: int = 2000
    max_draws: int = 200_000
    # The maximum when the log density must be evaluated at each draw.
    max_scored_draws: int = 10_000


TUNING = ModelSelectionTuning()
