"""`graphsep explain`: the contributions to a predicted label or link."""

from dataclasses import dataclass, field
from typing import Any

from graphsep_spark.pipeline.support.arguments import RUN_METADATA, Arguments
from graphsep_spark.settings.reading import NameSettings


@dataclass(frozen=True)
class ExplainArguments(NameSettings, Arguments):
    """Explain a run's prediction for a node or a link."""

    command = "explain"
    run: Any = field(metadata=RUN_METADATA)
    node: Any = field(
        metadata={"help": "a node's id or name", "positional": "NODE", "is_source": False}
    )
    other: Any = field(
        default=None,
        metadata={"help": "the other node of a link", "positional": "OTHER", "is_source": False},
    )
