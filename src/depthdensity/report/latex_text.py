"""Convert any text to LaTeX that needs no package, and measure its typeset width."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from depthdensity.plotting.wrapping import WORD_BREAK, wrap_text
from depthdensity.study.labels import join_labels

# Widths in ems of Computer Modern, rounded up. Other characters count as the widest, W.
CHARACTER_WIDTHS = {
    **dict.fromkeys("',.:;[]il|", 0.28),
    **dict.fromkeys(" !-Ifj", 0.38),
    **dict.fromkeys("()rst", 0.41),
    **dict.fromkeys("cez", 0.46),
    **dict.fromkeys("0123456789$*/?\\^_{}~ago`\N{EN DASH}", 0.5),
    **dict.fromkeys('"JSbdhknpquvxy†', 0.56),
    **dict.fromkeys("&+<=>@ABCDEFGHKLNOPQRTUVXYZw\N{MINUS SIGN}\N{MULTIPLICATION SIGN}", 0.79),
    **dict.fromkeys("#%m", 0.84),
}
MAX_CHARACTER_WIDTH = 1.03
BOLD_WIDTH_FACTOR = 1.16
# A relation or an operator with the space around it.
MATH_OPERATOR_WIDTH = 1.6

TEXT_ESCAPES = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\`{}",
    **{character: "\\" + character for character in "&%$#_{}"},
    # A row that starts with one of these would be read as an option of the previous \\.
    **{character: "{" + character + "}" for character in "[]*"},
    **dict(zip("–—‘’“”", ["--", "---", "`", "'", "``", "''"], strict=True)),  # noqa: RUF001
    **{
        character: rf"\{name}{{}}"
        for character, name in zip(
            "ßæÆœŒøØłŁı§£©",
            "ss ae AE oe OE o O l L i S pounds copyright".split(),  # noqa: SIM905
            strict=True,
        )
    },
}
MATH_SYMBOLS = {
    "\N{MINUS SIGN}": "-",
    "\N{MULTIPLICATION SIGN}": r"\times",
    "\N{PRIME}": r"^{\prime}",
    "\N{SCRIPT SMALL L}": r"\ell",
    "\N{TILDE OPERATOR}": r"\sim",
    "†": r"\dagger",
    "°": r"^{\circ}",
    "±": r"\pm",
    "·": r"\cdot",
    "÷": r"\div",
    "≤": r"\leq",
    "≥": r"\geq",
    "≠": r"\neq",
    "≈": r"\approx",
    "∝": r"\propto",
    "∞": r"\infty",
    "√": r"\surd",
    "∂": r"\partial",
    "∇": r"\nabla",
    "∈": r"\in",
    "∑": r"\Sigma",
    "∆": r"\Delta",
    "→": r"\rightarrow",
    "←": r"\leftarrow",
    "‖": r"\|",
    "\N{FRACTION SLASH}": "/",
    "\N{GREEK SMALL LETTER FINAL SIGMA}": r"\varsigma",
}
GREEK_COMMANDS = (  # noqa: SIM905
    r"\alpha \beta \gamma \delta \varepsilon \zeta \eta \theta \iota \kappa \lambda \mu \nu \xi o "
    r"\pi \rho \sigma \tau \upsilon \varphi \chi \psi \omega "
    r"A B \Gamma \Delta E Z H \Theta I K \Lambda M N \Xi O \Pi P \Sigma T \Upsilon \Phi X \Psi "
    r"\Omega"
).split()
MATH_SYMBOLS |= {
    letter: rf"\mathrm{{{name}}}" if name.isupper() else name
    for letter, name in zip(
        "αβγδεζηθικλμνξοπρστυφχψωΑΒΓΔΕΖΗΘΙΚΛΜΝΞΟΠΡΣΤΥΦΧΨΩ", GREEK_COMMANDS, strict=True
    )
}
# Each combining mark's command in text, and in mathematics where it has one.
ACCENTS = {
    "\u0300": ("`", "grave"),
    "\u0301": ("'", "acute"),
    "\u0302": ("^", "hat"),
    "\u0303": ("~", "tilde"),
    "\u0304": ("=", "bar"),
    "\u0306": ("u", "breve"),
    "\u0307": (".", "dot"),
    "\u0308": ('"', "ddot"),
    "\u030a": ("r", "mathring"),
    "\u030b": ("H", ""),
    "\u030c": ("v", "check"),
    "\u0323": ("d", ""),
    "\u0327": ("c", ""),
}
SUPERSCRIPT_PREFIX = r"\textsuperscript{"
# A character with its combining marks.
GRAPHEME_PATTERN = re.compile(".[\u0300-\u036f]*", re.DOTALL)
# A command, or a character that is typeset.
LATEX_TOKEN_PATTERN = re.compile(r"\\[A-Za-z]+|\\.|[^${}^_]")
# Commands that select a font or add an accent.
ZERO_WIDTH_PATTERN = re.compile(
    r"\\(?:(?:math|text)[a-z]{2,3}|text|emph|boldsymbol|bm|operatorname|left|right|overline|"
    r"(?:wide)?(?:hat|tilde)|bar|check|d?dot|vec|rm|it|bf|[()])"
)


class Box(NamedTuple):
    """LaTeX source, an upper bound on its width in ems, and whether a space follows it."""

    source: str
    width: float
    has_space: bool = False


def wrap_latex(
    text: str, max_width: float, bold: bool = False, is_filled: bool = True
) -> list[Box]:
    """Break text into lines of LaTeX.

    Parameters
    ----------
    text
        Plain text, which is escaped, or a `Label`, whose `latex` is used as it stands.
    max_width
        The maximum width of a line, in ems. A formula or a group in braces is never broken.
    bold
        Whether the text is bold.
    is_filled
        Whether a line has as many words as fit, instead of one.

    Returns
    -------
    list of Box
        At least one line.
    """
    factor = BOLD_WIDTH_FACTOR if bold else 1
    max_width = max_width / factor + 1e-9  # A line may be exactly as wide as a measured one.
    lines: list[Box] = []
    for word in _iterate_words(text, max_width):
        if lines and (is_filled or not lines[-1].has_space):
            space = " " * lines[-1].has_space
            width = lines[-1].width + measure_text_width(space) + word.width
            if width <= max_width:
                word = Box(lines.pop().source + space + word.source, width, word.has_space)
        lines.append(word)
    return [
        Box(rf"\textbf{{{source}}}" if bold else source, factor * width, has_space)
        for source, width, has_space in lines
    ] or [Box("", 0)]


def _iterate_words(text: str, max_width: float) -> Iterator[Box]:
    """Yield the words of `text`, and in segments any that is wider than `max_width`."""
    word = Box("", 0)
    for segment in _iterate_segments(text, max_width):
        is_full = word.has_space or word.width + segment.width > max_width
        if word.source and segment.source and is_full:
            yield word
            word = Box("", 0)
        word = Box(word.source + segment.source, word.width + segment.width, segment.has_space)
    if word.source:
        yield word


def _iterate_segments(text: str, max_width: float) -> Iterator[Box]:
    """Yield the words of each part of `text`. A word can continue in the next part."""
    for part in join_labels(text).parts:
        if part.latex is not None:
            for word in _split_latex(part.latex):
                source = word.strip()
                yield Box(source, _estimate_latex_width(source), word.endswith(" "))
            continue
        for word in filter(None, re.split(WORD_BREAK, part)):
            if word.startswith(" "):
                yield Box("", 0, has_space=True)
            remainder = word
            for segment in filter(None, wrap_text(word, max_width, measure_text_width)):
                remainder = remainder.lstrip().removeprefix(segment)
                yield Box(escape_latex(segment), measure_text_width(segment), remainder[:1] == " ")


def _split_latex(source: str) -> Iterator[str]:
    """Split after each space that is outside formulas and braces, and follows no command."""
    word = ""
    depth = 0
    is_math = False
    for token in re.findall(r"\\[A-Za-z]+ *|\\.|.", source, re.DOTALL):
        word += token
        depth += (token in ("{", r"\(")) - (token in ("}", r"\)"))
        is_math ^= token == "$"
        if token == " " and not (depth or is_math):
            yield word
            word = ""
    if word:
        yield word


def _estimate_latex_width(source: str) -> float:
    """Return a generous estimate of the width of a user's LaTeX, in ems."""
    width = 0.0
    for token in LATEX_TOKEN_PATTERN.findall(source):
        if ZERO_WIDTH_PATTERN.fullmatch(token):
            continue
        if token in ("=", "+", "-", "<", ">"):
            width += MATH_OPERATOR_WIDTH
        elif len(token) == 1:  # Italic or bold letters are wider than upright ones.
            width += measure_text_width(token, bold=True) + 0.1 * token.isalpha()
        elif token in GREEK_COMMANDS:
            width += MAX_CHARACTER_WIDTH
        else:
            width += max(MATH_OPERATOR_WIDTH, measure_text_width(token[1:]))
    return width


