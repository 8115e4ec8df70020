"""Updated vectors from a saved model, which depend only on the fit and the current graph.

A node with unchanged edges keeps its vector. Any other node is interpolated toward its projection
by the fraction of its edges that changed. Its fitted vector is kept in the table `displaced`, so
errors do not accumulate over updates, and reverting a change restores the fitted vector.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from graphsep_spark.embedding.embedder import Embedder
from graphsep_spark.embedding.space import FUSED_VIEW, FUSED_VIEW_WEIGHTS, EmbeddingSpace
from graphsep_spark.embedding.tables import build_vector_table, to_matrix
from graphsep_spark.embedding.update.alignment import (
    fit_linear_map,
    gather_vectors,
    subsample_anchors,
)
from graphsep_spark.embedding.update.drift import GraphChanges
from graphsep_spark.embedding.update.projection import project_nodes, select_rows
from graphsep_spark.embedding.update.saved_model import MODEL_TABLES, SavedModel
from graphsep_spark.embedding.views import View, ViewWeights
from graphsep_spark.graph.shared_arrays import SharedArray
from graphsep_spark.linalg.blocks import BlockMatrix
from graphsep_spark.runtime.resources import Resources
from graphsep_spark.runtime.thread_limits import use_single_thread
from graphsep_spark.storage.output import Output
from graphsep_spark.storage.store import Store, copy_part
from graphsep_spark.summary_records import Approximation, SummaryRecord

UNCHANGED, CHANGED, REMOVED = range(3)  # the status of a fitted node


@dataclass(frozen=True)
class _OutputTables:
    """The stores that receive the tables `embedding` and `displaced`."""

    embedding: Store
    displaced: Store
    id_type: pa.DataType  # of the current graph; one id such as "x1" makes it a string


@dataclass(frozen=True)
class _Interpolation:
    """The inputs for interpolating changed nodes between fitted and projected vectors."""

    fitted: EmbeddingSpace
    projected: EmbeddingSpace
    view_weights: ViewWeights
    node_drift: SharedArray
    prior_map: BlockMatrix
    corrected_map: BlockMatrix


def write_updated_embedding(
    embedder: Embedder, output: Output, model: SavedModel, changes: GraphChanges, embedding_dim: int
) -> list[SummaryRecord]:
    """Write the tables `embedding` and `displaced`, and copy the model tables."""
    resources, scratch = embedder.resources, embedder.resources.scratch
    nodes = np.flatnonzero(changes.node_drift)
    statuses = np.where(
        changes.current_indices < 0, REMOVED, changes.node_drift[changes.current_indices] > 0
    ).astype(np.uint8)
    changed_offsets = np.concatenate([[0], np.cumsum(statuses == CHANGED)])
    fitted_vectors = BlockMatrix(
        scratch.get_child("starts"),
        tuple(changed_offsets[list(model.boundaries)].tolist()),
        embedding_dim,
    )
    tables = _OutputTables(
        output.register_table("embedding"),
        output.register_table("displaced"),
        embedder.graph.read_shard_ids(0).type,
    )
    with resources.time_step("write embedding"):
        copy_tables(resources, model.store, output, MODEL_TABLES)
        task = partial(
            _partition_block,
            model,
            SharedArray.from_values(scratch, "fates", statuses),
            fitted_vectors,
            tables,
        )
        metadata = resources.workers.map(
            task, fitted_vectors.block_indices, label="Writing embedding"
        )[0]
    inherited: list[SummaryRecord] = [
        Approximation.INHERITED(sentence=message) for message in model.summary.approximated
    ]
    if not len(nodes):
        return inherited

    space, summary_records = project_nodes(embedder, model, changes, nodes)
    fitted_indices, node_drift = changes.fitted_indices[nodes], changes.node_drift[nodes]
    row_indices = SharedArray.from_values(
        scratch,
        "changed_offsets",
        np.where(fitted_indices < 0, -1, changed_offsets[fitted_indices]),
    )
    fitted_space = replace(
        space, views={FUSED_VIEW: View(select_rows(fitted_vectors, row_indices))}
    )
    with resources.time_step("project"), use_single_thread():
        prior_map = model.read_alignment()
        prior_map = np.eye(embedding_dim, dtype=np.float32) if prior_map is None else prior_map
        maps = {
            "prior": prior_map,
            "corrected": _fit_corrected_map(
                resources, prior_map, model, space, fitted_space, node_drift
            ),
        }
        stored = [
            BlockMatrix.from_array(matrix, scratch.get_child(name)) for name, matrix in maps.items()
        ]
        interpolation = _Interpolation(
            fitted_space,
            space,
            model.view_weights,
            SharedArray.from_values(scratch, "shares", node_drift),
            *stored,
        )
        resources.workers.map(
            partial(_write_changed_block, interpolation, tables, metadata), space.spans
        )
    return [*inherited, *summary_records, Approximation.PROJECTED_NODES(nodes=len(nodes))]


def copy_tables(resources: Resources, source: Store, output: Output, table_names: tuple) -> None:
    for name in table_names:
        task = partial(copy_part, source, output.register_table(name), name)
        resources.workers.map(task, source.list_parts(name))


def _partition_block(
    model: SavedModel,
    statuses: SharedArray,
    fitted_vectors: BlockMatrix,
    tables: _OutputTables,
    block_index: int,
) -> dict | None:
    """Write one block's unchanged vectors to `embedding`, and the others to `displaced`."""
    span = slice(*model.boundaries[block_index : block_index + 2])
    part_name = f"{model.boundaries[block_index]:010}"
    table, block_statuses = model.read_block("embedding", span), statuses.values[span]
    metadata, row_indices = table.schema.metadata, np.arange(len(block_statuses))
    vectors = to_matrix(table["vector"]).reshape(len(table), fitted_vectors.column_count)
    if model.has_displaced and len(displaced := model.read_block("displaced", span)):
        unchanged = vectors
        vectors = np.empty((len(block_statuses), fitted_vectors.column_count), np.float32)
        vectors[displaced["row"].to_numpy()] = to_matrix(displaced["vector"])
        vectors[np.delete(row_indices, displaced["row"].to_numpy())] = unchanged
    ids = model.read_ids(span)
    unchanged_indices = row_indices[block_statuses == UNCHANGED]
    displaced_indices = row_indices[block_statuses != UNCHANGED]
    unchanged = build_vector_table(
        ids.take(unchanged_indices).cast(tables.id_type), vectors[unchanged_indices], metadata
    )
    tables.embedding.put_table("embedding", unchanged, part_name)
    displaced = build_vector_table(
        ids.take(displaced_indices), vectors[displaced_indices]
    ).append_column("row", pa.array(displaced_indices))
    tables.displaced.put_table("displaced", displaced, part_name)
    fitted_vectors.write_block(block_index, vectors[block_statuses == CHANGED])
    return metadata


