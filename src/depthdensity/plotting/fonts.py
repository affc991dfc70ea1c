"""Text metrics, and fallback fonts for characters that Matplotlib's fonts lack, as in Japanese."""

import sys
from functools import cache

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

DEFAULT_FAMILY = "DejaVu Sans"
MISSING_GLYPH_WIDTH = 1.15  # Width in ems of the placeholder box.

# Missing characters that a warning has already named.
_reported_characters: set[str] = set()


def measure_text_width(text: str) -> float:
    """Return the width of plain `text` in ems of the font that `rcParams` select."""
    font_path = font_manager.findfont(font_manager.FontProperties())
    return sum(_measure_advance_width(character, font_path) for character in text)


def apply_fallback_fonts(figure: Figure) -> None:
    """Add installed fonts for the characters in `figure` that its fonts lack.

    Warn about characters that no installed font has, unless all were already reported.
    """
    texts = figure.findobj(Text)
    family_by_character = {}
    for text in texts:
        for character in filter(_is_printable_non_ascii, text.get_text()):
            font = font_manager.get_font(font_manager.findfont(text.get_fontproperties()))
            if not font.get_char_index(ord(character)):
                family_by_character[character] = _find_font_family(character)
    # Every text gets the fallbacks, since the ticks of a shared axis are labelled only when drawn.
    if fallbacks := sorted(filter(None, set(family_by_character.values()))):
        for text in texts:
            text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *fallbacks])))
    missing = {character for character, family in family_by_character.items() if not family}
    if missing - _reported_characters:
        _reported_characters.update(missing)
        print(
            f"warning: no installed font has {''.join(sorted(missing))}, so figures show boxes "
            "there; install one that does, such as Noto Sans CJK for Chinese, Japanese and Korean",
            file=sys.stderr,
        )


def _load_default_font() -> FT2Font:
    return font_manager.get_font(font_manager.findfont(DEFAULT_FAMILY))


@cache
def _measure_advance_width(character: str, font_path: str) -> float:
    font = font_manager.get_font(font_path)
    if not (index := font.get_char_index(ord(character))):
        return MISSING_GLYPH_WIDTH
    font.set_size(100, 72)
    return font.load_glyph(index).linearHoriAdvance / 2**16 / 100


def _is_printable_non_ascii(character: str) -> bool:
    return not character.isascii() and character.isprintable()


@cache
def _find_font_family(character: str) -> str:
    """Return the family of an installed font that has `character`, or "" if there is none."""
    if _load_default_font().get_char_index(ord(character)):
        return DEFAULT_FAMILY
    for path, font in _load_system_fonts():
        if font.get_char_index(ord(character)):
            _register_font(path)
            return font.family_name
    return ""


@cache
def _register_font(path: str) -> None:
    """Add a font to Matplotlib's cached font list, which lacks those installed after caching."""
    font_manager.fontManager.addfont(path)


@cache
def _load_system_fonts() -> list[tuple[str, FT2Font]]:
    """Return the path and the face of each scalable system font of regular style."""
    fonts = []
    for path in sorted(font_manager.findSystemFonts()):
        try:
            font = FT2Font(path)
        except OSError, RuntimeError:
            continue
        if font.scalable and font.style_name in ("Regular", "Book", "Normal", "Medium"):
            fonts.append((path, font))
    return fonts
