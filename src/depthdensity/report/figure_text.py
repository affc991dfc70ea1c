"""The labels of a study's keys, as the text of a figure."""

import sys

from depthdensity.study.config_schema import Study
from depthdensity.study.labels import join_labels

# Planning a run imports Matplotlib only if the config has `latex` to check.
lazy from depthdensity.plotting.mathtext import is_valid_mathtext


def format_mathtext(*parts: str) -> str:
    """Concatenate strings and labels as mathtext, in which plain text has its `$` escaped."""
    return "".join(
        part.latex if part.latex and is_valid_mathtext(part.latex) else part.replace("$", r"\$")
        for part in join_labels(*parts).parts
    )


def warn_about_invalid_mathtext(study: Study) -> None:
    """Print a warning for each `latex` of the study that `format_mathtext` cannot use."""
    for key, fields_by_name in study.labels.items():
        for name, fields in fields_by_name.items():
            if fields.latex and not is_valid_mathtext(fields.latex):
                print(
                    f"warning: the latex of {key} {name!r}, {fields.latex}, is not valid "
                    "Matplotlib mathtext; tables use it, and "
                    f"figures show '{study.get_label(key, name)}'",
                    file=sys.stderr,
                )
