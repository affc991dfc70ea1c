"""Estimators and data sets from R."""

import shutil
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_allclose
from studies import compute_scores, load_study, make_replicate

from depthdensity.study.config import UnavailableStudyError
from depthdensity.study.datasets import load_rows_and_folds
from depthdensity.study.r_process import RDensity
from depthdensity.study.yaml_file import ConfigError

needs_r = pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed")
NORMAL_SCRIPT = """
fit <- function(x, fault = "") {
  cat("some output\\n")
  if (fault == "quit") quit(status = 4)
  if (fault != "" && fault != "noise") stop(fault)
  list(center = colMeans(x) + (fault == "noise") * runif(1), process = Sys.getpid())
}
log_density <- function(model, y) colSums(dnorm(t(y), model$center, log = TRUE))
"""


@pytest.fixture
def write_script(tmp_path):
    def write_file(text=NORMAL_SCRIPT):
        (tmp_path / "an estimator.R").write_text(text)
        return str(tmp_path / "an estimator.R")

    return write_file


def load_r_study(**entry):
    estimators = {"e": {"method": "r", **entry}}
    return load_study(distributions={"n": {"family": "t"}}, dims=2, sizes=9, estimators=estimators)


@pytest.mark.slow
@needs_r
def test_one_process_holds_several_models_at_full_precision(write_script):
    path = write_script()
    rows = make_replicate(dim=3).sample
    models = [RDensity(path).fit(rows + shift) for shift in (0, 5)]
    assert models[0].process is models[1].process
    for shift, model in zip((0, 5), models, strict=True):
        expected = -((rows - rows.mean(axis=0) - shift) ** 2 + np.log(2 * np.pi)).sum(axis=1) / 2
        assert_allclose(model.score_samples(rows), expected, rtol=1e-13)


@pytest.mark.slow
@needs_r
def test_a_model_that_is_a_closure_keeps_its_own_sample(write_script):
    text = "fit <- function(x) function() x[1]\nlog_density <- function(model, y) model()"
    assert RDensity(write_script(text)).fit([[7.0]]).score_samples([[1.0]]).tolist() == [7]


@pytest.mark.slow
@needs_r
def test_r_is_seeded_per_replicate_and_recovers_from_failures(write_script):
    def score_script(fault, number=0):
        return compute_scores(
            {"method": "r", "script": write_script(), "fault": fault}, number=number
        )["l1"]

    first = score_script("noise")
    message = 'no "luck"); quit(); \\ é'
    assert score_script(message)["status"] == "failed"
    assert score_script(message)["note"][:24] == f"RError: {message[:16]}"
    assert score_script("quit")["note"] == "RError: R ended, with status 4"
    assert score_script("noise", 1)["value"] != first["value"] != score_script("")["value"]
    assert score_script("noise") == first


@pytest.mark.slow
@needs_r
@pytest.mark.parametrize(
    ("text", "keys", "message"),
    [
        ("library(absentee)" + NORMAL_SCRIPT, {}, "the R package absentee is missing"),
        (
            NORMAL_SCRIPT.replace("colSums", "absentee::sums"),
            {},
            "the R package absentee is missing",
        ),
        ("fit <- function(x) x[, 1]", {}, "must define fit .* and log_density"),
        ("fit <- (", {}, "unexpected end of input"),
        (NORMAL_SCRIPT, {"falt": 1}, "did you mean 'fault'"),
    ],
)
def test_a_script_is_checked_before_any_job(write_script, text, keys, message):
    with pytest.raises(ConfigError, match=message) as error:
        load_r_study(script=write_script(text), **keys)
    assert "\n" not in str(error.value)
    assert (error.type is UnavailableStudyError) == ("missing" in message)


def test_a_missing_r_or_script_is_named(write_script, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(ConfigError, match="R is missing"):
        load_r_study(script=write_script())
    with pytest.raises(ConfigError, match="there is no script 'nowhere"):
        load_r_study(script="nowhere.R")


@pytest.mark.slow
@needs_r
@pytest.mark.parametrize("package", ["ks", "mclust"])
def test_the_builtin_scripts_estimate_a_normal(package, monkeypatch, tmp_path):
    command = ["Rscript", "-e", f"find.package('{package}')"]
    if subprocess.run(command, capture_output=True).returncode:
        pytest.skip(f"{package} is not installed")
    monkeypatch.chdir(tmp_path)
    for dim in (1, 2):
        entry = {"method": "r", "script": package}
        rows = compute_scores(entry, ["l1", "bandwidth"], dim=dim, size=200)
        assert rows["l1"]["value"] < 0.3
        assert rows["bandwidth"]["status"] == ("ok" if package == "ks" else "undefined")


@pytest.mark.slow
@needs_r
def test_a_model_reports_its_bandwidth(write_script):
    fit = "function(x, h) list(center = 0, bandwidth = if (length(h) > 2) matrix(h, 2) else h)"
    script = write_script(f"{NORMAL_SCRIPT}fit <- {fit}")
    for bandwidth, expected in [(0.5, 0.5), ([1, 4], 2), ([5, -3, -3, 5], 2)]:
        rows = compute_scores({"method": "r", "script": script, "h": bandwidth}, ["bandwidth"])
        assert rows["bandwidth"]["value"] == pytest.approx(expected)


@pytest.mark.slow
@needs_r
def test_a_data_set_from_r():
    entry = {"r": "datasets::airquality", "columns": ["Ozone", 2, "Wind", 4], "exclude": ["Temp"]}
    rows = load_rows_and_folds(entry, "air", 2, 0)["rows"]
    assert (rows.shape, rows[0].tolist()) == ((111, 3), [41, 190, 7.4])
    assert load_rows_and_folds({"r": "datasets::iris"}, "iris", 2, 0)["rows"].shape == (150, 4)
    arrays = load_rows_and_folds({"r": "datasets::iris", "groups": "Species"}, "iris", 3, 0)
    assert arrays["groups"].tolist() == [0] * 50 + [1] * 50 + [2] * 50
    assert not np.ptp(arrays["folds"].reshape(3, 50), axis=1).any()
    for entry, message in [
        ({"r": "datasets::iris", "columns": ["Species"]}, "'Species' is not numeric"),
        ({"r": "datasets::irs"}, "has no table irs"),
        ({"r": "absentee::iris"}, "absentee is missing"),
    ]:
        with pytest.raises(ConfigError, match=message) as error:
            load_study(datasets={"d": entry}, estimators={"t": {"method": "t"}})
        assert (error.type is UnavailableStudyError) == ("columns" not in entry)


@pytest.mark.slow
@needs_r
def test_the_league_extends_mclust_beyond_9_components(repository):
    if subprocess.run(["Rscript", "-e", "find.package('mclust')"], capture_output=True).returncode:
        pytest.skip("mclust is not installed")
    centers = 20.0 * np.column_stack(np.divmod(np.arange(120) % 12, 4))
    data = centers + np.random.default_rng(0).normal(size=centers.shape)
    model = RDensity(repository / "config/league_mclust.R", extend=True).fit(data)
    assert model.score_samples(centers).mean() == pytest.approx(-np.log(24 * np.pi), abs=0.3)
