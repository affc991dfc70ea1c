import io
import re
import subprocess
import sys
from pathlib import Path
from threading import Event, current_thread, main_thread

import numpy as np
import pandas as pd
import pytest
from helpers import run_fit, sample_normal
from numpy.testing import assert_allclose

from depthdensity import DepthDensity, DepthMixture, ProductKDE, __version__
from depthdensity.cli import main
from depthdensity.cli.progress import show_stage
from depthdensity.depths import DEPTHS
from depthdensity.estimators import METHODS


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame(sample_normal(120, 3), columns=["a", "b", "c"]).assign(note="=1+1")
    frame.loc[:59, ["a", "b"]] += 9
    frame.loc[4, "a"] = np.nan
    frame.to_csv("data.csv", index=False)
    return frame


def parse_outliers(stdout):
    """Return the line number and the attributed column of each listed outlier."""
    rows = stdout.partition("mainly because\n")[2].splitlines()
    return [(int(row.split()[0]), row.split()[3]) for row in rows if row.startswith(" ")]


@pytest.mark.slow
def test_a_derived_column_counts_and_an_indicator_are_fitted(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=60), "visits": rng.poisson(1, 60)})
    frame.assign(total=frame.x + frame.visits, ill=rng.integers(2, size=60)).to_csv(
        "data.csv", index=False
    )
    assert np.isfinite(run_fit("").loo_log_density).all()
    stdout = capsys.readouterr().out
    assert "Derived column: total is a linear function of x, visits" in stdout
    assert "not compared with other methods, because it scores visits by probabilities" in stdout


@pytest.mark.slow
def test_default_method_is_depth_ensemble(table, capsys):
    scores = run_fit("--plot fit.png")
    stdout = capsys.readouterr().out
    for line in (
        "used: a, b, c",
        "note (constant)",
        "missing values: 1",
        "Method: depth_ensemble",
        "Weight by view",
        "cannot fit rows with missing values",
        "Columns plotted: a, b, c",
    ):
        assert line in stdout
    assert_allclose(scores[["a", "b", "c"]], table[["a", "b", "c"]])
    assert (scores.note == "'=1+1").all()
    assert scores.iloc[:, 4:].notna().all(axis=None)
    assert scores.dropna().sort_values("loo_log_density").hdr_probability.is_monotonic_decreasing
    assert f"log-likelihood per row: {scores.loo_log_density.mean():.3f}" in stdout
    line_numbers = [line_number for line_number, _ in parse_outliers(stdout)]
    assert line_numbers == (scores.outlier_score.nlargest(5).index + 2).tolist()


@pytest.mark.parametrize("method", ["depth_ensemble", "product_kde"])
@pytest.mark.slow
def test_outlier_near_a_curve_is_scored_without_data_leakage(table, capsys, method):
    t = np.linspace(-2, 2, 200)
    rows = np.column_stack([t, t**2, np.sin(2 * t), np.cos(t)]) + 0.02 * sample_normal(200, 4)
    rows[100, 1] += 1
    pd.DataFrame(rows, columns=list("abcd")).to_csv("data.csv", index=False)
    assert run_fit(f"--method {method}").hdr_probability[100] > 0.99
    assert parse_outliers(capsys.readouterr().out)[0] == (102, "b")


@pytest.mark.slow
def test_gross_error_is_found_with_more_columns_than_rows(table, capsys):
    rows = 10 + sample_normal(20, 25)
    rows[6, 9] *= 1000
    pd.DataFrame(rows).add_prefix("v").to_csv("data.csv", index=False)
    scores = run_fit("")
    assert scores.hdr_probability.argmax() == scores.outlyingness.argmax() == 6
    assert scores.hdr_probability[6] > 0.95
    assert parse_outliers(capsys.readouterr().out)[0] == (8, "v9")


@pytest.mark.slow
def test_score_option_matches_columns_by_name(table, capsys):
    Path("new.csv").write_text("who;C;b;a\nu;0;9;9\nv;0;9;NA\nw;25,5;9;9\n")
    scores = run_fit("--score new.csv --method depth_mixture --plot fit.svg")
    assert scores.who.tolist() == ["u", "v", "w"]
    model = DepthMixture().fit(table[["a", "b", "c"]].dropna())
    assert_allclose(scores.log_density.dropna(), model.score_samples([[9, 9, 0], [9, 9, 25.5]]))
    assert_allclose(
        scores.hdr_probability.dropna(), model.hdr_probability([[9, 9, 0], [9, 9, 25.5]])
    )
    assert parse_outliers(capsys.readouterr().out)[0] == (4, "c")


