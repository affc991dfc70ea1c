"""Select an ensemble's base estimators, tail parameters and weights by cross-validation."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from math import ceil
from typing import NamedTuple

import numpy as np

from depthdensity.core.progress import track_progress
from depthdensity.core.validation import Array, Mask
from depthdensity.estimators.ensemble.base_estimators import (
    CLUSTERS,
    ELLIPTICAL,
    HIGH_SHRINKAGE,
    INDEPENDENT,
    KERNEL,
    LOW_SHRINKAGE,
    RANDOMIZED_KINDS,
    BaseEstimatorConfig,
    fit_base_estimator,
    fit_elliptical_estimator,
)
from depthdensity.estimators.ensemble.budget import compute_budget_multiplier, map_tasks
from depthdensity.estimators.ensemble.latent_data import LatentData
from depthdensity.estimators.ensemble.stacking import fit_tiered_stacking_weights
from depthdensity.estimators.ensemble.tail_parameters import (
    CensoredScorer,
    HeldOutScorer,
    TailParameters,
    tune_tail_parameters,
)
from depthdensity.estimators.ensemble.transforms import (
    ASINH,
    RAW,
    TRANSFORM_NAMES,
    TransformedData,
    fit_transforms,
)
from depthdensity.estimators.ensemble.tuning import TUNING
from depthdensity.estimators.mixture.mixture_search import search_t_mixtures
from depthdensity.estimators.mixture.t_mixture import TMixture
from depthdensity.model_selection.folds import assign_folds
from depthdensity.preprocessing.whitening import SingularScatterError


@dataclass
class EnsembleSpecification:
    """The result of the search. Each dict is keyed by `BaseEstimatorConfig`.

    Attributes
    ----------
    weights : dict
        The stacking weights of the selected base estimators, which sum to 1.
    tails : dict
        The tail parameters of the candidates for which they are tuned.
    cluster_fits : dict
        The initializations of the candidates of kind `CLUSTERS`.
    held_out_scores : dict
        Every candidate's held-out log-likelihood per row, in standardized units.
    training_size : int
        The number of rows for which the sizes of the kind `LOCAL` were selected.
    """

    weights: dict[BaseEstimatorConfig, float]
    tails: dict[BaseEstimatorConfig, TailParameters]
    cluster_fits: dict[BaseEstimatorConfig, TMixture] = field(default_factory=dict)
    held_out_scores: dict[BaseEstimatorConfig, float] = field(default_factory=dict)
    training_size: int = 0


def select_ensemble(data: LatentData, rng: np.random.Generator) -> EnsembleSpecification:
    """Select base estimators by a local search, which tries the neighbors of those with weight.

    Parameters
    ----------
    data : LatentData
    rng : numpy.random.Generator
        Draws the folds and the initializations.

    Returns
    -------
    EnsembleSpecification
    """
    n_samples = len(data.rows)
    if n_samples < 2 * TUNING.fold_count:  # Too few rows to cross-validate: use a predictive t.
        config = BaseEstimatorConfig(RAW, "shrunk")
        tails = TailParameters(4.0, (n_samples + 1) / (n_samples - 1))
        return EnsembleSpecification({config: 1.0}, {config: tails})

    shuffled = data.select_rows(rng.permutation(n_samples)[: TUNING.max_search_rows])
    candidates = _CandidateSet(shuffled, rng)
    pending = list(candidates.propose_initial())
    score = -np.inf
    for _ in track_progress(range(len(TUNING.sizes)), "selecting base estimators"):
        candidates.add(pending)
        weights = candidates.fit_weights()
        previous_score = score
        score = candidates.compute_stacked_score(weights)
        if candidates.is_costly and score < previous_score + TUNING.min_costly_round_gain:
            break
        ranked = sorted(weights, key=lambda config: -round(weights[config], 6))
        proposals: list[BaseEstimatorConfig] = []
        for config in ranked:
            if weights[config] >= TUNING.growth_weight_threshold:
                proposals += candidates.propose_larger(config)
        pending = candidates.reserve_budget(proposals)
        # The neighbors of an estimator that is still growing would soon be outdated.
        for config in ranked[: TUNING.neighbor_top_k]:
            if not any(larger in pending for larger in candidates.propose_larger(config)):
                pending += candidates.reserve_budget(list(candidates.propose_neighbors(config)))
        if not pending:
            break
    candidates.add_standalone_estimators()

    weights = candidates.fit_weights(tiered=True)
    selected = {config: weight for config, weight in weights.items() if weight >= TUNING.min_weight}
    total_weight = sum(selected.values())
    held_out_scores = {
        config: candidates.compute_mean(log_ratios + candidates.log_background)
        for config, log_ratios in candidates.log_ratios.items()
    }
    return EnsembleSpecification(
        {config: weight / total_weight for config, weight in selected.items()},
        candidates.tails,
        candidates.cluster_fits,
        held_out_scores,
    )


class _Fold(NamedTuple):
    """A fold's rows, under a transform that was fitted to its training rows."""

    training: TransformedData
    held_out: LatentData


