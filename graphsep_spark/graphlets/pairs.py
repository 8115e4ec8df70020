"""Graphlet adjacencies as a table of pairs, written in parts by the tasks that count them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
import pyarrow as pa

from graphsep_spark.graph.edge_values import get_edges_with_weights
from graphsep_spark.graph.graph import Graph
from graphsep_spark.graph.node_sets import add_nodes, create_node_set, drain_and_renumber
from graphsep_spark.graph.partitioning import TaskBudget, compute_task_spans, group_by_block
from graphsep_spark.graphlets.adjacency import (
    AdjacencyCounter,
    get_max_output_entries,
    prepare_counter,
)
from graphsep_spark.graphlets.planner import RowPlan, merge_plans
from graphsep_spark.graphlets.sampling import Sampling
from graphsep_spark.linalg.top_k import keep_top_k
from graphsep_spark.runtime.engine import Engine, RoutedRecords
from graphsep_spark.storage.store import Store

TABLE_NAME = "adjacency"
ENTRY_COUNT_MARKER = -1  # `pair` of a record that carries its batch's entry count before top-k


class _PartWriter:
    """Writes one task's pairs, reading only the IDs of the nodes that occur in them."""

    def __init__(self, graph: Graph, output: Store, count_type: type) -> None:
        self.graph, self.output, self.count_type = graph.cache_locally(), output, count_type
        self._node_set = create_node_set(graph.node_count)
        self._ranks = np.empty(len(self._node_set[0]), np.uint32)

    def write_part(self, first_row: int, graphlet: int, pairs: tuple, counts: np.ndarray) -> None:
        """Write one file of pairs. Graphlet 0 keeps the graph's directions and weights."""
        if graphlet == 0 and (self.graph.directed or self.graph.weighted):
            pairs, counts = get_edges_with_weights(self.graph, *pairs)
        columns = np.full(len(counts), graphlet, np.int32), *map(self._look_up_ids, pairs)
        table = pa.table(
            [*columns, counts.astype(self.count_type, copy=False)],
            names=["graphlet", "src", "dst", "count"],
        )
        self.output.put_table(TABLE_NAME, table, f"g{graphlet}-{first_row:010}")

    def _look_up_ids(self, nodes: np.ndarray) -> pa.Array:
        """Return the IDs of `nodes`, dictionary-encoded if they are frequently repeated strings."""
        codes = nodes.astype(np.uint32)
        ids = self.graph.ids if len(codes) > 4 * self.graph.node_count else self._renumber(codes)
        if len(codes) > 4 * len(ids) and pa.types.is_string(ids.type):
            # The Parquet writer then does not need to hash the strings.
            return pa.DictionaryArray.from_arrays(codes.view(np.int32), ids, safe=False)
        return ids.take(codes)

    def _renumber(self, codes: np.ndarray) -> pa.Array:
        """Read the IDs of the distinct nodes in `codes`, and replace `codes` by indices in them."""
        graph = self.graph
        add_nodes(self._node_set, codes)
        distinct_nodes = drain_and_renumber(
            self._node_set, codes, self._ranks, np.empty(len(codes), np.uint32)
        )
        shards = list(group_by_block(graph.cuts, distinct_nodes)) or [(0, slice(0))]
        return pa.concat_arrays(
            [
                graph.read_shard_ids(shard).take(distinct_nodes[node_span] - graph.cuts[shard])
                for shard, node_span in shards
            ]
        )


