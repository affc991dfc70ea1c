"""The committed copies of the results."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from depthdensity.core.atomic_write import write_atomically
from depthdensity.report.definitions import CAPTION_SUFFIX

# The names of the figures that the two papers print.
PRINTED_FIGURES = ("figure1",)


def _select_names(names: Sequence[Path]) -> Iterator[Path]:
    """Yield the tables, and the PNG and the caption of each figure that is printed or linked."""
    pages = [*Path().glob("README.md"), *Path("docs").rglob("*.md")]
    manual = "".join(page.read_text(errors="replace") for page in pages)
    for name in names:
        if name.parts[0] == "figures":
            stem = name.name.removesuffix(".png").removesuffix(f".{CAPTION_SUFFIX}")
            if stem in PRINTED_FIGURES or f"reference/{name.parent.name}/{stem}.png" in manual:
                yield name
        elif name.suffix != ".html" and name.name != "replicates.csv":
            yield name


def copy_to_reference(
    spec: Mapping[str, Any], input_paths: Sequence[str], output_paths: Sequence[str]
) -> None:
    """Copy the inputs to the reference directories, and remove the studies' other files there."""
    selected_names = set(_select_names(list(map(Path, spec["names"]))))
    copies = {
        Path(name.parts[0], "reference", *name.parts[1:]): source
        for name, source in zip(map(Path, spec["names"]), input_paths, strict=True)
        if name in selected_names
    }
    for copy, source in copies.items():
        copy.parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(copy) as temporary:
            shutil.copyfile(source, temporary)
    for top in ("results", "figures"):
        for study in spec["studies"]:
            for path in {*Path(top, "reference", study).glob("*.*")} - copies.keys():
                path.unlink()
