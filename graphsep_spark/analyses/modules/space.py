"""Build the label-free embedding that is clustered into modules."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from graphsep_spark.embedding.embedder import Embedder, Embedding
from graphsep_spark.embedding.layers import concatenate_layers
from graphsep_spark.embedding.matrices.representations import (
    ADJACENCY,
    DEEPGRAPHLET,
    GPMI,
    get_representation,
)
from graphsep_spark.embedding.space import EmbeddingSpace
from graphsep_spark.embedding.unsupervised import build_nonempty_matrices
from graphsep_spark.embedding.views import View, ViewKey, ViewWeights
from graphsep_spark.linalg.blocks import BlockMatrix
from graphsep_spark.linalg.grid import Grid
from graphsep_spark.linalg.row_blocks import RowBlocks
from graphsep_spark.linalg.scaling import normalize_rows
from graphsep_spark.runtime.thread_limits import use_single_thread
from graphsep_spark.summary_records import SummaryRecord

# Edge random walks cover every gene; triangle random walks separate protein complexes.
MERGED_MATRICES = [DEEPGRAPHLET[0], DEEPGRAPHLET[2]]
# PPMI discounts an edge by its endpoints' degrees, which limits the influence of hubs.
SMOOTHING_MATRIX = GPMI[0]
SMOOTHING_ROUNDS = 2


@dataclass(frozen=True)
class ModuleSpace:
    """The embedding to cluster, and a description of how it was built."""

    space: EmbeddingSpace  # has exactly one view
    description: str
    summary_records: Iterable[SummaryRecord] = ()

    @property
    def weights(self) -> ViewWeights:
        return dict.fromkeys(self.space.views, 1.0)


def build_module_space(embedder: Embedder) -> ModuleSpace:
    """Embed the requested representation, or by default merge and smooth `MERGED_MATRICES`."""
    if embedder.layers:
        return _merge_layer_spaces(embedder)
    if (name := embedder.settings.representation) != "auto":
        named_embedding = embedder.compute_views(
            embedder.build_matrices([get_representation(name)]), [ViewKey(name, None, "raw")]
        )
        return ModuleSpace(named_embedding.space, name, named_embedding.summary_records)
    matrices = build_nonempty_matrices(embedder, MERGED_MATRICES) or embedder.build_matrices(
        [ADJACENCY]
    )
    view_keys = [ViewKey(name) for name in matrices]
    smoothing_matrices = embedder.build_matrices([SMOOTHING_MATRIX])
    embedded = embedder.compute_views(matrices | smoothing_matrices, view_keys)
    with embedder.resources.time_step("smooth"):
        vectors = embedded.space.to_row_blocks(
            embedder.resources.workers, dict.fromkeys(view_keys, 1)
        )
        vectors = merge_embeddings(vectors, embedded.space.count_columns(view_keys[:1]))
        vectors = smooth_vectors(vectors, smoothing_matrices[SMOOTHING_MATRIX.name].blocks)
        return _store_space(embedder, embedded, vectors, f"{' + '.join(matrices)}, smoothed")


def _store_space(
    embedder: Embedder, embedding: Embedding, vectors: RowBlocks, description: str
) -> ModuleSpace:
    """Store `vectors` as the only view of the space of `embedding`."""
    store = embedder.resources.scratch.get_child(f"modules-{embedder.graph.key}")
    space = replace(embedding.space, views={ViewKey("modules"): View(vectors.write_blocks(store))})
    return ModuleSpace(space, description, embedding.summary_records)


def _merge_layer_spaces(embedder: Embedder) -> ModuleSpace:
    """Embed each network separately, and project the concatenation to one network's width."""
    spaces = {name: build_module_space(layer) for name, layer in embedder.split_layers().items()}
    embeddings = {
        name: (Embedding(layer.space, {}, layer.summary_records), layer.weights)
        for name, layer in spaces.items()
    }
    embedding, weights = concatenate_layers(embedder.layers, embeddings)
    vectors = embedding.space.to_row_blocks(embedder.resources.workers, weights)
    merged = merge_embeddings(vectors, vectors.column_count // len(spaces))
    description = "; ".join(f"{name}: {layer.description}" for name, layer in spaces.items())
    return _store_space(embedder, embedding, merged, description)


def merge_embeddings(concatenated: RowBlocks, width: int) -> RowBlocks:
    """Project concatenated embeddings onto their top `width` right singular vectors."""
    with use_single_thread():
        _, directions = np.linalg.eigh(concatenated.compute_gram())
    return concatenated.multiply(directions[:, ::-1][:, :width])


def smooth_vectors(vectors: RowBlocks, weights: BlockMatrix) -> RowBlocks:
    """Rotate each vector halfway to its neighbors' weighted mean, `SMOOTHING_ROUNDS` times."""
    grid = Grid.from_matrix(vectors.workers, weights)
    vectors = vectors.transform_blocks(normalize_rows)
    for _ in range(SMOOTHING_ROUNDS):
        vectors = vectors.transform_blocks(
            _average_directions, grid.multiply(vectors), buffer=vectors
        )
    return vectors


def _average_directions(vectors: np.ndarray, neighbor_sums: np.ndarray, out: np.ndarray) -> None:
    normalize_rows(vectors + normalize_rows(neighbor_sums), out)
