"""GCN inputs: the propagation matrix and the scaled node features."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from graphsep_spark.analyses.gcn.filters import GraphFilter
from graphsep_spark.analyses.gcn.network import AttributedGraph, Features
from graphsep_spark.analyses.gcn.roles import NodeRoles
from graphsep_spark.analyses.gcn.scaling import concatenate_features, fit_scaler
from graphsep_spark.analyses.gcn.settings import GcnSettings
from graphsep_spark.analyses.gcn.training import TrainingSet
from graphsep_spark.embedding.matrices.representations import ALIASES, MATRICES
from graphsep_spark.errors import InputError
from graphsep_spark.io.nodes.splits import TRAIN, VALIDATION
from graphsep_spark.runtime.limits import MemoryBudget
from graphsep_spark.runtime.resources import Resources
from graphsep_spark.structure.spectral import COLUMN_BATCH_SIZE
from graphsep_spark.summary_records import SummaryFields


@dataclass(frozen=True)
class GcnModelSummary(SummaryFields):
    """The input features, propagation matrix and training mode of a GCN."""

    section = "gcn"
    input: list[str]
    propagate: str
    inductive: bool


@dataclass(frozen=True)
class GcnInputs:
    """The propagation matrix and features of the full graph or of a subgraph."""

    node_indices: np.ndarray  # each row's node index in the full graph
    matrix: sparse.csr_array
    feature_groups: dict[str, Features]  # unscaled


def resolve_model(settings: GcnSettings, has_features: bool) -> GcnModelSummary:
    """Validate the combination of `settings` and return the model that they describe."""
    names: list[str] = list(dict.fromkeys(settings.gcn_input))
    names = names or ["features" if has_features else "identity"]
    if has_features != ("features" in names):
        raise InputError("--gcn-input features and --features must be used together.")
    if settings.inductive and "embedding" in names:
        raise InputError(
            "--gcn-input embedding is fitted on all nodes, including the test nodes, so it cannot "
            "be used with --inductive. Use features or gdv."
        )
    matrix_names = [matrix.name for matrix in MATRICES]
    if settings.propagate not in (*matrix_names, *ALIASES):
        raise InputError(
            f"--propagate must be one of {', '.join(matrix_names)}, not {settings.propagate!r}."
        )
    return GcnModelSummary(names, settings.propagate, settings.inductive)


def prepare_training_data(
    resources: Resources,
    full_inputs: GcnInputs,
    training_inputs: GcnInputs,
    roles: NodeRoles,
    settings: GcnSettings,
) -> tuple[AttributedGraph, TrainingSet]:
    """Return the prediction graph and the training set, with scalers fitted on the latter."""
    class_count = len(roles.labels.classes)
    _check_memory(resources, full_inputs, class_count, settings)
    scalers = {name: fit_scaler(part) for name, part in training_inputs.feature_groups.items()}

    def build_attributed_graph(inputs: GcnInputs) -> AttributedGraph:
        features = concatenate_features(
            [scalers[name](part) for name, part in inputs.feature_groups.items()]
        )
        return AttributedGraph(
            GraphFilter.from_matrix(inputs.matrix, settings.chebyshev_order), features
        )

    graph = build_attributed_graph(full_inputs)
    train, validation = (
        roles.get_targets(role, training_inputs.node_indices) for role in (TRAIN, VALIDATION)
    )
    return graph, TrainingSet(
        graph if training_inputs is full_inputs else build_attributed_graph(training_inputs),
        train,
        validation,
        class_count,
    )


def _check_memory(
    resources: Resources, inputs: GcnInputs, class_count: int, settings: GcnSettings
) -> None:
    """Raise TooLargeError if training or the smoothing diagnostic would exceed driver memory."""
    node_count, feature_groups = len(inputs.node_indices), inputs.feature_groups.values()
    column_count = sum(group.shape[1] for group in feature_groups)
    entry_count = sum(group.size for group in feature_groups)
    width = (settings.hidden + class_count) * ((settings.chebyshev_order or 0) + 1)
    model_bytes = 32 * width * (node_count + column_count) + 16 * entry_count
    smoothing_bytes = (
        COLUMN_BATCH_SIZE * (node_count + column_count) * max(64, 32 * resources.thread_count)
    )
    training_bytes = model_bytes * min(settings.gcn_runs, resources.thread_count)
    input_bytes = (64 * inputs.matrix.nnz + 16 * entry_count) * (1 + settings.inductive)
    required_bytes = (
        input_bytes
        + max(training_bytes, smoothing_bytes)
        + 4 * settings.gcn_runs * width * column_count
    )
    description = f"A GCN over {node_count:,} nodes and {column_count:,} features"
    MemoryBudget(resources.limits.driver_bytes).require_bytes(
        required_bytes, description, "lower --hidden or --chebyshev-order"
    )
