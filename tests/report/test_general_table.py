"""Declared tables, and the labels in the tables of other reports."""

import re

import numpy as np
import pandas as pd
import pytest
from latex_pages import compile_latex, write_article

from depthdensity.report import general_table, league, rates
from depthdensity.report.declarations import list_design
from depthdensity.report.render import ReportContext
from depthdensity.report.table_options import TableOptions
from depthdensity.study.columns import REPLICATE_COLUMNS
from depthdensity.study.config_schema import Study
from depthdensity.study.summary import compare_with_baseline, summarize_replicates

STUDY = {
    "distributions": {
        "heavy": {"family": "t", "vary": {"df": [3, 5]}, "label": "Student's t & co"},
        "normal": {"family": "normal", "latex": r"$N(0, \Sigma)$"},
    },
    "dims": [2],
    "sizes": [20, 40, 80],
    "replicates": 8,
    "estimators": {
        "kernel": {"method": "product_kde", "label": "50% of $f_h$", "latex": r"Kernel $\hat f_h$"},
        "depth": {"method": "depth_kde"},
    },
    "depths": ["tukey", {"name": "spatial", "label": "L1 depth"}],
    "metrics": ["l1", "log_likelihood"],
}


def simulate_context(compute_value=None, **overrides):
    """Return a context whose scores are random, or else `compute_value(row)`, with no fits."""
    study = Study.model_validate(
        {key: value for key, value in (STUDY | overrides).items() if value is not None}
    )
    context = ReportContext(None, 1, study, None, "t")
    rows = pd.DataFrame({"dim": 2, "n": 9} | row for row in list_design(study))
    rows = rows.merge(pd.DataFrame({"replicate": range(context.replicate_count)}), how="cross")
    rows = rows.merge(pd.DataFrame({"metric": study.scores}), how="cross")
    rows = rows.astype({"dim": int, "n": int}).assign(status="ok", note="")
    rows["value"] = np.random.default_rng(0).lognormal(size=len(rows))
    if compute_value:
        rows["value"] = list(map(compute_value, rows.itertuples()))
    context.replicates = rows[list(dict.fromkeys([*REPLICATE_COLUMNS, *rows]))]
    context.summary = summarize_replicates(context.replicates)
    baseline = {"estimator": "kernel", "depth": ""}
    context.comparisons = compare_with_baseline(context.replicates, baseline)
    return context


@pytest.fixture(scope="module")
def context():
    return simulate_context()


def build_table(context, **options):
    context.options = TableOptions.model_validate(options, context={"study": context.study})
    return general_table.build_report(context)[0]["t"]


@pytest.mark.slow
def test_each_entry_is_the_statistic_of_its_keys(context):
    table = build_table(
        context,
        statistics=["median", "iqr"],
        rows=["n", "estimator"],
        columns=["df"],
        where={"distribution": "heavy", "depth": "spatial"},
        scale=100,
        digits=1,
    )
    rows = context.replicates.query("metric == 'l1' and n == 40 and df == '5'")
    lower, median, upper = np.percentile(rows.value[rows.depth == "spatial"], [25, 50, 75])
    assert list(table.formatted)[-2:] == [("df = 5", "Median"), ("df = 5", "IQR")]
    assert table.formatted.iloc[3, [0, 1, 4, 5]].tolist() == [
        "40",
        "depth (L1 depth)",
        f"{100 * median:.1f}",
        f"{100 * (upper - lower):.1f}",
    ]
    assert median in table.data["median"].to_numpy()
    assert (table.data[["median_mcse", "iqr_mcse"]] > 0).all(axis=None)
    assert '<th colspan="2">df = 5</th>' in table.to_html()
    assert r"\cmidrule(lr){3-4} \cmidrule(l){5-6}" in table.to_latex()


@pytest.mark.slow
def test_omitted_keys_become_rows_and_labels_are_escaped_unless_latex(context):
    table = build_table(context, statistics="ratio", rows="n")
    assert list(table.formatted)[:4] == ["Distribution", "df", "n", "50% of $f_h$"]
    assert set(table.formatted.iloc[:, 3]) == {"1"}
    assert r"50% of \$f_h\$" in table.to_markdown()
    assert "Student&#x27;s t &amp; co" in table.to_html()
    latex = table.to_latex()
    assert all(text in latex for text in [r"$\hat f_h$", r"$N(0, \Sigma)$", r"t \& co"])
    assert "50" + r"\%" not in latex


@pytest.mark.slow
def test_a_ratio_of_log_likelihoods_is_refused(context):
    with pytest.raises(ValueError, match=r"lower is better.*choose from mean, sd"):
        build_table(context, metric="log_likelihood", statistics="ratio")


@pytest.mark.slow
def test_tables_fit_two_columns_with_no_font_under_7_points(context, tmp_path):
    all_statistics = ["mean", "sd", "median", "iqr", "ratio", "failures"]
    tables = [
        build_table(context, width=width, **options)
        for width, options in [
            ("column", {"statistics": ["median", "iqr"], "digits": 2}),
            ("column", {"statistics": all_statistics, "scale": 1e-6}),
            ("text", {"statistics": ["mean", "sd"], "columns": ["distribution", "df", "n"]}),
        ]
    ]
    sources = [table.to_latex(f"tab:{index}") for index, table in enumerate(tables)]
    assert sources[0].count(r"\begin{tabular}") == 1
    assert "Continued" in sources[1]
    assert r"\begin{table*}" in sources[2]
    page = write_article(tmp_path, sources, "twocolumn")
    assert compile_latex(page) == []
    font_sizes = re.findall(
        r"cm[a-z]+(\d+)\.pfb", page.with_suffix(".log").read_text().replace("\n", "")
    )
    assert min(map(int, font_sizes)) == 7


def test_rates_name_no_depth_estimate():
    context = simulate_context(estimators={"kernel": STUDY["estimators"]["kernel"]}, metrics=["l1"])
    text = rates.build_report(context)[0]["slopes"].to_markdown()
    assert "depth" not in text
    assert "Student's t" in text


@pytest.mark.slow
def test_league_counts_only_significant_differences():
    gains = {"win": [1, 2, 3, 4, 99], "tie": [-1, 2, -1, 2, 0], "loss": [-1, -2, -3, -4, -5]}
    context = simulate_context(
        lambda row: gains[row.distribution][row.replicate] if row.estimator == "kernel" else 0.0,
        **dict.fromkeys(["distributions", "dims", "sizes", "replicates"]),
        datasets={name: {"sklearn": "iris"} for name in gains},
        folds=5,
        metrics=["log_likelihood"],
        estimators={
            "kernel": {"method": "product_kde"},
            "other": {"method": "sklearn.neighbors.KernelDensity", "label": "Other"},
        },
    )
    table = league.build_report(context)[0]["league"]
    assert table.data.peer_outcome.tolist() == list(gains)
    assert set(table.data.peer) == {"other"}
    assert "| Other |" in table.to_markdown()
    assert "better on 1 of 3 data sets, significantly worse on 1, and tied on 1" in table.note
    assert "median gain over all 3 is 0.40" in table.note
    assert "| loss |" in table.to_markdown()
