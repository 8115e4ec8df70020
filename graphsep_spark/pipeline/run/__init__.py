"""`graphsep run`: orbit counts, an embedding and, with labels, evaluation and predictions."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from graphsep_spark.analyses.modules.settings import ModuleSettings
from graphsep_spark.pipeline.support.arguments import (
    LABELS_METADATA,
    OUT_METADATA,
    GraphArguments,
    IgnoredSettings,
    get_field_names,
)
from graphsep_spark.pipeline.support.outputs import (
    OutputGroup,
    declare_embedding_outputs,
    declare_study_outputs,
)
from graphsep_spark.settings.embedding import AlignmentSettings, EmbeddingSettings
from graphsep_spark.settings.evaluation import EvaluationSettings, FeatureSettings
from graphsep_spark.settings.output import ExportSettings
from graphsep_spark.settings.reading import LabelSettings
from graphsep_spark.settings.selection import SelectionSettings


@dataclass(frozen=True, kw_only=True)
class StudySettings(SelectionSettings, EvaluationSettings, ExportSettings, EmbeddingSettings):
    """Settings shared by `run` and `demo`."""


@dataclass(frozen=True)
class RunArguments(StudySettings, AlignmentSettings, ModuleSettings, LabelSettings, GraphArguments):
    """Count, embed and, with labels, test linear separability."""

    command = "run"
    excluded_settings = ()  # --features may have dates
    fits_embedding = depends_on_embedding = True
    continued_commands = ("embed", "update")
    labels: Any = field(default=None, metadata=LABELS_METADATA)
    out: Any = field(default=None, metadata=OUT_METADATA)

    def declare_outputs(self) -> list[OutputGroup]:
        return [
            OutputGroup("orbits.parquet"),
            *declare_embedding_outputs(self.export),
            *declare_study_outputs(self.labels is not None),
        ]

    def iter_ignored_settings(self) -> Iterator[IgnoredSettings]:
        if self.labels is None:
            groups = LabelSettings, SelectionSettings, EvaluationSettings, ModuleSettings
            yield get_field_names(*groups) - get_field_names(FeatureSettings), "a run with --labels"
