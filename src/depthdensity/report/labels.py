"""Labels for design points and estimators, and names for files."""

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

# Planning a run names files, and must not pay for importing pandas.
from depthdensity.study.config_schema import Study
from depthdensity.study.labels import Label, join_labels

COLUMN_HEADINGS = {"distribution": "Distribution", "dim": "d", "n": "n"}
NAMED_KEYS = ("distribution", "estimator", "depth", "metric")
MAX_FILE_NAME_LENGTH = 80


def make_file_name(text: str) -> str:
    """Convert text to a name that is valid as a file name and as a LaTeX label.

    Parameters
    ----------
    text : str
        Any text, such as the name of a metric.

    Returns
    -------
    str
        The name. Unless `text` is already valid and in lower case, a digest is appended,
        so that different texts do not collide.
    """
    name = re.sub(r"[^A-Za-z0-9_.]+", "-", text)[:MAX_FILE_NAME_LENGTH].strip("-.")
    if name == text.lower():
        return name
    digest = hashlib.sha256(text.encode()).hexdigest()[:6]
    return f"{name}-{digest}".lstrip("-")


def label_key_values(study: Study, row: Mapping[str, Any], keys: Iterable[str]) -> Label:
    """Return a label such as "depth (tukey), h = 2" for the nonempty values of `keys` in `row`.

    The depth is omitted after an estimator that has only one.
    """
    parts: list[str] = []
    keys = [key for key in keys if row[key] != ""]
    for key in keys:
        label = study.get_label(key, str(row[key]))
        if key == "depth" and "estimator" in keys:
            if len({variant.depth for variant in study.expand_estimator(row["estimator"])}) > 1:
                parts += [" (", label, ")"]
        else:
            prefix = "" if key in NAMED_KEYS else f"{COLUMN_HEADINGS.get(key, key)} = "
            parts += [", " if parts else "", prefix, label]
    return join_labels(*parts)


def label_variant(study: Study, row: Mapping[str, Any]) -> Label:
    """Return the label of the estimator variant of a row of results."""
    return label_key_values(study, row, study.variant_columns)


def format_design_point(design_point: Mapping[str, Any]) -> str:
    """Return a label such as "normal, d = 2, n = 50", which omits empty values."""
    parts = (
        str(value) if key == "distribution" else f"{COLUMN_HEADINGS.get(key, key)} = {value}"
        for key, value in design_point.items()
        if value != ""
    )
    return ", ".join(parts)


def sort_design_columns(columns: Sequence[str]) -> list[str]:
    """Return `columns` with dim and n last, so that varied keys follow the distribution's name."""
    return sorted(columns, key=lambda column: column in ("dim", "n"))
