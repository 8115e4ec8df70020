"""User-supplied node attributes as an additional view."""

from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from graphsep_spark.embedding.attributes import NodeAttributes, reduce_attributes, store_attributes
from graphsep_spark.embedding.smoothing import standardize_columns
from graphsep_spark.embedding.views import NODE_FEATURES, View, ViewKey, ViewWeights
from graphsep_spark.io.nodes.labels import Labels
from graphsep_spark.runtime.resources import Resources
from graphsep_spark.settings.reading import ReadingSettings
from graphsep_spark.summary_records import Approximation, SummaryRecord

MAX_FEATURE_DIM = 256


@dataclass(frozen=True)
class NodeFeatures:
    """The view of the node attributes, and the summary records of reading them."""

    views: dict[ViewKey, View]  # empty without `--features`
    summary_records: list[SummaryRecord]
    attributes: NodeAttributes | None = None

    def extend_weights(self, view_weights: ViewWeights) -> ViewWeights:
        """Add the attribute view to `view_weights`, at the smallest weight if it has none."""
        return view_weights | {
            view_key: view_weights.get(view_key, min(view_weights.values()))
            for view_key in self.views
        }


def build_feature_view(
    resources: Resources,
    source: Any,
    ids: pa.Array,
    settings: ReadingSettings,
    seed: int,
    labels: Labels | None = None,
) -> NodeFeatures:
    """Read the attributes in `source`, reduce them by SVD if wide, and standardize them."""
    attributes = store_attributes(resources, source, ids, settings, labels)
    blocks = standardize_columns(reduce_attributes(resources, attributes, MAX_FEATURE_DIM, seed))
    records, column_count = list(attributes.summary_records), attributes.blocks.column_count
    if blocks.column_count < column_count:
        records.append(
            Approximation.REDUCED_FEATURES(columns=column_count, width=blocks.column_count)
        )
    stored = blocks.write_blocks(resources.scratch.get_child("features"))
    return NodeFeatures({NODE_FEATURES: View(stored)}, records, attributes)
