"""`graphsep evaluate`: the linear separability of any embedding."""

from dataclasses import dataclass, field
from typing import Any

from graphsep_spark.pipeline.support.arguments import LABELS_METADATA, OUT_METADATA, Arguments
from graphsep_spark.pipeline.support.outputs import OutputGroup, declare_prediction_outputs
from graphsep_spark.settings.evaluation import EvaluationSettings
from graphsep_spark.settings.reading import LabelSettings, TextSettings


@dataclass(frozen=True)
class EvaluateArguments(EvaluationSettings, LabelSettings, TextSettings, Arguments):
    """Test the linear separability of an embedding."""

    command, needs_out = "evaluate", False
    depends_on_embedding = True
    protected_files = (("run", "folds.parquet"), ("predict", "predictions.parquet"))
    embedding: Any = field(
        metadata={
            "help": "a run folder, or a Parquet, CSV or word2vec file",
            "positional": "EMBEDDING",
        }
    )
    labels: Any = field(metadata=LABELS_METADATA)
    out: Any = field(default=None, metadata=OUT_METADATA)

    def declare_outputs(self) -> list[OutputGroup]:
        return [OutputGroup("folds"), *declare_prediction_outputs()]
