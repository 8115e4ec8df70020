"""`graphsep similar`: nearest neighbors by embedding vector or by orbit counts."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from graphsep_spark.pipeline.support.arguments import (
    OUT_METADATA,
    RUN_METADATA,
    Arguments,
    IgnoredSettings,
    get_field_names,
)
from graphsep_spark.pipeline.support.outputs import OutputGroup
from graphsep_spark.settings.option import define_option
from graphsep_spark.settings.output import TopSettings
from graphsep_spark.settings.reading import NameSettings, TextSettings


@dataclass(frozen=True, kw_only=True)
class SimilarSettings(NameSettings, TopSettings):
    """The similarity measure and node names of a nearest-neighbor search."""

    by: Literal["community", "role"] = define_option(
        "community", "compare embedding vectors by cosine, or graphlet degree vectors"
    )


@dataclass(frozen=True)
class SimilarArguments(SimilarSettings, TextSettings, Arguments):
    """List the nearest nodes, by community or by role."""

    command, needs_out = "similar", False
    depends_on_embedding = True
    run: Any = field(metadata=RUN_METADATA)
    nodes: Any = field(
        default=(),
        metadata={"help": "node ids (default: all)", "positional": "NODE...", "is_source": False},
    )
    out: Any = field(default=None, metadata=OUT_METADATA)

    def declare_outputs(self) -> list[OutputGroup]:
        return [OutputGroup("similar")]

    def iter_ignored_settings(self) -> Iterator[IgnoredSettings]:
        if self.names is None:
            yield get_field_names(TextSettings), "the file of --names"
