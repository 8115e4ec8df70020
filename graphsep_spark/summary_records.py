"""Typed records that stages report. Only the run summary converts them to JSON and text."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from enum import Enum
from functools import cache
from typing import Any, ClassVar

import numpy as np


@dataclass(frozen=True)
class StoredAs:
    """The stored key of a dataclass field, as in `node_count: Annotated[int, StoredAs("nodes")]`.

    A field without one is stored under its own name. Released keys are listed in
    docs/summary-schema.json, so a renamed field needs this to keep its key.
    """

    key: str


@cache
def get_stored_keys(record_type: type) -> dict[str, str]:
    """Return the stored key of each field of a dataclass, by field name."""
    keys = {spec.name: spec.name for spec in fields(record_type)}
    for spec in fields(record_type):
        for annotation in getattr(spec.type, "__metadata__", ()):
            if isinstance(annotation, StoredAs):
                keys[spec.name] = annotation.key
    return keys


def to_stored_dict(record: Any) -> dict[str, Any]:
    """Return a dataclass's values by stored key, for a summary section or table columns."""
    record_type: type = type(record)
    return {key: getattr(record, name) for name, key in get_stored_keys(record_type).items()}


@dataclass(frozen=True)
class SummaryFields:
    """Base of records whose fields go into the summary, under `section` or at the top level."""

    section: ClassVar[str | None] = None


@dataclass(frozen=True)
class SummaryEntries:
    """Summary entries whose keys depend on the input, such as a reader's file statistics."""

    section: str
    values: Mapping[str, Any]


@dataclass(frozen=True)
class DroppedRows:
    """Counts of dropped rows or nodes by reason. `source` names the input they came from."""

    counts: Mapping[str, int]
    source: str = ""


@dataclass(frozen=True)
class ApproximationNote:
    """An approximation that a run applied, with the values for its message template."""

    kind: "Approximation"
    values: Mapping[str, Any]

    @property
    def message(self) -> str:
        return self.kind.value.format(**self.values)