@pytest.mark.slow
def test_bounds_exclusions_and_missing_codes(table, capsys):
    table.assign(c=np.where(table.index % 4, table.c.abs(), -9.99)).to_csv("data.csv", index=False)
    run_fit("--exclude a --method normal")
    assert "Notice: c is -9.99 in 30 rows" in capsys.readouterr().out
    Path("new.csv").write_text("b,c\n0,0.1\n0,-0.1\n0,-9.99\n")
    scores = run_fit("--exclude a --missing=-9.99 --bounds c=0: --score new.csv")
    assert "a (excluded)" in capsys.readouterr().out
    assert np.isfinite(scores.log_density[0])
    assert (scores.log_density[1], scores.hdr_probability[1]) == (-np.inf, 1)
    assert np.isfinite(scores.log_density[2])


@pytest.mark.parametrize("columns", ["b", "c, b"])
@pytest.mark.slow
def test_scores_equal_those_of_the_library(table, columns):
    options = [
        "--columns",
        columns,
        "--method",
        "depth_density",
        "--depth",
        "Tukey",
        "--plot",
        "f.pdf",
    ]
    assert main(["fit", "data.csv", "--output", "out.csv", *options]) == 0
    data = table[columns.split(", ")]
    scores = pd.read_csv("out.csv")
    model = DepthDensity("tukey").fit(data)
    assert_allclose(scores.log_density, model.score_samples(data))
    assert_allclose(scores.depth, model.depth_of(data))


@pytest.mark.slow
def test_input_column_keeps_its_name_on_a_collision(table):
    table.rename(columns={"c": "depth"}).to_csv("data.csv", index=False)
    assert main(["fit", "data.csv", "--output", "out.csv", "--method", "depth_density"]) == 0
    scores = pd.read_csv("out.csv")
    assert_allclose(scores.depth, table.c)
    assert scores.depth_fit.max() <= 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit data.csv --output ./data.csv", "is the input file"),
        ("fit data.csv --output link.csv", "is the input file"),
        ("fit none.csv --output out.csv", "none.csv: No such file"),
        ("fit data.csv --output no/out.csv", "no directory no"),
        ("fit data.csv --output out.csv --plot fit.xyz", "must end in"),
        ("fit data.csv --output out.csv --columns a,d", "unknown column 'd'"),
        ("fit data.csv --output out.csv --method mixture", "did you mean"),
        ("fit data.csv --output out.csv --method knn --depth tukey", "takes no --depth"),
        ("fit data.csv --output out.xls", "not a supported table format"),
        ("fit link.csv --score none.csv --output out.csv", "none.csv: No such file"),
        ("fit data.csv --output out.csv --exclude d", "unknown column 'd'"),
        ("fit data.csv --output out.csv --bounds c=0", "COLUMN=LOW:HIGH"),
        ("fit data.csv --output out.csv --bounds c=1:0", "must be below"),
        ("fit data.csv --output out.csv --bounds note=0:", "columns that are used"),
        ("fit data.csv --output out.csv --bounds c=5:", "line 2: 0.64"),
        ("fit data.csv --output out.csv --bounds c=-9: --method t", "use --method depth_ensemble"),
        ("replay nothing --replicate 0", "config.yaml: No such file"),
    ],
)
def test_errors_are_one_line_and_write_nothing(table, tmp_path, capsys, arguments, message):
    (tmp_path / "link.csv").symlink_to("data.csv")
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    assert main(arguments.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert before == {file: file.read_bytes() for file in tmp_path.iterdir()}


def test_operation_limit_is_checked_before_fitting(table, capsys, monkeypatch):
    monkeypatch.setattr("depthdensity.core.limits.MAX_OPERATIONS", 10_000)
    monkeypatch.setattr(ProductKDE, "fit", lambda *_: pytest.fail("fitted"))
    assert main(["fit", "data.csv", "--output", "out.csv", "--method", "sphered_kde"]) == 1
    assert "past the limit" in capsys.readouterr().err


@pytest.mark.slow
def test_help_lists_every_choice_without_slow_imports():
    command = [sys.executable, "-X", "importtime", "-m", "depthdensity", "fit", "--help"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert {*METHODS, *DEPTHS} <= set(re.findall(r"\w+", process.stdout))
    assert not re.search("sklearn|scipy|pandas|numba|pyarrow", process.stderr)


@pytest.mark.slow
def test_long_stage_shows_elapsed_time_on_a_terminal(monkeypatch):
    refreshed = Event()

    class Terminal(io.StringIO):
        def isatty(self):
            return True

        def write(self, text):
            if "Fitting: 00:" in text and current_thread() is not main_thread():
                refreshed.set()

    monkeypatch.setattr(sys, "stderr", Terminal())
    with show_stage("Fitting"):
        assert refreshed.wait(60)


def test_init_does_not_overwrite_existing_files(project):
    (project.directory / "Snakefile").write_text("user content")
    assert main(["init", str(project.directory)]) == 1
    assert (project.directory / "Snakefile").read_text() == "user content"


def test_version_matches_citation_file(capsys):
    with pytest.raises(SystemExit):
        main(["--version"])
    assert capsys.readouterr().out == f"depthdensity {__version__}\n"
    assert f"\nversion: {__version__}\n" in (Path(__file__).parents[2] / "CITATION.cff").read_text()
