"""An embedding space: several stored views of the same nodes, read block by block."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from graphsep_spark.embedding.views import (
    ComputedRows,
    View,
    ViewKey,
    ViewWeights,
    normalize_view_weights,
)
from graphsep_spark.linalg.blocks import BlockMatrix, split_by_block, to_spans
from graphsep_spark.linalg.row_blocks import RowBlocks
from graphsep_spark.runtime.workers import Handle, Workers

FUSED_VIEW = ViewKey("embedding")  # the only view of an aligned or external embedding
FUSED_VIEW_WEIGHTS = {FUSED_VIEW: 1.0}
ViewSample = dict[ViewKey, np.ndarray]  # the vectors of a subset of nodes, by view
ViewDescription = dict[str, Any]  # stored keys: representation, view, dim, weight, network


@dataclass(frozen=True)
class EmbeddingSpace:
    """A serializable handle to the node ids and views of an embedding."""

    boundaries: tuple[int, ...]
    read_ids: Callable[[slice], pa.Array]
    views: Mapping[ViewKey, View] = field(default_factory=dict)

    @property
    def node_count(self) -> int:
        return self.boundaries[-1]

    @property
    def spans(self) -> list[slice]:
        return to_spans(self.boundaries)

    def add_views(self, views: Mapping[ViewKey, View]) -> "EmbeddingSpace":
        """Return a copy of this space that also has `views`."""
        return replace(self, views={**self.views, **views})

    def count_columns(self, view_keys: Iterable[ViewKey]) -> int:
        return sum(self.views[view_key].column_count for view_key in view_keys)

    def read_vectors(self, view_weights: ViewWeights, span: slice) -> np.ndarray:
        """Return the weighted views of the rows in `span`, concatenated as a run stores them."""
        fused = np.empty((span.stop - span.start, self.count_columns(view_weights)), np.float32)
        offset = 0
        for view_key, weight in normalize_view_weights(view_weights).items():
            columns = fused[:, offset : (offset := offset + self.views[view_key].column_count)]
            np.multiply(self.views[view_key].read_rows(span), np.float32(weight), out=columns)
        return fused

    def apply_linear_map(self, view_weights: ViewWeights, matrix: BlockMatrix) -> "EmbeddingSpace":
        """Return the space whose only view, `FUSED_VIEW`, is the fused vectors times `matrix`."""
        fused = ComputedRows(
            self.count_columns(view_weights), partial(self.read_vectors, view_weights)
        )
        return replace(self, views={FUSED_VIEW: View(fused, mixing=matrix)})

    def to_row_blocks(self, workers: Workers, view_weights: ViewWeights) -> RowBlocks:
        """Load the fused vectors on `workers`."""
        shape = self.node_count, self.count_columns(view_weights)
        return RowBlocks.from_function(workers, shape, partial(self.read_vectors, view_weights))

    def read_views(
        self, view_keys: Iterable[ViewKey], span: slice, local_indices: np.ndarray
    ) -> ViewSample:
        """Return each view's rows at `local_indices`, which are relative to `span.start`."""
        return {
            view_key: self.views[view_key].read_rows(span, local_indices) for view_key in view_keys
        }

    def group_by_block(self, nodes: np.ndarray) -> list[tuple[slice, np.ndarray]]:
        """Return (span, local indices) for each block that contains any of the sorted `nodes`."""
        spans = self.spans
        return [(spans[index], rows) for index, rows in split_by_block(self.boundaries, nodes)]

    def collect_sample(
        self, workers: Workers, view_keys: Iterable[ViewKey], nodes: np.ndarray
    ) -> Handle:
        """Return a handle to a `ViewSample` of the sorted `nodes`, held by the workers."""
        task_args = [[list(view_keys), *block] for block in self.group_by_block(nodes)]
        return workers.submit_tasks(
            _concatenate_samples, [workers.submit_tasks(self.read_views, task_args)]
        )[0]

    def describe_views(self, view_weights: ViewWeights) -> list[ViewDescription]:
        """Describe the views in stored order, with weights whose squares sum to 1."""
        return [
            {
                "representation": view_key.representation,
                "view": view_key.view,
                "dim": self.views[view_key].column_count,
                "weight": weight,
            }
            | ({"network": view_key.network} if view_key.network else {})
            for view_key, weight in normalize_view_weights(view_weights).items()
        ]


def _concatenate_samples(*samples: ViewSample) -> ViewSample:
    return {
        view_key: np.concatenate([sample[view_key] for sample in samples])
        for view_key in samples[0]
    }
