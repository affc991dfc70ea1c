import re
import shutil
import subprocess

import pytest

WARNING_PATTERN = re.compile(
    r"^(?:!|Overfull|Missing character|.*(?:too large|multiply defined|undefined)).*", re.MULTILINE
)


def require_latex():
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex")


def compile_latex(source):
    """Return the errors and warnings of a second run, which resolves references and long tables."""
    for _ in range(2):
        command = ["pdflatex", "-interaction=nonstopmode", "-no-shell-escape", source.name]
        subprocess.run(command, cwd=source.parent, capture_output=True)
    assert source.with_suffix(".pdf").exists()
    return WARNING_PATTERN.findall(source.with_suffix(".log").read_text(errors="replace"))


def list_font_sizes(path):
    """Return the size in points, to a third, of each font in a PDF and its included figures."""
    command = ["pdftohtml", "-xml", "-stdout", "-i", "-zoom", "3", path]
    sizes = re.findall(r'<fontspec [^>]*size="(\d+)"', subprocess.check_output(command, text=True))
    return [int(size) / 3 for size in sizes]


def write_article(directory, tables, font_size="10pt"):
    require_latex()
    preamble = rf"\documentclass[{font_size}]{{article}}\usepackage{{booktabs,longtable}}"
    lines = [preamble, r"\begin{document}", *tables, r"\end{document}"]
    path = directory / "page.tex"
    path.write_text("\n".join(lines), "utf-8")
    return path
