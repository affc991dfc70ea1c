import re

import numpy as np
import pandas as pd
import pytest
from latex_pages import compile_latex, write_article
from rendered import KERNEL, run_and_load_study, user_directory  # noqa: F401
from scipy.stats import ttest_rel, wilcoxon

from depthdensity.report.design import format_design_page
from depthdensity.report.latex_text import escape_latex
from depthdensity.report.overview import build_score_tables
from depthdensity.report.tables import Table, format_number, format_with_error

DIFFICULT_NAMES = [
    "αβγδεζηθικλμνξοπρςστυφχψω ΑΒΓΔΩ ϵ ϕ µ ά",
    "σ² ≤ ½ ± x̄₁ θ̂ é ế ß Å ą Ж 日本語 🙂",
    r'[a] *5% $x_1^2$ & #1 ~ "q" !` --- \input{y}',
    "W" * 70,
    "a name of many short words " * 5,
]


def test_markup_is_escaped_in_every_format():
    frame = pd.DataFrame({"name": [r"[a] 5% of $x_1$ & <b>|\input{y}"]})
    table = Table("#1", frame, frame)
    assert (
        r"{[}a{]} 5\% of \$x\_1\$ \& \textless{}b\textgreater{}\textbar{}\textbackslash{}input\{y\}"
        in table.to_latex()
    )
    assert r"| \[a\] 5% of \$x_1\$ \& \<b\>\|\\input{y} |" in table.to_markdown()
    assert "&amp; &lt;b&gt;" in table.to_html()
    assert escape_latex("β⁻¹ é 日") == (r"${\beta}$\textsuperscript{${-}$1} \'{e} {[}U+65E5{]}")


def test_format_number_keeps_significant_digits():
    values = [0.0012, 0.9996, 12345.6, 5.5e-19, 0, np.inf]
    assert [format_number(value) for value in values] == [
        "0.00120",
        "1.00",
        "12,346",
        "5.50e-19",
        "0",
        "infinite",
    ]


@pytest.mark.parametrize(
    ("mean", "error", "expected"),
    [
        (0.123456, 0.0041, "0.123 (0.004)"),
        (0.0036088, 0.000113, "0.00361 (0.00011)"),
        (0.5, 0.00996, "0.500 (0.010)"),
        (-0.001, 0.4, "0.0 (0.4)"),
        (12345.6, 432, "12,300 (400)"),
        (5.534e-19, 1.84e-20, "5.53e-19 (0.18e-19)"),
        (3, 0, "3 (0)"),
        (0.25, 1e-17, "0.2500000 (0.0000000)"),
        (0.123456, np.nan, "0.123"),
    ],
)
def test_mean_is_rounded_to_its_standard_error(mean, error, expected):
    assert format_with_error(mean, error) == expected


def generate_table(rng):
    key_count = rng.choice([1, 3, 9])
    estimator_count = rng.choice([1, 4, 7, 30])
    row_count = rng.choice([1, 8, 70])
    names = rng.choice([*DIFFICULT_NAMES, "t", "df", "kernel, cv"], key_count + estimator_count)
    means = rng.normal(size=(row_count, estimator_count)) * 10.0 ** rng.integers(-12, 9)
    rows = []
    for index, row_means in enumerate(means):
        scores = [
            format_with_error(mean, abs(mean) / 300) + ("† [12]" if mean < 0 else "")
            for mean in row_means
        ]
        rows.append([*rng.choice(names, key_count - 1), index, *scores])
    formatted = pd.DataFrame(rows, columns=names)
    return Table(names[0], formatted, formatted, names[-1], rng.random(formatted.shape) < 0.5)


@pytest.mark.parametrize("font_size", ["10pt", "11pt", "12pt"])
@pytest.mark.slow
def test_random_tables_compile_inside_the_margins(font_size, tmp_path):
    rng = np.random.default_rng(int(font_size[:2]))
    tables = [generate_table(rng).to_latex(f"tab:{index}") for index in range(5)]
    assert compile_latex(write_article(tmp_path, tables, font_size)) == []


