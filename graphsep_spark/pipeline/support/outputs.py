"""Declarations of the outputs that several commands write."""

from collections.abc import Collection
from dataclasses import dataclass


@dataclass(frozen=True)
class OutputGroup:
    """Outputs that are written under one condition.

    `names` are separated by spaces. A table's name covers its Parquet and CSV files.
    """

    names: str
    is_requested: bool = True  # by the command's arguments
    is_data_dependent: bool = False  # absent for some inputs, so a rerun may remove them


def declare_embedding_outputs(export_formats: Collection[str]) -> list[OutputGroup]:
    return [
        OutputGroup("embedding factors mixing convergence neighbours scales"),
        OutputGroup("displaced", is_data_dependent=True),
        OutputGroup("embedding.csv", "csv" in export_formats),
        OutputGroup("embedding.txt", "word2vec" in export_formats),
    ]


def declare_prediction_outputs(is_requested: bool = True) -> list[OutputGroup]:
    return [
        OutputGroup("predictions", is_requested),
        OutputGroup(
            "ranked scores reasons classes confusion weights trees attribute_model",
            is_requested,
            is_data_dependent=True,
        ),
    ]


def declare_module_outputs(is_requested: bool = True) -> list[OutputGroup]:
    return [
        OutputGroup("modules module_summary enrichment candidates module_vectors", is_requested),
        OutputGroup("module_edges modules.graphml", is_requested, is_data_dependent=True),
    ]


def declare_study_outputs(is_requested: bool = True) -> list[OutputGroup]:
    """Return the outputs that labels add to `run`."""
    return [
        OutputGroup("labels folds homophily selection dimensions", is_requested),
        *declare_prediction_outputs(is_requested),
        *declare_module_outputs(is_requested),
    ]
