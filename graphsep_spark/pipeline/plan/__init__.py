"""`graphsep plan`: the estimated cost of each stage, and whether it would be exact."""

from collections.abc import Iterator
from dataclasses import dataclass

from graphsep_spark.pipeline.support.arguments import GraphArguments, IgnoredSettings
from graphsep_spark.settings.counting import AdjacencySettings
from graphsep_spark.settings.embedding import EmbeddingSettings


@dataclass(frozen=True)
class PlanArguments(AdjacencySettings, EmbeddingSettings, GraphArguments):
    """Estimate each stage's work, memory and disk."""

    command = "plan"
    excluded_settings = (
        *("date_format", "largest_component", "shift", "node_vectors", "dim_rule"),
        *("tolerance", "l1", "l2"),
    )

    def iter_ignored_settings(self) -> Iterator[IgnoredSettings]:
        if self.representation != "auto":
            yield {"graphlets"}, "a plan without --representation"
