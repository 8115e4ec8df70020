"""`graphsep gcn`: a two-layer graph convolutional network, scored on held-out nodes."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from graphsep_spark.analyses.gcn.settings import GcnSettings
from graphsep_spark.pipeline.support.arguments import (
    LABELS_METADATA,
    OUT_METADATA,
    GraphArguments,
    IgnoredSettings,
    get_field_names,
)
from graphsep_spark.pipeline.support.outputs import OutputGroup
from graphsep_spark.settings.embedding import EmbeddingSettings, MatrixSettings
from graphsep_spark.settings.evaluation import FeatureSettings, SplitSettings
from graphsep_spark.settings.reading import LabelSettings


@dataclass(frozen=True)
class GcnArguments(
    GcnSettings, FeatureSettings, SplitSettings, EmbeddingSettings, LabelSettings, GraphArguments
):
    """Train a graph convolutional network."""

    command = "gcn"
    excluded_settings = ("largest_component",)
    labels: Any = field(metadata=LABELS_METADATA)
    out: Any = field(default=None, metadata=OUT_METADATA)

    def declare_outputs(self) -> list[OutputGroup]:
        return [OutputGroup("gcn_predictions gcn_history gcn_smoothing")]

    def iter_ignored_settings(self) -> Iterator[IgnoredSettings]:
        if "embedding" not in self.gcn_input:
            names = get_field_names(EmbeddingSettings) - get_field_names(MatrixSettings)
            yield names - {"all_components"}, "--gcn-input embedding"
