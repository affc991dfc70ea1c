"""Estimators written in R: a script with `fit` and `log_density`, served by one R process."""

import json
import os
import shutil
import subprocess
import weakref
from collections.abc import Mapping
from contextlib import closing, suppress
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from depthdensity.core.registry import MissingDependencyError, require_choice
from depthdensity.core.validation import Array

SCRIPT_DIRECTORY = Path(__file__).with_name("r")
BUILTIN_SCRIPTS = ("ks", "mclust")
NUMERIC_REPLY, TEXT_REPLY, ERROR_REPLY = range(3)  # The item_types of reply in server.R.
NO_POINTS = np.empty((0, 0))
STDERR_DESCRIPTOR = 2
R_MEMORY_ERRORS = ("cannot allocate", "vector memory")


class RError(ValueError):
    """An error from R, or a failure to run it."""


def make_r_error(message: str) -> ValueError:
    """Return MissingDependencyError if `message` reports a missing package or table, or RError."""
    return MissingDependencyError(message) if "the R package " in message else RError(message)


def find_rscript() -> str:
    """Return the path of Rscript, or raise MissingDependencyError."""
    if not (program := shutil.which("Rscript")):
        raise MissingDependencyError("R is missing: install it, and put Rscript on the PATH")
    return program


def resolve_script(script: Any) -> Path:
    """Return the path of a file, relative to the working directory, or of a built-in script."""
    if Path(str(script)).is_file():
        return Path(script)
    if (name := str(script).lower().removesuffix(".r")) in BUILTIN_SCRIPTS:
        return SCRIPT_DIRECTORY / f"{name}.R"
    raise ValueError(
        f"there is no script {script!r}; name a file, or {' or '.join(BUILTIN_SCRIPTS)}"
    )


def format_r_literal(value: Any) -> str:
    """Return a config value as R source. A list of numbers or of strings is a vector."""
    if isinstance(value, Mapping):
        names = format_r_literal([str(key) for key in value])
        return (
            f"structure(list({', '.join(map(format_r_literal, value.values()))}), names = {names})"
        )
    if isinstance(value, list):
        item_types = {float if type(item) is int else type(item) for item in value}
        is_atomic = len(item_types) <= 1 and item_types <= {float, str, bool}
        return f"{'c' if is_atomic else 'list'}({', '.join(map(format_r_literal, value))})"
    if value is None or isinstance(value, bool):
        return {None: "NULL", True: "TRUE", False: "FALSE"}[value]
    return json.dumps(value).replace("Infinity", "Inf", isinstance(value, float))


class RProcess:
    """An R process that runs server.R for one script, and exits when this process does.

    Requests and replies use dedicated pipes, so the script may print.

    Parameters
    ----------
    script
        An R file that defines `fit` and `log_density`.
    """

    def __init__(self, script: Path) -> None:
        program = find_rscript()
        request_reader, request_writer = os.pipe()
        reply_reader, reply_writer = os.pipe()
        child_descriptors = (request_reader, reply_writer)
        pipe_paths = [f"/dev/fd/{descriptor}" for descriptor in child_descriptors]
        self.process = subprocess.Popen(
            [program, SCRIPT_DIRECTORY / "server.R", *pipe_paths],
            stdin=subprocess.DEVNULL,
            stdout=STDERR_DESCRIPTOR,
            pass_fds=child_descriptors,
        )
        for descriptor in child_descriptors:
            os.close(descriptor)
        self.requests = os.fdopen(request_writer, "wb")
        self.replies = os.fdopen(reply_reader, "rb")
        self.unused_models: list[str] = []
        try:
            reply = self.call("load_script", [str(script)])
        except RError as error:
            self.close()
            raise make_r_error(f"{script.name}: {error}") from None
        package_versions, _, arguments = reply.partition("\n")
        self.description = ScriptDescription(package_versions, arguments)

    def call(
        self, function: str, arguments: list[Any], points: Array = NO_POINTS, seed: int = 0
    ) -> Any:
        """Call one of server.R's functions.

        Parameters
        ----------
        function
            Its name.
        arguments
            Its arguments, as config values.
        points : ndarray of shape (n_points, n_features)
            Sent in binary, as the R variable `points`.
        seed
            Passed to `set.seed` before the call.

        Returns
        -------
        ndarray or str
            The function's value.
        """
        request = f"{function}({', '.join(map(format_r_literal, arguments))})".encode()
        header = np.array([seed % 2**31, len(request), *points.shape], dtype=np.int32)
        with suppress(BrokenPipeError):  # Then there is no reply either.
            self.requests.write(header.tobytes() + request + points.tobytes("F"))
            self.requests.flush()
        if not (reply := self.replies.read(8)):
            self.close()
            raise RError(f"R ended, with status {self.process.returncode}")
        kind, length = np.frombuffer(reply, np.int32).tolist()
        if kind == NUMERIC_REPLY:
            return np.frombuffer(self.replies.read(8 * length)).copy()
        text = self.replies.read(length).decode(errors="replace")
        if kind == ERROR_REPLY:
            error_type = MemoryError if text.startswith(R_MEMORY_ERRORS) else RError
            raise error_type(" ".join(text.split()))
        return text

    def close(self) -> None:
        """Close the pipes, and wait for R to exit."""
        with suppress(BrokenPipeError):
            self.requests.close()
        self.replies.close()
        self.process.wait()


