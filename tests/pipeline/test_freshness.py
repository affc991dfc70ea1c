"""What makes a result stale, and what the pipeline removes. Jobs run here, without Snakemake."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from depthdensity.cli import main
from depthdensity.pipeline import fingerprints
from depthdensity.pipeline.cleaning import find_obsolete_outputs, find_superseded_files
from depthdensity.pipeline.graph import REPLICATION_MARKDOWN, Pipeline
from depthdensity.pipeline.manifests import back_up_edited_outputs, is_current
from depthdensity.pipeline.reference import copy_to_reference
from depthdensity.pipeline.resources import estimate_fit_minutes
from depthdensity.pipeline.store import LocalStore
from depthdensity.study.config import load_config
from depthdensity.study.failures import RETRY_SUFFIX
from depthdensity.study.summary import read_results

STUDY = {
    "distributions": {"t": {"family": "t", "vary": {"df": [3, 5]}}},
    "dims": [1],
    "sizes": [20],
    "replicates": 4,
    "estimators": {"normal": {"method": "normal"}},
    "metrics": ["l1"],
}
ESTIMATOR = """
import sys
from pathlib import Path
sys.path.insert(0, "eager")
import eager_helper

class Mine:
    def fit(self, X):
        sys.path.insert(0, str(Path.cwd() / "lazy"))
        from lazy_helper import deep
        self.script = "rival.R"
        open("calls.txt", "a").close()

    def score_samples(self, X):
        return -(X**2).sum(axis=1) / 2 - 1
