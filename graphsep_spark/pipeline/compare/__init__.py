"""`graphsep compare`: differences between runs, and distances between their networks."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from graphsep_spark.pipeline.support.arguments import (
    OUT_METADATA,
    Arguments,
    IgnoredSettings,
    get_field_names,
)
from graphsep_spark.pipeline.support.outputs import OutputGroup
from graphsep_spark.settings.counting import GraphletSizeSettings
from graphsep_spark.settings.reading import FileSettings


@dataclass(frozen=True)
class CompareArguments(GraphletSizeSettings, FileSettings, Arguments):
    """Report differences between runs, and distances between networks."""

    command, needs_out = "compare", False
    old: Any = field(metadata={"help": "a run folder or a network", "positional": "OLD"})
    new: Any = field(metadata={"help": "a second run folder or network", "positional": "NEW"})
    out: Any = field(default=None, metadata=OUT_METADATA)
    more: Any = field(default=(), metadata={"help": "further ones", "positional": "MORE..."})

    @classmethod
    def get_defaults(cls, inputs: dict[str, Any]) -> dict[str, Any]:
        return {"graphlet_size": 5}

    def declare_outputs(self) -> list[OutputGroup]:
        return [OutputGroup("degrees movement distances correlations")]

    def iter_ignored_settings(self) -> Iterator[IgnoredSettings]:
        from graphsep_spark.results.result import is_run_result

        if all(map(is_run_result, [self.old, self.new, *self.more])):
            names = get_field_names(FileSettings, GraphletSizeSettings)
            yield names, "a network, not for the stored counts of a run folder"