class ScriptDescription(NamedTuple):
    """The versions of R and of a script's packages, and the arguments of its `fit`."""

    versions: str
    arguments: str  # Those after the first, one per line.


@cache
def _describe_script(script: Path) -> ScriptDescription:
    with closing(RProcess(script)) as process:
        return process.description


def get_versions(script: Any) -> str:
    """Return the versions of R and of the packages that the script names."""
    return _describe_script(resolve_script(script).resolve()).versions.replace("base", "R", 1)


# The key includes the process id, since a forked job must not share its parent's pipes.
_processes: dict[tuple[int, Path], RProcess] = {}
_model_numbers = count()


def _get_process(script: Path) -> RProcess:
    key = os.getpid(), script
    if key not in _processes or _processes[key].requests.closed:
        _processes[key] = RProcess(script)
    return _processes[key]


class RDensity:
    """An estimator written in R.

    Parameters
    ----------
    script
        An R file that defines `fit(x, ...)` and `log_density(model, y)`, or "ks" or "mclust".
    random_state
        R is seeded with it before every call.
    **options
        Passed to the script's `fit`.

    Attributes
    ----------
    fit_seconds_ : float
        The CPU time of the fit, as measured in R.
    """

    def __init__(self, script: str, random_state: int = 0, **options: Any) -> None:
        self.script = resolve_script(script).resolve()
        self.random_state = random_state
        self.options = options

    def check_parameters(self) -> None:
        """Raise ValueError if the script does not load, or its `fit` lacks one of the options."""
        accepted = _describe_script(self.script).arguments.split()
        if "..." not in accepted:
            for key in self.options:
                require_choice("key", key, [*accepted, "script"])

    def fit(self, data: Array) -> Self:
        """Fit to `data`, shape (n_samples, n_features), and return the estimator."""
        self.process = _get_process(self.script)
        self.name = f"model{next(_model_numbers)}"
        unused_models = self.process.unused_models
        models_to_remove = [unused_models.pop() for _ in range(len(unused_models))]
        arguments = [self.name, self.options, models_to_remove]
        (self.fit_seconds_,) = self._call_server("fit_model", arguments, data)
        weakref.finalize(self, unused_models.append, self.name)
        return self

    def score_samples(self, points: Array) -> Array:
        """Return the log density at each row of `points`, shape (n_points,)."""
        return self._call_server("score_model", [self.name], points)

    @property
    def bandwidth_(self) -> Array:
        """The `bandwidth` element of the R model; for a matrix, the roots of its eigenvalues."""
        bandwidths = self._call_server("get_bandwidth", [self.name], NO_POINTS)
        if not bandwidths.size:
            raise AttributeError("the R model has no numeric element named bandwidth")
        return bandwidths

    def _call_server(self, function: str, arguments: list[Any], points: Array) -> Array:
        if self.process.requests.closed:
            raise RError("R exited in an earlier call, so the fitted model is lost")
        return self.process.call(function, arguments, np.asarray(points, float), self.random_state)
