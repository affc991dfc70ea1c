"""Metrics, oracles and summaries, against closed forms."""

import numpy as np
import pandas as pd
import pytest
from helpers import sample_normal
from scipy import stats
from studies import compute_scores

from depthdensity import KNNDensity, ProductKDE
from depthdensity.core import cpu_time
from depthdensity.distributions.elliptical import make_normal as standard_normal
from depthdensity.estimators.radial.parametric import FittedNormal
from depthdensity.study.columns import REPLICATE_COLUMNS
from depthdensity.study.datasets import check_dataset_entry, load_rows_and_folds
from depthdensity.study.fitted_replicate import FittedReplicate, UndefinedMetricError
from depthdensity.study.fitting import fit_replicate
from depthdensity.study.metrics import METRICS
from depthdensity.study.samples import generate_samples, iterate_replicates, simulate_replicate
from depthdensity.study.scalar_minimization import minimize_vectorized_loss
from depthdensity.study.summary import (
    compare_with_baseline,
    compute_paired_ratio,
    read_results,
    summarize_replicates,
    write_csv,
)


class ShiftedNormal:
    def score_samples(self, points):
        return stats.norm.logpdf(points[:, 0], 1)


SHIFTED_ISE = (1 - np.exp(-1 / 4)) / np.sqrt(np.pi)


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        ("l1", 4 * stats.norm.cdf(0.5) - 2),
        ("kl", 0.5),
        ("hellinger", 1 - np.exp(-1 / 8)),
        ("ise", SHIFTED_ISE),
        ("fresh_ase", (1 - np.exp(-1 / 3)) / (2 * np.pi * np.sqrt(3))),
        ("point_error", stats.norm.pdf(1) - stats.norm.pdf(0)),
    ],
)
def test_metrics_of_a_shifted_normal(metric, expected):
    fitted = FittedReplicate(
        ShiftedNormal(), simulate_replicate(0, "", standard_normal(1), 5, 0, 200_000)
    )
    assert METRICS[metric].compute(fitted) == pytest.approx(expected, rel=0.02)


def test_ise_of_an_estimate_that_samples():
    model = FittedNormal().fit(np.array([[0.0], [1], [2]]))
    fitted = FittedReplicate(model, simulate_replicate(0, "", standard_normal(1), 5, 0, 100_000))
    assert METRICS["ise"].compute(fitted) == pytest.approx(SHIFTED_ISE, rel=0.02)


UNIT_MASS_METRICS = {"l1", "hellinger", "kl", "log_likelihood"}
INTERVAL_METRICS = {"coverage", "interval_width"}
PURSUIT_METRICS = {"directions", "plane_cosine"}


@pytest.mark.parametrize(
    ("entry", "undefined"),
    [
        ({"method": "depth_kde"}, {"components", "oracle_value"}),
        ({"method": "knn", "k": "ase"}, {"components", "zero_depth", *UNIT_MASS_METRICS}),
        (
            {"method": "sklearn.mixture.GaussianMixture"},
            {"bandwidth", "oracle_value", "zero_depth", *INTERVAL_METRICS},
        ),
    ],
)
def test_each_metric_is_a_repeatable_number_where_it_is_defined(entry, undefined):
    first, second = (compute_scores(entry, METRICS, size=30) for _ in range(2))
    undefined = undefined | PURSUIT_METRICS
    for metric in METRICS:
        assert first[metric]["status"] == ("undefined" if metric in undefined else "ok"), metric
        assert metric in undefined or first[metric]["value"] > -np.inf
        assert first[metric] == second[metric] or metric == "seconds"


@pytest.mark.parametrize("metric", ["l1", "kl", "hellinger", "log_likelihood"])
def test_metrics_that_need_unit_mass_are_undefined_without_it(metric):
    replicate = simulate_replicate(0, "", standard_normal(2), 30, 0, 99)
    with pytest.raises(UndefinedMetricError):
        METRICS[metric].compute(FittedReplicate(KNNDensity().fit(replicate.sample), replicate))


