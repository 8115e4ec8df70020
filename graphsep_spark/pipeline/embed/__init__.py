"""`graphsep embed`: unsupervised node embeddings."""

from dataclasses import dataclass, field
from typing import Any

from graphsep_spark.pipeline.support.arguments import (
    NETWORKS_METADATA,
    OUT_METADATA,
    GraphArguments,
)
from graphsep_spark.pipeline.support.outputs import OutputGroup, declare_embedding_outputs
from graphsep_spark.settings.embedding import AlignmentSettings, EmbeddingSettings
from graphsep_spark.settings.evaluation import FeatureSettings
from graphsep_spark.settings.output import ExportSettings


@dataclass(frozen=True)
class EmbedArguments(
    EmbeddingSettings, AlignmentSettings, ExportSettings, FeatureSettings, GraphArguments
):
    """Write unsupervised node embeddings."""

    command = "embed"
    excluded_settings = ()  # --features may have dates
    fits_embedding = depends_on_embedding = True
    continued_commands = ("run", "update")
    graph: Any = field(metadata=NETWORKS_METADATA)
    out: Any = field(default=None, metadata=OUT_METADATA)

    def declare_outputs(self) -> list[OutputGroup]:
        return declare_embedding_outputs(self.export)
