"""`graphsep temporal`: reachability along time-respecting paths."""

from dataclasses import dataclass, field
from typing import Any

from graphsep_spark.analyses.temporal.settings import TemporalSettings
from graphsep_spark.pipeline.support.arguments import OUT_METADATA, Arguments
from graphsep_spark.pipeline.support.outputs import OutputGroup
from graphsep_spark.settings.reading import FileSettings


@dataclass(frozen=True)
class TemporalArguments(TemporalSettings, FileSettings, Arguments):
    """Compute reachability along time-respecting paths."""

    command = "temporal"
    excluded_settings = ("node_attribute",)
    contacts: Any = field(metadata={"help": "rows of time, node, node", "positional": "CONTACTS"})
    out: Any = field(default=None, metadata=OUT_METADATA)

    def declare_outputs(self) -> list[OutputGroup]:
        return [
            OutputGroup("reach"),
            OutputGroup("arrivals", bool(self.sources)),
            OutputGroup("window_orbits window_graphlets", bool(self.time_window)),
        ]
