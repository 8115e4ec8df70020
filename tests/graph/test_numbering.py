"""Integer encoding of node IDs."""

import numpy as np
import pyarrow as pa
import pytest

from graphsep_spark.graph import numbering


@pytest.mark.parametrize("prefix", ["", "a long prefix é "])
def test_hashed_encoding_equals_sorted_unique_ids(prefix):
    samples = np.random.default_rng(0).integers(0, 150_000, numbering.MIN_HASHED_VALUES)
    distinct, inverse = np.unique(samples, return_inverse=True)
    names = np.array([f"{prefix}{'0' * (k % 2)}{k // 2}" for k in distinct])
    strings = pa.array(names).take(inverse)
    ids, codes = numbering.encode_ids(
        pa.chunked_array([strings[:999], strings[:0], strings[999:]]), 2
    )
    assert ids.to_pylist() == sorted(names)
    assert ids.take(codes) == strings
