"""Differences between the current graph and the graph that a model was fitted on."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from graphsep_spark.embedding.matrices.edge_matrices import sum_rows
from graphsep_spark.embedding.update.id_join import join_ids
from graphsep_spark.embedding.update.saved_model import SavedModel
from graphsep_spark.graph.graph import Graph
from graphsep_spark.graph.shared_arrays import SharedArray
from graphsep_spark.io.nodes.matching import build_id_mismatch_error
from graphsep_spark.linalg.blocks import Block, take_rows, to_spans
from graphsep_spark.linalg.scaling import invert_positive
from graphsep_spark.runtime.resources import Resources
from graphsep_spark.summary_records import SummaryFields

REFIT_DRIFT_THRESHOLD = 0.3  # docs/updating.md gives the accuracy lost above this
RATIO_SAMPLE_SIZE = 1 << 16  # adjacency entries that estimate the change of the weights' unit
RESCALING_TOLERANCE = 1e-6  # relative rounding error of rescaled float32 weights


@dataclass(frozen=True)
class DriftSummary(SummaryFields):
    """Changes since the fit, regardless of any updates in between."""

    section = "update"
    nodes_added: int
    nodes_removed: int
    nodes_changed: int  # nodes in both graphs whose edges differ
    edges_added: int
    edges_removed: int
    drift: float  # weighted Jaccard distance between the edge sets, in a common weight unit
    refit_due: bool


@dataclass(frozen=True)
class GraphChanges:
    """The node mapping between the fitted and current graphs, and their drift."""

    fitted_indices: np.ndarray  # for each current node, its index in the fit, or -1
    current_indices: np.ndarray  # for each fitted node, its current index, or -1
    node_drift: np.ndarray  # the drift of each current node's edges; 1 for a new node
    weight_ratio: float  # median of current / fitted weight over the common edges
    summary: DriftSummary


def compute_changes(resources: Resources, model: SavedModel, graph: Graph) -> GraphChanges:
    """Compare `graph` with the graph that `model` was fitted on.

    The embedding does not depend on the unit of the edge weights, so neither does the drift: the
    fitted weights are first multiplied by the median ratio of the common edges' weights.
    """
    workers, block_spans = resources.workers, to_spans(model.boundaries)
    current_indices = np.concatenate(join_ids(workers, graph, model.read_ids, block_spans))
    is_retained = current_indices >= 0
    if not is_retained.any():
        first_ids = model.read_ids(block_spans[0]), graph.read_shard_ids(0)
        raise build_id_mismatch_error("The run", *first_ids)
    fitted_indices = np.full(graph.node_count, -1, np.int32)
    fitted_indices[current_indices[is_retained]] = np.flatnonzero(is_retained)

    shared_indices = SharedArray.from_values(resources.scratch, "current", current_indices)
    comparison, weight_ratio = _BlockComparison(model, graph, shared_indices), 1.0
    if graph.weighted:
        ratios = np.concatenate(workers.map(comparison.sample_weight_ratios, block_spans))
        weight_ratio = float(np.quantile(ratios, 0.5, method="lower")) if len(ratios) else 1.0
    counts = workers.map(comparison.compare_rows, block_spans, weight_ratio)
    changed_weight, union_weight, totals = map(np.concatenate, zip(*counts, strict=True))
    node_drift = np.ones(graph.node_count, np.float32)
    retained_drift = (changed_weight * invert_positive(union_weight))[is_retained]
    node_drift[current_indices[is_retained]] = retained_drift

    old_entries, common_entries, retained_weight = totals.sum(axis=0)
    shard_sizes = workers.map(comparison.measure_current_rows, to_spans(graph.cuts))
    new_entries, new_weight = np.sum(shard_sizes, axis=0)
    added_weight = new_weight - retained_weight  # in the rows of new nodes
    drift = (changed_weight.sum() + added_weight) / (union_weight.sum() + added_weight)
    drift, added_count = max(0.0, round(float(drift), 9)), int((fitted_indices < 0).sum())
    summary = DriftSummary(
        nodes_added=added_count,
        nodes_removed=int((~is_retained).sum()),
        nodes_changed=int(np.count_nonzero(node_drift)) - added_count,
        edges_added=int(new_entries - common_entries) // 2,  # an edge has two entries
        edges_removed=int(old_entries - common_entries) // 2,
        drift=drift,
        refit_due=drift > REFIT_DRIFT_THRESHOLD,
    )
    return GraphChanges(fitted_indices, current_indices, node_drift, weight_ratio, summary)


def remap_columns(rows: Block, column_map: np.ndarray, column_count: int) -> sparse.csr_array:
    """Return `rows` with column j moved to `column_map[j]`, or dropped if that is -1."""
    entries = sparse.coo_array(rows)
    columns = column_map[entries.col]
    is_mapped = columns >= 0
    coordinates = entries.row[is_mapped], columns[is_mapped]
    return sparse.csr_array(
        (entries.data[is_mapped], coordinates), shape=(rows.shape[0], column_count)
    )


@dataclass(frozen=True)
class _BlockComparison:
    """Tasks that compare a block of the fitted graph with the same nodes' current rows."""

    model: SavedModel
    graph: Graph
    current_indices: SharedArray

    def sample_weight_ratios(self, span: slice) -> np.ndarray:
        """Return an evenly spaced sample of current / fitted weight over the common edges."""
        stride = 1 + 2 * self.graph.edge_count // RATIO_SAMPLE_SIZE
        ratios = [new.multiply(mapped.power(-1)).data for _, mapped, new in self._iter_rows(span)]
        return np.concatenate(ratios)[::stride]

    def compare_rows(self, span: slice, weight_ratio: float) -> tuple[np.ndarray, ...]:
        """Return each fitted node's changed and union edge weight, and the block's totals.

        The totals are the fitted entries, the common entries and the current weight.
        """
        changed_weight, union_weight = np.zeros((2, span.stop - span.start))
        totals = np.zeros((1, 3))
        for fitted_rows, mapped_rows, new_rows in self._iter_rows(span):
            common_rows = (mapped_rows * weight_ratio).minimum(new_rows)
            total_weight = sum_rows(fitted_rows) * weight_ratio + sum_rows(new_rows)
            union_weight += total_weight - sum_rows(common_rows)
            changed_weight += total_weight - 2 * sum_rows(common_rows)
            totals += fitted_rows.nnz, common_rows.count_nonzero(), new_rows.sum()
        tolerance = 1e-9 if weight_ratio == 1 else RESCALING_TOLERANCE
        return changed_weight * (changed_weight > tolerance * union_weight), union_weight, totals

    def measure_current_rows(self, span: slice) -> np.ndarray:
        """Return the entry count and total weight of the current rows in `span`."""
        matrices = (self.graph.read_edge_rows(span, side) for side in self.model.summary.ways)
        return np.sum([(rows.nnz, sum_rows(rows).sum()) for rows in matrices], axis=0)

    def _iter_rows(self, span: slice) -> Iterator[tuple[sparse.csr_array, ...]]:
        """Yield (fitted rows, the same in current columns, current rows) for each direction."""
        graph, column_map = self.graph, self.current_indices.values
        nodes, fitted = column_map[span], self.model.read_edge_rows(span)
        for direction, rows in zip(self.model.summary.ways, fitted, strict=True):
            read_rows = partial(graph.read_edge_rows, direction=direction)
            new_rows = take_rows(read_rows, graph.cuts, nodes.clip(0)) * (nodes >= 0)[:, None]
            mapped_rows = remap_columns(rows, column_map, graph.node_count).astype(np.float64)
            yield rows, mapped_rows, sparse.csr_array(new_rows, dtype=np.float64)
