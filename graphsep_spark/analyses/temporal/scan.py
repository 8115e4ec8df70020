"""A bit-parallel scan of the contacts in time order.

`bitsets[v]` holds one block of bits; a bit is set once a source with that bit has reached v.
"""

import numpy as np

from graphsep_spark.analyses.temporal.contacts import Contacts
from graphsep_spark.kernel import kernel
from graphsep_spark.runtime.limits import require_memory
from graphsep_spark.runtime.workers import Workers

MAX_WORDS = 32  # 2,048 bits per node amortize the cost of iterating over the contacts


def scan_contacts(
    contacts: Contacts, source_bits: np.ndarray, workers: Workers, task_bytes: int
) -> np.ndarray:
    """Return two rows: the nodes reached per bit, and the bits set per node.

    Node v starts with bit `source_bits[v]`. Each task scans all contacts for its blocks of bits.
    """
    node_count, bit_count = contacts.node_count, source_bits.max() + 1
    word_bytes = 2 * 8 * node_count  # the bitsets and their per-timestamp snapshot
    description = f"One task of the scan over {node_count:,} nodes"
    require_memory(word_bytes, task_bytes, description, "set --task-memory")
    word_count = min(
        MAX_WORDS, task_bytes // word_bytes, -(-bit_count // (64 * workers.slot_count))
    )
    blocks = [
        range(start, min(start + 64 * word_count, bit_count))
        for start in range(0, bit_count, 64 * word_count)
    ]
    # Limit the tasks per slot, so that pending results stay linear in the node count.
    task_count = min(len(blocks), 4 * workers.slot_count)
    task_blocks = [blocks[i::task_count] for i in range(task_count)]
    shared = workers.broadcast_value(contacts), workers.broadcast_value(source_bits)
    partial_totals = workers.map(_scan_blocks, task_blocks, *shared, label="reachability")
    return sum(partial_totals[1:], partial_totals[0])


def _scan_blocks(blocks: list[range], contacts: Contacts, source_bits: np.ndarray) -> np.ndarray:
    """Return the totals of `scan_contacts` for the bits in `blocks`."""
    totals = np.zeros((2, contacts.node_count), np.int64)
    for block in blocks:
        sources = np.flatnonzero((block.start <= source_bits) & (source_bits < block.stop))
        word, bit = np.divmod(source_bits[sources] - block.start, 64)
        bitsets = np.zeros((contacts.node_count, -(-len(block) // 64)), np.uint64)
        bitsets[sources, word] = np.uint64(1) << bit.astype(np.uint64)
        if len(contacts.roots):
            _scan_chained(bitsets, contacts.src, contacts.dst, contacts.offsets, contacts.roots)
        else:
            _scan_strict(bitsets, contacts.src, contacts.dst, contacts.offsets)
        totals[0, block.start : block.stop] = _count_bits(bitsets, totals[1])[: len(block)]
    return totals


@kernel
def _scan_strict(
    bitsets: np.ndarray, src: np.ndarray, dst: np.ndarray, offsets: np.ndarray
) -> None:
    """Propagate bits by one hop per timestamp, reading from a snapshot taken before it."""
    node_count, word_count = bitsets.shape
    snapshot = np.empty_like(bitsets)  # filled from row 0 for cache locality
    snapshot_row = np.empty(node_count, np.int64)
    snapshot_step = np.full(node_count, -1, np.int64)
    for step in range(len(offsets) - 1):
        snapshot_size = 0
        for i in range(offsets[step], offsets[step + 1]):
            for node in (src[i], dst[i]):
                if snapshot_step[node] != step:
                    snapshot_step[node], snapshot_row[node] = step, snapshot_size
                    for word in range(word_count):
                        snapshot[snapshot_size, word] = bitsets[node, word]
                    snapshot_size += 1
        for i in range(offsets[step], offsets[step + 1]):
            u, v = src[i], dst[i]
            for node, row in ((u, snapshot_row[v]), (v, snapshot_row[u])):
                for word in range(word_count):
                    bitsets[node, word] |= snapshot[row, word]


@kernel
def _scan_chained(
    bitsets: np.ndarray, src: np.ndarray, dst: np.ndarray, offsets: np.ndarray, roots: np.ndarray
) -> None:
    """Merge each timestamp component's bitsets into its root, then copy them back."""
    for step in range(len(offsets) - 1):
        for i in range(offsets[step], offsets[step + 1]):
            for node in (src[i], dst[i]):
                if node != roots[i]:
                    _merge_bitsets(bitsets, roots[i], node)
        for i in range(offsets[step], offsets[step + 1]):
            for node in (src[i], dst[i]):
                if node != roots[i]:
                    _merge_bitsets(bitsets, node, roots[i])


@kernel
def _merge_bitsets(bitsets: np.ndarray, target: int, source: int) -> None:
    for word in range(bitsets.shape[1]):
        bitsets[target, word] |= bitsets[source, word]


@kernel
def _count_bits(bitsets: np.ndarray, per_node: np.ndarray) -> np.ndarray:
    """Return the set bits per column, and add those per node to `per_node`."""
    per_column = np.zeros(64 * bitsets.shape[1], np.int64)
    for node in range(len(bitsets)):
        total = np.int64(0)
        for word in range(bitsets.shape[1]):
            value = np.int64(bitsets[node, word])
            if value:
                for bit in range(64):
                    per_column[64 * word + bit] += (value >> bit) & 1
                    total += (value >> bit) & 1
        per_node[node] += total
    return per_column
