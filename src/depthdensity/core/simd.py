"""An explicit SIMD vector of `LANE_COUNT` floats, for compiled code.

LLVM vectorizes only an innermost loop, with run-time alias checks and a scalar remainder, which
dominate when loops are short. A `Vector` stays in registers across any loop: two with AVX2, and one
with AVX-512. It has the operators +, -, * and /, in which a scalar operand is broadcast.

Each function's Python body is its definition in NumPy, and runs if compilation is disabled. The
decorator has the equivalent LLVM instructions. Nothing checks bounds.
"""

import operator
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.typing import templates

from depthdensity.core.validation import Array

LANE_COUNT = 8
SQRT_HALF_BITS = int(np.float64(0.5**0.5).view(np.int64))
MANTISSA_BITS = 52
# Adding this to a float rounds it to an integer, which the low bits of the sum then hold.
ROUND_TO_INTEGER_OFFSET = 1.5 * 2**MANTISSA_BITS

# A float or a vector. The elementwise functions return a vector if any argument is one.
type Vector = Any

_LLVM_VECTOR = ir.VectorType(ir.DoubleType(), LANE_COUNT)


class _VectorType(types.Type):
    """Numba's type of a vector."""


_VECTOR = _VectorType(f"float64x{LANE_COUNT}")
extending.register_model(_VectorType)(
    lambda manager, numba_type: extending.models.PrimitiveModel(manager, numba_type, _LLVM_VECTOR)
)


def _register[Function: Callable[..., Any]](
    infer_type: Callable[..., Any], generate: Callable[..., Any], *patterns: tuple[Any, ...]
) -> Callable[[Function], Function]:
    """Create a decorator that compiles calls whose argument types match one of `patterns`."""

    def decorate(function: Function) -> Function:
        class Template(templates.AbstractTemplate):
            key = staticmethod(function)

            def generic(self, arguments: Any, keywords: Any) -> Any:
                is_match = any(
                    all(map(isinstance, arguments, pattern, strict=True))
                    for pattern in patterns
                    if len(pattern) == len(arguments)
                )
                return infer_type(*arguments)(*arguments) if is_match else None

        templates.infer_global(function, types.Function(Template))
        for pattern in patterns:
            extending.lower_builtin(function, *pattern)(generate)
        return function

    return decorate


def _convert_operand(context: Any, builder: Any, value: Any, source: Any, target: Any) -> Any:
    if source == _VECTOR:
        return value
    value = context.cast(builder, value, source, types.float64)
    if target != _VECTOR:
        return value
    vector = builder.insert_element(_LLVM_VECTOR(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), LANE_COUNT)(None))