def _fit_corrected_map(
    resources: Resources,
    prior_map: np.ndarray,
    model: SavedModel,
    projected: EmbeddingSpace,
    fitted_space: EmbeddingSpace,
    node_drift: np.ndarray,
) -> np.ndarray:
    """Fit the map from projections to stored vectors, for nodes whose edges are all new.

    A change shifts all nearby projections similarly. Nodes that kept most of their edges estimate
    that shift, so new nodes are mapped near those nodes' stored vectors, not their projections.
    """
    if not len(
        anchors := subsample_anchors(np.flatnonzero(node_drift < 1), resources, len(prior_map))
    ):
        return prior_map
    sample_weights = np.sqrt(1 - node_drift[anchors, None])
    projections = sample_weights * gather_vectors(resources, projected, model.view_weights, anchors)
    fitted = sample_weights * gather_vectors(resources, fitted_space, FUSED_VIEW_WEIGHTS, anchors)
    return fit_linear_map(projections, fitted, prior_map).astype(np.float32)


def _write_changed_block(
    interpolation: _Interpolation, tables: _OutputTables, metadata: dict | None, span: slice
) -> None:
    drift = interpolation.node_drift.values[span, None]
    projections = interpolation.projected.read_vectors(interpolation.view_weights, span)
    vectors = (1 - drift) * interpolation.fitted.read_vectors(FUSED_VIEW_WEIGHTS, span) + drift * (
        projections @ interpolation.prior_map.read_all()
    )
    vectors[drift[:, 0] == 1] = (
        projections[drift[:, 0] == 1] @ interpolation.corrected_map.read_all()
    )
    table = build_vector_table(interpolation.fitted.read_ids(span), vectors, metadata)
    tables.embedding.put_table("embedding", table, f"moved{span.start:010}")
