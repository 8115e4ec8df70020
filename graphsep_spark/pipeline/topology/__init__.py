"""`graphsep topology`: the homology of a network's clique complex."""

from dataclasses import dataclass, field
from typing import Any

from graphsep_spark.analyses.topology.settings import TopologySettings
from graphsep_spark.pipeline.support.arguments import OUT_METADATA, GraphArguments
from graphsep_spark.pipeline.support.outputs import OutputGroup


@dataclass(frozen=True)
class TopologyArguments(TopologySettings, GraphArguments):
    """Compute Betti numbers, Hodge Laplacians and persistence."""

    command = "topology"
    out: Any = field(default=None, metadata=OUT_METADATA)

    def declare_outputs(self) -> list[OutputGroup]:
        return [
            OutputGroup("betti"),
            OutputGroup("persistence", self.filtration != "none", is_data_dependent=True),
            OutputGroup("flow potential", self.flow is not None),
            OutputGroup("simplices boundaries hodge_laplacians", self.hodge),
        ]
