"""Elementary functions of a float or a `Vector`. Unlike the C library's, they vectorize."""

from math import log

from depthdensity.core.jit import jit
from depthdensity.core.simd import (
    ROUND_TO_INTEGER_OFFSET,
    Vector,
    get_offset_exponent,
    maximum,
    scale_by_power_of_two,
)

LN2 = log(2)


@jit(fastmath={"contract"})
def approximate_exp(x: Vector) -> Vector:
    """Return exp(x) for x <= 0, to 1e-11."""
    x = maximum(-200.0, x)  # Smaller terms change no sum, and their products would be subnormal.
    rounded = x * (1 / LN2) + ROUND_TO_INTEGER_OFFSET
    r = x - (rounded - ROUND_TO_INTEGER_OFFSET) * LN2
    # Estrin's scheme, whose dependency chain is half as long as Horner's.
    r2 = r * r
    r4 = r2 * r2
    low_order = 1 + r + r2 * (1 / 2 + r * (1 / 6))
    middle_order = 1 / 24 + r * (1 / 120) + r2 * (1 / 720 + r * (1 / 5040))
    series = low_order + r4 * (middle_order + r4 * (1 / 40320 + r * (1 / 362880)))
    return scale_by_power_of_two(series, rounded)


@jit(fastmath={"contract"})
def approximate_log(x: Vector) -> Vector:
    """Return log(x) for x > 0, to 1e-12, from the series of artanh."""
    exponent = get_offset_exponent(x)
    mantissa = scale_by_power_of_two(x, 2 * ROUND_TO_INTEGER_OFFSET - exponent)
    s = (mantissa - 1) / (mantissa + 1)
    u = s * s
    u2 = u * u
    high_order = 2 / 9 + u * (2 / 11) + u2 * (2 / 13)
    series = 2 + u * (2 / 3) + u2 * (2 / 5 + u * (2 / 7) + u2 * high_order)
    return (exponent - ROUND_TO_INTEGER_OFFSET) * LN2 + s * series
