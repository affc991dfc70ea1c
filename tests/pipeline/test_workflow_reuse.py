"""The workflow as a module, behind a storage provider, and under Snakemake's config options."""

import shutil
from types import SimpleNamespace

import pytest
import yaml
from workflow_helpers import TABLE, read_rows, write_config

from depthdensity.pipeline.snakemake_config import load_workflow_config
from depthdensity.study.summary import read_results
from depthdensity.study.yaml_file import ConfigError

MODULES = """
from depthdensity.files import shipped

configfile: "config/config.yaml"

module same:
    snakefile: str(shipped("workflow") / "Snakefile")
    config: config
    prefix: "same"

module other:
    snakefile: str(shipped("workflow") / "Snakefile")
    config: {**config, "seed": 99}
    prefix: "other"

use rule * from same as same_*
use rule * from other as other_*

rule all:
    default_target: True
    input: rules.same_results.input, rules.other_results.input
"""
STUDY_TEXT = """
studies:
  s:
    distributions:
      0.90: {family: normal}
    dims: [2]
    sizes: [30]
    estimators:
      first: {method: product_kde, bandwidth: 1e-3}
      second: {method: normal}
"""


@pytest.mark.slow
def test_a_module_has_its_own_config_and_prefix(project):
    write_config(project)
    project.run_snakemake(TABLE)
    (project.directory / "Snakefile").write_text(MODULES)
    assert (
        "tables in other/results/mine/, figures in other/figures/mine/" in project.run_snakemake()
    )
    assert read_rows(project, f"same/{TABLE}") == read_rows(project)
    assert read_rows(project, f"other/{TABLE}") != read_rows(project)
    assert '"seed": 99' in (project.directory / "other/results/mine/provenance.json").read_text()
    assert (project.directory / "other/figures/mine/l1.png").exists()
    assert "Nothing to be done" in project.run_snakemake()


@pytest.mark.skipif(not shutil.which("rsync"), reason="the fs storage plugin needs rsync")
@pytest.mark.slow
def test_a_storage_provider_holds_the_results(project, tmp_path):
    bucket = tmp_path / "bucket"
    options = ["--default-storage-provider", "fs", "--default-storage-prefix", bucket]
    options += ["--shared-fs-usage", "none"]
    write_config(project, metrics=["l1", "kl"])
    assert f"tables in {bucket}/results/mine/" in project.run_snakemake(*options)
    assert not (project.directory / "results").exists()
    shutil.rmtree(project.directory / ".snakemake")
    assert "Nothing to be done" in project.run_snakemake(*options)

    (bucket / "results/mine/table.tex").write_text("mine")
    write_config(project, sizes=[31])
    project.run_snakemake(*options)
    assert set(read_results(bucket / TABLE).n) == {31}
    assert (bucket / "results/mine/table.edited-1.tex").read_text() == "mine"
    assert {file.stem for file in bucket.glob("figures/mine/*.p??")} == {"l1"}
    assert len([*bucket.glob("results/mine/cells/*/*")]) == 2  # One for each size.


@pytest.mark.slow
def test_the_workflows_config_can_be_replaced(project):
    (project.directory / "mine.yaml").write_text("seed: 3" + STUDY_TEXT)
    output = project.run_snakemake(
        "--dry-run", "--replace-workflow-config", "--configfile", "mine.yaml"
    )
    assert "fit s: 0.90, d = 2, n = 30: first" in output
    assert "fraiman1997" not in output


def load_changed_config(path, text, change_config, overrides=None):
    """Load a file as a Snakefile does that passes `change(config)` to a module."""
    path.write_text(text)
    settings = SimpleNamespace(configfiles=[], config=overrides or {})
    workflow = SimpleNamespace(configfiles=[path], config_settings=settings)
    return load_workflow_config(workflow, change_config(yaml.safe_load(text)), pytest.fail)


def test_a_snakefiles_changes_count_and_the_rest_is_read_as_written(tmp_path):
    def change_config(config):
        study = config["studies"]["s"]
        study["distributions"][0.9]["correlation"] = 0.5
        study["estimators"] = dict(reversed(study["estimators"].items()))
        del config["unused"]
        return config

    config = load_changed_config(
        tmp_path / "c.yaml", "seed: 3\nunused: 1" + STUDY_TEXT, change_config
    )
    study = config.studies["s"]
    assert study.distributions == {"0.90": {"family": "normal", "correlation": 0.5}}
    assert list(study.estimators) == ["second", "first"]
    assert study.estimators["first"]["bandwidth"] == 0.001


def test_a_section_of_a_parents_config_is_validated_with_its_lines(tmp_path):
    section = ("\nseed: 3" + STUDY_TEXT.replace("[2]", "1:10")).replace("\n", "\n  ")
    with pytest.raises(ConfigError, match=r"c.yaml, line 8: studies.s.dims"):
        load_changed_config(tmp_path / "c.yaml", "a: 1\npart:" + section, lambda c: c["part"])


def test_a_nested_null_on_the_command_line_is_none(tmp_path):
    def change_config(config):
        config["studies"]["s"]["baseline"] = "null"
        return config

    overrides = {"studies": {"s": {"baseline": "null"}}}
    config = load_changed_config(
        tmp_path / "c.yaml", "seed: 3" + STUDY_TEXT, change_config, overrides
    )
    assert config.studies["s"].baseline is None
