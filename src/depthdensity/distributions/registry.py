"""The registry of families, and the construction of a density from its config entry."""

from collections.abc import Mapping
from dataclasses import replace
from inspect import Parameter, signature
from typing import Any

from depthdensity.core.registry import load_object, require_choice
from depthdensity.core.validation import is_finite_number
from depthdensity.densities.base import Density
from depthdensity.distributions.affine import apply_affine_transform
from depthdensity.distributions.base import DimensionError
from depthdensity.distributions.observed import SamplingModel
from depthdensity.distributions.user_defined import make_user_defined_density

# The first paragraph of each factory's docstring describes the family in a study's design.md.
FAMILIES = {
    "normal": "depthdensity.distributions.elliptical:make_normal",
    "t": "depthdensity.distributions.elliptical:make_student_t",
    "power_exponential": "depthdensity.distributions.elliptical:make_power_exponential",
    "uniform_ball": "depthdensity.distributions.elliptical:make_uniform_ball",
    "shell": "depthdensity.distributions.elliptical:make_shell",
    "simplex": "depthdensity.distributions.simplex:make_simplex",
    "skew_normal": "depthdensity.distributions.skew_normal:make_skew_normal",
    "banana": "depthdensity.distributions.banana:make_banana",
    "lognormal": "depthdensity.distributions.lognormal:make_lognormal",
    "copula": "depthdensity.distributions.copula:make_copula",
    "near_surface": "depthdensity.distributions.near_surface:make_near_surface",
    "mixture": "depthdensity.distributions.mixture:make_mixture",
    "scott_wand": "depthdensity.distributions.mixture:make_scott_wand",
    "marron_wand": "depthdensity.distributions.marron_wand:make_marron_wand",
    "wand_jones": "depthdensity.distributions.wand_jones:make_wand_jones",
}
AFFINE_KEYS = ("covariance", "correlation", "equicorrelation", "scale", "center", "rotate")
# These keys transform a user-defined family even if it has a parameter of the same name.
RESERVED_KEYS = {"correlation", "scale", "center", "rotate"}


def make_distribution(spec: Mapping[str, Any], dim: int) -> SamplingModel:
    """Build the true density that a config entry describes.

    Parameters
    ----------
    spec
        The entry, such as `{"family": "t", "df": 4}`.
    dim
        The dimension.

    Returns
    -------
    SamplingModel
        The density, with the entry's parameters and its contamination and rotation of samples.

    Raises
    ------
    DimensionError
        If the density is undefined in this dimension.
    """
    options = dict(spec)
    contamination = options.pop("contaminate", None)
    rotates = options.get("rotate") == "fresh"
    if rotates:
        del options["rotate"]
    uncontaminated = make_fixed_distribution(options, dim)
    _, *family_parameters = signature(
        load_object("family", spec["family"], FAMILIES)
    ).parameters.values()
    defaults = {
        parameter.name: parameter.default
        for parameter in family_parameters
        if parameter.default is not Parameter.empty and parameter.name not in RESERVED_KEYS
    }
    model = SamplingModel(uncontaminated, defaults | dict(spec), rotates)
    if contamination is None:
        return model
    fraction = contamination.get("share") if isinstance(contamination, Mapping) else None
    if fraction is None or not is_finite_number(fraction) or not 0 <= fraction < 1:
        raise ValueError(
            "contaminate needs a share in [0, 1) and a distribution, as in "
            f"{{share: 0.05, family: normal, center: 8}}, not {contamination!r}"
        )
    contaminant_spec = {key: value for key, value in contamination.items() if key != "share"}
    contaminant = make_fixed_distribution(contaminant_spec, dim)
    return replace(model, contamination_fraction=fraction, contaminant=contaminant)


def make_fixed_distribution(spec: Mapping[str, Any], dim: int) -> Density:
    """Build a density that can be a mixture component or a contaminant.

    Parameters
    ----------
    spec
        A config entry without `contaminate` and `rotate: fresh`, which act on a whole sample.
    dim
        The dimension.

    Returns
    -------
    Density
        The family's density, after the affine transform that the entry specifies.
    """
    options = dict(spec)
    name = options.pop("family", None)
    if not isinstance(name, str):
        raise ValueError(f"needs a family: one of {', '.join(FAMILIES)}")
    family = load_object("family", name, FAMILIES)
    is_builtin = name in FAMILIES
    parameter_names = list(signature(family).parameters)[1:]
    for key in options:
        require_choice("key", key, dict.fromkeys([*parameter_names, *AFFINE_KEYS, "family"]))
    family_keys = set(parameter_names) if is_builtin else set(parameter_names) - RESERVED_KEYS
    affine_options = {
        key: options.pop(key) for key in AFFINE_KEYS if key in options and key not in family_keys
    }
    base = family(dim, **options) if is_builtin else make_user_defined_density(family, dim, options)
    return apply_affine_transform(base, **affine_options) if affine_options else base


def exists_in_dimension(spec: Mapping[str, Any], dim: int) -> bool:
    """Return whether the config entry `spec` defines a density in `dim` dimensions."""
    try:
        make_distribution(spec, dim)
    except DimensionError:
        return False
    return True
