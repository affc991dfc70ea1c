"""The 1997 Table 2 and Figure 1, for the paper's design and for others."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from latex_pages import compile_latex, write_article
from rendered import (  # noqa: F401
    KERNEL,
    build_report,
    get_caption,
    plan_study,
    run_and_load_study,
    user_directory,
)
from studies import compute_scores, make_replicate

from depthdensity import ProductKDE
from depthdensity.papers.fraiman1997.figure1 import find_typical_replicate
from depthdensity.papers.replication import NOT_RUN, write_page
from depthdensity.report.tables import format_interval, format_number, format_with_error
from depthdensity.study.yaml_file import ConfigError

ORACLE_KERNEL = {"method": "product_kde", "bandwidth": "ase"}
ORACLE_DEPTH = {"method": "depth_kde", "bandwidth": "ase"}
FAILING = {"method": "reported_code.Fitted", "limit": -100}
FRAIMAN_STUDY = {
    "distributions": {"correlated": {"family": "normal", "correlation": 0.9}},
    "sizes": [50],
    "replicates": 3,
    "estimators": {"kernel": ORACLE_KERNEL, "depth": ORACLE_DEPTH},
    "metrics": ["ase", "bandwidth"],
    "reports": {"fraiman1997": {}},
}


def build_outputs(**overrides):
    """Return the context, Table 2, Figure 1 and the 1997 section of the replication page."""
    context = run_and_load_study(**FRAIMAN_STUDY | overrides)
    tables, figures = build_report(context, "fraiman1997")
    tables["table2"].write(Path("table2.csv"), "s")
    spec = {"fraiman1997": [{"input_index": 0, "options": {}}]}
    write_page(spec, ["table2.csv"], ["page.md", "page.html"])
    section = Path("page.md").read_text().split("## ")[1]
    return context, tables["table2"], figures["figure1"], section


@pytest.mark.slow
def test_printed_values_are_only_beside_the_papers_design_under_any_names():
    _, table, figure, section = build_outputs(
        dims=[1, 2],
        depths=["spatial", "mahalanobis"],
        estimators={"kernel": ORACLE_DEPTH, "other": ORACLE_KERNEL},
    )
    printed = table.data[table.data.printed_mean.notna()]
    assert printed[["dim", "depth", "printed_mean"]].to_numpy().tolist() == [
        [2, "mahalanobis", 0.32],
        [2, "", 0.96],
    ]
    assert table.formatted.kernel[0] == format_with_error(*printed[["mean", "mcse"]].iloc[0])
    assert "| 1 | spatial |" in table.to_markdown()
    assert table.to_markdown().count("1997 Table 2") == 1
    assert f"| 3.0 | {format_number(printed['mean'].iloc[1] / printed['mean'].iloc[0])} " in section
    assert get_caption(figure).startswith("correlated, d = 2, n = 50")
    assert "mahalanobis" in figure.axes[3].get_title("left")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("overrides", "caption_text"),
    [
        ({"dims": [3]}, "A slice"),
        ({"dims": [1], "metrics": ["kl"]}, "Solid: the estimate"),
        ({"sizes": [60]}, "n = 60"),
        ({"dims": [1, 2], "depths": ["tukey"]}, "d = 2"),
        ({"distributions": {"t": {"family": "t", "vary": {"df": [3, 9]}}}}, "df = 3"),
        ({"estimators": {"fitted": {"method": "normal"}}}, "are ASE = "),
        ({"estimators": {"failing": FAILING, "kernel": KERNEL}}, "for kernel."),
        ({"dims": [1], "estimators": {"failing": FAILING}}, "replicate 0."),
    ],
)
def test_other_designs_get_every_statistic_and_no_printed_value(overrides, caption_text):
    context, table, figure, section = build_outputs(**overrides)
    text = table.to_markdown()
    assert "Printed" not in text
    assert table.data.printed_mean.isna().all()
    assert NOT_RUN in section
    assert caption_text in get_caption(figure)
    assert ("Depth 0" in text) == ("depths" in overrides)
    for metric, prefix in [("ase", ""), ("relative_ase", "relative_ase_"), ("l1", "l1_")]:
        rows = context.scores[context.scores.metric == metric]
        for column in ("mean", "mcse", "sd", "ratio", "ratio_low", "ratio_high", "failures"):
            np.testing.assert_array_equal(
                table.data[prefix + column].astype(float), rows[column].astype(float)
            )
        for row in rows.dropna(subset="mean").itertuples():
            assert format_with_error(row.mean, row.mcse) in text
            assert f"| {format_number(row.sd)}" in text
        for row in rows.dropna(subset="ratio").itertuples():
            assert format_interval(row.ratio, row.ratio_low, row.ratio_high) in text


@pytest.mark.slow
def test_table2_fits_the_margins_of_an_article(tmp_path):
    table = build_outputs(dims=[2, 10], sizes=[50, 60], replicates=2)[1]
    assert compile_latex(write_article(tmp_path, [table.to_latex()], "12pt")) == []


@pytest.mark.slow
def test_report_metrics_leave_the_configured_rows_unchanged():
    expected = run_and_load_study(**FRAIMAN_STUDY | {"reports": {}}).replicates
    rows = run_and_load_study(**FRAIMAN_STUDY).replicates
    assert list(rows.metric.unique()) == ["ase", "bandwidth", "relative_ase", "l1", "zero_depth"]
    rows = rows[rows.metric.isin(expected.metric)].reset_index(drop=True)
    pd.testing.assert_frame_equal(rows, expected)


def test_adding_a_depth_keeps_the_existing_fit_jobs():
    before, after = (
        {name for name in plan_study(**FRAIMAN_STUDY, depths=depths).jobs if "/cells/" in name}
        for depths in (["mahalanobis"], ["mahalanobis", "tukey"])
    )
    assert before < after


def test_a_study_of_data_sets_is_rejected():
    with pytest.raises(ConfigError, match="a data set has no true density"):
        plan_study(
            **dict.fromkeys(["distributions", "dims", "sizes", "replicates", "metrics"]),
            datasets={"iris": {"sklearn": "iris"}},
            reports={"fraiman1997": {}},
        )


def test_typical_replicate_is_central_in_every_score():
    scores = pd.DataFrame({"error": [3, 2, 1, 4, 5], "bandwidth": [50, 4, 3, 1, 2]})
    assert find_typical_replicate(scores) == 1
    assert find_typical_replicate(scores.assign(undefined=np.nan)) == 1
    assert find_typical_replicate(scores.assign(failed=[np.nan] * 4 + [1])) == 4


def test_relative_ase_is_the_ase_over_that_of_zero():
    data = make_replicate()
    density = np.exp(data.sample_log_densities)
    estimate = np.exp(ProductKDE(bandwidth=0.5).fit(data.sample).score_samples(data.sample))
    value = compute_scores(KERNEL, ["relative_ase"], data)["relative_ase"]["value"]
    assert value == pytest.approx(((estimate - density) ** 2).sum() / (density**2).sum())


def test_relative_ase_is_1_for_a_negligible_estimate_where_the_ase_underflows():
    rows = compute_scores(KERNEL | {"bandwidth": 100}, ["ase", "relative_ase"], dim=400)
    assert rows["ase"]["value"] == 0
    assert rows["relative_ase"]["value"] == pytest.approx(1)


def test_relative_ase_oracle_selects_the_ase_oracles_bandwidth():
    oracle = {"parameter": "bandwidth", "between": [0.05, 5], "metric": "relative_ase"}
    expected, *bandwidths = (
        compute_scores({"method": "product_kde"} | entry, ["bandwidth"])["bandwidth"]["value"]
        for entry in ({"bandwidth": "ase"}, {"bandwidth": "relative_ase"}, {"oracle": oracle})
    )
    assert bandwidths == pytest.approx([expected] * 2, rel=0.01)