class Approximation(Enum):
    """Message templates of all approximations. Calling a member fills in its values."""

    SAMPLED_ORBITS = (
        "Counts of {size}-node graphlets are estimated from {samples} edge samples at rate"
        " {rate:g}."
    )
    FOUR_NODE_GDV = (
        "Graphlet degree vectors stop at four nodes: exact 5-node counts would exceed --max-work"
        " or --memory."
    )
    SAMPLED_PAIRS = "The {shape} adjacency is estimated from edge samples at rate {rate:g}."
    SPARSIFIED_ADJACENCY = (
        "Sparsified the {shape} adjacency to the {top_k} largest entries per row, dropping"
        " {share:.1%} of its pairs (--exact disables this)."
    )
    SAMPLED_MATRIX = "{name} uses counts estimated from edge samples at rate {rate:g}."
    BINARIZED_SAMPLE = (
        "{name} binarizes counts estimated from edge samples at rate {rate:g}, which is biased."
    )
    NEAREST_GDVS = (
        "{name} compares each node only with the {nodes:,} nearest by magnitude of their graphlet"
        " degree vectors."
    )
    EXCLUDED_HUBS = (
        "Graphlet matrices omit the graphlets that contain one of the {hub_count:,} nodes of degree"
        " above {max_degree:,} (--exact disables this)."
    )
    LIMITED_HUB_FAN_OUT = (
        "{name} extends a path through a hub only to its {fan_out:,} lowest-degree neighbors."
    )
    SPARSIFIED_TRANSITIONS = (
        "Sparsified the transition matrix of {name} to the {top_k} largest entries per row."
    )
    PRUNED_WALK = "{name} stops a walk once its probability per edge is below 1/{pushes}."
    SPARSIFIED_MATRIX = (
        "Sparsified {name} to the {top_k} largest entries per row, dropping {share:.1%} of its"
        " entries."
    )
    PROJECTED_SMOOTHING = (
        "Over-smoothing is measured on {columns} random projections of the features."
    )
    SKETCHED_REACH = (
        "Reach is estimated from sketches, with a relative standard error of {error:.1%}; see"
        " --max-work."
    )
    SKIPPED_CANDIDATES = "Skipped the candidates that would exceed --memory: {names}."
    SAMPLED_HOMOPHILY = "Homophily is measured on one row in {stride} for {names}."
    REDUCED_FEATURES = "Reduced the {columns:,} node features to {width} by SVD."
    ZERO_FEATURES = "Imputed zeros for the {nodes:,} nodes that have no features."
    IMPUTED_FEATURES = (
        "Imputed {gaps:,} gaps in the features with column means, and added missing-value"
        " indicators."
    )
    CHANCE_AGREEMENT = (
        "Adjusted homophily estimates chance agreement from a sample of {nodes:,} nodes."
    )
    SELECTION_SAMPLE = "Selection used a sample of {nodes:,} nodes per fold."
    SINGLE_VIEW_SAMPLE = (
        "The F1 of single representations is from {folds} folds of {nodes:,} training nodes."
    )
    LARGEST_TERMS = "Only the {scored:,} largest of {terms:,} terms were scored; see --max-terms."
    TRAINING_SAMPLE = (
        "The linear SVM trained on {train:,} and was tested on {test:,} of the {labelled:,}"
        " labeled nodes per fold; see --train-nodes and --memory."
    )
    VERDICT_SAMPLE = (
        "The RBF SVM and the random forest trained on {sample} per fold. The verdict compares"
        " them with a linear SVM on the same subsample."
    )
    SIMILARITY_HUBS = "Nearest neighborhoods omit the paths through the {hub_count:,} largest hubs."
    SEED_TRAINING_SAMPLE = "Fitted the seed weights on {count:,} of the sets' {total:,} folds."
    CENTROID_SAMPLE = "Fitted the module centroids to a sample of {nodes:,} nodes."
    PROJECTED_NODES = (
        "Projected {nodes:,} nodes with new or changed edges onto the stored factors; the other"
        " nodes keep their vectors."
    )
    INDEXED_SEARCH = "Nearest neighbors come from an approximate HNSW index."
    REDUCED_DIMENSIONS = (
        "Mapped the {fitted} fitted dimensions to the {width} of the previous space; scores refer"
        " to the fitted ones. See --new-space."
    )
    LINK_CANDIDATES = (
        "Links are ranked among candidates within three hops: each node's top {width} by common"
        " neighbors, RA and L3, and more for nodes of high degree."
    )
    PRUNED_LINK_SEARCH = (
        "The search for candidate links was pruned to the best paths for {share:.1%} of the nodes."
    )
    ATTRIBUTE_LINK_TARGETS = (
        "Candidates with similar features are sought among the {nodes:,} nodes of highest degree."
    )
    TEST_USER_SAMPLE = "Recall and NDCG are measured on a sample of {users:,} users."
    UNKNOWN_NODE_PAIRS = (
        "{pairs:,} pairs name an id that the network lacks. They are not scored: they come last,"
        " with the status 'unknown node'."
    )
    TRIVIAL_PAIRS = (
        "{edges:,} pairs are edges and {loops:,} are loops. Their probabilities are 1 and 0."
    )
    SPARSIFIED_VOTES = (
        "Label votes use only the {top_k} largest entries per row of each graphlet adjacency."
    )
    SKIPPED_LABEL_FEATURES = "Skipped the label features that would exceed --max-work: {names}."
    TRUNCATED_RANKS = (
        "ranked.csv holds {kept} of each node's {ranks} ranks, to fit a spreadsheet's row limit."
        " The table ranked has all."
    )
    RIDGE_SAMPLE = (
        "Fitted the ridge regressions to a sample of {nodes:,} labeled nodes; see --train-nodes"
        " and --memory."
    )

    INHERITED = "{sentence}"  # from the run whose tables this run reads

    def __call__(self, **values: Any) -> ApproximationNote:
        return ApproximationNote(self, values)


SummaryRecord = SummaryFields | SummaryEntries | DroppedRows | ApproximationNote


def to_json_value(value: Any) -> Any:
    """Convert `value` to strict JSON types. Other objects become their type name."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, SummaryFields):
        value = to_stored_dict(value)
    if isinstance(value, Mapping):
        return {str(key): to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json_value(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, str | int | None) else f"<{type(value).__name__}>"
