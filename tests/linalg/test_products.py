import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numba import TypingError
from scipy import sparse

from graphsep_spark.linalg.products import CACHE_BYTES, allocate_aligned, multiply_block


def make_integer_operands(seed, row_count, column_count, factor_dim, density):
    """Return a block and a factor of small integers, whose float32 sums are exact."""
    rng = np.random.default_rng(seed)
    values = rng.integers(1, 9, (row_count, column_count)) * (
        rng.random((row_count, column_count)) < density
    )
    factor = rng.integers(-8, 9, (column_count, factor_dim), np.int8).astype(np.float32)
    return sparse.csr_array(values.astype(np.float32)), factor


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.integers(1, 12), st.integers(1, 30), st.integers(0, 170), st.floats(0, 1))
def test_product_matches_scipy_for_any_width(row_count, column_count, factor_dim, density):
    block, factor = make_integer_operands(factor_dim, row_count, column_count, factor_dim, density)
    np.testing.assert_array_equal(multiply_block(block, factor), block.toarray() @ factor)
    np.testing.assert_array_equal(multiply_block(block.toarray(), factor), block.toarray() @ factor)


def test_product_with_factor_larger_than_cache():
    block, factor = make_integer_operands(0, 9, CACHE_BYTES // (4 * 85) + 1, 85, 0.001)
    np.testing.assert_array_equal(multiply_block(block, factor), block @ factor)


@pytest.mark.parametrize("factor", [np.ones((8, 16)), np.ones((16, 8), np.float32).T])
def test_wrong_dtype_or_layout_raises(factor):
    with pytest.raises((TypeError, TypingError), match="C-contiguous float32"):
        multiply_block(sparse.csr_array(np.eye(8, dtype=np.float32)), factor)


def test_aligned_arrays_start_on_a_cache_line():
    arrays = [allocate_aligned(row_count, 3) for row_count in range(1, 40)]
    assert all(array.ctypes.data % 64 == 0 and array.flags.c_contiguous for array in arrays)