"""
FILES = {
    "own_code.py": ESTIMATOR,
    "eager/eager_helper.py": "",
    "lazy/lazy_helper.py": "import deep",
    "lazy/deep.py": "",
    "rival.R": "source('tools.R')",
    "tools.R": "",
    "lookup.csv": "1",
}
STORE = LocalStore()
UNUSED = {"unused.py": "", "calls.txt": ""}


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield
    for module in ("own_code", "eager_helper", "lazy_helper", "deep"):
        sys.modules.pop(module, None)
    sys.path_importer_cache.clear()


def write_files(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def load_pipeline(**changes):
    config = {"seed": 1, "run": ["s"], "studies": {"s": STUDY | changes}}
    write_files({"c.yaml": yaml.safe_dump(config, sort_keys=False)})
    return Pipeline(load_config(["c.yaml"]))


def load_user_pipeline():
    return load_pipeline(estimators={"mine": {"method": "own_code.Mine"}}, inputs=["lookup.csv"])


def run_jobs(pipeline, chosen=lambda output: "render" not in output):
    for output, job in pipeline.jobs.items():
        if chosen(output):
            for file in job.products:
                Path(file).parent.mkdir(parents=True, exist_ok=True)
            job.run(job.inputs, job.products)


def get_score_names(pipeline):
    return {output for output in pipeline.jobs if "/cells/" in output}


def test_a_new_value_or_dimension_adds_only_its_own_cells():
    before = get_score_names(load_pipeline())
    grown = load_pipeline(
        distributions={"t": {"vary": {"df": [10, 5, 3]}, "family": "t"}}, dims=[2, 1]
    )
    assert len(before) == 2
    assert len(get_score_names(grown) - before) == len(get_score_names(grown)) - 2 == 4
    assert not before & get_score_names(load_pipeline(sizes=[21]))


@pytest.mark.parametrize("file", FILES | UNUSED)
def test_an_edit_renames_the_cells_that_use_the_file(file):
    write_files(FILES | UNUSED)
    before = get_score_names(load_user_pipeline())
    write_files({file: Path(file).read_text() + "\n# edited"})
    assert before & get_score_names(load_user_pipeline()) == (before if file in UNUSED else set())


def test_a_file_edited_during_a_run_leaves_no_cell():
    write_files(FILES)
    pipeline = load_user_pipeline()
    run_jobs(pipeline, lambda output: "/samples/" in output)
    write_files({"lazy/deep.py": "# edited"})
    with pytest.raises(RuntimeError, match=r"lazy/deep\.py changed during the run"):
        run_jobs(pipeline, lambda output: "/cells/" in output)
    assert not [*Path("results/s/cells").rglob("*.csv")]


def test_a_late_job_or_a_copied_file_is_not_current():
    old = load_pipeline()
    new = load_pipeline(sizes=[30])
    tables, record = (
        new.jobs[f"results/s/stamps/{job}.json"] for job in ("aggregate", "provenance")
    )
    run_jobs(old)
    old_summary = Path("results/s/summary.csv").read_bytes()
    assert not is_current(STORE, tables)
    run_jobs(new)
    assert is_current(STORE, tables)
    assert is_current(STORE, record)
    Path("results/s/summary.csv").write_bytes(old_summary)
    assert not is_current(STORE, tables)
    assert not is_current(STORE, record)
    run_jobs(new)
    run_jobs(old)
    assert not is_current(STORE, tables)


def test_only_the_pipelines_own_files_are_removed():
    before = load_pipeline(reports={"scottwand_tables": {}})
    run_jobs(before, lambda output: "/stamps/" not in output and "replication" not in output)
    # Placeholders for the tables and figures, with manifests as a job writes them.
    for job in filter(lambda job: job.manifest, before.jobs.values()):
        write_files(dict.fromkeys(job.outputs, "made"))
        checksums = {name: fingerprints.compute_file_checksum(name) for name in job.outputs}
        write_files(
            {job.manifest: json.dumps({"wrote": checksums, "read": dict.fromkeys(job.inputs)})}
        )
    user_files = ["figures/s/kl.png", "results/s/table1.tex", "results/s/samples/notes.npz"]
    user_files += [
        "results/other/table.md",
        "results/s/table.edited-1.tex",
        "results/s/stamps/notes.txt",
    ]
    killed = "results/s/.summary.123.csv"
    write_files(dict.fromkeys([*user_files, killed], "mine"))

    copied = {"wrote": {"results/other/table.md": fingerprints.compute_file_checksum(killed)}}
    write_files({"results/s/stamps/render_copied.json": json.dumps(copied)})

    after = load_pipeline(sizes=[30])
    for name in [*find_obsolete_outputs(STORE, after), *find_superseded_files(STORE, after, "s")]:
        STORE.remove_file(name)
    remaining = {
        file.as_posix() for top in ("results", "figures") for file in Path(top).rglob("*.*")
    }
    assert REPLICATION_MARKDOWN in before.targets
    assert remaining == {
        *user_files,
        *(n for job in after.jobs.values() if job.manifest for n in job.products),
    }


def test_each_distinct_edit_is_backed_up_once():
    run_jobs(pipeline := load_pipeline())
    job = pipeline.jobs["results/s/stamps/aggregate.json"]
    backups = []
    for text in ("first", "first", "second"):
        write_files({"results/s/summary.csv": text})
        backups += [Path(backup).read_text() for _, backup in back_up_edited_outputs(STORE, job)]
    assert backups == ["first", "second"]


def test_an_oracle_does_not_skip_a_value_for_lack_of_memory():
    code = (
        "from depthdensity import ProductKDE\n"
        "class Exhausting(ProductKDE):\n"
        "    def fit(self, X):\n"
        "        if self.bandwidth > 1:\n"
        "            raise ValueError('failed') from MemoryError()\n"
        "        return super().fit(X)\n"
    )
    write_files({"own_code.py": code})
    oracle = {"parameter": "bandwidth", "between": [0.1, 2.0], "metric": "l1"}
    run_jobs(
        load_pipeline(estimators={"mine": {"method": "own_code.Exhausting", "oracle": oracle}})
    )
    assert set(read_results("results/s/replicates.csv").note) == {
        f"ValueError: failed{RETRY_SUFFIX}"
    }


def test_the_reference_keeps_no_stale_file_and_only_linked_or_printed_figures():
    stale = "figures/reference/s/old.png"
    other = "figures/reference/other/old.png"
    copied = [
        "results/s/table.csv",
        "figures/s/figure1.png",
        "figures/s/l1.png",
        "figures/s/l1.caption.txt",
    ]
    names = [*copied, "results/s/replicates.csv", "figures/s/l1.pdf", "figures/s/kl.png"]
    write_files(dict.fromkeys([stale, other, *names], ""))
    write_files({"docs/page.md": "![](../figures/reference/s/l1.png)"})
    copy_to_reference({"studies": ["s"], "names": names}, names, [])
    kept = {file.as_posix() for file in Path().glob("*/reference/*/*")}
    assert kept == {other, *(name.replace("/s/", "/reference/s/") for name in copied)}


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_the_provenance_names_what_was_used_and_runs_again():
    write_files(FILES)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost"]
    subprocess.run([*git, "init", "--quiet"], check=True)
    subprocess.run([*git, "commit", "--quiet", "--allow-empty", "--message=first"], check=True)
    run_jobs(pipeline := load_user_pipeline())
    record = json.loads(Path("results/s/provenance.json").read_text())
    assert record["files"] == {file: fingerprints.compute_file_checksum(file) for file in FILES}
    assert record["commit"] == subprocess.check_output([*git, "rev-parse", "@"], text=True).strip()
    assert record["results"]["summary.csv"] == fingerprints.compute_file_checksum(
        "results/s/summary.csv"
    )
    write_files({"again.yaml": json.dumps(record["config"])})
    assert get_score_names(Pipeline(load_config(["again.yaml"]))) == get_score_names(pipeline)


def test_a_clusters_run_time_follows_the_cost_that_a_class_states():
    code = "from depthdensity import KNNDensity\nclass Plain(KNNDensity): pass\n"
    write_files({"own_code.py": code + "class Slow(KNNDensity): cost = (600, 0)"})
    methods = ["knn", "own_code.Plain", "own_code.Slow"]
    plan = load_pipeline(
        estimators={name: {"method": name} for name in methods}, replicates=100
    ).plans["s"]
    ours, plain, slow = [estimate_fit_minutes(fit, plan) for fit in plan.fits.values()][:3]
    assert ours < plain < 100 * 10 < slow


def test_plan_finds_the_replicates_for_a_wanted_error(capsys):
    run_jobs(load_pipeline(replicates=100))
    worst = read_results("results/s/summary.csv").sd.max()
    command = ["plan", "s", "--configfile", "c.yaml", "--seconds", "600"]
    assert main([*command, "--mcse", str(worst / 399.5**0.5)]) == 0
    assert "l1: 400 replicates" in capsys.readouterr().out


def test_replay_reads_config_files_as_snakemake_does(capsys):
    load_pipeline()
    write_files({"size.yaml": "studies: {s: {sizes: [33]}}"})

    def get_replayed_sizes(*files):
        assert main(["replay", "s", "--replicate", "0", "--where", "df=5", *files]) == 0
        return [row.split(",")[2] for row in capsys.readouterr().out.splitlines()[1:]]

    assert get_replayed_sizes("--configfile", "c.yaml", "size.yaml") == ["33"]
    write_files({"refused.yaml": "studies: {s: {probe: [1, 2, 3]}}"})
    assert get_replayed_sizes("--configfile", "refused.yaml", "--configfile", "c.yaml") == ["20"]