def test_the_oracle_beats_a_fine_grid():
    for index in range(5):
        replicate = simulate_replicate(0, "", standard_normal(2), 50, index)
        best = fit_replicate({"method": "product_kde", "bandwidth": "ase"}, "", "", replicate)
        grid_models = [
            ProductKDE(bandwidth=h).fit(replicate.sample) for h in np.geomspace(0.1, 3, 150)
        ]
        errors = [
            METRICS["ase"].compute(FittedReplicate(model, replicate))
            for model in [best.model, *grid_models]
        ]
        assert (np.argmin(errors), best.note) == (0, "")


def test_the_search_finds_the_global_minimum_and_reports_a_boundary():
    grid = np.geomspace(0.01, 100, 41)
    optimum = minimize_vectorized_loss(
        lambda h: np.minimum(1 + np.log(h / 0.1) ** 2, 0.99 + 5 * np.log(h / 7) ** 2), grid
    )
    assert optimum == (pytest.approx(7), False)
    assert minimize_vectorized_loss(lambda h: 1 / h, grid) == (100, True)


def test_summaries_count_failures_and_keep_infinities():
    values = {"a": [1, 3, np.nan, 8], "b": [1, 1, 5, 2], "c": [1, np.inf, 1, 1]}
    rows = pd.DataFrame(
        [
            ("x", 2, 9, i, name, "", "kl", value, "failed" if np.isnan(value) else "ok", "")
            for name, column in values.items()
            for i, value in enumerate(column)
        ],
        columns=REPLICATE_COLUMNS,
    )
    a, _, c = summarize_replicates(rows).itertuples()
    assert (a.mean, a.failures, a.replicates, a.mcse) == (4, 1, 3, pytest.approx(np.sqrt(13 / 3)))
    assert (c.mean, c.failures, c.infinite_share) == (np.inf, 0, 0.25)
    comparisons = compare_with_baseline(rows, {"estimator": "a", "depth": ""})
    assert comparisons[["estimator", "pairs", "ratio"]].to_numpy().tolist() == [["b", 3, 3]]


def test_the_ratio_interval_has_nominal_coverage():
    shared, noise = np.random.default_rng(0).gamma(4, size=(2, 1000, 100))
    _, low, high = np.transpose(
        [compute_paired_ratio(a + b, a) for a, b in zip(shared, noise, strict=True)]
    )
    assert ((low < 2) & (high > 2)).mean() == pytest.approx(0.95, abs=0.02)


def test_equal_rows_of_a_data_set_share_a_fold_in_any_row_order(tmp_path):
    rows = (2 * sample_normal(200, 2)).round()
    entry = {"file": str(tmp_path / "a.csv")}
    results = []
    for ordered in (rows, rows[::-1]):
        np.savetxt(entry["file"], ordered, "%g", ",", header="x,y", comments="")
        results.append(load_rows_and_folds(entry, "a", 5, 0)["folds"])
    assert results[0].tolist() == results[1][::-1].tolist()
    assert len(np.unique(np.column_stack([rows, results[0]]), axis=0)) == len(
        np.unique(rows, axis=0)
    )
    with pytest.raises(ValueError, match="distinct rows are too few for 150 folds"):
        load_rows_and_folds(entry, "a", 150, 0)


def test_a_data_set_is_subsampled_and_its_tied_columns_jittered(tmp_path):
    rows = np.column_stack([sample_normal(300), 3 * sample_normal(300, seed=1).round()])
    np.savetxt(tmp_path / "a.csv", np.tile(rows, (2, 1)), "%.17g", ",", header="x,y", comments="")
    entry = {"file": str(tmp_path / "a.csv"), "distinct": True, "max_rows": 200}
    plain, noisy = (
        load_rows_and_folds(entry | {"jitter": j}, "a", 5, 0)["rows"] for j in (False, True)
    )
    assert len(set(plain[:, 0]) & set(rows[:, 0])) == len(plain) == 200
    assert np.ptp(noisy - plain, axis=0) == pytest.approx([0, 3], rel=0.05)
    assert plain.tolist() == rows[np.isin(rows[:, 0], plain[:, 0])].tolist()


