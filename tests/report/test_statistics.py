"""Monte Carlo errors against the variation between repeated studies."""

import numpy as np
import pandas as pd
import pytest

from depthdensity.report.statistics import summarize_values


@pytest.mark.parametrize(
    ("distribution", "statistic"),
    [
        *(("standard_normal", name) for name in ("median", "iqr", "sd")),
        *(("standard_cauchy", name) for name in ("median", "iqr")),
        ("standard_exponential", "median"),
    ],
)
def test_standard_errors_match_repeated_studies(distribution, statistic):
    samples = getattr(np.random.default_rng(0), distribution)((300, 200))
    records = pd.DataFrame(map(summarize_values, samples)).assign(sd=samples.std(axis=1, ddof=1))
    assert records[f"{statistic}_mcse"].mean() == pytest.approx(records[statistic].std(), rel=0.15)


def test_order_statistics_equal_numpy_and_the_binomial_interval():
    values = np.random.default_rng(1).permutation(100) + 1.0
    record = summarize_values(values)
    assert record["median"] == np.median(values)
    assert record["iqr"] == pytest.approx(np.subtract(*np.quantile(values, [0.75, 0.25])))
    assert (record["median_low"], record["median_high"]) == (40, 61)


def test_a_few_infinite_values_leave_the_median_and_its_error_finite():
    record = summarize_values(np.append(np.arange(98.0), [np.inf, np.inf]))
    assert record["median"] == 49.5
    assert record["median_mcse"] == pytest.approx(5, rel=0.05)
    assert summarize_values(np.array([1, np.inf, np.inf]))["median"] == np.inf


def test_no_values_give_no_statistics():
    assert np.isnan(list(summarize_values(np.array([])).values())).all()
