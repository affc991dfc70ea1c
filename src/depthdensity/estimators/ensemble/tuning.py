"""The tuned values of `DepthEnsemble`. docs/ensemble.md says on which data they were chosen."""

from dataclasses import dataclass


@dataclass(frozen=True)
class EnsembleTuning:
    """The tuned values of the ensemble's transforms, base estimators, search and final fit.

    Costs are in the nominal seconds of `BaseEstimatorConfig.estimate_cost`.
    """

    # Marginal transforms

    # With fewer rows the columns are not transformed.
    min_transform_rows: int = 20
    transform_knot_count: int = 1024
    # The grid of knots extends this many standard deviations beyond the data.
    transform_grid_margin: float = 1.5
    # Beyond the data, a transform's slope increases by its last value per standard deviation, for
    # this many standard deviations.
    transform_tail_length: int = 10
    # The asinh transform is fitted to at most this many weighted order statistics.
    order_statistic_count: int = 64
    # A value this many times as far from the median as nearly all others affects no transform.
    outlier_distance_ratio: int = 5
    # A transform must gain this log-likelihood, which about 1 normal column in 50 does by chance.
    min_transform_gain: float = 3.0
    # The normal-scores transform's kernel bandwidths, as fractions of the range of the knots.
    min_relative_bandwidth: float = 0.0015
    max_relative_bandwidth: float = 0.08
    bandwidth_count: int = 7

    # A component or a kernel has at least this times the variance of its rows' dequantization
    # noise. Kernels one rounding step apart then sum to a smooth curve.
    min_variance_per_noise: float = 6.0
    # That variance is averaged over this fraction of the column's sorted values.
    noise_window_fraction: float = 0.05

    # Base estimators

    factor_iterations: int = 20
    # A fraction of a column's variance. EM converges slowly to 0 where a factor equals a column.
    min_uniqueness: float = 1e-6
    # The EM iterations from a random initialization, and from a fit of DepthMixture's search.
    randomized_iterations: int = 15
    cluster_iterations: int = 60
    # Lloyd's iterations find separate clusters, but they make the initializations similar, and
    # diversity also improves the ensemble. So only low-shrinkage mixtures run them.
    low_shrinkage_k_means_iterations: int = 5
    # The fields of the mixtures' CovarianceStructure. High-shrinkage components overlap and take
    # their correlations from the pooled scatter. Nearby values give similar results.
    low_shrinkage_prior_size_per_column: float = 0.4
    high_shrinkage_prior_size_per_column: float = 2.0
    sparse_prior_size_per_column: float = 3.0
    high_shrinkage_variance_prior_size: float = 3.0
    high_shrinkage_temperature: float = 1.6
    # A kernel is centered at its cluster's center plus this multiple of its row's residual, so the
    # kernels' centers account for half of the cluster's scatter.
    kernel_residual_factor: float = 0.5**0.5

    # Tail parameters

    # Heavier tails than the first have no variance, and give extreme draws through a transform.
    df_grid: tuple[float, ...] = (3.0, 4.0, 6.0, 9.0, 14.0, 25.0, 50.0, 150.0, 1e4)
    log_scale_step: float = 0.3
    # Tails are tuned on all folds or, where that is slow, on enough folds to have this many rows
    # and this many (row, component) pairs.
    tail_tuning_rows: int = 300
    tail_tuning_pairs: int = 20_000
    # With censored values, they are tuned on this many components of each row, the likeliest.
    tail_tuning_components: int = 16
    censored_cost_ratio: int = 20

    # Search

    fold_count: int = 5
    # More training rows or held-out rows than these would cost time and change no selection.
    max_training_rows: int = 10_000
    target_held_out_rows: int = 1500
    # The search scores only enough folds to have this many rows. The ensemble averages similar
    # candidates, so on real tables of 1000 rows three folds select as well as five.
    search_held_out_rows: int = 480
    # And this many values: with few columns the candidates differ less, and noise would rank them.
    search_held_out_values: int = 2000
    # The numbers of components or factors that may be tried, and those that are tried first.
    sizes: tuple[int, ...] = (1, 2, 3, 4, 6, 9, 14, 24, 40, 70, 120, 200)
    initial_component_counts: tuple[int, ...] = (1, 3, 9)
    initial_factor_counts: tuple[int, ...] = (1, 3)
    min_rows_per_component: int = 4
    min_columns_for_factors: int = 6
    max_clusters: int = 5
    # The folds of a "clusters" estimator are initialized by a search that included the held-out
    # rows. This log-likelihood per component is subtracted to offset that leakage.
    cluster_penalty: float = 2.0
    # A kernel estimator stores a scatter matrix per row, so n and n * dim**2 are limited.
    max_kernel_rows: int = 2000
    max_kernel_scatter_entries: float = 1e6
    # An estimator with at least this weight is tried at a larger size.
    growth_weight_threshold: float = 0.08
    # This many estimators of highest weight are tried in other kinds, transforms and sizes.
    neighbor_top_k: int = 2
    search_budget: float = 1.0
    # Beyond this fraction of the budget, the search stops after a round that gains less than this
    # held-out log-likelihood per row.
    costly_budget_fraction: float = 0.2
    min_costly_round_gain: float = 0.01
    # The cost of integrating one component over one censored value.
    censored_value_cost: float = 6e-9
    # Less work than this does not repay the cost of starting threads.
    min_parallel_cost: float = 0.02
    # The "elliptical" estimator is tried only if its log-likelihood per row is within this of the
    # ensemble's. The "clusters" estimators need a small mixture within three times this.
    max_log_likelihood_deficit: float = 0.25

    # Stacking

    stacking_iterations: int = 100
    # Weights fitted to noise gain about this much held-out log-likelihood over the true model.
    chance_gain: float = 4.0
    # An estimator with a lower weight is dropped.
    min_weight: float = 0.01

    # Final fit

    # The random initializations, which are allocated to the mixtures in proportion to weight.
    max_initializations: int = 48
    # It allows fewer initializations on large data sets.
    fit_budget: float = 0.25
    # The tuned scale is raised to this power. It was tuned on single initializations, which need
    # wider components than their average, whose variation adds its own dispersion.
    averaged_scale_exponent: float = 0.4
    # The kernels in all initializations of a kernel estimator. Each is evaluated at every query.
    max_kernels: int = 2500
    # A wide t with the weight of background_rows rows guards against a row far from all others.
    # Heavier tails would give extreme draws.
    background_rows: float = 0.1
    background_df: float = 5.0
    background_scale: float = 2.0

    # Large samples

    # The search for base estimators has this many rows: five folds, which leave max_training_rows.
    max_search_rows: int = 12_500
    # The training rows on which the sizes of local mixtures are selected. A size is then scaled by
    # the square root of the ratio of the rows.
    max_extension_rows: int = 160_000
    # A fit's time per row is proportional to the first. The second leaves each component of the
    # coarse mixture about 150 of its rows.
    components_per_partition: int = 12
    max_partitions: int = 64
    # A smaller partition keeps its component of the coarse mixture.
    min_partition_rows_per_column: int = 5
    # Local mixtures run this multiple of the EM iterations and the draws: more rows overfit less.
    local_iteration_multiple: int = 3
    # It bounds the memory of one EM run, in rows * (components + columns).
    max_batch_values: int = 4_000_000
    # The components in one run and in all runs. Each is evaluated at every query.
    max_local_components: int = 1500
    max_total_local_components: int = 4000
    max_local_runs: int = 12
    # Averaging gains less on more data, so runs * rows * columns is limited too.
    max_local_run_values: int = 20_000_000
    # A row with censored values takes about this many times as long to score.
    censored_scoring_cost_ratio: int = 8
    # One row in 6 is tested as a cluster's seed, so a cluster of 40 has none once in 1500 fits.
    rows_per_cluster_seed: int = 6
    cluster_seed_neighbors: int = 16
    # A larger cluster has enough rows for the search, or is fitted in parts.
    cluster_neighborhood_rows: int = 512
    max_small_clusters: int = 32
    min_cluster_groups: int = 3
    small_cluster_df: float = 30.0

    # Censored and missing values

    # A mixture's EM iterations are divided into this many rounds, each with a new draw of them.
    redraw_rounds: int = 5
    redraw_ridge: float = 1e-9  # It keeps a scatter matrix invertible.
    # Integration is cubic in a row's censored values. Above this many, the search scores draws.
    max_integrated_values: int = 100
    nearest_point_sweeps: int = 20
    # The values that represent each row's conditional distribution: for the correction of
    # frequencies for missingness, for `impute`, and for `predict_quantiles`. Each is a power of 2.
    missingness_draws: int = 32
    imputation_draws: int = 256
    quantile_draws: int = 1024
    # The calibration of quantiles: the ranks that represent a tied value, the rows that a tail must
    # have, and the number of rows at which half of the correction is applied.
    tied_rank_count: int = 16
    min_calibration_tail_rows: int = 3
    calibration_prior_rows: int = 30

    # Point masses and categories

    # An empty segment has the weight of this many rows, to the power of the count beside it.
    unseen_value_decay: float = 0.25
    # Small enough never to be drawn, and large enough for the latent variable's table.
    min_segment_mass: float = 1e-9
    # The smooth fit between point masses is tabulated to this many standard deviations.
    segment_knot_count: int = 201
    segment_knot_limit: float = 5.0
    # A calibration fades over at least this distance, in latent standard deviations.
    min_shift_decay_length: float = 0.1
    # A latent marginal is tabulated at equal steps of asinh, up to this limit (10,000).
    marginal_grid_size: int = 512
    marginal_grid_limit: float = 9.9
    # A rarer category is placed in the middle, since its position would encode its own rows.
    min_ordered_level_rows: int = 5
    # Only categories with this fraction of the rows help to order another column's.
    min_feature_level_fraction: float = 0.02

    # Boundary cells

    # A flat cell holds this times n^(2/3) rows, as a histogram's bin would: 54 of 400.
    boundary_count_factor: float = 1.0
    min_boundary_rows: int = 3
    # The log-likelihood that a power law must gain over a flat density. A flat one gives that much
    # at 1 bound in 600.
    min_exponent_gain: float = 5.0
    # A positive column with more mass than this below 0 gets a boundary cell, and its density
    # below 0 is multiplied by the factor, which keeps the scores of negative values finite.
    outside_mass_threshold: float = 0.007
    outside_density_factor: float = 0.01


TUNING = EnsembleTuning()
