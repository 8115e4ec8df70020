"""Numba intrinsics for SIMD vectors of float32.

Numba keeps an array accumulator in memory and reloads it for every term; these vectors stay in
registers. Each lane rounds like a scalar float32, so results do not depend on the lane count.
"""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

FLOATS_PER_CACHE_LINE = 16


class VectorType(types.Type):
    """The Numba type of a SIMD vector of `lane_count` float32 values."""

    def __init__(self, lane_count: int) -> None:
        super().__init__(f"Lanes({lane_count})")
        self.lane_count = lane_count

    @property
    def llvm_type(self) -> ir.VectorType:
        return ir.VectorType(ir.FloatType(), self.lane_count)


@extending.register_model(VectorType)
class _VectorModel(extending.models.PrimitiveModel):
    """The data model that represents a `VectorType` as an LLVM vector."""

    def __init__(self, manager: Any, vector_type: VectorType) -> None:
        super().__init__(manager, vector_type, vector_type.llvm_type)


def _define_intrinsic(function: Callable[..., Any]) -> Callable[..., Any]:
    return cast(Callable[..., Any], extending.intrinsic(prefer_literal=True)(function))


@_define_intrinsic
def make_zero_vector(_: Any, lane_count: Any) -> Any:
    """Return a vector of zeros. `lane_count` must be a compile-time constant."""
    vector_type = VectorType(lane_count.literal_value)
    return vector_type(lane_count), lambda *_: vector_type.llvm_type(None)


@_define_intrinsic
def load_vector(_: Any, prototype: Any, array: Any, offset: Any) -> Any:
    """Load a vector of `prototype`'s type from `array.flat[offset:]`, unchecked."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_get_vector_pointer(context, builder, signature, values), align=4)

    return prototype(prototype, _check_array_type(array), types.int64), generate_code


@_define_intrinsic
def add_scaled(_: Any, accumulator: Any, weight: Any, vector: Any) -> Any:
    """Return `accumulator + weight * vector`, fused where the processor supports it."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        function_type = ir.FunctionType(accumulator.llvm_type, [accumulator.llvm_type] * 3)
        name = f"llvm.fmuladd.v{accumulator.lane_count}f32"
        fmuladd = cgutils.get_or_insert_function(builder.module, function_type, name)
        return builder.call(
            fmuladd, [_broadcast_scalar(builder, accumulator, values[1]), values[2], values[0]]
        )

    return accumulator(accumulator, types.float32, accumulator), generate_code


@_define_intrinsic
def apply_threshold(_: Any, vector: Any, threshold: Any) -> Any:
    """Return `vector` with every lane below `threshold` set to zero."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        mask = builder.fcmp_ordered(">=", values[0], _broadcast_scalar(builder, vector, values[1]))
        return builder.select(mask, values[0], vector.llvm_type(None))

    return vector(vector, types.float32), generate_code


@_define_intrinsic
def store_vector(_: Any, vector: Any, array: Any, offset: Any) -> Any:
    """Store `vector` at `array.flat[offset:]` without a bounds check."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[0], _get_vector_pointer(context, builder, signature, values), align=4)

    return types.none(vector, _check_array_type(array), types.int64), generate_code


@_define_intrinsic
def prefetch_vector(_: Any, prototype: Any, array: Any, start_index: Any) -> Any:
    """Prefetch the cache lines that `load_vector` would read at `start_index`."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> None:
        byte_pointer, int32 = ir.IntType(8).as_pointer(), ir.IntType(32)
        function_type = ir.FunctionType(ir.VoidType(), [byte_pointer, int32, int32, int32])
        llvm_prefetch = builder.module.declare_intrinsic(
            "llvm.prefetch", [byte_pointer], function_type
        )
        base_address = builder.bitcast(
            _get_vector_pointer(context, builder, signature, values), byte_pointer
        )
        for offset in range(0, 4 * prototype.lane_count, 4 * FLOATS_PER_CACHE_LINE):
            # The arguments select read access, all cache levels and the data cache.
            builder.call(
                llvm_prefetch,
                [builder.gep(base_address, [int32(offset)]), int32(0), int32(3), int32(1)],
            )

    return types.none(prototype, _check_array_type(array), types.int64), generate_code


def _broadcast_scalar(builder: Any, vector_type: VectorType, value: Any) -> Any:
    vector = builder.insert_element(vector_type.llvm_type(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(
        vector, vector, ir.VectorType(ir.IntType(32), vector_type.lane_count)(None)
    )


def _check_array_type(array: Any) -> Any:
    if array.dtype != types.float32 or array.layout != "C":
        raise TypeError(f"SIMD vectors require a C-contiguous float32 array, not {array}")
    return array


def _get_vector_pointer(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Return a pointer to the first argument's vector type at (array, offset), the last two."""
    array = context.make_array(signature.args[-2])(context, builder, values[-2])
    element_pointer = builder.gep(array.data, [values[-1]])
    return builder.bitcast(element_pointer, signature.args[0].llvm_type.as_pointer())
