"""The saved embedding model, which projects the nodes of another graph into its space.

The model has these tables, in parts named by the first row of each block of the fit:

- `embedding`: `node`, `vector`. An update moves the fitted vectors of changed nodes to `displaced`.
- `factors` (`node`, `E`, `P`) and `mixing` (`S`), for each factorized `representation`.
- `neighbours`: the fitted graph, as lists `DIRECTION` and `DIRECTION_weights` for each `node`.
- `scales`: each view's `ScalingParameters` by `name`, and the `alignment` matrix if there is one.

The summary holds `ModelSummary` under `model`, and a `ViewDescription` for each view under
`embedding.parts`. These names are stored, so changing one requires a new format version.
Format 2 adds the view "product" and the key `network`.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from graphsep_spark.embedding.embedder import Embedding
from graphsep_spark.embedding.space import FUSED_VIEW, ViewDescription
from graphsep_spark.embedding.tables import to_matrix
from graphsep_spark.embedding.views import ScalingParameters, ViewKey, ViewWeights
from graphsep_spark.errors import InputError
from graphsep_spark.graph.graph import Graph
from graphsep_spark.io.exports import to_vector_column
from graphsep_spark.linalg.blocks import iter_overlaps, to_spans
from graphsep_spark.linalg.row_blocks import compute_block_boundaries
from graphsep_spark.runtime.resources import Resources
from graphsep_spark.settings.reading import EdgeDirection
from graphsep_spark.storage.output import Output
from graphsep_spark.storage.store import Store
from graphsep_spark.summary_records import Approximation, ApproximationNote, SummaryFields

MODEL_FORMAT_VERSION = 2
MODEL_TABLES = ("factors", "mixing", "neighbours", "scales")
SCALES_SCHEMA = pa.schema(
    {"representation": pa.string(), "name": pa.string(), "values": pa.list_(pa.float32())}
)


@dataclass(frozen=True)
class ModelSummary(SummaryFields):
    """The `model` section of the summary: how the embedding was fitted."""

    section = "model"
    study: bool  # whether `run` fitted it, with labels
    settings: dict[str, Any]
    nodes: int
    ways: list[EdgeDirection]
    top_k: dict[str, int]  # by name, for the sparsified matrices
    efforts: dict[str, dict[str, Any]]  # by name, for matrices with pruned walks or limited fan-out
    approximated: list[str]
    format_version: int = 1  # release 0.3.0 did not write this key


@dataclass(frozen=True)
class SavedModel:
    """A serializable handle to the model tables of a run."""

    store: Store
    summary: ModelSummary
    view_descriptions: list[ViewDescription]
    has_displaced: bool  # whether an update has moved fitted vectors to the table `displaced`

    def __post_init__(self) -> None:
        if self.summary.format_version > MODEL_FORMAT_VERSION:
            raise InputError(
                f"The run's embedding model has format version {self.summary.format_version}, but"
                f" this release reads up to {MODEL_FORMAT_VERSION}. Upgrade graphsep-spark."
            )

    @cached_property
    def boundaries(self) -> tuple[int, ...]:
        """The row blocks of the fit, read from the names of the stored parts."""
        starts = re.findall(r"\d{10}", " ".join(self.store.list_parts("neighbours")))
        return *map(int, starts), self.summary.nodes

    @property
    def view_weights(self) -> ViewWeights:
        return {
            ViewKey(view["representation"], view["dim"], view["view"]): view["weight"]
            for view in self.view_descriptions
        }

    def read_block(self, table_name: str, span: slice, *columns: str, prefix: str = "") -> pa.Table:
        part = self.store.get_part_id(f"{prefix}{span.start:010}")
        return self.store.get_part(table_name, part, [*columns] or None)

    def read_ids(self, span: slice) -> pa.ChunkedArray:
        return self.read_block("neighbours", span, "node")["node"]

    def read_edge_rows(self, span: slice) -> list[sparse.csr_array]:
        """Return one block of the fitted graph's adjacency matrix for each direction."""
        table, matrices = self.read_block("neighbours", span), []
        for direction in self.summary.ways:
            neighbor_lists = table[direction].combine_chunks()
            weights = pc.list_flatten(table[f"{direction}_weights"]).to_numpy()
            csr_arrays = (
                weights,
                neighbor_lists.values.to_numpy(),
                neighbor_lists.offsets.to_numpy(),
            )
            matrices.append(sparse.csr_array(csr_arrays, shape=(len(table), self.summary.nodes)))
        return matrices

    def read_factor(self, matrix_name: str, factor_name: str, span: slice) -> np.ndarray:
        """Return the rows in `span` of the factor "E" or "P" of `matrix_name`."""
        chunks, block_spans = [], to_spans(self.boundaries)
        for index, rows in iter_overlaps(self.boundaries, span):
            table = self.read_block("factors", block_spans[index], factor_name, prefix=matrix_name)
            chunks.append(to_matrix(table[factor_name])[rows])
        return np.concatenate(chunks)

    def read_mixing(self, matrix_name: str) -> np.ndarray:
        return to_matrix(self.store.get_part("mixing", self.store.get_part_id(matrix_name))["S"])

    def read_scales(self, view_key: ViewKey) -> ScalingParameters:
        table = self.store.get_table("scales")
        table = table.filter(pc.field("representation") == view_key.representation)
        names = pc.unique(table["name"]).to_pylist()
        return {name: to_matrix(table.filter(pc.field("name") == name)["values"]) for name in names}

    def read_alignment(self) -> np.ndarray | None:
        """Return the matrix that maps the fused views into a previous space, if any."""
        return self.read_scales(FUSED_VIEW).get("alignment")


