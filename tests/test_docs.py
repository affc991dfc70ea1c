"""The manual's examples run, and its links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from forked_python import run_script
from sklearn.datasets import load_iris

from depthdensity.pipeline.graph import Pipeline
from depthdensity.pipeline.reports import check_report
from depthdensity.study.config import load_config
from depthdensity.study.runner import score_replicate
from depthdensity.study.samples import generate_samples, iterate_replicates

ROOT = Path(__file__).parents[1]
PAGES = [
    "README.md",
    "CHANGELOG.md",
    "config/README.md",
    *(f"docs/{p.name}" for p in ROOT.glob("docs/*.md")),
]


def list_examples(language):
    return [
        pytest.param(code, id=f"{page}-{number}")
        for page in sorted(PAGES)
        if page != "docs/your-study.md"  # Its blocks build on each other, and it has its own test.
        for number, code in enumerate(find_code_blocks(page, language))
    ]


def find_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


@pytest.fixture(autouse=True)
def user_directory(project, monkeypatch):
    monkeypatch.chdir(project.directory)
    monkeypatch.syspath_prepend(project.directory)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    load_iris(as_frame=True).data.iloc[:, 2:].to_csv("data.csv", index=False)
    Path("my_code.py").write_text(find_code_blocks("docs/extending.md", "python")[0])


@pytest.mark.parametrize("code", list_examples("python"))
@pytest.mark.slow
def test_python_examples_run(code):
    result = run_script(code)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("code", list_examples("sh"))
@pytest.mark.slow
def test_commands_run(code):
    assert subprocess.run(["bash", "-e", "-c", code]).returncode == 0


@pytest.mark.parametrize("text", list_examples("yaml"))
@pytest.mark.slow
def test_every_job_of_a_config_scores_its_first_replicate(text):
    Path("mine.yaml").write_text(text)
    (plan,) = Pipeline(
        load_config(["config/config.yaml", "mine.yaml"], {}, check_report)
    ).plans.values()
    for spec in plan.fits.values():
        first = next(
            iterate_replicates(spec["samples"], dict(generate_samples(spec["samples"])), 200)
        )
        for row in score_replicate(spec, first):
            has_no_depth = row["metric"] == "zero_depth" and not row["depth"]
            assert row["status"] == ("undefined" if has_no_depth else "ok")


@pytest.mark.parametrize("page", sorted(PAGES))
def test_links_lead_somewhere(page):
    text = (ROOT / page).read_text("utf-8")
    for path, heading in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text):
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
