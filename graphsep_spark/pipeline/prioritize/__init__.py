"""`graphsep prioritize`: candidate nodes for seed sets."""

from dataclasses import dataclass, field
from typing import Any

from graphsep_spark.pipeline.support.arguments import (
    NETWORKS_METADATA,
    OUT_METADATA,
    GraphArguments,
)
from graphsep_spark.pipeline.support.outputs import OutputGroup
from graphsep_spark.settings.counting import CountingSettings
from graphsep_spark.settings.output import TopSettings
from graphsep_spark.settings.reading import LabelSettings


@dataclass(frozen=True)
class PrioritizeArguments(TopSettings, CountingSettings, LabelSettings, GraphArguments):
    """Rank candidate nodes for each seed set."""

    command = "prioritize"
    excluded_settings = ("date_format", "graphlet_size")
    graph: Any = field(metadata=NETWORKS_METADATA)
    seeds: Any = field(
        metadata={"help": "a list of ids or names, a GMT file or a table of sets", "flag": "FILE"}
    )
    out: Any = field(default=None, metadata=OUT_METADATA)

    def declare_outputs(self) -> list[OutputGroup]:
        return [
            OutputGroup("priorities priority_reasons seed_sets"),
            OutputGroup("priorities.graphml", is_data_dependent=True),
        ]
