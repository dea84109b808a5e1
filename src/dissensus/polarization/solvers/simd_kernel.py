"""A numba SIMD type of 16 float32 lanes, for kernels that update 16 fits per instruction.

Numba keeps the accumulators of a short inner loop in memory. This type is an LLVM vector, so they stay in registers,
and LLVM splits it to the processor's vector width. One vector is one cache line. No intrinsic checks bounds.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANE_COUNT = 16
_LLVM_VECTOR = ir.VectorType(ir.FloatType(), LANE_COUNT)
_CACHE_LINE_BYTES = 64
_MAX_MARGIN = 30.0
# Compiled callers omit the typing context, which mypy would report as a missing argument.
_intrinsic: Any = intrinsic


def allocate_vectors(row_count: int) -> np.ndarray:
    """Return float32 zeros of shape (`row_count`, `LANE_COUNT`), with each row aligned to a cache line."""
    buffer = np.zeros((row_count + 1) * LANE_COUNT, np.float32)
    start = -buffer.ctypes.data % _CACHE_LINE_BYTES // buffer.itemsize
    return buffer[start : start + row_count * LANE_COUNT].reshape(row_count, LANE_COUNT)


class _VectorType(types.Type):
    pass


_VECTOR = _VectorType("Float32Vector")
_VECTOR_ARRAY = types.Array(types.float32, 2, "C")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _LLVM_VECTOR)


def _emit_row_pointer(context: Any, builder: Any, array: Any, row: Any) -> Any:
    start = context.make_array(_VECTOR_ARRAY)(context, builder, array).data
    return builder.gep(builder.bitcast(start, _LLVM_VECTOR.as_pointer()), [row])


@_intrinsic
def load_vector(typing_context: Any, array: Any, row: Any) -> Any:
    """Return `array[row]` as a vector."""

    def emit_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_emit_row_pointer(context, builder, *arguments), align=4)

    return _VECTOR(_VECTOR_ARRAY, types.intp), emit_ir


@_intrinsic
def store_vector(typing_context: Any, array: Any, row: Any, vector: Any) -> Any:
    """Write `vector` to `array[row]`."""

    def emit_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _emit_row_pointer(context, builder, *arguments[:2]), align=4)
        return context.get_dummy_value()

    return types.void(_VECTOR_ARRAY, types.intp, _VECTOR), emit_ir


@_intrinsic
def broadcast_scalar(typing_context: Any, value: Any) -> Any:
    """Return a vector with `value` in every lane."""

    def emit_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = builder.insert_element(_LLVM_VECTOR(ir.Undefined), arguments[0], ir.IntType(32)(0))
        return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), LANE_COUNT)(None))

    return _VECTOR(types.float32), emit_ir


@_intrinsic
def prefetch_element(typing_context: Any, array: Any, index: Any) -> Any:
    """Prefetch `array.flat[index]` into the CPU cache."""

    def emit_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(start, [arguments[1]]), cgutils.voidptr_t)
        read_access, max_locality, data_cache = (cgutils.int32_t(flag) for flag in (0, 3, 1))
        _emit_call(builder, "prefetch.p0", ir.VoidType(), [address, read_access, max_locality, data_cache])
        return context.get_dummy_value()

    return types.void(array, types.intp), emit_ir


@_intrinsic
def select_if_greater(typing_context: Any, left: Any, right: Any, if_true: Any, if_false: Any) -> Any:
    """Return `if_true` in the lanes where `left > right`, and `if_false` in the others."""

    def emit_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments[:2]), *arguments[2:])

    return _VECTOR(_VECTOR, _VECTOR, _VECTOR, _VECTOR), emit_ir


@_intrinsic
def has_nonzero_lane(typing_context: Any, vector: Any) -> Any:
    """Return whether any lane of `vector` differs from zero."""

    def emit_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        mask_type = ir.IntType(LANE_COUNT)
        mask = builder.bitcast(builder.fcmp_ordered("!=", arguments[0], _LLVM_VECTOR(None)), mask_type)
        return builder.icmp_unsigned("!=", mask, mask_type(0))

    return types.boolean(_VECTOR), emit_ir


@_intrinsic
def _compute_power_of_two(typing_context: Any, exponent: Any) -> Any:
    """Return `2 ** exponent` for integer exponents from -126 to 127, by writing the float32 exponent field."""

    def emit_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        integer_vector = ir.VectorType(ir.IntType(32), LANE_COUNT)
        biased = builder.fptosi(
            builder.fadd(arguments[0], _LLVM_VECTOR([127.0] * LANE_COUNT)), integer_vector
        )
        return builder.bitcast(builder.shl(biased, integer_vector([23] * LANE_COUNT)), _LLVM_VECTOR)

    return _VECTOR(_VECTOR), emit_ir


@njit(forceinline=True)
def compute_error_probability(margin: Any) -> Any:
    """Return `1 / (1 + exp(margin))` in every lane, with an absolute error below 1e-6.

    LLVM's vector `exp` calls the C library once per lane, which takes as long as a row's dot product. The clamp keeps
    the result's products from being subnormal.
    """
    one, limit = broadcast_scalar(1.0), broadcast_scalar(_MAX_MARGIN)
    clamped = min(max(margin, broadcast_scalar(-_MAX_MARGIN)), limit)
    exponent = math.floor(clamped * broadcast_scalar(1 / math.log(2)) + broadcast_scalar(0.5))
    remainder, series = clamped - exponent * broadcast_scalar(math.log(2)), broadcast_scalar(1 / 720)
    for coefficient in (1 / 120, 1 / 24, 1 / 6, 1 / 2, 1.0, 1.0):
        series = series * remainder + broadcast_scalar(coefficient)
    return one / (one + series * _compute_power_of_two(exponent))


def _emit_call(builder: Any, name: str, return_type: Any, arguments: Sequence[Any]) -> Any:
    signature = ir.FunctionType(return_type, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}"), arguments)


def _register_operation(operation: Callable[..., Any], instruction: str) -> None:
    """Lower the unary or binary `operation` on vectors to the LLVM instruction or intrinsic `instruction`."""

    @type_callable(operation)
    def infer_type(typing_context: Any) -> Any:
        return lambda first, second=_VECTOR: _VECTOR if first == second == _VECTOR else None

    @lower_builtin(operation, _VECTOR)
    @lower_builtin(operation, _VECTOR, _VECTOR)
    def emit_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if hasattr(builder, instruction):
            return getattr(builder, instruction)(*arguments, flags=("contract",))
        return _emit_call(builder, f"{instruction}.v{LANE_COUNT}f32", _LLVM_VECTOR, arguments)


_register_operation(operator.add, "fadd")
_register_operation(operator.sub, "fsub")
_register_operation(operator.mul, "fmul")
_register_operation(operator.truediv, "fdiv")
_register_operation(math.floor, "floor")
_register_operation(math.copysign, "copysign")
_register_operation(min, "minnum")
_register_operation(max, "maxnum")