def write_pairs(
    graph: Graph,
    engine: Engine,
    plans: dict[int, RowPlan],
    budget: TaskBudget,
    seed: int,
    output: Store,
) -> tuple[Counter[int], Counter[int]]:
    """Write each unordered pair once. Return pair counts by graphlet: (written, before top-k)."""
    groups: dict[tuple, list[int]] = {}
    for k, plan in plans.items():
        if plan.entries.any():
            groups.setdefault((plan.sample_rate, plan.top_k), []).append(k)
    count_type = float if any(plan.sample_rate for plan in plans.values()) else np.int64
    count_type = float if graph.weighted else count_type
    create_writer = partial(_PartWriter, graph, output, count_type)
    empty = np.empty(0, np.int32)
    # Defines the schema.
    create_writer().write_part(graph.node_count, min(plans), (empty, empty), empty)

    output_counts = Counter(dict.fromkeys(plans, 0))
    candidate_counts = Counter(dict.fromkeys(plans, 0))
    for (rate, top_k), graphlets in groups.items():
        counter = prepare_counter(graph, engine, graphlets, budget, Sampling.from_rate(rate, seed))
        cuts = merge_plans([plans[k] for k in graphlets]).compute_cuts(budget)
        spans = compute_task_spans(cuts, engine)
        label = f"Adjacency of graphlets {', '.join(map(str, graphlets))}"
        if top_k is None:
            for pair_counts in engine.map(
                partial(_write_all_pairs, counter, create_writer), spans, label=label
            ):
                output_counts.update(pair_counts)
                candidate_counts.update(pair_counts)
        else:
            record_dtype = np.dtype(
                [("pair", np.int64), ("count", count_type), ("graphlet", np.uint8)]
            )
            blocks, entry_counts = range(len(cuts) - 1), Counter[int]()
            send = partial(_emit_top_k_pairs, counter, record_dtype, len(blocks), top_k)
            merge = partial(_merge_pairs, create_writer, record_dtype)
            for block_pair_counts, block_entry_counts in engine.shuffle(
                send, spans, record_dtype, merge, blocks, label
            ):
                output_counts.update(block_pair_counts)
                entry_counts.update(block_entry_counts)
            candidate_counts.update({k: count // 2 for k, count in entry_counts.items()})
    return output_counts, candidate_counts


def _write_all_pairs(
    counter: AdjacencyCounter, create_writer: Callable[[], _PartWriter], span: slice
) -> Counter[int]:
    """Write the upper triangle of the rows in `span`, and return pair counts by graphlet.

    Batches are sized by loose upper bounds, so they are buffered into files of a useful size.
    """
    part_writer, output_counts, buffered_counts = create_writer(), Counter[int](), Counter[int]()
    buffers: dict[int, list[tuple]] = defaultdict(list)

    def flush_buffer(graphlet: int) -> None:
        src, dst, counts = map(np.concatenate, zip(*buffers.pop(graphlet), strict=True))
        part_writer.write_part(int(src[0]), graphlet, (src, dst), counts)
        output_counts[graphlet] += buffered_counts.pop(graphlet)

    for batch_span, matrices in counter.iter_row_batches(span, upper_triangle=True):
        rows = np.arange(batch_span.start, batch_span.stop, dtype=np.int32)
        for k, matrix in matrices.items():
            if matrix.nnz:
                src = rows.repeat(np.diff(matrix.indptr))
                buffers[k].append((src, matrix.indices.copy(), matrix.data.copy()))
                buffered_counts[k] += matrix.nnz
            while buffered_counts.total() > get_max_output_entries(counter.budget) / 2:
                flush_buffer(buffered_counts.most_common(1)[0][0])
    for graphlet in list(buffers):
        flush_buffer(graphlet)
    return output_counts


def _emit_top_k_pairs(
    counter: AdjacencyCounter, record_dtype: np.dtype, block_count: int, top_k: int, span: slice
) -> RoutedRecords:
    """Emit each row's top-k pairs. Both rows of a pair emit it to the same block for merging."""
    for batch_span, matrices in counter.iter_row_batches(span):
        for k, matrix in matrices.items():
            top_entries = keep_top_k(matrix, top_k)[0].tocoo()
            endpoints = (
                top_entries.row.astype(np.int64) + batch_span.start,
                top_entries.col.astype(np.int64),
            )
            low, high = np.minimum(*endpoints), np.maximum(*endpoints)
            records = np.empty(top_entries.nnz + 1, record_dtype)
            records["graphlet"] = k
            records["pair"] = np.append(low << 32 | high, ENTRY_COUNT_MARKER)
            records["count"] = np.append(top_entries.data, matrix.nnz)
            # Partitioning by `low` alone would send a pair from every row to the block of the hubs.
            receivers = np.append(low + high, 0) % block_count
            order = np.argsort(receivers)
            for block, record_span in group_by_block(range(block_count + 1), receivers[order]):
                yield block, records[order[record_span]]


def _merge_pairs(
    create_writer: Callable[[], _PartWriter],
    record_dtype: np.dtype,
    block: int,
    chunks: Iterable[np.ndarray],
) -> tuple[dict[int, int], dict[int, int]]:
    """Write the distinct pairs. Return, by graphlet, (pairs written, entries before top-k)."""
    part_writer, output_counts, entry_counts = create_writer(), {}, {}
    records = np.concatenate([np.empty(0, record_dtype), *chunks])
    for k in np.unique(records["graphlet"]).tolist():
        mask = records["graphlet"] == k
        entry_counts[k] = int(
            records["count"][mask & (records["pair"] == ENTRY_COUNT_MARKER)].sum()
        )
        mask &= records["pair"] != ENTRY_COUNT_MARKER
        pairs, first_indices = np.unique(records["pair"][mask], return_index=True)
        part_writer.write_part(
            block, k, (pairs >> 32, pairs & 0xFFFFFFFF), records["count"][mask][first_indices]
        )
        output_counts[k] = len(pairs)
    return output_counts, entry_counts
