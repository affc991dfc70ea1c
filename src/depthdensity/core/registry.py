"""Look up a choice by name, or a user-defined object by import path."""

import os
import sys
from collections.abc import Iterable
from difflib import get_close_matches
from functools import cache
from pkgutil import resolve_name
from typing import Any

_resolve_builtin = cache(resolve_name)


class MissingDependencyError(ValueError):
    """A package, a program or a data set is not on this machine."""


def make_unknown_name_error(kind: str, name: object, choices: Iterable[str]) -> ValueError:
    """Return the error for a `name` that is not in `choices`. It suggests the closest match."""
    choices = list(choices)
    matches = get_close_matches(str(name).lower(), choices, n=1, cutoff=0.4)
    hint = f"did you mean {matches[0]!r}? " if matches else ""
    return ValueError(f"unknown {kind} {name!r}; {hint}choose from {', '.join(choices)}")


def require_choice(kind: str, name: object, choices: Iterable[str]) -> None:
    """Raise ValueError unless `name` is in `choices`. `kind` is the noun for the message."""
    if not isinstance(name, str) or name not in choices:
        raise make_unknown_name_error(kind, name, choices)


def is_import_path(name: str) -> bool:
    """Return whether `name` has the form `module.object` or `module:object`."""
    return "." in name or ":" in name


def allow_local_imports() -> None:
    """Add the working directory, which holds user-defined depths and estimators, to `sys.path`."""
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())


def load_object(kind: str, name: str, registry: dict[str, str]) -> Any:
    """Import a built-in object by its name, or a user-defined one by its import path.

    Parameters
    ----------
    kind : str
        The noun for error messages, such as "depth".
    name : str
        A key of `registry`, or an import path.
    registry : dict of str to str
        The import path of each built-in name.

    Returns
    -------
    object
        The imported object.
    """
    if not is_import_path(name):
        require_choice(kind, name, registry)
        return _resolve_builtin(registry[name])
    try:
        return resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        is_missing = isinstance(error, ModuleNotFoundError)
        error_type = MissingDependencyError if is_missing else ValueError
        raise error_type(f"cannot import the {kind} {name!r}: {error}") from error
