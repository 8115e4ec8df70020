"""Output tables and exports of an embedding. Workers write one table part per block."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphsep_spark.embedding.factors import Factorization
from graphsep_spark.embedding.nodes import EmbeddedNodes
from graphsep_spark.embedding.provenance import build_provenance_metadata
from graphsep_spark.embedding.space import EmbeddingSpace, ViewDescription
from graphsep_spark.embedding.views import ViewKey, ViewWeights
from graphsep_spark.io.exports import iter_vectors_csv, iter_word2vec_text, to_vector_column
from graphsep_spark.runtime.resources import Resources
from graphsep_spark.storage.output import Output
from graphsep_spark.storage.store import Store
from graphsep_spark.summary_records import SummaryFields

VALUES_PER_EXPORT_BATCH = 2**20  # each value takes tens of bytes as text


@dataclass(frozen=True)
class EmbeddingSummary(SummaryFields):
    """The `embedding` section of the summary."""

    section = "embedding"
    nodes: int
    left_out: int
    width: int
    parts: list[dict[str, Any]]
    chosen_with_labels: bool


@dataclass(frozen=True)
class FactorizationSummary(SummaryFields):
    """Dimension and convergence metrics of each factorized matrix."""

    factorizations: dict[str, dict[str, Any]]


def write_embedding(
    resources: Resources,
    output: Output,
    nodes: EmbeddedNodes,
    space: EmbeddingSpace,
    view_weights: ViewWeights,
    view_descriptions: list[dict[str, Any]],
    seen_ids: pa.Array | None = None,
) -> EmbeddingSummary:
    """Write the tables `embedding` and `left_out`.

    `seen_ids` are the nodes whose labels were used to select the views.
    """
    metadata = None if seen_ids is None else build_provenance_metadata(seen_ids)
    write_vectors(resources, output, "embedding", space, view_weights, metadata)
    nodes.write_excluded_nodes(output)
    sizes = (
        space.node_count,
        nodes.full_graph.node_count - space.node_count,
        space.count_columns(view_weights),
    )
    return EmbeddingSummary(*sizes, view_descriptions, seen_ids is not None)


def write_vectors(
    resources: Resources,
    output: Output,
    table_name: str,
    space: EmbeddingSpace,
    view_weights: ViewWeights,
    metadata: dict | None = None,
) -> None:
    """Write the fused vectors of `space` to the table `table_name`."""
    with resources.time_step("write embedding"):
        task = partial(
            _write_vector_block,
            output.register_table(table_name),
            table_name,
            space,
            view_weights,
            metadata,
        )
        resources.workers.map(task, space.spans, label=f"Writing {table_name}")


def _write_vector_block(
    store: Store,
    table_name: str,
    space: EmbeddingSpace,
    view_weights: ViewWeights,
    metadata: dict | None,
    span: slice,
) -> None:
    rows = build_vector_table(
        space.read_ids(span), space.read_vectors(view_weights, span), metadata
    )
    store.put_table(table_name, rows, f"{span.start:010}")


def build_vector_table(
    ids: pa.Array, vectors: np.ndarray, metadata: dict | None = None
) -> pa.Table:
    return pa.table({"node": ids, "vector": to_vector_column(vectors)}, metadata=metadata)


def to_matrix(column: pa.ChunkedArray) -> np.ndarray:
    """Convert a column of equal-length lists to a 2-D array."""
    values = pc.list_flatten(column).to_numpy()
    return values.reshape(len(column), len(values) // max(len(column), 1))


def write_factors(
    resources: Resources,
    output: Output,
    space: EmbeddingSpace,
    factors: Mapping[ViewKey, Factorization],
    view_weights: ViewWeights,
) -> FactorizationSummary:
    """Write `factors`, `mixing` and `convergence` for the matrices in `view_weights`."""
    factorizations = {
        factors[view_key].name: factors[view_key]
        for view_key in view_weights
        if view_key in factors
    }
    summaries = {}
    for name, factorization in factorizations.items():
        fit, S = factorization.history, factorization.S.read_all()
        with resources.time_step("write embedding"):
            task = partial(
                _write_factor_block, output.register_table("factors"), space, factorization
            )
            resources.workers.map(task, space.spans)
        rows = {"row": range(S.shape[0]), "S": to_vector_column(S)}
        output.register_table("mixing").put_table(
            "mixing", _build_representation_table(name, rows), name
        )
        history = {"round": range(1, fit.rounds + 1), "error": fit.errors}
        history["orthogonality"] = fit.orthogonalities
        output.register_table("convergence").put_table(
            "convergence", _build_representation_table(name, history), name
        )
        metric_names = ("singular_values", "rounds", "stopped", "error", "orthogonality")
        summaries[name] = {"dim": S.shape[0]} | {
            metric: getattr(fit, metric) for metric in metric_names
        }
    return FactorizationSummary(summaries)


def _write_factor_block(
    store: Store, space: EmbeddingSpace, factorization: Factorization, span: slice
) -> None:
    E, P = (
        to_vector_column(factor.read_rows(span)) for factor in (factorization.E, factorization.P)
    )
    table = _build_representation_table(
        factorization.name, {"node": space.read_ids(span), "E": E, "P": P}
    )
    store.put_table("factors", table, f"{factorization.name}{span.start:010}")


def _build_representation_table(representation: str, columns: dict[str, Any]) -> pa.Table:
    table = pa.table(columns)
    return table.add_column(0, "representation", pa.repeat(representation, len(table)))


def export_embedding(
    output: Output,
    space: EmbeddingSpace,
    view_weights: ViewWeights,
    formats: tuple[str, ...],
    view_descriptions: list[ViewDescription],
) -> None:
    """Write one file per format in `formats`, streaming batches through this process."""

    def iter_batches() -> Iterator[tuple[pa.Array, np.ndarray]]:
        batch_size = max(1, VALUES_PER_EXPORT_BATCH // space.count_columns(view_weights))
        for span in space.spans:
            ids, vectors = space.read_ids(span), space.read_vectors(view_weights, span)
            for start in range(0, len(ids), batch_size):
                yield ids[start : start + batch_size], vectors[start : start + batch_size]

    if "csv" in formats:
        names = list_column_names(view_descriptions, space.count_columns(view_weights))
        chunks = iter_vectors_csv(space.read_ids(slice(None)), iter_batches(), names)
        output.write_file("embedding.csv", chunks)
    if "word2vec" in formats:
        chunks = iter_word2vec_text(space.read_ids(slice(None)), iter_batches())
        output.write_file("embedding.txt", chunks)


def list_column_names(view_descriptions: list[ViewDescription], column_count: int) -> list[str]:
    """Return `[NETWORK_]REPRESENTATION[_VIEW]_INDEX` for each column of an embedding.

    If alignment changed the column count, the names are `aligned_INDEX`.
    """
    names = []
    for view in view_descriptions:
        parts = view.get("network"), view["representation"], view["view"] != "rows" and view["view"]
        names += [f"{'_'.join(filter(None, parts))}_{index}" for index in range(view["dim"])]
    return names if len(names) == column_count else [f"aligned_{i}" for i in range(column_count)]
