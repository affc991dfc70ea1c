import numpy as np
import pandas as pd
import pytest
from helpers import run_fit, sample_normal
from numpy.testing import assert_allclose

from depthdensity import DepthDensity, DepthEnsemble
from depthdensity.cli import main
from depthdensity.cli.outlyingness import _impute_linearly


@pytest.fixture
def visits(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(sample_normal(60, 2).round(4), columns=["x", "y"])
    frame = frame.assign(sex=rng.choice(["f", "m"], 60), w=rng.uniform(1, 2, 60).round(2))
    frame["subject_id"] = np.arange(60) // 3 + 10
    frame.loc[3, "x"] = np.nan
    frame.loc[5, "sex"] = np.nan
    frame.to_csv("data.csv", index=False)
    return frame


@pytest.mark.slow
def test_groups_given_and_weights_match_the_library(visits, capsys):
    scores = run_fit("--weights w --given sex")
    stdout = capsys.readouterr().out
    for text in ("Groups: subject_id, with 20", "sex  categorical", "is not compared"):
        assert text in stdout
    model = DepthEnsemble().fit(
        visits[["x", "y", "sex"]], sample_weight=visits.w, groups=visits.subject_id
    )
    assert scores.notna().iloc[:, 5:].all(axis=None)
    assert_allclose(scores.hdr_probability, model.loo_hdr_probability("sex"))
    assert_allclose(scores.outlier_score, model.outlier_score(given="sex"))
    assert scores.outlier_column.tolist() == model.outlier_column(given="sex").tolist()


@pytest.mark.slow
def test_new_rows_may_have_blanks_and_unseen_categories(visits, capsys):
    pd.DataFrame({"sex": ["f", "other", ""], "y": 0.5, "x": ""}).to_csv("new.csv", index=False)
    scores = run_fit("--exclude w --score new.csv")
    assert "such as 'other', are not among the fitted categories" in capsys.readouterr().out
    assert scores.log_density[1] < scores.log_density[0] < scores.log_density[2]
    assert np.isfinite(scores.outlier_score).all()


@pytest.mark.slow
def test_baselines_use_the_inferred_blocks(visits, capsys):
    rows = np.repeat(sample_normal(40, 2), 5, axis=0) + 0.05 * sample_normal(200, 2)
    pd.DataFrame(rows, columns=["x", "y"]).to_csv("data.csv", index=False)
    run_fit("")
    stdout = capsys.readouterr().out
    assert "adjacent rows are dependent" in stdout
    baseline = DepthDensity().fit(rows, groups=DepthEnsemble().fit(rows).groups_)
    assert f"depth_density   {baseline.loo_score_samples().mean():.3f}" in stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--method t --weights w", "takes no --weights; use --method product_kde or"),
        ("--method knn --given y", "takes no --given"),
        ("--method t --given sex", "'sex' holds categories, which only depth_ensemble fits"),
        ("--given x --exclude x", "--given needs the column 'x'"),
        ("--columns x --given x", "none is left"),
        ("--bounds sex=0:", "holds categories"),
    ],
)
def test_invalid_column_options(visits, capsys, options, message):
    assert main(["fit", "data.csv", "--output", "out.csv", *options.split()]) == 1
    assert message in capsys.readouterr().err


def test_linear_imputation_matches_regression():
    reference = sample_normal(2000, 2) @ [[1, 2], [0, 1]]
    completed = _impute_linearly(np.array([[1, np.nan], [np.nan, np.nan]]), reference)
    assert_allclose(completed, [[1, 2], [0, 0]], atol=0.15)
