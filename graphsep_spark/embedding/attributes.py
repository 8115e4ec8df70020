"""Encoded node attributes, which tasks store as row blocks in node order."""

import uuid
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from graphsep_spark.embedding.provenance import read_seen_labels
from graphsep_spark.errors import InputError
from graphsep_spark.factorize.scaled_matrix import ScaledMatrix
from graphsep_spark.factorize.svd import OVERSAMPLING, compute_leading_subspace
from graphsep_spark.graph.graph import Graph
from graphsep_spark.io.nodes.feature_schema import FeatureSchema
from graphsep_spark.io.nodes.features import open_features
from graphsep_spark.io.nodes.labels import Labels, NodeTargets
from graphsep_spark.linalg.blocks import Block, BlockMatrix, to_dense, to_spans
from graphsep_spark.linalg.row_blocks import RowBlocks, compute_block_boundaries
from graphsep_spark.linalg.scaling import invert_positive
from graphsep_spark.runtime.limits import require_memory
from graphsep_spark.runtime.resources import Resources
from graphsep_spark.runtime.thread_limits import use_single_thread
from graphsep_spark.settings.reading import ReadingSettings
from graphsep_spark.summary_records import Approximation, DroppedRows, SummaryEntries, SummaryRecord

SVD_ITERATIONS = 4


@dataclass(frozen=True)
class NodeAttributes:
    """One unscaled float32 row per node, with the columns `schema.names`.

    Blocks are CSR if `schema.is_sparse`, else dense. A node without attributes has a zero row.
    """

    blocks: BlockMatrix
    schema: FeatureSchema
    summary_records: list[SummaryRecord]


def store_attributes(
    resources: Resources,
    source: Any,
    graph: Graph | pa.Array,
    settings: ReadingSettings,
    labels: Labels | NodeTargets | None = None,
    schema: FeatureSchema | None = None,
) -> NodeAttributes:
    """Encode `source` on the engine, for the nodes of `graph` or for an array of node ids.

    A saved `schema` reproduces the columns of a previous run. InputError is raised if `source`
    leaks `labels`, or is an embedding that was selected with labels.
    """
    if read_seen_labels(source) is not None:
        raise InputError(
            "--features is an embedding that labels helped to choose, which would leak them into"
            " the score. Use an embedding from `graphsep embed`."
        )
    ids, engine = graph.ids if isinstance(graph, Graph) else graph, resources.engine
    with resources.time_step("read features"):
        features = open_features(source, ids, settings, labels, engine, schema)
        schema, store = features.schema, resources.scratch.get_child(uuid.uuid4().hex)
        blocks = BlockMatrix(store, compute_block_boundaries(len(ids)), len(schema.names))
        chunk_names = defaultdict(list)
        for name, block_indices in features.map_blocks(partial(_write_chunks, blocks)):
            for block_index in block_indices:
                chunk_names[block_index].append(name)
        task_args = [(index, chunk_names[index]) for index in blocks.block_indices]
        engine.map(partial(_merge_chunks, blocks, schema.is_sparse), task_args)
        store.get_child("chunks").clear()
    summary = features.summary
    records: list[SummaryRecord] = [
        SummaryEntries("features", summary),
        DroppedRows(summary["dropped"], "features"),
    ]
    if summary["nodes_without_features"]:
        records.append(Approximation.ZERO_FEATURES(nodes=summary["nodes_without_features"]))
    if summary["gaps"]:
        records.append(Approximation.IMPUTED_FEATURES(gaps=summary["gaps"]))
    return NodeAttributes(blocks, schema, records)


def _write_chunks(blocks: BlockMatrix, nodes: np.ndarray, rows: Block) -> tuple[str, list[int]]:
    """Store the `rows` of the sorted `nodes` by block; return the chunks' name and their blocks.

    A chunk is one int32 array of block-local row indices, then columns if sparse, then the bits of
    the float32 values. Its name is unique, so a retried task adds nothing twice.
    """
    name, block_indices = uuid.uuid4().hex, []
    for index, span in enumerate(to_spans(np.searchsorted(nodes, blocks.boundaries).tolist())):
        if span.start < span.stop:
            local_rows = nodes[span] - blocks.boundaries[index]
            if isinstance(rows, np.ndarray):
                coordinates, values = [local_rows], rows[span]
            else:
                entries = rows[span].tocoo()
                coordinates, values = [local_rows[entries.row], entries.col], entries.data
            chunk = np.column_stack([*coordinates, values.astype(np.float32).view(np.int32)])
            blocks.store.put(f"chunks/{index}-{name}", chunk.astype(np.int32))
            block_indices.append(index)
    return name, block_indices


def _merge_chunks(blocks: BlockMatrix, is_sparse: bool, task_args: tuple[int, list[str]]) -> None:
    """Write one block as the sum of its named chunks."""
    index, names = task_args
    shape = blocks.boundaries[index + 1] - blocks.boundaries[index], blocks.column_count
    chunks = (blocks.store.get(f"chunks/{index}-{name}") for name in names)
    if is_sparse:
        rows, columns, values = np.vstack([np.empty((0, 3), np.int32), *chunks]).T.copy()
        block = sparse.csr_array((values.view(np.float32), (rows, columns)), shape=shape)
    else:
        block = np.zeros(shape, np.float32)
        for chunk in chunks:
            block[chunk[:, 0]] += chunk.view(np.float32)[:, 1:]
    blocks.write_block(index, block)


def reduce_attributes(
    resources: Resources, attributes: NodeAttributes, max_dim: int, seed: int
) -> RowBlocks:
    """Return the attributes as dense blocks of at most `max_dim` columns.

    Wider attributes are scaled to a maximum absolute value of 1 in each column, and projected on
    their leading right singular vectors, up to a constant factor.
    """
    blocks, workers = attributes.blocks, resources.workers
    node_count, column_count = blocks.shape
    dim = min(column_count, max_dim)
    required_bytes = 12 * (node_count + column_count) * (dim + OVERSAMPLING)
    require_memory(
        required_bytes, resources.limits.free_bytes, "Scaling --features", "use --feature-columns"
    )
    if column_count <= max_dim:
        return RowBlocks.from_function(workers, blocks.shape, partial(_read_dense_rows, blocks))
    maxima = np.max(workers.map(partial(_compute_column_maxima, blocks), blocks.block_indices), 0)
    scaled = replace(blocks, store=blocks.store.get_child("scaled"))
    scales = invert_positive(maxima).astype(np.float32)
    workers.map(partial(_write_scaled_block, blocks, scaled), blocks.block_indices, scales)
    with use_single_thread():
        matrix, rank = ScaledMatrix(scaled, workers), min(dim, node_count - 1)
        return compute_leading_subspace(matrix, rank, seed, SVD_ITERATIONS)[0]


def _read_dense_rows(blocks: BlockMatrix, span: slice) -> np.ndarray:
    return to_dense(blocks.read_rows(span))


def _compute_column_maxima(blocks: BlockMatrix, index: int) -> np.ndarray:
    return to_dense(abs(blocks.read_block(index)).max(axis=0)).ravel()


def _write_scaled_block(
    source: BlockMatrix, target: BlockMatrix, index: int, scales: np.ndarray
) -> None:
    block = source.read_block(index) * scales
    target.write_block(index, block if isinstance(block, np.ndarray) else sparse.csr_array(block))
