"""`graphsep count`: the graphlet orbit counts of each node."""

from dataclasses import dataclass, field
from typing import Any

from graphsep_spark.pipeline.support.arguments import OUT_METADATA, GraphArguments
from graphsep_spark.pipeline.support.outputs import OutputGroup
from graphsep_spark.settings.counting import SamplingSettings
from graphsep_spark.settings.option import define_option
from graphsep_spark.settings.output import ExportSettings


@dataclass(frozen=True, kw_only=True)
class GraphletTotalsSettings(ExportSettings):
    """Exports and z-scores of the graphlet totals."""

    random_graphs: int = define_option(
        0, "number of degree-preserving random graphs for a z-score of each total", ge=0
    )


@dataclass(frozen=True)
class CountArguments(GraphletTotalsSettings, SamplingSettings, GraphArguments):
    """Count the 15 or 73 orbits of every node."""

    command = "count"
    out: Any = field(default=None, metadata=OUT_METADATA)

    def declare_outputs(self) -> list[OutputGroup]:
        return [
            OutputGroup("orbits.parquet"),
            OutputGroup("orbits.csv graphlets.csv", "csv" in self.export),
            OutputGroup("orbits.txt", "word2vec" in self.export),
        ]
