"""`graphsep predict`: predict the labels of unlabeled nodes, without a separability test."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from graphsep_spark.pipeline.support.arguments import (
    LABELS_METADATA,
    NETWORKS_METADATA,
    OUT_METADATA,
    GraphArguments,
    IgnoredSettings,
)
from graphsep_spark.pipeline.support.outputs import OutputGroup, declare_prediction_outputs
from graphsep_spark.settings.embedding import EmbeddingSettings
from graphsep_spark.settings.evaluation import AsOfSettings, PredictionSettings
from graphsep_spark.settings.option import define_option
from graphsep_spark.settings.reading import LabelSettings


@dataclass(frozen=True, kw_only=True)
class TaskSettings:
    """Whether the labels are classes or numbers."""

    task: Literal["auto", "classification", "regression"] = define_option(
        "auto", "whether to predict classes or a number (default: a number for measurements)"
    )


@dataclass(frozen=True)
class PredictArguments(
    TaskSettings, AsOfSettings, PredictionSettings, EmbeddingSettings, LabelSettings, GraphArguments
):
    """Predict the classes or the numeric target of unlabeled nodes."""

    command = "predict"
    excluded_settings = ()
    graph: Any = field(metadata=NETWORKS_METADATA)
    labels: Any = field(metadata=LABELS_METADATA)
    out: Any = field(default=None, metadata=OUT_METADATA)

    def declare_outputs(self) -> list[OutputGroup]:
        return [OutputGroup("labels"), *declare_prediction_outputs()]

    def iter_ignored_settings(self) -> Iterator[IgnoredSettings]:
        if self.as_of is None:
            yield {"time_column"}, "--as-of"

    def invalidates_results(self, owner: str, record: dict[str, Any]) -> bool:
        """Return whether `record` is of a supervised `run`, whose labels would be replaced."""
        return owner == "run" and "labels" in record["keys"]
