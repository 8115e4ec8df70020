"""Nearest-neighbor search in a stored table: exact, or by an HNSW index for large searches."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_limits

from graphsep_spark.analyses.similar.measures import SimilarityMeasure
from graphsep_spark.linalg.blocks import split_by_block, split_range, to_spans
from graphsep_spark.linalg.top_k import find_top_k_indices
from graphsep_spark.runtime.limits import MemoryBudget, release_freed_memory
from graphsep_spark.runtime.progress import track_progress
from graphsep_spark.runtime.resources import Resources
from graphsep_spark.runtime.thread_limits import use_single_thread
from graphsep_spark.runtime.workers import Workers
from graphsep_spark.storage.store import Store

MAX_ALWAYS_EXACT_QUERIES = 1000  # cheaper to answer exactly than to build an index
BATCH_VALUES = 1 << 20
PROCESS_BYTES = 245_000_000  # the interpreter with Arrow and FAISS; no classifier is imported
DECODING_BYTES = 32  # peak per value, to verify and decode a Parquet block
CANDIDATE_BYTES, SORT_BYTES = 24, 60  # per candidate neighbor: in the search, and in the output
HNSW_M, HNSW_EF_CONSTRUCTION, HNSW_EF_SEARCH = 16, 64, 64
INDEX_NODE_BYTES = 8 * HNSW_M + 100  # links, locks and duplicate groups
Neighbors = tuple[np.ndarray, np.ndarray]  # per query: node indices and similarities


@dataclass(frozen=True)
class SearchTable:
    """The non-empty partitions of a stored table. Node indices follow the partition order."""

    store: Store
    measure: SimilarityMeasure
    partitions: list[Any]
    offsets: tuple[int, ...]

    @property
    def spans(self) -> list[slice]:
        return to_spans(self.offsets)

    @cached_property
    def column_count(self) -> int:
        return self.read_rows(0).shape[1]

    @property
    def task_bytes(self) -> int:
        """Memory to decode the largest block, or to compare one batch."""
        return DECODING_BYTES * max(
            int(np.diff(self.offsets).max()) * self.column_count, BATCH_VALUES
        )

    def read_rows(self, block_index: int) -> np.ndarray:
        return self.measure.extract_rows(
            self.store.get_part(self.measure.table, self.partitions[block_index])
        )


def open_search_table(
    resources: Resources, store: Store, measure: SimilarityMeasure
) -> tuple[SearchTable, pa.Array]:
    """Return the table that `measure` searches, and its node ids."""
    partitions = store.list_parts(measure.table)
    read_ids = partial(store.get_part, measure.table, columns=["node"])
    tables = resources.workers.map(read_ids, partitions)
    non_empty = [
        partition for partition, table in zip(partitions, tables, strict=True) if len(table)
    ]
    offsets = np.cumsum([0, *filter(None, map(len, tables))]).tolist()
    ids = pa.concat_tables(tables)["node"].combine_chunks()
    return SearchTable(store, measure, non_empty, tuple(offsets)), ids


def is_search_exact(table: SearchTable, query_count: int) -> bool:
    return (
        query_count <= MAX_ALWAYS_EXACT_QUERIES
        or query_count * table.offsets[-1] <= table.measure.exact_pairs
    )


def find_nearest_nodes(
    resources: Resources, table: SearchTable, query_nodes: np.ndarray, top_k: int
) -> Neighbors:
    """Return the `top_k` most similar other nodes for each of the sorted `query_nodes`."""
    top_k = min(top_k, table.offsets[-1] - 1)
    exact = is_search_exact(table, len(query_nodes))
    candidate_count = len(query_nodes) * (top_k + 1) * (len(table.partitions) if exact else 1)
    memory = MemoryBudget(resources.limits.driver_bytes, PROCESS_BYTES)
    description = f"Sorting {candidate_count:,} candidate neighbours"
    memory.require_bytes(SORT_BYTES * candidate_count, description, "lower --top")
    memory = memory.reserve_bytes(CANDIDATE_BYTES * candidate_count)
    search = _search_exact if exact else _search_hnsw
    with use_single_thread():
        neighbors, similarities = search(resources, table, query_nodes, top_k + 1, memory)
    release_freed_memory()
    similarities[neighbors == query_nodes[:, None]] = -np.inf
    order = np.lexsort((neighbors, -similarities))[:, :top_k]
    return np.take_along_axis(neighbors, order, 1), np.take_along_axis(similarities, order, 1)


def _search_exact(
    resources: Resources,
    table: SearchTable,
    query_nodes: np.ndarray,
    top_k: int,
    memory: MemoryBudget,
) -> Neighbors:
    """Return the `top_k` candidates of every block, concatenated per query."""
    workers = resources.workers
    query_bytes = 2 * 4 * len(query_nodes) * table.column_count
    memory.require_bytes(
        query_bytes + table.task_bytes, f"A search for {len(query_nodes):,} nodes", "name fewer"
    )
    if not workers.is_remote:
        max_tasks = (memory.free_bytes - query_bytes) // table.task_bytes
        workers = Workers(min(workers.slot_count, max_tasks))
    blocks = workers.map(partial(_read_nodes, table), split_by_block(table.offsets, query_nodes))
    queries = workers.broadcast_value(np.concatenate(blocks))
    results = workers.map(partial(_search_block, table, top_k), range(len(table.spans)), queries)
    neighbors, similarities = zip(*results, strict=True)
    return np.hstack(neighbors), np.hstack(similarities)


def _read_nodes(table: SearchTable, selection: tuple[int, np.ndarray]) -> np.ndarray:
    block_index, rows = selection
    return table.read_rows(block_index)[rows]


def _search_block(
    table: SearchTable, top_k: int, block_index: int, queries: np.ndarray
) -> Neighbors:
    """Return each query's `top_k` most similar nodes in one block."""
    rows, neighbors, similarities = table.read_rows(block_index), [], []
    for batch in split_range(len(queries), BATCH_VALUES // len(rows)):
        scores = table.measure.compare_all_pairs(queries[batch], rows)
        neighbors.append(find_top_k_indices(scores, top_k).copy())
        similarities.append(np.take_along_axis(scores, neighbors[-1], 1))
    return np.vstack(neighbors) + table.offsets[block_index], np.vstack(similarities)


def _search_hnsw(
    resources: Resources,
    table: SearchTable,
    query_nodes: np.ndarray,
    top_k: int,
    memory: MemoryBudget,
) -> Neighbors:
    """Search an HNSW index on the driver, and rank its candidates by the exact measure."""
    node_count, measure = table.offsets[-1], table.measure
    memory.require_bytes(
        node_count * (4 * table.column_count + INDEX_NODE_BYTES) + table.task_bytes,
        f"An HNSW index of {node_count:,} nodes",
        f"name at most {MAX_ALWAYS_EXACT_QUERIES} nodes",
    )
    groups = _group_duplicate_rows(table)
    nodes_by_group, group_sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
    group_starts = np.cumsum(group_sizes) - group_sizes
    query_groups, query_inverse = np.unique(groups[query_nodes], return_inverse=True)
    neighbors = np.empty((len(query_groups), top_k), np.int64)
    similarities = np.empty((len(query_groups), top_k), np.float32)
    index = _build_index(table, nodes_by_group[group_starts], resources.thread_count)
    index.hnsw.efSearch = max(HNSW_EF_SEARCH, 2 * top_k)
    batches = split_range(len(query_groups), BATCH_VALUES // (2 * top_k * table.column_count))
    with threadpool_limits(resources.thread_count, "openmp"):
        for batch in track_progress(batches, "Searching", len(batches)):
            queries = index.reconstruct_batch(query_groups[batch])
            _, candidates = index.search(queries, 2 * top_k)  # padded with -1
            vectors = index.reconstruct_batch(candidates.clip(0).ravel())
            scores = measure.compare_elementwise(
                measure.from_index_vectors(queries)[:, None],
                measure.from_index_vectors(vectors).reshape(*candidates.shape, -1),
            )
            scores[candidates < 0] = -np.inf
            order = np.argsort(-scores, axis=1, kind="stable")
            candidates = np.take_along_axis(candidates, order, 1)
            # Expand the groups into their nodes, in rank order, until top_k is reached.
            stops = np.cumsum(group_sizes[candidates], axis=1).clip(max=top_k)
            counts = np.diff(stops, prepend=0).ravel()
            starts = group_starts[candidates].ravel() - (np.cumsum(counts) - counts)
            indices = np.repeat(starts, counts) + np.arange(counts.sum())
            neighbors[batch] = nodes_by_group[indices].reshape(-1, top_k)
            scores = np.take_along_axis(scores, order, 1)
            similarities[batch] = np.repeat(scores, counts).reshape(-1, top_k)
    del index
    return neighbors[query_inverse], similarities[query_inverse]


def _group_duplicate_rows(table: SearchTable) -> np.ndarray:
    """Return each node's group of identical rows, numbered by first occurrence.

    Each group is indexed once, because duplicates would fill each other's HNSW links.
    """
    projection = np.random.default_rng(0).random(table.column_count)
    blocks = map(table.read_rows, range(len(table.spans)))
    hashes = np.concatenate([np.einsum("ij,j->i", rows, projection) for rows in blocks])
    return pa.array(hashes).dictionary_encode().indices.to_numpy().astype(np.int64)


def _build_index(table: SearchTable, nodes: np.ndarray, thread_count: int) -> Any:
    """Index the sorted `nodes` block by block, so that the index holds their only full copy."""
    import faiss

    index = faiss.IndexHNSWFlat(table.column_count, HNSW_M, getattr(faiss, table.measure.metric))
    index.hnsw.efConstruction = HNSW_EF_CONSTRUCTION
    # Reserve the capacity: growing the buffer would hold the old and the new one at once.
    storage: Any = faiss.downcast_index(index.storage)
    storage.codes.resize(4 * len(nodes) * table.column_count)
    storage.codes.resize(0)
    with threadpool_limits(thread_count, "openmp"):
        for selection in split_by_block(table.offsets, nodes):
            index.add(table.measure.to_index_vectors(_read_nodes(table, selection)))
    release_freed_memory()
    return index
