"""`graphsep features`: the label-free node features, for a model of the user's choice."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from graphsep_spark.pipeline.support.arguments import (
    NETWORKS_METADATA,
    OUT_METADATA,
    GraphArguments,
    IgnoredSettings,
)
from graphsep_spark.pipeline.support.outputs import OutputGroup
from graphsep_spark.settings.counting import CountingSettings
from graphsep_spark.settings.evaluation import AsOfSettings, FeatureSettings


@dataclass(frozen=True)
class FeaturesArguments(AsOfSettings, FeatureSettings, CountingSettings, GraphArguments):
    """Write each node's orbit counts, attributes and their aggregates as named columns."""

    command = "features"
    excluded_settings = ()
    graph: Any = field(metadata=NETWORKS_METADATA)
    out: Any = field(default=None, metadata=OUT_METADATA)

    def declare_outputs(self) -> list[OutputGroup]:
        return [OutputGroup("features")]

    def iter_ignored_settings(self) -> Iterator[IgnoredSettings]:
        if self.as_of is None:
            yield {"time_column"}, "--as-of"
