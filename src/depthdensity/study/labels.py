"""The displayed names of distributions, estimators, depths and metrics."""

from typing import Any, Self

LABEL_KEYS = ("label", "latex")


class Label(str):
    """Plain text with an optional LaTeX form.

    Attributes
    ----------
    latex : str or None
        Used as it stands in LaTeX and as Matplotlib's mathtext, in place of the text.
    parts : tuple of Label
        The labels that `join_labels` concatenated, or else the label itself.
    """

    latex: str | None
    _parts: tuple[Label, ...] = ()

    def __new__(cls, text: str, latex: str | None = None) -> Self:
        label = super().__new__(cls, text)
        label.latex = latex
        return label

    @property
    def parts(self) -> tuple[Label, ...]:
        """The labels that a writer must escape or pass through one by one."""
        return self._parts or (self,)


def join_labels(*parts: str) -> Label:
    """Concatenate strings and labels, keeping the LaTeX form of each in the result's `parts`."""
    label = Label("".join(parts))
    labels = [part if isinstance(part, Label) else Label(part) for part in parts]
    label._parts = tuple(part for item in labels for part in item.parts)
    return label


def split_label(entry: Any) -> tuple[Any, dict[str, Any]]:
    """Return a config entry without `label` and `latex`, and those keys.

    A mapping in which only `name` remains becomes that name, so that it equals the short form.
    """
    if not isinstance(entry, dict):
        return entry, {}
    remainder = {key: value for key, value in entry.items() if key not in LABEL_KEYS}
    label_fields = {key: entry[key] for key in LABEL_KEYS if key in entry}
    return remainder["name"] if list(remainder) == ["name"] else remainder, label_fields
