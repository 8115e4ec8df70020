"""`graphsep multiplex`: the spectrum of a multilayer network, and diffusion on it."""

from dataclasses import dataclass, field
from typing import Any

from graphsep_spark.analyses.multiplex.settings import MultiplexSettings
from graphsep_spark.pipeline.support.arguments import EDGES_METADATA, OUT_METADATA, Arguments
from graphsep_spark.pipeline.support.outputs import OutputGroup
from graphsep_spark.settings.reading import FileSettings


@dataclass(frozen=True)
class MultiplexArguments(MultiplexSettings, FileSettings, Arguments):
    """Analyze diffusion on a multilayer network."""

    command = "multiplex"
    excluded_settings = ("date_format", "node_attribute")
    edges: Any = field(metadata=EDGES_METADATA | {"help": "rows of layer, node, node"})
    out: Any = field(default=None, metadata=OUT_METADATA)

    def declare_outputs(self) -> list[OutputGroup]:
        return [OutputGroup("diffusion coupling_sweep layers supra_embedding multiplex_embedding")]