def _elementwise(
    emit: Callable[..., Any], operand_count: int, allow_scalars: bool = True
) -> Callable[[Any], Any]:
    """Create a decorator that compiles a call to `emit(builder, *operands)`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        operands = (
            _convert_operand(context, builder, value, source, signature.return_type)
            for value, source in zip(arguments, signature.args, strict=True)
        )
        return emit(builder, *operands)

    patterns = list(product((types.Number, _VectorType), repeat=operand_count))
    return _register(
        lambda *operands: _VECTOR if _VECTOR in operands else types.float64,
        generate,
        *patterns[0 if allow_scalars else 1 :],
    )


def _fill_constant(llvm_type: Any, value: float) -> Any:
    return llvm_type([value] * LANE_COUNT if isinstance(llvm_type, ir.VectorType) else value)


def _view_bits(builder: Any, value: Any) -> Any:
    integer = ir.IntType(64)
    is_vector = value.type == _LLVM_VECTOR
    return builder.bitcast(value, ir.VectorType(integer, LANE_COUNT) if is_vector else integer)


def _emit_arithmetic(instruction: str) -> Callable[..., Any]:
    return lambda builder, *operands: getattr(builder, instruction)(*operands, flags=["contract"])


for _name in ("add", "sub", "mul", "truediv"):
    _instruction = "f" + _name.removeprefix("true")
    for _prefix in ("", "i"):
        _elementwise(_emit_arithmetic(_instruction), 2, False)(getattr(operator, _prefix + _name))
_elementwise(_emit_arithmetic("fneg"), 1, False)(operator.neg)


def _emit_select(builder: Any, left: Any, right: Any, if_less: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", left, right), if_less, otherwise)


@_elementwise(_emit_select, 4)
def select_if_less(left: Vector, right: Vector, if_less: Vector, otherwise: Vector) -> Vector:
    """Return `if_less` where `left` < `right`, and `otherwise` elsewhere."""
    return np.where(left < right, if_less, otherwise)


@_elementwise(lambda builder, x, y: _emit_select(builder, y, x, x, y), 2)
def maximum(x: Vector, y: Vector) -> Vector:
    """Return the greater operand, or `y` if one is NaN."""
    return np.where(y < x, x, y)


@_elementwise(lambda builder, x, y: _emit_select(builder, x, y, x, y), 2)
def minimum(x: Vector, y: Vector) -> Vector:
    """Return the lesser operand, or `y` if one is NaN."""
    return np.where(x < y, x, y)


def _emit_sqrt(builder: Any, x: Any) -> Any:
    name = f"llvm.sqrt.v{LANE_COUNT}f64" if x.type == _LLVM_VECTOR else "llvm.sqrt.f64"
    function_type = ir.FunctionType(x.type, [x.type])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), [x])


@_elementwise(_emit_sqrt, 1)
def sqrt(x: Vector) -> Vector:
    """Return the square root."""
    return np.sqrt(x)


def _emit_scaling(builder: Any, x: Any, offset_exponent: Any) -> Any:
    bits = _view_bits(builder, x)
    shift = _fill_constant(bits.type, MANTISSA_BITS)
    increment = builder.shl(_view_bits(builder, offset_exponent), shift)
    return builder.bitcast(builder.add(bits, increment), x.type)


@_elementwise(_emit_scaling, 2)
def scale_by_power_of_two(x: Vector, offset_exponent: Vector) -> Vector:
    """Return x * 2**(offset_exponent - ROUND_TO_INTEGER_OFFSET), which must be a normal float."""
    return x * 2 ** (offset_exponent - ROUND_TO_INTEGER_OFFSET)


def _emit_exponent(builder: Any, x: Any) -> Any:
    bits = _view_bits(builder, x)
    # AVX2 has neither an arithmetic shift nor a conversion of 64-bit integers, so add a bias.
    bias = 2**10
    biased = builder.add(bits, _fill_constant(bits.type, (bias << MANTISSA_BITS) - SQRT_HALF_BITS))
    exponent = builder.lshr(biased, _fill_constant(bits.type, MANTISSA_BITS))
    offset = _view_bits(builder, _fill_constant(x.type, ROUND_TO_INTEGER_OFFSET - bias))
    return builder.bitcast(builder.add(exponent, offset), x.type)


@_elementwise(_emit_exponent, 1)
def get_offset_exponent(x: Vector) -> Vector:
    """Return round(log2(x)) + ROUND_TO_INTEGER_OFFSET, for a positive normal float."""
    return np.round(np.log2(x)) + ROUND_TO_INTEGER_OFFSET


def _generate_broadcast(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return _convert_operand(context, builder, arguments[0], signature.args[0], _VECTOR)


@_register(lambda value: _VECTOR, _generate_broadcast, (types.Number,))
def broadcast(value: float) -> Vector:
    """Return a vector with `value` in every lane."""
    return np.full(LANE_COUNT, float(value))


def _generate_sum(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    vector = arguments[0]
    while half := vector.type.count // 2:
        mask_type = ir.VectorType(ir.IntType(32), half)
        masks = (mask_type(list(range(start, start + half))) for start in (0, half))
        vector = builder.fadd(*(builder.shuffle_vector(vector, vector, mask) for mask in masks))
    return builder.extract_element(vector, ir.IntType(32)(0))


@_register(lambda vector: types.float64, _generate_sum, (_VectorType,))
def sum_lanes(vector: Vector) -> float:
    """Return the sum of the lanes."""
    return vector.sum()


def _get_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array_type, index_type = signature.args[:2]
    if (array_type.dtype, array_type.layout) != (types.float64, "C"):
        raise TypeError(f"a vector needs a C-contiguous float64 array, not {array_type}")
    array = context.make_array(array_type)(context, builder, arguments[0])
    indices = [
        context.cast(builder, value, source, types.intp)
        for value, source in zip(
            cgutils.unpack_tuple(builder, arguments[1]), index_type, strict=True
        )
    ]
    return cgutils.get_item_pointer(context, builder, array_type, array, indices)


def _generate_load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    pointer = _get_pointer(context, builder, signature, arguments)
    return builder.load(builder.bitcast(pointer, _LLVM_VECTOR.as_pointer()), align=8)


@_register(lambda array, index: _VECTOR, _generate_load, (types.Array, types.BaseTuple))
def load(array: Array, index: tuple[int, ...]) -> Vector:
    """Return the `LANE_COUNT` consecutive elements that start at the non-negative `index`."""
    return array[index[:-1]][index[-1] :][:LANE_COUNT].copy()


def _generate_load_broadcast(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    value = builder.load(_get_pointer(context, builder, signature, arguments))
    return _convert_operand(context, builder, value, types.float64, _VECTOR)


@_register(lambda array, index: _VECTOR, _generate_load_broadcast, (types.Array, types.BaseTuple))
def load_broadcast(array: Array, index: tuple[int, ...]) -> Vector:
    """Return `broadcast(array[index])`, without the cost of allowing a negative index."""
    return broadcast(array[index])


def _generate_store(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    pointer = _get_pointer(context, builder, signature, arguments)
    builder.store(arguments[2], builder.bitcast(pointer, _LLVM_VECTOR.as_pointer()), align=8)
    return context.get_dummy_value()


@_register(lambda *_: types.none, _generate_store, (types.Array, types.BaseTuple, _VectorType))
def store(array: Array, index: tuple[int, ...], vector: Vector) -> None:
    """Write `vector` to the elements that `load` reads."""
    array[index[:-1]][index[-1] :][:LANE_COUNT] = vector
