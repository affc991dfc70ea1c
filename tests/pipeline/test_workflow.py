"""Snakemake, run as a user runs it."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import pandas as pd
import psutil
import pytest
import yaml
from workflow_helpers import (
    TABLE,
    read_rows,
    start_hanging_run,
    wait_until,
    write_config,
    write_user_study,
)

from depthdensity.cli import main
from depthdensity.pipeline.graph import Pipeline
from depthdensity.study.config import load_config
from depthdensity.study.summary import read_results

pytestmark = pytest.mark.slow


def test_the_default_run_matches_the_reference(project, repository):
    project.run_snakemake(new_interpreter=True)
    outputs = project.find_files("results/*/*.csv")
    assert len(outputs) > 15
    for name, file in outputs.items():
        if file.name != "replicates.csv":
            reference = read_results(repository / "results/reference" / name.relative_to("results"))
            pd.testing.assert_frame_equal(read_results(file), reference, rtol=1e-5, atol=0)
    for name in ("fraiman1997", "scottwand1991"):
        assert len(project.find_files(f"figures/{name}/figure1.p??")) == 2
    assert "Nothing to be done" in project.run_snakemake()
    project.run_snakemake("--report", "report.html")
    page = (project.directory / "report.html").read_text()
    for text in ("a typical replicate", "provenance.json", "design.md", "summary.csv"):
        assert text in page


def test_a_missing_dependency_stops_only_its_own_study(project):
    write_config(project)
    path = project.directory / "config/config.yaml"
    config = yaml.safe_load(path.read_text())
    study = config["studies"]["mine"]
    config["studies"] |= {
        "table": {"datasets": {"a": {"file": "absent.csv"}}, "estimators": study["estimators"]},
        "peer": study | {"estimators": {"a": {"method": "absentee.Density", "sizes": [1]}}},
    }
    path.write_text(yaml.safe_dump(config | {"run": ["table", "peer", "mine"]}))
    table = project.directory / "results/mine/table.md"
    for options in ([], ["--keep-going"]):
        last_lines = project.run_snakemake(*options, check=False).splitlines()[-2:]
        assert re.match("table: NOT run; .* no file 'absent.csv'", last_lines[0])
        assert re.match("peer: NOT run; .* No module named 'absentee'$", last_lines[1])
        assert "kernel" in table.read_text()
        table.unlink()


def test_growing_a_study_keeps_old_rows_and_computes_only_new_cells(project, capsys, monkeypatch):
    write_config(project)
    project.run_snakemake("--cores", "1", TABLE)
    before = read_rows(project)
    times = {
        file: file.stat().st_mtime_ns
        for file in project.find_files("results/mine/cells/*/*").values()
    }
    estimators = {
        "50% of $x_1$ & <b>": {"method": "depth_density"},
        "kernel": {"method": "product_kde", "bandwidth": "ase"},
    }
    write_config(project, dims=[1, 2], estimators=estimators, depths=["tukey"])
    project.run_snakemake()
    assert set(before) < set(grown := read_rows(project))
    assert times == {file: file.stat().st_mtime_ns for file in times}

    write_config(
        project,
        estimators=estimators,
        depths=["tukey"],
        replicates=7,
        chunk=4,
        metrics=["l1", "kl"],
    )
    project.run_snakemake(TABLE)
    assert {row for row in grown if row.startswith("NA,2")} < set(read_rows(project))

    monkeypatch.chdir(project.directory)
    capsys.readouterr()
    assert main(["replay", "mine", "--replicate", "5"]) == 0
    replayed = capsys.readouterr().out.splitlines()[1:]
    assert sorted(replayed) == sorted(
        row for row in read_rows(project) if row.startswith("NA,2,30,5,")
    )


@pytest.fixture
def user_project(project):
    write_user_study(project)
    return project


def test_a_users_estimator_fails_is_killed_resumes_and_is_edited(user_project):
    user_project.run_snakemake(TABLE)
    whole = read_rows(user_project)
    summary = read_results(user_project.directory / "results/mine/summary.csv").iloc[0]
    failed = [row for row in whole if row.endswith('failed,"RuntimeError: no fit, today"')]
    assert 0 < len(failed) == summary.failures == 6 - summary.replicates

    run = start_hanging_run(user_project)
    os.killpg(run.pid, signal.SIGKILL)
    run.wait()
    (user_project.directory / "hang").unlink()
    (
        user_project.directory / "pool"
    ).touch()  # Workers that outlived the job would be reported as leaks.
    assert "leaked" not in user_project.run_snakemake(TABLE, new_interpreter=True)
    assert read_rows(user_project) == whole
    (user_project.directory / "pool").unlink()

    (user_project.directory / "helper.py").write_text("SCALE = 2.0")
    (user_project.directory / "abort").touch()
    old_scores = user_project.find_files("results/mine/cells/*/*")
    assert "crashed" in user_project.run_snakemake(TABLE, check=False)
    log = max(user_project.find_files("logs/mine/fit/*/*").values(), key=os.path.getmtime)
    assert f"replicate {failed[0].split(',')[3]}, estimator mine" in log.read_text()
    assert user_project.find_files("results/mine/cells/*/*") == old_scores


@pytest.mark.parametrize(
    ("send_signal", "signal_number"),
    [(os.kill, signal.SIGKILL), (os.kill, signal.SIGTERM), (os.killpg, signal.SIGINT)],
)
def test_a_killed_run_leaves_no_process(user_project, send_signal, signal_number):
    def is_running(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    run = start_hanging_run(user_project)
    descendants = psutil.Process(run.pid).children(recursive=True)
    assert len(descendants) >= 4  # The server, the command, the job and the estimator's subprocess.
    send_signal(run.pid, signal_number)
    wait_until(lambda: run.poll() is not None and not any(map(is_running, descendants)))
    assert not user_project.find_files("results/mine/cells/*/*")


def test_a_run_is_locked_whatever_its_handlers(user_project):
    with (user_project.directory / "Snakefile").open("a") as snakefile:
        snakefile.write("\nonstart:\n    print('started')\n")
    run = start_hanging_run(user_project, "--no-hooks")
    try:
        assert "another run is using" in user_project.run_snakemake(TABLE, check=False)
        assert "fit mine" in user_project.run_snakemake(TABLE, "--dry-run")
    finally:
        (user_project.directory / "hang").unlink()
        assert run.wait() == 0


def test_failed_fits_are_reported_and_a_memory_error_is_retried(user_project):
    (user_project.directory / "exhaust").touch()
    *_, failures, locations = user_project.run_snakemake(TABLE).splitlines()
    assert failures.startswith("mine: mine: 6 of 6 fits failed")
    assert "MemoryError: no memory" in failures
    assert locations == "mine: tables in results/mine/"

    (user_project.directory / "exhaust").unlink()
    output = user_project.run_snakemake(TABLE, new_interpreter=True)
    assert "] fit mine: NA, d = 2, n = 30: mine\n" in output
    assert not re.search(r"cells/|samples/", output)
    statuses = read_results(user_project.directory / TABLE).status
    assert set(statuses) == {"ok", "failed"}
    output = user_project.run_snakemake(TABLE)
    assert "Nothing to be done" in output
    assert f"{sum(statuses == 'failed')} of 6 fits failed" in output
    assert "RuntimeError: no fit, today" in output


def test_a_copy_does_not_pass_old_rows_for_new(project):
    def copy_without_records():
        shutil.rmtree(project.directory / ".snakemake")
        for pattern in ("results/mine/*.csv", "results/mine/stamps/*"):
            for file in project.find_files(pattern).values():
                os.utime(file, (time.time() + 3600,) * 2)  # From a host whose clock is ahead.

    write_config(project)
    project.run_snakemake(TABLE)
    copy_without_records()
    assert "Nothing to be done" in project.run_snakemake(TABLE)
    write_config(project, sizes=[32])
    copy_without_records()
    project.run_snakemake(TABLE)
    assert set(read_results(project.directory / TABLE).n) == {32}


def test_touch_deletes_nothing_and_passes_nothing_stale(project):
    def read_files():
        return {
            name: file.read_bytes() for name, file in project.find_files("results/**/*.*").items()
        }

    write_config(project)
    project.run_snakemake(TABLE)
    before = read_files()
    write_config(project, estimators={"kernel": {"method": "product_kde", "bandwidth": 0.5}})
    assert "mine: NOT up to date" in project.run_snakemake(TABLE, "--touch")
    assert read_files() == before
    project.run_snakemake(TABLE)
    assert (project.directory / TABLE).read_bytes() != before[Path(TABLE)]
    assert len(project.find_files("results/mine/cells/*/*")) == 1


def test_an_edited_output_is_kept_beside_the_new_one(project):
    write_config(project)
    project.run_snakemake()
    table = project.directory / "results/mine/table.tex"
    original = table.read_text()
    table.write_text(original + "% mine\n")
    project.run_snakemake("--dry-run")
    assert not project.find_files("results/mine/*edited*")
    assert project.run_snakemake().count("results/mine/table.edited-1.tex") == 1
    assert table.with_name("table.edited-1.tex").read_text() == original + "% mine\n"
    assert table.read_text() == original
    assert "Nothing to be done" in project.run_snakemake()


def test_no_process_with_threads_is_forked(project, monkeypatch):
    monkeypatch.setenv("PYTHONWARNINGS", "default")
    monkeypatch.delenv("OMP_NUM_THREADS")
    write_config(project)
    assert "multi-threaded" not in project.run_snakemake(TABLE, new_interpreter=True)


def test_a_job_gives_the_same_bytes_without_the_server(project, monkeypatch):
    """As it runs on a cluster, and on other systems than Linux."""
    write_config(project)
    project.run_snakemake(TABLE)
    monkeypatch.chdir(project.directory)
    ((name, scores),) = project.find_files("results/mine/cells/*/*").items()
    job = Pipeline(load_config(["config/config.yaml"])).get_job(name.as_posix())
    specification = job.write_specification(job.inputs, ["again.csv"])
    command = [sys.executable, "-m", "depthdensity.pipeline.fork_server", "", specification, "log"]
    subprocess.run(command, check=True)
    assert Path("again.csv").read_bytes() == scores.read_bytes()


def test_a_bad_config_stops_before_any_job(project):
    (project.directory / "mine.yaml").write_text("studies:\n  fraiman1997:\n    dims: 1:10\n")
    output = project.run_snakemake("--configfile", "mine.yaml", check=False)
    assert "mine.yaml, line 3: studies.fraiman1997.dims" in output
    assert not (project.directory / "results").exists()


def test_a_data_file_is_a_study(project):
    data = project.directory / "my data.csv"
    data.write_text("x;y\n" + "".join(f"{i * 7 % 11},5;{i * i % 13}\n" for i in range(40)))
    (project.directory / "mine.yaml").write_text(
        "run: [own]\nstudies:\n  own:\n    datasets: {mine: {file: my data.csv}}\n"
        "    estimators: {normal: {method: normal}, t: {method: t}}\n    folds: 4\n"
    )
    project.run_snakemake("--configfile", "mine.yaml")
    summary = read_results(project.directory / "results/own/summary.csv")
    assert (
        summary[["n", "replicates", "metric"]].to_numpy().tolist()
        == [[40, 4, "log_likelihood"]] * 2
    )
    data.write_text(data.read_text() + "1,5;2\n")
    assert "generate own: mine" in project.run_snakemake("--configfile", "mine.yaml", "--dry-run")


def test_the_wheel_runs_on_its_own_and_a_library_edit_rebuilds(
    project, repository, tmp_path, monkeypatch
):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", str(tmp_path)]
    subprocess.run(build, cwd=repository, check=True)
    site = tmp_path / "a site"
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    monkeypatch.setenv("PYTHONPATH", str(site))
    shutil.rmtree(project.directory)
    subprocess.run([sys.executable, "-m", "depthdensity", "init", project.directory], check=True)
    write_config(project, estimators={"normal": {"method": "normal"}})
    project.run_snakemake(TABLE, new_interpreter=True)
    before = read_rows(project)
    metrics = site / "depthdensity/study/metrics.py"
    metrics.write_text(metrics.read_text().replace("return -2 * ", "return -1 * "))
    project.run_snakemake(TABLE, new_interpreter=True)
    assert read_rows(project) != before