def escape_latex(text: str) -> str:
    """Escape text for LaTeX.

    Parameters
    ----------
    text
        Any Unicode text.

    Returns
    -------
    str
        LaTeX source. A character that the standard fonts lack appears as its code point, such as
        `[U+65E5]`.
    """
    tokens = [_convert_grapheme(grapheme)[0] for grapheme in GRAPHEME_PATTERN.findall(text)]
    for index in range(1, len(tokens)):
        previous = tokens[index - 1]
        current = tokens[index]
        if previous == current == "-":  # Two hyphens would become a dash.
            tokens[index - 1] = "-{}"
        elif previous.startswith(SUPERSCRIPT_PREFIX) and current.startswith(SUPERSCRIPT_PREFIX):
            # Merge adjacent superscripts into one command.
            tokens[index - 1] = ""
            tokens[index] = previous[:-1] + current.removeprefix(SUPERSCRIPT_PREFIX)
    return "".join(tokens)


@cache
def measure_text_width(text: str, bold: bool = False) -> float:
    """Return an upper bound on the typeset width of `text`, in ems."""
    width = sum(_convert_grapheme(grapheme)[1] for grapheme in GRAPHEME_PATTERN.findall(text))
    return width * BOLD_WIDTH_FACTOR if bold else width


@cache
def _convert_grapheme(grapheme: str) -> tuple[str, float]:
    """Return the LaTeX source and the width of a character with its combining marks."""
    width = CHARACTER_WIDTHS.get(grapheme, MAX_CHARACTER_WIDTH)
    if grapheme in MATH_SYMBOLS:
        return f"${{{MATH_SYMBOLS[grapheme]}}}$", width
    if grapheme in TEXT_ESCAPES or (grapheme.isascii() and grapheme.isprintable()):
        return TEXT_ESCAPES.get(grapheme, grapheme), width
    if grapheme.isspace():
        return _convert_grapheme(" ")
    decomposed = unicodedata.normalize("NFKD", grapheme)
    base = decomposed[0]
    marks = decomposed[1:]
    if marks[:1] in ACCENTS and (base in MATH_SYMBOLS or (base.isascii() and base.isalnum())):
        # The standard fonts cannot stack a second accent.
        suffix, suffix_width = _format_code_points(marks[1:])
        return _add_accent(base, marks[0]) + suffix, _convert_grapheme(base)[1] + suffix_width
    if decomposed != grapheme and not any(map(unicodedata.combining, decomposed)):
        source = escape_latex(decomposed)
        width = measure_text_width(decomposed)
        prefixes = {"<super>": SUPERSCRIPT_PREFIX, "<sub>": r"\textsubscript{"}
        tag = unicodedata.decomposition(grapheme[0]).partition(" ")[0]
        if tag in prefixes:
            return prefixes[tag] + source + "}", width
        return source, width
    return _format_code_points(grapheme)


def _format_code_points(characters: str) -> tuple[str, float]:
    codes = "".join(f"[U+{ord(character):04X}]" for character in characters)
    return escape_latex(codes), measure_text_width(codes)


def _add_accent(base: str, mark: str) -> str:
    text_command, math_command = ACCENTS[mark]
    if base in MATH_SYMBOLS and math_command:
        return rf"$\{math_command}{{{MATH_SYMBOLS[base]}}}$"
    return rf"\{text_command}{{{_convert_grapheme(base)[0]}}}"
