"""Benchmarks of mixtures against scikit-learn and mclust, with their test log-likelihoods.

The times are for the tables as recorded. The check refits after ties are jittered, because a
probability at a tied value cannot be compared with a density.
"""

from functools import partial

import numpy as np
from comparison import Comparison
from inputs import make_normal
from sklearn.mixture import GaussianMixture
from timing import time_call, time_r_call

from depthdensity import DepthEnsemble, DepthMixture
from depthdensity.study.datasets import jitter_tied_columns, load_rows_and_folds

COVARIANCE_TYPES = ("full", "tied", "diag", "spherical")
MAX_COMPONENTS = 9  # mclust's default, which all mixtures get
TEST_ROW_COUNT = 200
# Each table's entry, as in a study's config, and its number of training rows.
TABLES = {
    "quakes": ({"r": "datasets::quakes"}, 800),
    "vowels": ({"r": "mlbench::Vowel"}, 790),
    "Boston": ({"r": "MASS::Boston", "exclude": ["chas"]}, 306),
    "breast cancer": ({"sklearn": "breast_cancer"}, 369),
    "metro air": ({"r": "ks::air"}, 1000),
    "letters": ({"r": "mlbench::LetterRecognition", "columns": list(range(2, 10))}, 1000),
}


def load_table(name, row_count=None):
    """Return a table's shuffled rows. The first `TEST_ROW_COUNT` are for testing."""
    entry, default_count = TABLES[name]
    rows = load_rows_and_folds(entry, name, 2, 0)["rows"]
    shuffled = np.random.default_rng(0).permutation(rows)
    return shuffled[: (row_count or default_count) + TEST_ROW_COUNT]


def make_wide_table():
    """Return rows of 500 columns with 5 factors, half of them skewed. 100 are for training."""
    row_count = 100 + TEST_ROW_COUNT
    rows = make_normal(row_count, 5) @ make_normal(5, 500) + make_normal(row_count, 500)
    rows[:, ::2] = np.exp(rows[:, ::2] / 4)
    return rows


def split_rows(rows):
    """Return the training rows as recorded, the same with jitter, and the jittered test rows."""
    jittered = jitter_tied_columns(rows, np.random.default_rng(0))
    return rows[TEST_ROW_COUNT:], jittered[TEST_ROW_COUNT:], jittered[:TEST_ROW_COUNT]


def check_log_likelihood(score, competitor_score):
    """Return a message, and whether `score` is less than 5% below `competitor_score`."""
    message = f"log-likelihood per row {score:.2f}, peer's {competitor_score:.2f}"
    return message, score > competitor_score - 0.05 * abs(competitor_score)


def select_by_bic(data):
    """Return the GaussianMixture of lowest BIC, with one initialization for each candidate."""
    models = [
        GaussianMixture(n_components, covariance_type=covariance_type, random_state=0).fit(data)
        for n_components in range(1, MAX_COMPONENTS + 1)
        for covariance_type in COVARIANCE_TYPES
    ]
    return min(models, key=lambda model: model.bic(data))


def compare_mixture(load_rows):
    """Compare DepthMixture with a sweep of GaussianMixture, on standardized columns."""
    rows = load_rows()
    data, jittered, test_points = split_rows(rows / rows.std(axis=0))
    model = DepthMixture(max_components=MAX_COMPONENTS)
    seconds, _ = time_call(lambda: model.fit(data))
    sklearn_seconds, _ = time_call(lambda: select_by_bic(data))
    score = model.fit(jittered).score_samples(test_points).mean()
    check = check_log_likelihood(score, select_by_bic(jittered).score(test_points))
    return Comparison(seconds, {"scikit-learn": sklearn_seconds}, *check)


def compare_ensemble(load_rows):
    """Compare the fits of DepthEnsemble and mclust."""
    data, jittered, test_points = split_rows(load_rows())
    seconds, _ = time_call(lambda: DepthEnsemble().fit(data))
    score = DepthEnsemble().fit(jittered).score_samples(test_points).mean()
    r_model = "mclust::densityMclust(data, plot = FALSE, verbose = FALSE)"
    expression = f"mean(predict({r_model}, points, logarithm = TRUE))"
    r_seconds, (r_score,) = time_r_call(expression, data, test_points)
    if not np.array_equal(data, jittered):
        _, (r_score,) = time_r_call(expression, jittered, test_points)
    return Comparison(seconds, {"mclust": r_seconds}, *check_log_likelihood(score, r_score))


def generate_tasks():
    """Yield each row's title, and a function that returns its Comparison."""
    for name in ("quakes", "vowels", "breast cancer"):
        title = f"DepthMixture, {name}, n = {TABLES[name][1]}"
        yield title, partial(compare_mixture, partial(load_table, name))
    sizes = [(name, TABLES[name][1]) for name in TABLES if name != "breast cancer"]
    for name, row_count in [*sizes, ("metro air", 10_000)]:
        title = f"DepthEnsemble, {name}, n = {row_count}"
        yield title, partial(compare_ensemble, partial(load_table, name, row_count))
    yield "DepthEnsemble, simulated, n = 100, d = 500", partial(compare_ensemble, make_wide_table)
