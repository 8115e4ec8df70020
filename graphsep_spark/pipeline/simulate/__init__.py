"""`graphsep simulate`: correlate a matrix's homophily with its embedding's linear F1."""

from dataclasses import dataclass, field
from typing import Any

from graphsep_spark.pipeline.support.arguments import OUT_METADATA, Arguments
from graphsep_spark.pipeline.support.outputs import OutputGroup
from graphsep_spark.settings.embedding import EmbeddingSettings
from graphsep_spark.settings.evaluation import FoldSettings
from graphsep_spark.settings.option import define_option


@dataclass(frozen=True, kw_only=True)
class SimulationSettings:
    """The number of mixing levels to simulate."""

    mixing_steps: int = define_option(
        21, "number of homophily levels, with 20 graphs at each", ge=2, le=1000
    )


@dataclass(frozen=True)
class SimulateArguments(SimulationSettings, FoldSettings, EmbeddingSettings, Arguments):
    """Correlate homophily with F1 on random partition graphs."""

    command = "simulate"
    excluded_settings = ("largest_component", "dim_rule")
    out: Any = field(default=None, metadata=OUT_METADATA)

    def declare_outputs(self) -> list[OutputGroup]:
        return [OutputGroup("simulation")]