def test_the_folds_and_the_estimators_of_a_data_set_use_its_groups(tmp_path):
    table = pd.DataFrame(sample_normal(40, 2), columns=["x", "y"])
    table.loc[39] = table.loc[0]
    table.loc[5, "x"] = np.nan
    table.assign(subject=np.arange(40) // 4).to_csv(tmp_path / "a.csv", index=False)
    entry = {"file": str(tmp_path / "a.csv"), "groups": "subject"}
    spec = {"dataset": "a", "entry": entry, "folds": 10, "seed": 0, "replicates": [0, 10]}
    subjects = dict(zip(table.y.round(9), np.arange(40) // 4, strict=True))
    for replicate in iterate_replicates(spec, dict(generate_samples(spec)), 0):
        assert replicate.sample.shape[1] == 2
        assert not np.isin(replicate.held_out, replicate.sample).any()
        assert subjects[replicate.held_out[1, 1].round(9)] not in replicate.groups
    model = fit_replicate({"method": "product_kde"}, "kernel", "", replicate).model
    assert (np.diff(model.groups_) != 0).tolist() == (np.diff(replicate.groups) != 0).tolist()
    with pytest.raises(ValueError, match="10 groups are too few for 11 folds"):
        load_rows_and_folds(entry, "a", 11, 0)
    table.assign(subject=[*"ab" * 19, "NA", "a"]).to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(ValueError, match="groups is missing"):
        load_rows_and_folds(entry, "a", 2, 0)


def test_the_folds_of_a_data_set_hold_out_contiguous_blocks():
    entry = {"sklearn": "wine", "blocks": 6}
    arrays = load_rows_and_folds(entry, "a", 3, 0)
    assert (np.diff(arrays["groups"]) >= 0).all()
    assert set(np.bincount(arrays["groups"].astype(int))) == {29, 30}
    assert len(set(zip(arrays["groups"], arrays["folds"], strict=True))) == 6
    subsample = load_rows_and_folds(entry | {"max_rows": 40}, "a", 3, 0)
    is_kept = (arrays["rows"][:, None] == subsample["rows"]).all(axis=2).any(axis=1)
    assert subsample["groups"].tolist() == arrays["groups"][is_kept].tolist()
    with pytest.raises(ValueError, match="6 blocks are too few for 7 folds"):
        load_rows_and_folds(entry, "a", 7, 0)
    with pytest.raises(ValueError, match="groups and blocks both"):
        check_dataset_entry(entry | {"groups": "ash"})


def test_results_round_trip_exactly_and_names_stay_strings(tmp_path):
    values = [*np.exp(40 * sample_normal(200)), np.inf, np.nan]
    rows = [
        ("NA", 2, 9, i, "1", "", "kl", value, "ok", "", "0.50") for i, value in enumerate(values)
    ]
    frame = pd.DataFrame(rows, columns=[*REPLICATE_COLUMNS, "df"])
    write_csv(frame, tmp_path / "rows.csv")
    pd.testing.assert_frame_equal(read_results(tmp_path / "rows.csv"), frame, check_exact=True)


def test_the_warm_up_fit_is_not_timed(monkeypatch):
    clock = iter([0, 50, 50, 52, 52, 55])
    monkeypatch.setattr(cpu_time, "process_time", lambda: next(clock))
    rows = [
        compute_scores({"method": "t"}, ["seconds"], size=41, number=i)["seconds"] for i in range(2)
    ]
    assert [row["value"] for row in rows] == [2, 3]
