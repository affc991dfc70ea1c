"""The manual's worked example, run as it is printed but for its number of replicates."""

import re
import shlex
import shutil
import subprocess

import pytest
from latex_pages import compile_latex, list_font_sizes, require_latex

from depthdensity.study.summary import read_results

pytestmark = pytest.mark.slow


def run_example(project, repository):
    page = (repository / "docs/your-study.md").read_text("utf-8")
    for text, name in re.findall(r"```\w+\n([#%] (\S+)\n.*?)```", page, re.DOTALL):
        (project.directory / name).write_text(re.sub(r"replicates: \d+", "replicates: 4", text))
    (command,) = re.findall(r"^snakemake (.*)", page, re.MULTILINE)
    project.run_snakemake(*shlex.split(command))


def test_the_worked_example_ends_in_a_compiled_page(project, repository):
    run_example(project, repository)
    summary = read_results(project.directory / "results/adaptive/summary.csv")
    assert len(summary) == 3 * 2 * 3 * 2
    assert (summary.replicates == 4).all()
    assert summary["mean"][summary.metric == "l1"].between(0.02, 0.7).all()
    assert len(project.find_files("figures/adaptive/contours*.p??")) == 3 * 2

    require_latex()
    assert compile_latex(project.directory / "paper.tex") == []
    if shutil.which("pdftotext"):
        text = subprocess.check_output(
            ["pdftotext", project.directory / "paper.pdf", "-"], text=True
        )
        assert "Table 1 has the median errors, and Table 2" in " ".join(text.split())
        assert min(list_font_sizes(project.directory / "paper.pdf")) >= 7
