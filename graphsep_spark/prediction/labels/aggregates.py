"""Encoded attributes and their aggregates over edges and graphlets, computed in row blocks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from graphsep_spark.embedding.attributes import NodeAttributes
from graphsep_spark.embedding.matrices.edge_matrices import TransitionReader
from graphsep_spark.evaluation.folds import sample_rows
from graphsep_spark.graph.graph import Graph
from graphsep_spark.linalg.blocks import BlockMatrix, take_rows
from graphsep_spark.linalg.grid import Grid
from graphsep_spark.linalg.row_blocks import RowBlocks
from graphsep_spark.linalg.scaling import invert_positive, normalize_rows
from graphsep_spark.prediction.labels.attribute_encoder import AttributeEncoder, EncodedColumn
from graphsep_spark.prediction.labels.votes import VoteMatrix
from graphsep_spark.runtime.resources import Resources
from graphsep_spark.runtime.workers import Workers

SELF, ONE_HOP, TWO_HOPS = "own", "neighbor mean", "two-hop mean"
PAGERANK_SELF, PAGERANK = "own PageRank term", "neighbors' PageRank term"
MINIMUM, MAXIMUM = "neighbor soft minimum", "neighbor soft maximum"
AGGREGATE_KEYS = {
    SELF: "own", ONE_HOP: "hop1", TWO_HOPS: "hop2", PAGERANK_SELF: "ppr_own", PAGERANK: "ppr",
    MINIMUM: "min", MAXIMUM: "max",
}  # fmt: skip
MAX_ENCODER_ROWS = 20_000
PAGERANK_DAMPING, PAGERANK_STEPS = 0.9, 10
HOP_COMPONENTS = 64  # leading components of each wide attribute
LEADING_COMPONENTS, LEADING_VALUES = 8, 32  # aggregated over every vote matrix
# The soft maximum of standardized values z is ln(mean(exp(SHARPNESS z))) / SHARPNESS. Clipping z
# keeps the exponential within float32.
SHARPNESS, MAX_STANDARD_SCORE = 16, 4


@dataclass(frozen=True)
class AggregateColumn:
    """One aggregate of one encoded column."""

    source: EncodedColumn
    source_index: int
    aggregate: str
    matrix: VoteMatrix | None = None  # if it is a mean over a vote matrix

    @property
    def name(self) -> str:
        return (
            self.source.name
            if self.aggregate == SELF
            else f"{self.aggregate} of {self.source.name}"
        )

    @property
    def key(self) -> str:
        """The identifier in a stored model."""
        aggregate = self.matrix.key if self.matrix else AGGREGATE_KEYS[self.aggregate]
        return f"attribute/{self.source_index}/{aggregate}"

    @property
    def is_pagerank_term(self) -> bool:
        return self.aggregate in (PAGERANK_SELF, PAGERANK)

    @property
    def needs_graphlets(self) -> bool:
        return bool(self.matrix and self.matrix.graphlet)


@dataclass(frozen=True)
class AttributeAggregates:
    """Stored standardized columns. A mean over no nodes is 0, the mean of the whole graph."""

    columns: list[AggregateColumn]
    parts: list[BlockMatrix]

    def read_rows(self, span: slice, local_indices: np.ndarray | slice) -> np.ndarray:
        return np.hstack([part.read_rows(span)[local_indices] for part in self.parts])


def fit_attribute_encoder(
    resources: Resources, attributes: NodeAttributes, seed: int
) -> AttributeEncoder:
    """Fit the encoder to a sample of the nodes that is drawn without regard to labels."""
    blocks = attributes.blocks
    row_bytes = 8 * (1 if attributes.schema.is_sparse else blocks.column_count)
    max_rows = int(np.clip(resources.limits.sample_bytes // row_bytes, 1000, MAX_ENCODER_ROWS))
    rows = sample_rows(np.arange(blocks.shape[0]), max_rows, seed)
    sample = take_rows(blocks.read_rows, blocks.boundaries, rows)
    return AttributeEncoder.fit(attributes.schema, sample, seed)


def aggregate_attributes(
    resources: Resources,
    workers: Workers,
    graph: Graph,
    vote_matrices: Sequence[VoteMatrix],
    attributes: NodeAttributes,
    encoder: AttributeEncoder,
) -> AttributeAggregates:
    """Encode the attributes, and store them with their aggregates."""
    encoded = encoder.columns
    ranks = np.array([column.rank for column in encoded])
    kinds = np.array([column.kind for column in encoded])
    is_component = kinds == "component"
    is_extreme_input = (kinds == "value") & (ranks < LEADING_VALUES)
    is_leading = is_extreme_input | (is_component & (ranks < LEADING_COMPONENTS))
    is_hop_input = ~is_component | (ranks < HOP_COMPONENTS)
    width = 5 * len(encoded) + (len(vote_matrices) + 1) * is_leading.sum()
    resources.reserve_storage(4.0 * graph.node_count * width)
    store, result = resources.workspace.get_child("scratch/aggregates"), AttributeAggregates([], [])

    def store_part(
        values: RowBlocks, mask: np.ndarray, aggregate: str, matrix: VoteMatrix | None = None
    ) -> RowBlocks:
        result.parts.append(values.write_blocks(store.get_child(str(len(result.parts)))))
        result.columns.extend(
            AggregateColumn(encoded[index], index, aggregate, matrix)
            for index in np.flatnonzero(mask).tolist()
        )
        return values

    def load_columns(
        mask: np.ndarray, transform: Callable = np.asarray, extra: int = 0
    ) -> RowBlocks:
        read_rows = partial(_read_columns, result.parts[0], mask, transform)
        return RowBlocks.from_function(workers, (graph.node_count, mask.sum() + extra), read_rows)

    encode_rows = partial(_encode_rows, attributes.blocks, encoder)
    shape = graph.node_count, len(encoded)
    store_part(RowBlocks.from_function(workers, shape, encode_rows), ranks >= 0, SELF)
    transitions = Grid.from_matrix(workers, TransitionReader(graph))
    means = load_columns(is_hop_input)
    for aggregate in (ONE_HOP, TWO_HOPS):
        means = store_part(transitions.multiply(means), is_hop_input, aggregate)
    del means
    if is_component.any():
        terms = _compute_pagerank_terms(graph, transitions, load_columns(is_component))
        store_part(terms[0], is_component, PAGERANK_SELF)
        store_part(terms[1], is_component, PAGERANK)
        del terms
    for sign, aggregate in ((-1, MINIMUM), (1, MAXIMUM)) * bool(is_extreme_input.any()):
        powers = transitions.multiply(load_columns(is_extreme_input, partial(_exponentiate, sign)))
        extremes = powers.transform_blocks(_invert_exponential, sign, buffer=powers)
        store_part(extremes, is_extreme_input, aggregate)
    leading = load_columns(is_leading, _append_ones, extra=1)
    for matrix in vote_matrices[1:]:  # the first is the adjacency matrix
        sums = Grid.from_matrix(workers, matrix.reader).multiply(leading)
        means = sums.transform_blocks(_divide_by_last_column, column_count=sums.column_count - 1)
        store_part(means, is_leading, f"{matrix.name} mean", matrix)
    return result


def _compute_pagerank_terms(
    graph: Graph, transitions: Grid, values: RowBlocks
) -> tuple[RowBlocks, RowBlocks]:
    """Return the node's own term and its neighbors' term of a personalized PageRank mean.

    The walk treats each node as one of its own neighbors. The two terms sum to a unit vector.
    """
    read_shares = partial(_compute_loop_shares, graph)
    loop_shares = RowBlocks.from_function(values.workers, (graph.node_count, 1), read_shares)
    means = values
    for _ in range(PAGERANK_STEPS):
        stepped = transitions.multiply(means)
        means = stepped.transform_blocks(_update_means, means, values, loop_shares, buffer=stepped)
    direct = values.transform_blocks(_scale_direct_term, means, loop_shares, buffer=values)
    means = means.transform_blocks(normalize_rows, buffer=means)
    return direct, means.transform_blocks(np.subtract, direct, buffer=means)


def _compute_loop_shares(graph: Graph, span: slice) -> np.ndarray:
    return 1 / (1 + np.diff(graph.read_edge_rows(span).indptr))[:, None]


def _update_means(
    stepped: np.ndarray,
    means: np.ndarray,
    values: np.ndarray,
    loop_shares: np.ndarray,
    out: np.ndarray,
) -> None:
    np.multiply(stepped, PAGERANK_DAMPING * (1 - loop_shares), out=out)
    out += PAGERANK_DAMPING * loop_shares * means + (1 - PAGERANK_DAMPING) * values


def _scale_direct_term(
    values: np.ndarray, means: np.ndarray, loop_shares: np.ndarray, out: np.ndarray
) -> None:
    """Scale `values` by the weight of the walks that never leave the node, over `|means|`."""
    weights = (1 - PAGERANK_DAMPING) / (1 - PAGERANK_DAMPING * loop_shares)
    norms = np.linalg.norm(means, axis=1, keepdims=True)
    np.multiply(values, (weights * invert_positive(norms)).astype(np.float32), out=out)


def _encode_rows(blocks: BlockMatrix, encoder: AttributeEncoder, span: slice) -> np.ndarray:
    return encoder.transform(blocks.read_rows(span))


def _read_columns(
    blocks: BlockMatrix, mask: np.ndarray, transform: Callable, span: slice
) -> np.ndarray:
    return transform(blocks.read_rows(span)[:, mask])


def _append_ones(values: np.ndarray) -> np.ndarray:
    return np.pad(values, ((0, 0), (0, 1)), constant_values=1)


def _divide_by_last_column(sums: np.ndarray, out: np.ndarray) -> None:
    np.divide(sums[:, :-1], np.maximum(sums[:, -1:], 1e-30), out=out)


def _exponentiate(sign: int, values: np.ndarray) -> np.ndarray:
    return np.exp(sign * SHARPNESS * np.clip(values, -MAX_STANDARD_SCORE, MAX_STANDARD_SCORE))


def _invert_exponential(powers: np.ndarray, sign: int, out: np.ndarray) -> None:
    np.divide(np.log(np.where(powers > 0, powers, np.float32(1))), sign * SHARPNESS, out=out)
