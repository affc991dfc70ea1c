"""The rule for bold entries."""

import numpy as np
import pytest
from scipy.stats import trim_mean, wilcoxon

from depthdensity.report.significance import is_significantly_worse, mark_best_losses


def mark_means(*losses):
    summaries = [np.mean(row[np.isfinite(row)]) for row in losses]
    return mark_best_losses(np.array(summaries), np.array(losses), uses_t_test=True).tolist()


def test_only_the_trimmed_mean_is_marked_on_cauchy_samples():
    for samples in np.random.default_rng(0).standard_cauchy((20, 40, 50)):
        losses = [samples.mean(axis=1) ** 2, trim_mean(samples, 0.2, axis=1) ** 2]
        assert mark_means(*losses) == [False, True]


def test_rank_test_matches_scipy_with_ties():
    for differences in np.random.default_rng(1).integers(-2, 5, (40, 15)).astype(float):
        p_value = wilcoxon(differences, alternative="greater", method="asymptotic").pvalue
        is_worse = is_significantly_worse(differences, np.zeros(15), uses_t_test=False)
        assert is_worse == (p_value < 0.025)


def test_rare_large_losses_are_worse_in_mean_but_not_in_median():
    losses = np.tile([0.9, 0.9, 0.9, 9], 25)
    assert is_significantly_worse(losses, np.ones(100))
    assert not is_significantly_worse(losses, np.ones(100), uses_t_test=False)


@pytest.mark.parametrize(
    ("losses", "expected"),
    [
        ([2, 3, 4, 5, 1000], [True, False]),
        ([1, 3, 4, 5, 1000], [True, True]),
        ([2, 2.1, 2.2], [True, False]),
        ([1 + 1e-15] * 9, [True, True]),
        ([0.5] * 2 + [np.inf] * 18, [True, False]),
        ([0.5] * 19 + [np.inf], [False, True]),
    ],
    ids=["five folds", "four untied", "three", "round-off", "many failures", "one failure"],
)
def test_marks_against_a_constant_loss(losses, expected):
    assert mark_means(np.ones(len(losses)), np.array(losses, float)) == expected