def write_model(
    resources: Resources,
    output: Output,
    graph: Graph,
    embedding: Embedding,
    view_weights: ViewWeights,
    alignment: np.ndarray | None,
) -> None:
    """Write the model tables `neighbours` and `scales`."""
    with resources.time_step("write embedding"):
        task = partial(_write_neighbors, output.register_table("neighbours"), graph)
        resources.workers.map(task, to_spans(compute_block_boundaries(graph.node_count)))
    scales = {} if alignment is None else {(FUSED_VIEW.representation, "alignment"): alignment}
    for view_key in view_weights:
        if stored_scales := embedding.space.views[view_key].scales:
            scales |= {
                (view_key.representation, name): stored_scales[0].get(name)
                for name in stored_scales[1]
            }
    tables = [SCALES_SCHEMA.empty_table()]
    for names, values in scales.items():
        rows = to_vector_column(np.atleast_2d(values))
        columns = [*(pa.repeat(name, len(rows)) for name in names), rows]
        tables.append(pa.table(columns, schema=SCALES_SCHEMA))
    output.write_table("scales", pa.concat_tables(tables))


def _write_neighbors(store: Store, graph: Graph, span: slice) -> None:
    columns = {"node": graph.read_ids(span)}
    for direction in graph.edge_directions:
        rows = graph.read_edge_rows(span, direction)
        offsets = rows.indptr.astype(np.int32)
        columns[direction] = pa.ListArray.from_arrays(offsets, rows.indices.astype(np.int32))
        columns[f"{direction}_weights"] = pa.ListArray.from_arrays(offsets, rows.data)
    store.put_table("neighbours", pa.table(columns), f"{span.start:010}")


def build_model_summary(
    uses_labels: bool, settings: Mapping[str, Any], graph: Graph, embedding: Embedding
) -> ModelSummary:
    """Summarize the settings and approximations that an update must reproduce."""
    notes = [note for note in embedding.summary_records if isinstance(note, ApproximationNote)]
    sparsified = (note.values for note in notes if note.kind is Approximation.SPARSIFIED_MATRIX)
    top_k = {values["name"]: values["top_k"] for values in sparsified}
    approximations = {
        note.values["name"]: {"walk_share": 0, "fan_out": note.values.get("fan_out")}
        for note in notes
        if note.kind in (Approximation.PRUNED_WALK, Approximation.LIMITED_HUB_FAN_OUT)
    }
    return ModelSummary(
        study=uses_labels,
        settings=dict(settings),
        nodes=graph.node_count,
        ways=list(graph.edge_directions),
        top_k=top_k,
        efforts=approximations,
        approximated=[note.message for note in notes],
        format_version=MODEL_FORMAT_VERSION,
    )
