"""Matplotlib's mathtext: whether a string parses, and the font size that keeps it legible."""

import re
from functools import cache

from matplotlib.font_manager import FontProperties
from matplotlib.mathtext import MathTextParser

MIN_FONT_SIZE = 7
# An escaped dollar sign, or a formula.
MATH_PATTERN = re.compile(r"(\\\$|\$(?:\\.|[^$\\])+\$)")


@cache
def measure_formula(text: str) -> tuple[float, float]:
    """Return the width of mathtext and the size of its smallest glyph, both in ems.

    Raises
    ------
    ValueError
        If Matplotlib cannot parse `text`.
    """
    layout = MathTextParser("path").parse(text, 72, FontProperties(size=100))
    return layout.width / 100, min((glyph[1] for glyph in layout.glyphs), default=100) / 100


def list_formulas(text: str) -> list[str]:
    """Return the parts of `text` between dollar signs, with those signs."""
    return [match for match in MATH_PATTERN.findall(text) if match != r"\$"]


def is_valid_mathtext(latex: str) -> bool:
    """Return whether each formula parses, and there is no LaTeX markup outside the formulas."""
    try:
        for formula in list_formulas(latex):
            measure_formula(formula)
    except ValueError:
        return False
    return not re.search(r"[\\$~{}]", MATH_PATTERN.sub("", latex))


def compute_legible_size(text: str, font_size: float) -> float:
    """Return `font_size`, increased if a subscript of `text` would be under `MIN_FONT_SIZE`."""
    fraction = min((measure_formula(formula)[1] for formula in list_formulas(text)), default=1)
    return max(font_size, min(font_size, MIN_FONT_SIZE + 0.01) / fraction)
