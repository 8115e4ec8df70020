"""Encode node IDs as integers in the IDs' sort order."""

from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphsep_spark.graph.csr import make_unsigned_range
from graphsep_spark.kernel import kernel
from graphsep_spark.runtime.workers import Workers

MIN_HASHED_VALUES = 1_000_000  # below this, loading the kernels costs more than they save
_PACKED_BYTES = 7  # a string this short is packed with its length into an order-preserving key
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # odd; mixes a key into the high bits
_MAX_HASH_TABLES = 4  # each may contain every ID
_PREFETCH_ROWS = 256


def encode_ids(values: pa.ChunkedArray, thread_count: int) -> tuple[pa.Array, np.ndarray]:
    """Return the sorted distinct values, and the index of each value among them."""
    is_large_string_column = values.type == pa.string() and len(values) >= MIN_HASHED_VALUES
    if is_large_string_column and (encoding := _encode_strings(values, Workers(thread_count))):
        return encoding
    encoded = values.dictionary_encode().combine_chunks()
    order = pc.sort_indices(encoded.dictionary).to_numpy()
    return encoded.dictionary.take(order), _invert_permutation(order)[encoded.indices.to_numpy()]


def _invert_permutation(order: np.ndarray) -> np.ndarray:
    ranks = np.empty(len(order), np.uint32)
    ranks[order] = np.arange(len(order))
    return ranks


def _encode_strings(values: pa.ChunkedArray, engine: Workers) -> tuple | None:
    """Encode strings via 64-bit keys, several times faster than Arrow. None on a hash collision."""
    chunks = [chunk for chunk in values.chunks if len(chunk)]
    chunk_offsets = np.cumsum([0, *map(len, chunks)])
    keys, codes = np.empty(len(values), np.uint64), np.empty(len(values), np.uint32)

    def fill_keys(k: int) -> bool:
        _, offsets, data = chunks[k].buffers()
        starts = np.frombuffer(offsets, np.int32)[chunks[k].offset :]
        return _compute_string_keys(
            starts, np.frombuffer(data, np.uint8), keys[chunk_offsets[k] : chunk_offsets[k + 1]]
        )

    hashed_chunks = np.flatnonzero(engine.map(fill_keys, range(len(chunks)))).tolist()
    # Each thread encodes one span; then the spans' distinct keys are encoded together.
    cuts = np.linspace(0, len(keys), min(engine.slot_count, _MAX_HASH_TABLES) + 1).astype(int)
    spans = [slice(*pair) for pair in pairwise(cuts)]
    span_first_rows = engine.map(
        lambda span: span.start + _encode_keys(keys[span], codes[span]), spans
    )
    first_rows = np.concatenate(span_first_rows)
    merged_codes = np.empty(len(first_rows), np.uint32)
    first_rows = first_rows[_encode_keys(keys[first_rows], merged_codes)]

    # `take` on the chunked array would concatenate its chunks first.
    rows = np.split(first_rows, np.searchsorted(first_rows, chunk_offsets[1:-1]))
    ids = pa.concat_arrays(
        [chunks[k].take(chunk_rows - chunk_offsets[k]) for k, chunk_rows in enumerate(rows)]
    )
    order = pc.sort_indices(ids).to_numpy() if hashed_chunks else np.argsort(keys[first_rows])
    ids = ids.take(order)
    ranks = np.split(
        _invert_permutation(order)[merged_codes], np.cumsum([*map(len, span_first_rows)])
    )
    engine.map(lambda k: _remap_codes(codes[spans[k]], ranks[k]), range(len(spans)))
    matches = engine.map(
        lambda k: ids.take(codes[chunk_offsets[k] : chunk_offsets[k + 1]]) == chunks[k],
        hashed_chunks,
    )
    return (ids, codes) if all(matches) else None


def _encode_keys(keys: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Fill `codes` in order of first occurrence, and return each distinct key's first row."""
    table_bits = min(len(keys).bit_length(), 21)
    while not len(first_rows := _encode_with_hash_table(keys, table_bits, codes)[0]):
        table_bits += 2
    return first_rows


@kernel
def _remap_codes(codes: np.ndarray, new_codes: np.ndarray) -> None:
    for row in range(len(codes)):
        codes[row] = new_codes[codes[row]]


@kernel
def _compute_string_keys(starts: np.ndarray, data: np.ndarray, keys: np.ndarray) -> bool:
    """Fill `keys` with a key per string. Return True if any string was too long to be packed."""
    is_any_hashed = False
    for row in range(len(keys)):
        key, length = np.uint64(0), starts[row + 1] - starts[row]
        if length > _PACKED_BYTES:
            is_any_hashed = True
            for offset in make_unsigned_range(starts[row], starts[row + 1]):
                key = (key ^ key >> np.uint64(32) ^ np.uint64(data[offset])) * _HASH_MULTIPLIER
        else:
            for offset in make_unsigned_range(starts[row], starts[row + 1]):
                key = key << np.uint64(8) | np.uint64(data[offset])
            key <<= np.uint64(64 - 8 * max(length, 1))
        keys[row] = key + np.uint64(length)
    return is_any_hashed


@kernel
def _encode_with_hash_table(
    keys: np.ndarray, table_bits: int, codes: np.ndarray
) -> tuple[np.ndarray, np.uint64]:
    """Fill `codes`, and return each distinct key's first row, or no rows if the table overflows.

    Table slots are read ahead so that their cache misses overlap. The second result only prevents
    the compiler from eliminating those reads.
    """
    table = np.zeros((1 << table_bits, 2), np.uint64)  # a key, and its code plus one
    first_rows = np.empty(len(table) * 3 // 4, np.int64)
    distinct_count = 0
    prefetch_checksum = np.uint64(0)
    shift, mask = np.uint64(64 - table_bits), np.uint64(len(table) - 1)
    for start in range(0, len(keys), _PREFETCH_ROWS):
        stop = min(start + _PREFETCH_ROWS, len(keys))
        for row in range(start, stop):
            prefetch_checksum += table[keys[row] * _HASH_MULTIPLIER >> shift, 1]
        for row in range(start, stop):
            slot = keys[row] * _HASH_MULTIPLIER >> shift
            while table[slot, 1] and table[slot, 0] != keys[row]:
                slot = (slot + np.uint64(1)) & mask
            if not table[slot, 1]:
                if distinct_count == len(first_rows):
                    return first_rows[:0], prefetch_checksum
                first_rows[distinct_count] = row
                distinct_count += 1
                table[slot, 0], table[slot, 1] = keys[row], distinct_count
            codes[row] = table[slot, 1] - np.uint64(1)
    return first_rows[:distinct_count], prefetch_checksum