class _CandidateSet:
    """The base estimators that have been cross-validated so far.

    `log_ratios` has each one's log density minus the background's, at the held-out rows. The
    Jacobian cancels in that ratio, so it is comparable across transforms.
    """

    def __init__(self, data: LatentData, rng: np.random.Generator) -> None:
        self.data = data
        self.rng = rng
        self.seed = int(rng.integers(2**62))
        n_samples, self.dim = data.rows.shape
        self.training_size = n_samples - ceil(n_samples / TUNING.fold_count)
        self.reserved_cost = 0.0

        required_rows = max(TUNING.search_held_out_rows, TUNING.search_held_out_values / self.dim)
        required_folds = ceil(required_rows * TUNING.fold_count / n_samples)
        # Dequantization has merged the duplicates, so by default each row is its own group.
        groups = np.arange(n_samples) if data.groups is None else data.groups
        fold_labels = assign_folds(data.rows, TUNING.fold_count, rng, groups)
        masks = [fold_labels == label for label in np.unique(fold_labels)]
        # One group may hold nearly all rows, and the rest are then too few to fit.
        masks = [mask for mask in masks if (~mask).sum() >= TUNING.fold_count][:required_folds]
        self.held_out_indices = np.concatenate([np.flatnonzero(mask) for mask in masks])
        self.sample_weight = data.sample_weight[self.held_out_indices]
        self.log_background = data.log_background[self.held_out_indices]
        # Fewer folds must save time, and not allow more candidates.
        fraction = min(len(self.held_out_indices) / min(n_samples, TUNING.target_held_out_rows), 1)
        self.budget = (
            fraction * TUNING.search_budget * compute_budget_multiplier(n_samples, self.dim)
        )
        self.scored_data = data.limit_censoring()
        held_out = self.scored_data.select_rows(self.held_out_indices)
        self.integration_cost = held_out.estimate_integration_cost()

        # Of transforms that are equal on all rows, only the first is tried.
        transformed = fit_transforms(TransformedData(None, data), TRANSFORM_NAMES)
        first_names: dict[int, str] = {}
        for name in TRANSFORM_NAMES:
            first_names.setdefault(id(transformed[name]), name)
        self.transform_names = list(first_names.values())
        self.folds = [self._split_and_transform(mask) for mask in masks]

        self.log_ratios: dict[BaseEstimatorConfig, Array] = {}
        self.tails: dict[BaseEstimatorConfig, TailParameters] = {}
        self.cluster_fits: dict[BaseEstimatorConfig, TMixture] = {}

    @property
    def is_costly(self) -> bool:
        """Whether the search has cost enough that it continues only while it gains."""
        return self.reserved_cost > TUNING.costly_budget_fraction * self.budget

    def propose_initial(self) -> Iterator[BaseEstimatorConfig]:
        """Yield the single t estimators, and the initial mixtures that the budget allows."""
        if ASINH in self.transform_names and np.isfinite(self.data.bounds).any():
            yield BaseEstimatorConfig(ASINH, INDEPENDENT)
        for transform in self.transform_names:
            if self.dim > 1:
                for kind in ("shrunk", "sparse", "diagonal"):
                    yield BaseEstimatorConfig(transform, kind)
            if self.dim >= TUNING.min_columns_for_factors:
                for n_factors in TUNING.initial_factor_counts:
                    yield BaseEstimatorConfig(transform, "factors", n_factors)
        mixtures = [
            BaseEstimatorConfig(transform, HIGH_SHRINKAGE, n_components)
            for n_components in TUNING.initial_component_counts
            for transform in self.transform_names
        ]
        yield from self.reserve_budget([*mixtures, BaseEstimatorConfig(RAW, KERNEL)])

    def propose_larger(self, config: BaseEstimatorConfig) -> Iterator[BaseEstimatorConfig]:
        """Yield `config` two sizes larger, or one size larger if there are too few rows."""
        if config.kind in (HIGH_SHRINKAGE, LOW_SHRINKAGE, "factors"):
            index = TUNING.sizes.index(config.size)
            larger = [config._replace(size=size) for size in TUNING.sizes[index + 1 : index + 3]]
            yield from list(filter(self._is_allowed, larger))[-1:]

    def propose_neighbors(self, config: BaseEstimatorConfig) -> Iterator[BaseEstimatorConfig]:
        """Yield `config` with another kind, another transform or an adjacent size."""
        if config.is_randomized:
            yield from (config._replace(kind=kind) for kind in RANDOMIZED_KINDS)
            yield from (config._replace(transform=name) for name in self.transform_names)
        if config.kind in (*RANDOMIZED_KINDS, "factors"):
            index = TUNING.sizes.index(config.size)
            adjacent_sizes = TUNING.sizes[max(index - 1, 0) : index + 2]
            yield from (config._replace(size=size) for size in adjacent_sizes)

    def reserve_budget(self, configs: list[BaseEstimatorConfig]) -> list[BaseEstimatorConfig]:
        """Return, in order, the new `configs` that the data and the remaining budget allow."""
        accepted = []
        for config in filter(self._is_allowed, dict.fromkeys(configs)):
            cost = self._estimate_cost(config)
            if config not in self.log_ratios and self.reserved_cost + cost < self.budget:
                self.reserved_cost += cost
                accepted.append(config)
        return accepted

    def add(self, configs: list[BaseEstimatorConfig]) -> None:
        """Cross-validate `configs`, and store their log ratios and tail parameters."""
        results = map_tasks(self._cross_validate, configs, sum(map(self._estimate_cost, configs)))
        for config, (tails, log_ratios) in zip(configs, results, strict=True):
            self.log_ratios[config] = log_ratios
            if tails:
                self.tails[config] = tails

    def add_standalone_estimators(self) -> None:
        """Add `DepthDensity` and the t mixtures of `DepthMixture`, if they could be competitive."""
        if self.training_size <= self.dim + 1 or self.data.intervals is not None:
            return
        ensemble_score = self.compute_stacked_score(self.fit_weights())
        with suppress(SingularScatterError):
            elliptical = fit_elliptical_estimator(self.data)
            loo_log_density = elliptical.held_out[self.held_out_indices]
            elliptical_score = self.compute_mean(loo_log_density - self.log_background)
            is_competitive = elliptical_score > ensemble_score - TUNING.max_log_likelihood_deficit
            # A boundary cell needs a conditional probability, which only t mixtures give fast.
            if is_competitive and (self.dim == 1 or np.isinf(self.data.bounds).all()):
                self._add_elliptical()
            small_mixture_score = max(
                self.compute_mean(log_ratios)
                for config, log_ratios in self.log_ratios.items()
                if config.size <= TUNING.max_clusters and config.kind != KERNEL
            )
            if small_mixture_score < ensemble_score - 3 * TUNING.max_log_likelihood_deficit:
                return
            self._add_clusters(elliptical.density.whitening.whiten(self.data.rows))

    def fit_weights(self, tiered: bool = False) -> dict[BaseEstimatorConfig, float]:
        """Return each candidate's stacking weight.

        If `tiered`, tier 0 is the best standalone estimator, tier 2 has the randomized kinds and
        the transformed estimators, and tier 1 has the rest.
        """
        configs = list(self.log_ratios)
        tiers = np.zeros(len(configs), dtype=np.intp)
        if tiered:
            tiers += [
                2 if config.kind in RANDOMIZED_KINDS or config.transform != RAW else 1
                for config in configs
            ]
            standalone = [config for config in configs if config.kind in (ELLIPTICAL, CLUSTERS)]
            if standalone:
                best = max(
                    standalone, key=lambda config: self.compute_mean(self.log_ratios[config])
                )
                tiers[configs.index(best)] = 0
        log_ratios = self._compute_relative_log_ratios()
        weights = fit_tiered_stacking_weights(log_ratios, self.sample_weight, tiers)
        return dict(zip(configs, weights, strict=True))

    def compute_stacked_score(self, weights: dict[BaseEstimatorConfig, float]) -> float:
        """Return the mean held-out log ratio of the candidates' average under `weights`."""
        stacked = np.array(list(weights.values())) @ np.exp(self._compute_relative_log_ratios())
        return self.compute_mean(np.log(stacked) + np.max(list(self.log_ratios.values()), axis=0))

    def compute_mean(self, values: Array) -> float:
        """Return the weighted mean of `values`, which has one entry per held-out row."""
        return float(self.sample_weight @ values / self.sample_weight.sum())

    def _split_and_transform(self, held_out_mask: Mask) -> dict[str, _Fold]:
        training_rows = self.data.select_rows(~held_out_mask)
        held_out_rows = self.scored_data.select_rows(held_out_mask)
        training = fit_transforms(TransformedData(None, training_rows), self.transform_names)
        fold = {}
        for name in self.transform_names:
            held_out = TransformedData(training[name].transforms, held_out_rows)
            fold[name] = _Fold(training[name], held_out.data)
        return fold

    def _add_elliptical(self) -> None:
        log_densities = []
        for fold in self.folds:
            training, held_out = fold[RAW]
            density = fit_elliptical_estimator(training.data).density
            log_densities.append(density._logpdf(held_out.rows))
        log_ratios = np.concatenate(log_densities) - self.log_background
        # Add the background density, which every other candidate's score includes.
        self.log_ratios[BaseEstimatorConfig(RAW, ELLIPTICAL)] = np.logaddexp(log_ratios, 0)

    def _add_clusters(self, whitened_rows: Array) -> None:
        component_counts = range(2, TUNING.max_clusters + 1)
        fits = search_t_mixtures(self.data, whitened_rows, component_counts, self.rng)
        self.cluster_fits = {
            BaseEstimatorConfig(RAW, CLUSTERS, len(fit.weights)): fit for fit in fits
        }
        self.add(list(self.cluster_fits))
        for config in self.cluster_fits:
            self.log_ratios[config] -= TUNING.cluster_penalty * config.size / len(self.data.rows)

    def _compute_relative_log_ratios(self) -> Array:
        """Return `log_ratios` minus each row's maximum, shape (n_candidates, n_held_out)."""
        log_ratios = np.array(list(self.log_ratios.values()))
        return log_ratios - log_ratios.max(axis=0)

    def _is_allowed(self, config: BaseEstimatorConfig) -> bool:
        max_kernel_rows = min(
            TUNING.max_kernel_rows, TUNING.max_kernel_scatter_entries / self.dim**2
        )
        if config.kind == KERNEL and self.training_size > max_kernel_rows:
            return False
        if config.kind == "factors" and config.size > self.dim // 2:
            return False
        return config.size <= self.training_size // TUNING.min_rows_per_component

    def _estimate_cost(self, config: BaseEstimatorConfig) -> float:
        fit_cost = len(self.folds) * config.estimate_cost(self.training_size, self.dim)
        component_count = self.training_size if config.kind == KERNEL else config.size
        return fit_cost + self.integration_cost * component_count

    def _cross_validate(self, config: BaseEstimatorConfig) -> tuple[TailParameters | None, Array]:
        """Return the tuned tail parameters, and the log ratios at the held-out rows."""
        base_seed = self.seed + 1000 * config.size + 100 * TRANSFORM_NAMES.index(config.transform)
        scorers = []
        for seed, fold in enumerate(self.folds, start=base_seed + 1):
            training, held_out = fold[config.transform]
            fit = fit_base_estimator(config, training, seed, self.cluster_fits.get(config))
            scorer_type = HeldOutScorer if held_out.intervals is None else CensoredScorer
            scorers.append(scorer_type(fit, held_out))
        tails = None if config.kind in (CLUSTERS, INDEPENDENT) else tune_tail_parameters(scorers)
        log_ratios = [
            scorer.compute_log_density(tails) - scorer.data.log_background for scorer in scorers
        ]
        return tails, np.concatenate(log_ratios)
