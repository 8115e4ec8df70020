"""A hierarchical bitset of nodes that is drained in sorted order, in time linear in its size.

`words` has a bit per node, `groups` a bit per word, and `top_words` a bit per word of `groups`.
"""

import numpy as np

from graphsep_spark.graph.csr import count_bits, find_lowest_bit, make_bit_mask, make_unsigned_range
from graphsep_spark.kernel import kernel

NodeSet = tuple[np.ndarray, np.ndarray, np.ndarray]


def create_node_set(node_count: int) -> NodeSet:
    """Create an empty set for node indices below `node_count`."""
    words, groups, top_words = (
        np.zeros((node_count >> shift) + 1, np.uint64) for shift in (6, 12, 18)
    )
    return words, groups, top_words


@kernel
def add_nodes(node_set: NodeSet, nodes: np.ndarray) -> None:
    words, groups, top_words = node_set
    for node in nodes:
        words[np.uint64(node >> 6)] |= make_bit_mask(node)
        groups[np.uint64(node >> 12)] |= make_bit_mask(node >> 6)
        top_words[np.uint64(node >> 18)] |= make_bit_mask(node >> 12)


@kernel
def add_nonzero_nodes(node_set: NodeSet, values: np.ndarray) -> None:
    """Add each node with a non-zero value. Faster than `add_nodes` for about n or more entries."""
    words, groups, top_words = node_set
    for word in range(len(words)):
        bits = np.uint64(0)
        for node in make_unsigned_range(word << 6, min((word + 1) << 6, len(values))):
            bits |= np.uint64(values[node] != 0) << (node & np.uint64(63))
        words[word] |= bits
        groups[word >> 6] |= make_bit_mask(word)
        top_words[word >> 12] |= make_bit_mask(word >> 6)


@kernel
def drain_nodes(node_set: NodeSet, buffer: np.ndarray) -> np.ndarray:
    """Empty the set into the front of `buffer`, and return that sorted prefix."""
    words, groups, top_words = node_set
    return _drain_bits(words, _drain_used_words(groups, top_words, len(buffer)), buffer)


@kernel
def drain_and_renumber(
    node_set: NodeSet, nodes: np.ndarray, ranks: np.ndarray, buffer: np.ndarray
) -> np.ndarray:
    """Drain the set as `drain_nodes` does, and replace each of `nodes` by its index in the result.

    All `nodes` must be in the set. `ranks` is a scratch array with one element per word.
    """
    words, groups, top_words = node_set
    used_words, rank = _drain_used_words(groups, top_words, len(buffer)), 0
    for word in used_words:
        ranks[word] = rank
        rank += count_bits(np.uint64(words[word]))
    for i, node in enumerate(nodes):
        word = np.uint64(node >> 6)
        nodes[i] = ranks[word] + count_bits(words[word] & (make_bit_mask(node) - np.uint64(1)))
    return _drain_bits(words, used_words, buffer)


@kernel
def _drain_used_words(groups: np.ndarray, top_words: np.ndarray, max_count: int) -> np.ndarray:
    """Clear `groups` and `top_words`, and return the indices of the words that they marked."""
    top_indices = np.arange(len(top_words), dtype=np.uint32)
    used_groups = _drain_bits(
        top_words, top_indices, np.empty(min(max_count, len(groups)), np.uint32)
    )
    return _drain_bits(
        groups, used_groups, np.empty(min(max_count, len(used_groups) << 6), np.uint32)
    )


@kernel
def _drain_bits(words: np.ndarray, word_indices: np.ndarray, buffer: np.ndarray) -> np.ndarray:
    """Clear the words at `word_indices`, and return the positions of the bits that were set."""
    count = np.uint64(0)
    for word in word_indices:
        bits, words[word] = words[word], 0
        while bits:
            buffer[count] = np.int64(word) * 64 + find_lowest_bit(bits)
            bits &= bits - np.uint64(1)
            count += np.uint64(1)
    return buffer[:count]