def test_table_split_into_column_blocks_keeps_every_entry():
    rows = [[f"row{r}", *(f"{r}.{c:03} (0.{c:03})" for c in range(40))] for r in range(3)]
    formatted = pd.DataFrame(rows, columns=["key", *(f"e{c}x" for c in range(40))])
    text = Table("", formatted, formatted).to_latex()
    assert text.count("row2") == text.count(r"\bottomrule") > 3
    assert all(text.count(entry.split()[0]) == 1 for row in rows[1:] for entry in row[1:])


@pytest.mark.slow
def test_reference_tables_compile_inside_the_margins(repository, tmp_path):
    paths = sorted(repository.glob("results/reference/**/*.tex"))
    tables = [path.read_text("utf-8") for path in paths]
    assert len(tables) >= 20
    assert all(r"\label{tab:" in table for table in tables)
    assert compile_latex(write_article(tmp_path, tables)) == []


def ranks_worse(losses, name, other):
    """Apply SciPy's signed-rank test, with a failed fit as an infinite loss."""
    differences = losses[name].fillna(np.inf) - losses[other].fillna(np.inf)
    return wilcoxon(differences, alternative="greater", method="asymptotic").pvalue < 0.025


@pytest.mark.slow
def test_varied_keys_are_columns_and_bold_follows_paired_tests():
    context = run_and_load_study(
        distributions={"t": {"family": "t", "vary": {"df": [3, 30]}}},
        estimators={
            "kernel": {"method": "product_kde", "vary": {"bandwidth": [0.55, 0.6, 3]}},
            "user": {"method": "reported_code.Fitted", "limit": 0.0},
        },
        replicates=12,
        metrics=["l1", "log_likelihood", "bandwidth"],
    )
    table = build_score_tables(context)
    headings = [*(f"kernel, bandwidth = {bandwidth}" for bandwidth in (0.55, 0.6, 3)), "user"]
    assert list(table.formatted) == ["df", *headings]
    assert list(table.data)[-2:] == ["df", "bandwidth"]
    assert len(table.data) == 2 * 4 * 3
    assert not table.subtables["bandwidth"].bold.any()

    rows = context.replicates.assign(label=context.format_estimator_names(context.replicates))
    for metric, subtable, sign in [
        ("l1", table, 1),
        ("log_likelihood", table.subtables["log_likelihood"], -1),
    ]:
        for row_index, df in enumerate(["3", "30"]):
            metric_rows = rows[(rows.metric == metric) & (rows.df == df)]
            scores = metric_rows.pivot(index="replicate", columns="label", values="value")
            losses = sign * scores[headings]
            best, second = losses.mean().sort_values().index[:2]
            if best == "user" and any(ranks_worse(losses, best, name) for name in headings[:-1]):
                best = second
            expected = [
                name == best
                or not (
                    ranks_worse(losses, name, best)
                    or ttest_rel(
                        losses[name], losses[best], nan_policy="omit", alternative="greater"
                    ).pvalue
                    < 0.025
                )
                for name in headings
            ]
            assert subtable.bold[row_index].tolist() == [False, *expected]
            assert subtable.formatted.user[row_index].endswith(f" [{losses.user.isna().sum()}]")
        assert 2 <= subtable.bold.sum() < 8
    assert re.findall(r"\\label{(.*?)}", table.to_latex("a")) == [
        "a",
        "a:log_likelihood",
        "a:bandwidth",
    ]
    bold_text = table.formatted.to_numpy()[table.bold][0]
    assert f"**{bold_text}**".replace("[", r"\[").replace("]", r"\]") in table.to_markdown()


def test_design_page_has_the_ademp_sections():
    page = format_design_page(
        run_and_load_study(
            aims="To learn <b>this</b>.",
            distributions={"heavy": {"family": "t", "vary": {"df": [3, 5]}}},
            estimators={
                "tuned": KERNEL | {"bandwidth": "ase"},
                "user": {"method": "reported_code.Fitted", "limit": -100},
            },
        )
    )
    sections = dict(part.split("\n", 1) for part in page.split("\n## ")[1:])
    assert [heading[0] for heading in sections] == list("ADEMP")
    aims, data, _, methods, performance = sections.values()
    assert r"To learn \<b\>this" in aims
    assert "2 design points" in data
    assert r"df: \[3, 5\]" in data
    assert "A normal that fails when" in methods
    assert "in practice: tuned." in methods
    assert "| 10 of 20 |" in performance
