"""`graphsep modules`: clusters of an unsupervised embedding, and their enriched terms."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from graphsep_spark.analyses.modules.settings import ModuleSettings
from graphsep_spark.pipeline.support.arguments import (
    LABELS_METADATA,
    NETWORKS_METADATA,
    OUT_METADATA,
    GraphArguments,
    IgnoredSettings,
    get_field_names,
)
from graphsep_spark.pipeline.support.outputs import OutputGroup, declare_module_outputs
from graphsep_spark.settings.embedding import EmbeddingSettings
from graphsep_spark.settings.reading import FileSettings, LabelSettings, TextSettings


@dataclass(frozen=True)
class ModulesArguments(ModuleSettings, EmbeddingSettings, LabelSettings, GraphArguments):
    """Find modules and the terms enriched in them."""

    command = "modules"
    depends_on_embedding = True
    graph: Any = field(
        metadata=NETWORKS_METADATA | {"help": "one or more networks, or a run folder"}
    )
    labels: Any = field(metadata=LABELS_METADATA)
    out: Any = field(default=None, metadata=OUT_METADATA)

    def declare_outputs(self) -> list[OutputGroup]:
        return declare_module_outputs()

    def iter_ignored_settings(self) -> Iterator[IgnoredSettings]:
        from graphsep_spark.results.result import is_run_result

        if is_run_result(self.graph):
            names = get_field_names(FileSettings, EmbeddingSettings) - get_field_names(TextSettings)
            yield names, "a network, not for the stored vectors of a run folder"
