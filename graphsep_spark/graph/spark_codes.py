"""Encode node IDs on Spark as order-preserving 31-bit integers that tasks can sort and index."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphsep_spark.graph.build import concatenate_endpoints
from graphsep_spark.graph.numbering import encode_ids
from graphsep_spark.graph.partitioning import TaskBudget, group_by_block
from graphsep_spark.io.networks.source import MAX_NODES, check_node_count
from graphsep_spark.runtime.spark import (
    SHUFFLE_SCHEMA,
    Batches,
    SparkEngine,
    encode_records,
    map_in_arrow,
)
from graphsep_spark.runtime.spark_parts import MaterializedFrame
from graphsep_spark.storage.store import get_arrow, put_arrow

ROWS_PER_BATCH = 1 << 16


@dataclass(frozen=True)
class EdgePartStatistics:
    """Row counts and ID range of one part of the edge list."""

    row_count: int
    node_only_row_count: int  # rows that only declare a node
    max_id: int | None  # None unless all IDs are non-negative integers

    @classmethod
    def from_edges(cls, edges: pa.Table) -> "EdgePartStatistics":
        endpoints, max_id = concatenate_endpoints(edges), None
        if pa.types.is_integer(endpoints.type) and pc.min(endpoints).as_py() >= 0:
            max_id = pc.max(endpoints).as_py()
        return cls(len(edges), edges["dst"].null_count, max_id)


@dataclass(frozen=True)
class IdEncoding:
    """Mapping between node IDs and codes. `ids` is None if the IDs are used as codes directly."""

    edges: MaterializedFrame
    code_count: int
    ids: MaterializedFrame | None = None

    def encode_endpoints(self, part: int, edges: pa.Table) -> np.ndarray:
        """Return the (2, rows) source and target codes of `part`, whose table is `edges`."""
        if self.ids is None:
            return concatenate_endpoints(edges).to_numpy().reshape(2, -1)
        codes, local_codes = (
            self.edges.store.get(f"{name}{part}") for name in ("codes", "local_codes")
        )
        return codes[local_codes].reshape(2, -1)

    def decode_ids(self, codes: np.ndarray) -> pa.Array:
        if self.ids is None:
            return pa.array(codes, pa.int64())
        return self.ids.read_all_parts()["node"].take(codes).combine_chunks()


def assign_codes(edges: MaterializedFrame, engine: SparkEngine, budget: TaskBudget) -> IdEncoding:
    """Encode the IDs. Each part deduplicates its own, so Spark sorts and joins IDs, not edges."""
    max_ids = [statistics.max_id for statistics in edges.part_statistics]
    # A task's lookup table takes 4 bytes per code, whether or not the code is used.
    max_code_count = min(
        4 * sum(statistics.row_count for statistics in edges.part_statistics),
        budget.task_bytes // 8,
        MAX_NODES,
    )
    if None not in max_ids and max(max_ids) < max_code_count:
        return IdEncoding(edges, max(max_ids) + 1)
    id_type = (
        "long" if engine.map(partial(_encode_part, edges), edges.part_indices)[0] else "string"
    )
    id_occurrences = engine.generate_frame_round_robin(
        partial(_read_id_occurrences, edges), len(edges.part_names), f"node {id_type}, part long"
    )
    ids = MaterializedFrame.from_frame(
        id_occurrences.select("node").distinct().orderBy("node"), edges.store
    )
    code_offsets = list(accumulate(ids.part_statistics, initial=0))
    check_node_count(code_offsets[-1])
    id_codes = engine.generate_frame_round_robin(
        partial(_read_id_codes, ids, code_offsets),
        len(ids.part_names),
        f"node {id_type}, code long",
    )
    part_codes = id_occurrences.join(id_codes, "node", "inner").select("part", "code")
    shuffle_rows = map_in_arrow(
        part_codes, partial(_group_codes_by_part, len(edges.part_names)), SHUFFLE_SCHEMA
    )
    engine.reduce_partitions(
        shuffle_rows, np.dtype(np.int64), partial(_store_part_codes, edges), edges.part_indices
    )
    return IdEncoding(edges, code_offsets[-1], ids)


def _encode_part(edges: MaterializedFrame, part: int) -> bool:
    """Store a part's sorted IDs and its endpoints' indices in them. Return True for integer IDs."""
    ids, local_codes = encode_ids(concatenate_endpoints(edges.read_part(part)), 1)
    put_arrow(edges.store, f"ids{part}", pa.record_batch([ids], ["node"]))
    edges.store.put(f"local_codes{part}", local_codes)
    return pa.types.is_integer(ids.type)


def _read_id_occurrences(edges: MaterializedFrame, part: int) -> Batches:
    """Return a (node, part) row for each distinct ID in `part`."""
    ids = get_arrow(edges.store, f"ids{part}")
    return ids.append_column("part", [np.full(len(ids), part)]).to_batches(ROWS_PER_BATCH)


def _read_id_codes(ids: MaterializedFrame, code_offsets: list[int], part: int) -> Batches:
    """Return a (node, code) row for each ID in one part of the globally sorted IDs."""
    codes = np.arange(*code_offsets[part : part + 2])
    return ids.read_part(part).append_column("code", [codes]).to_batches(ROWS_PER_BATCH)


def _group_codes_by_part(part_count: int, batches: Batches) -> Batches:
    for batch in batches:
        keys = np.sort(batch["part"].to_numpy() << 32 | batch["code"].to_numpy())
        groups = group_by_block(np.arange(part_count + 1) << 32, keys)
        yield from encode_records((part, keys[key_span]) for part, key_span in groups)


def _store_part_codes(edges: MaterializedFrame, part: int, chunks: Iterable[np.ndarray]) -> None:
    """Store a part's codes. They preserve ID order, so sorting aligns them with the part's IDs."""
    edges.store.put(f"codes{part}", np.sort(np.concatenate(list(chunks)).astype(np.uint32)))
