"""Index, search and bit operations shared by the kernels that scan adjacency lists."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import int64, void
from numba.extending import intrinsic

from graphsep_spark.kernel import kernel


@kernel
def make_unsigned_range(start: int, stop: int | np.integer) -> range:
    """Return `range(start, stop)` as uint64, so that numba omits its negative-index check."""
    return range(np.uint64(start), np.uint64(stop))


@kernel
def get_row_range(indptr: np.ndarray, node: int) -> range:
    """Return the range of offsets of a node's neighbors in a CSR `indices` array."""
    return make_unsigned_range(indptr[node], indptr[node + np.uint32(1)])


@kernel
def get_halo_range(bounds: np.ndarray, node: int | np.integer) -> range:
    """Return the range of offsets of a node's neighbors in `Halo.indices`."""
    return make_unsigned_range(bounds[node, 0], bounds[node, 1])


@kernel
def find_lower_bound(values: np.ndarray, start: int, stop: int, target: int) -> int:
    """Return the first index in sorted `values[start:stop]` with a value >= `target`, or `stop`."""
    while start < stop:
        middle = (start + stop) >> 1
        if values[middle] < target:
            start = middle + 1
        else:
            stop = middle
    return start


@kernel
def make_bit_mask(position: int | np.integer) -> np.uint64:
    """Return a uint64 with only bit `position % 64` set."""
    return np.uint64(1) << np.uint64(position & 63)


def _define_popcount(_: Any, word: Any) -> Any:
    """Define the numba intrinsic that counts the set bits of a 64-bit word, as an int64."""
    return int64(word), lambda context, builder, signature, args: builder.ctpop(args[0])


count_bits = cast(Callable[[np.uint64], int], intrinsic(_define_popcount))


@kernel
def find_lowest_bit(word: np.uint64) -> int:
    """Return the index of the lowest set bit of a non-zero word."""
    return count_bits(~word & (word - np.uint64(1)))


def _define_prefetch(_: Any, array: Any, position: Any) -> Any:
    """Define the numba intrinsic that prefetches `array[position]`. Out of bounds is harmless."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        byte_pointer, int32 = ir.IntType(8).as_pointer(), ir.IntType(32)
        data = context.make_array(array)(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(data, [args[1]]), byte_pointer)
        function_type = ir.FunctionType(ir.VoidType(), [byte_pointer, int32, int32, int32])
        llvm_prefetch = builder.module.declare_intrinsic(
            "llvm.prefetch", [byte_pointer], function_type
        )
        # Read, high locality, data cache.
        builder.call(llvm_prefetch, [address, int32(0), int32(3), int32(1)])

    return void(array, int64), generate_code


prefetch = cast(Callable[[np.ndarray, Any], None], intrinsic(_define_prefetch))


@kernel
def prefetch_and_count_entries(
    bounds: np.ndarray, indices: np.ndarray, neighbors: np.ndarray
) -> int:
    """Prefetch the adjacency lists of `neighbors`, and return their total length."""
    entry_count = 0
    for x in neighbors:
        prefetch(indices, bounds[x, 0])
        entry_count += len(get_halo_range(bounds, x))
    return entry_count
