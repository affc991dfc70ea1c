"""Time this package and its competitors, and write the tables in docs/speed.md.

python benchmarks/run.py [PATTERN ...] reruns the rows whose "table: title" matches any of the
regular expressions, and keeps the others. docs/speed.md says what to install.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import platform
import re
import shutil
import sys
import warnings
from functools import cache
from importlib.metadata import version
from pathlib import Path

import command_tasks
import depth_tasks
import feature_tasks
import kernel_tasks
import model_tasks
import scaling_tasks
from llvmlite.binding import get_host_cpu_name
from numba import njit

PAGE_PATH = Path(__file__).parents[1] / "docs/speed.md"
GENERATED_MARKER = "<!-- benchmarks/run.py writes everything below this line -->"


def format_number(value):
    """Return `value` as an integer if it rounds to 100 or more, else to 2 significant digits."""
    return f"{value:,.0f}" if value >= 99.5 else f"{value:#.2g}".rstrip(".")


def format_comparison(comparison):
    """Return the fields of a row that compares this package with its fastest competitor."""
    competitor = min(comparison.competitor_seconds, key=comparison.competitor_seconds.get)
    competitor_seconds = comparison.competitor_seconds[competitor]
    ratio = competitor_seconds / comparison.seconds
    return {
        "Fastest peer": competitor,
        "Ours, ms": format_number(1000 * comparison.seconds),
        "Peer, ms": format_number(1000 * competitor_seconds),
        "Ratio": format_number(ratio) if ratio >= 1 else f"**{format_number(ratio)}**",
        "Check": ("" if comparison.passed else "FAILED: ") + comparison.check_message,
    }


def format_timings(timings):
    """Return the fields of a row of seconds."""
    return {name: f"{seconds:.2f}" for name, seconds in timings.items()}


def format_command_usage(usage):
    """Return the fields of a row with a command's time and memory."""
    seconds, megabytes = usage
    return {"Time": f"{format_number(seconds)} s", "Largest process": f"{megabytes:.0f} MB"}


# By heading: the generator of (title, task), and the function that formats a task's result.
TABLES = {
    "Kernel estimates": (kernel_tasks.generate_tasks, format_comparison),
    "Depths": (depth_tasks.generate_tasks, format_comparison),
    "Mixtures": (model_tasks.generate_tasks, format_comparison),
    "Studies and files": (command_tasks.generate_tasks, format_comparison),
    "Whole commands": (feature_tasks.generate_command_tasks, format_command_usage),
    "Seconds a call, on 5 skewed columns": (feature_tasks.generate_operation_tasks, format_timings),
    "Seconds for DepthDensity's fit, regions and 10,000 draws": (
        feature_tasks.generate_depth_density_tasks,
        format_timings,
    ),
    "Large inputs": (scaling_tasks.generate_tasks, dict),
}


def read_tables():
    """Return the lines of the page's tables, by heading and by first field."""
    sections = PAGE_PATH.read_text().partition(GENERATED_MARKER)[2].split("\n### ")[1:]
    return {
        heading: {get_line_key(line): line for line in lines if line}
        for heading, *lines in map(str.splitlines, sections)
    }


def get_line_key(line):
    """Return the first field of a row, or "Processor" for the line that names it."""
    return line.split(" | ")[0].removeprefix("| ") if line.startswith("|") else "Processor"


def write_tables(tables):
    """Rewrite the generated part of the page, with the rows in the order of their tasks."""
    introduction = PAGE_PATH.read_text().partition(GENERATED_MARKER)[0]
    paragraphs = [introduction + GENERATED_MARKER, describe_versions()]
    for heading, (generate_tasks, _) in TABLES.items():
        lines_by_title = tables.get(heading, {})
        titles = ["Task", ":---", *dict(generate_tasks())]
        if lines := [lines_by_title[title] for title in titles if title in lines_by_title]:
            paragraphs += [f"### {heading}", lines_by_title.get("Processor"), "\n".join(lines)]
    PAGE_PATH.write_text("\n\n".join(filter(None, paragraphs)) + "\n")


def save_row(heading, title, fields):
    """Replace one row of the page, with its table's processor, header and alignment rows."""
    alignments = [
        "---:" if name != "Check" and field.strip("*")[0].isdigit() else ":---"
        for name, field in fields.items()
    ]
    tables = read_tables()
    lines_by_title = tables.setdefault(heading, {})
    lines_by_title["Processor"] = describe_processor()
    lines_by_title["Task"] = format_row("Task", *fields)
    lines_by_title[":---"] = format_row(":---", *alignments)
    lines_by_title[title] = format_row(title, *fields.values())
    write_tables(tables)


def format_row(*fields):
    """Return a row of a Markdown table."""
    return f"| {' | '.join(fields)} |"


def detect_instruction_set():
    """Return the vector instructions in a loop that numba compiles, which its settings affect."""
    add_arrays = njit("f8[::1](f8[::1], f8[::1])")(lambda left, right: left + right)
    (assembly,) = add_arrays.inspect_asm().values()
    for register, name in [("%zmm", "AVX-512"), ("%ymm", "256-bit AVX2")]:
        if register in assembly:
            return name
    return f"baseline {platform.machine()}"


@cache
def describe_processor():
    """Return a sentence that names the processor and numba's target."""
    cpu_info = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    model_match = re.search(r"model name\s*: (.*)", cpu_info)
    processor = model_match[1] if model_match else platform.processor()
    return (
        f"On {processor} ({get_host_cpu_name()}, {os.cpu_count()} cores), "
        f"with numba's loops compiled to {detect_instruction_set()} code."
    )


def describe_versions():
    """Return a sentence that names the library versions."""
    libraries = ("numpy", "numba", "scipy", "scikit-learn", "statsmodels", "KDEpy")
    versions = ", ".join(f"{name} {version(name)}" for name in libraries)
    return f"Measured with {versions}."


def main(*patterns):
    """Run the tasks that match `patterns`, and exit with status 1 if any check fails."""
    if not shutil.which("Rscript"):
        sys.exit("R is missing; docs/speed.md says what to install")
    warnings.simplefilter("ignore")
    failed = False
    for heading, (generate_tasks, format_result) in TABLES.items():
        start = sum(os.times()[:4])
        for title, run_task in generate_tasks():
            if re.search("|".join(patterns), f"{heading}: {title}"):
                fields = format_result(run_task())
                row = format_row(title, *fields.values())
                print(row, flush=True)
                failed |= "FAILED" in row
                save_row(heading, title, fields)
        if (cpu_seconds := sum(os.times()[:4]) - start) >= 1:
            print(f"{heading}: {cpu_seconds:.0f} s of CPU time", flush=True)
    sys.exit(failed)


if __name__ == "__main__":
    main(*sys.argv[1:])
