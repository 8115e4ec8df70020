"""`graphsep links`: rank the most probable missing edges, or score the user's pairs."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from graphsep_spark.pipeline.support.arguments import OUT_METADATA, GraphArguments, IgnoredSettings
from graphsep_spark.pipeline.support.outputs import OutputGroup
from graphsep_spark.settings.evaluation import EdgeTimeSettings, FeatureSettings, ModelSettings
from graphsep_spark.settings.option import define_option
from graphsep_spark.settings.output import TopSettings


@dataclass(frozen=True, kw_only=True)
class LinkSettings(ModelSettings, EdgeTimeSettings, FeatureSettings, TopSettings):
    """The model, the time column and the length of the lists."""

    per_node: int | None = define_option(
        None, "links to write for each node (default: 10)", ge=0, le=1000
    )


@dataclass(frozen=True)
class LinksArguments(LinkSettings, GraphArguments):
    """Rank the most probable missing edges, or score given pairs."""

    command, excluded_settings = "links", ()
    out: Any = field(default=None, metadata=OUT_METADATA)
    pairs: Any = field(default=None, metadata={"help": "pairs of nodes to score", "flag": "FILE"})
    test_edges: Any = field(
        default=None,
        metadata={"help": "edges to test on, instead of a hidden tenth of EDGES", "flag": "FILE"},
    )

    def declare_outputs(self) -> list[OutputGroup]:
        writes_lists = self.pairs is None and self.per_node != 0
        return [
            OutputGroup("links link_paths link_graph link_model"),
            OutputGroup("node_links", writes_lists),
            OutputGroup("recommendations", writes_lists, is_data_dependent=True),
        ]

    def iter_ignored_settings(self) -> Iterator[IgnoredSettings]:
        if self.pairs is not None:
            yield {"top", "per_node"}, "a search without --pairs"
