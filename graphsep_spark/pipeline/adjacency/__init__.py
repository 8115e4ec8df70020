"""`graphsep adjacency`: count the graphlet instances that contain each pair of nodes."""

from dataclasses import dataclass, field
from typing import Any

from graphsep_spark.pipeline.support.arguments import OUT_METADATA, GraphArguments
from graphsep_spark.pipeline.support.outputs import OutputGroup
from graphsep_spark.settings.counting import AdjacencySettings, CountingSettings


@dataclass(frozen=True)
class AdjacencyArguments(AdjacencySettings, CountingSettings, GraphArguments):
    """Write graphlet adjacency matrices."""

    command = "adjacency"
    out: Any = field(default=None, metadata=OUT_METADATA)

    def declare_outputs(self) -> list[OutputGroup]:
        return [OutputGroup("adjacency")]
