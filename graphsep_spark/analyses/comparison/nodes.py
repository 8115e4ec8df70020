"""Per-node changes between two runs: additions, removals, degrees and embedding movement."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphsep_spark.embedding.space import EmbeddingSpace
from graphsep_spark.io.tables.batch import infer_id_type
from graphsep_spark.linalg.blocks import take_rows
from graphsep_spark.linalg.least_squares import solve_procrustes
from graphsep_spark.linalg.scaling import normalize_rows
from graphsep_spark.runtime.thread_limits import use_single_thread
from graphsep_spark.runtime.workers import Workers
from graphsep_spark.summary_records import SummaryFields

TOP_MOVED_COUNT = 10
MatchedBlock = tuple[slice, np.ndarray, np.ndarray]  # new block, rows within it, old node indices


@dataclass(frozen=True)
class NodeChangesSummary(SummaryFields):
    """Counts of added and removed nodes, and of nodes whose degree changed."""

    section = "comparison"
    nodes: dict[str, int]

    @classmethod
    def from_degree_changes(cls, degrees: pa.Table) -> "NodeChangesSummary":
        added, removed = degrees["old_degree"].null_count, degrees["new_degree"].null_count
        changed = len(degrees) - added - removed
        return cls({"added": added, "removed": removed, "degree_changed": changed})


@dataclass(frozen=True)
class MovementSummary(SummaryFields):
    """Median embedding movement, and the nodes that moved farthest."""

    section = "comparison"
    movement: dict[str, Any]

    @classmethod
    def from_distances(cls, distances: pa.Table, same_views: bool) -> "MovementSummary":
        median = float(np.median(distances["distance"])) if len(distances) else None
        farthest = distances.slice(0, TOP_MOVED_COUNT).to_pylist()
        fields = {"common_nodes": len(distances), "median": median, "most": farthest}
        return cls(fields | {"same_parts": same_views})


def compute_degree_changes(old_orbits: pa.Table, new_orbits: pa.Table) -> pa.Table:
    """Return `node`, `old_degree` and `new_degree` where the orbit tables' `o0` differ.

    The degree is null for a run that lacks the node.
    """
    old_ids, new_ids = _unify_id_types(old_orbits["node"], new_orbits["node"])
    joined = pa.table({"node": old_ids, "old_degree": old_orbits["o0"]}).join(
        pa.table({"node": new_ids, "new_degree": new_orbits["o0"]}), "node", join_type="full outer"
    )
    differs = pc.not_equal(joined["old_degree"], joined["new_degree"]).fill_null(True)
    return joined.filter(differs).sort_by("node")


def compute_movement(
    old_space: EmbeddingSpace, new_space: EmbeddingSpace, workers: Workers
) -> pa.Table:
    """Return `node` and `distance` for the nodes of both embeddings, by descending distance.

    An embedding's axes are arbitrary, so the old one is first rotated onto the new (orthogonal
    Procrustes). Rows have unit length, so distances lie in [0, 2].
    """
    old_ids, new_ids = _unify_id_types(
        old_space.read_ids(slice(None)), new_space.read_ids(slice(None))
    )
    old_indices = pc.index_in(new_ids, value_set=old_ids).fill_null(-1).to_numpy()
    common_nodes = np.flatnonzero(old_indices >= 0)
    blocks = [
        (span, rows, old_indices[span][rows])
        for span, rows in new_space.group_by_block(common_nodes)
    ]
    distances = [np.empty(0, np.float32)]
    if blocks:
        # One partial sum per batch: a square matrix per block would outgrow the vectors.
        batches = [
            blocks[i :: workers.slot_count] for i in range(min(workers.slot_count, len(blocks)))
        ]
        with use_single_thread():
            products: Any = sum(workers.map(_sum_cross_products, batches, old_space, new_space))
            rotation = workers.broadcast_value(solve_procrustes(products).astype(np.float32))
        distances += workers.map(_compute_block_distances, blocks, old_space, new_space, rotation)
    table = pa.table({"node": new_ids.take(common_nodes), "distance": np.concatenate(distances)})
    return table.sort_by([("distance", "descending"), ("node", "ascending")])


def _sum_cross_products(
    blocks: list[MatchedBlock], old_space: EmbeddingSpace, new_space: EmbeddingSpace
) -> np.ndarray:
    """Return the sum of `old_vectors.T @ new_vectors` over `blocks`."""
    pairs = (_load_matched_vectors(block, old_space, new_space) for block in blocks)
    return sum(((old.T @ new).astype(float) for old, new in pairs), np.zeros(()))


def _compute_block_distances(
    block: MatchedBlock, old_space: EmbeddingSpace, new_space: EmbeddingSpace, rotation: np.ndarray
) -> np.ndarray:
    old_vectors, new_vectors = _load_matched_vectors(block, old_space, new_space)
    return np.linalg.norm(old_vectors @ rotation - new_vectors, axis=1)


def _load_matched_vectors(
    block: MatchedBlock, old_space: EmbeddingSpace, new_space: EmbeddingSpace
) -> tuple[np.ndarray, np.ndarray]:
    """Return the block's old and new unit vectors, zero-padded to the same width."""
    span, rows, old_nodes = block
    (old_view,), (new_view,) = old_space.views.values(), new_space.views.values()
    old_vectors, new_vectors = np.zeros(
        (2, len(rows), max(old_view.column_count, new_view.column_count)), np.float32
    )
    old_rows = take_rows(old_view.read_rows, old_space.boundaries, old_nodes)
    old_vectors[:, : old_view.column_count] = old_rows
    new_vectors[:, : new_view.column_count] = new_view.read_rows(span, rows)
    return normalize_rows(old_vectors, old_vectors), normalize_rows(new_vectors, new_vectors)


def _unify_id_types(*id_arrays: Any) -> list[Any]:
    """Cast the arrays to a common type, so that the ids 7 and "7" identify the same node."""
    common_type = infer_id_type(*(ids.type for ids in id_arrays))
    return [ids.cast(common_type) for ids in id_arrays]
