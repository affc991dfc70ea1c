"""The tuned values of `DepthMixture`, and of the EM algorithm that `DepthEnsemble` also uses."""

from dataclasses import dataclass


@dataclass(frozen=True)
class MixtureTuning:
    """The tuned values of the t mixture's EM algorithm, model search and radial densities."""

    # EM has converged when the log-likelihood per row changes by less than this.
    tolerance: float = 1e-4
    # Indices into DEGREES_OF_FREEDOM_GRID. Lower degrees of freedom than the minimum reward a spike
    # on a few rows; the radial densities, which are fitted later, can have heavier tails.
    min_df_index: int = 8
    initial_df_index: int = 20
    # Norms above this quantile are downweighted in the first M-step, and clipped at a multiple of
    # it for k-means. Otherwise an outlier would inflate its component or form its own cluster.
    clip_quantile: float = 0.9
    k_means_clip_multiple: float = 1.5

    # The search runs on a subsample of this size, and its results are then refitted to all rows.
    max_search_rows: int = 3000
    # In each coordinate system, k-means runs this often, and the best distinct partitions are kept.
    k_means_runs: int = 6
    k_means_top_k: int = 2
    k_means_iterations: int = 20
    # Further initializations split a component of the previous fit; this many splits are kept.
    split_top_k: int = 3
    # Every initialization gets a short EM run, and only the best continue to convergence.
    short_run_iterations: int = 5
    max_iterations: int = 150
    # If n_samples * n_features**2 > screening_threshold, iterations are expensive and there are
    # enough rows to rank initializations early. Then run screening_iterations per initialization,
    # keep the screening_top_k best, and run only the best covariance structure to convergence.
    screening_threshold: float = 5e5
    screening_iterations: int = 2
    screening_top_k: int = 3
    # With more components than this, the initializations are run in only the structure_top_k best
    # structures of the previous count, and only the best candidate gets separate radial densities.
    max_exhaustive_components: int = 3
    structure_top_k: int = 2
    # The log-likelihood per row that EM may gain after screening_iterations from a converged fit.
    max_refit_gain: float = 0.1
    # The search stops after this many consecutive component counts without a better BIC.
    max_no_improvement: int = 2
    # The penalty per parameter that selects the covariance structure. BIC selects the number of
    # components well, but it drops correlations that a density estimate needs.
    structure_penalty: float = 3.0
    # Above this many rows, refits for held-out scores and intervals start from the full fit and
    # omit the search, on which a few rows then have little influence.
    max_refit_search_rows: int = 1000

    # BIC counts a radial density as a scale parameter and a shape parameter.
    radial_parameter_count: int = 2
    # A row with at most this responsibility is left out of a component's radial density.
    min_responsibility: float = 1e-3


TUNING = MixtureTuning()
