"""`graphsep update`: apply a previous run's embedding and classifier to a new graph."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from graphsep_spark.pipeline.support.arguments import (
    LABELS_METADATA,
    NETWORKS_METADATA,
    OUT_METADATA,
    RUN_METADATA,
    Arguments,
    IgnoredSettings,
    get_field_names,
)
from graphsep_spark.pipeline.support.outputs import (
    OutputGroup,
    declare_embedding_outputs,
    declare_study_outputs,
)
from graphsep_spark.settings.evaluation import FeatureSettings, SplitSettings
from graphsep_spark.settings.option import define_option
from graphsep_spark.settings.output import ExportSettings
from graphsep_spark.settings.reading import FileSettings, LabelSettings


@dataclass(frozen=True, kw_only=True)
class UpdateSettings(ExportSettings, FeatureSettings, SplitSettings):
    """Settings of an update, apart from those that read its inputs."""

    refit: bool = define_option(False, "refit all models, and align the vectors to RUN's space")


@dataclass(frozen=True)
class UpdateArguments(UpdateSettings, LabelSettings, FileSettings, Arguments):
    """Apply a previous run's embedding and classifier to a changed network."""

    command = "update"
    excluded_settings = ()  # --features may have dates
    depends_on_embedding = True
    continued_commands = ("run", "embed", "predict")
    run: Any = field(metadata=RUN_METADATA)
    graph: Any = field(metadata=NETWORKS_METADATA)
    labels: Any = field(default=None, metadata=LABELS_METADATA | {"help": "labels to add to RUN's"})
    out: Any = field(default=None, metadata=OUT_METADATA)

    @classmethod
    def get_defaults(cls, inputs: dict[str, Any]) -> dict[str, Any]:
        """Return the settings of the previous run."""
        from graphsep_spark.pipeline.support import previous_run

        return previous_run.get_run_settings(previous_run.open_updatable_run(inputs["run"]))

    def declare_outputs(self) -> list[OutputGroup]:
        return [
            OutputGroup("orbits.parquet"),
            *declare_embedding_outputs(self.export),
            *declare_study_outputs(),
        ]

    def iter_ignored_settings(self) -> Iterator[IgnoredSettings]:
        from graphsep_spark.results.result import open_result

        tables = open_result(self.run).tables
        if self.labels is None and "labels" not in tables:
            yield get_field_names(LabelSettings, SplitSettings), "an update with labels"
        if "embedding" not in tables:
            yield {"export"}, "a run with an embedding"
