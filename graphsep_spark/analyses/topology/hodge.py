"""Boundary matrices and Hodge Laplacians, over the reals."""

import math
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy import sparse

from graphsep_spark.analyses.topology.cliques import MEMORY_REMEDY, CliqueComplex
from graphsep_spark.analyses.topology.skeleton import Skeleton
from graphsep_spark.runtime.limits import MemoryBudget
from graphsep_spark.runtime.resources import Resources
from graphsep_spark.storage.output import Output
from graphsep_spark.summary_records import SummaryFields

ENTRY_BYTES = 96  # two products, their sum and the table that is written


@dataclass(frozen=True)
class SimplexCountsSummary(SummaryFields):
    """The number of simplices per dimension."""

    section = "topology"
    simplices: list[int]


def write_hodge_tables(
    resources: Resources, output: Output, skeleton: Skeleton, max_dimension: int
) -> SimplexCountsSummary:
    """Write `simplices`, `boundaries` and `hodge_laplacians`, one partition per dimension."""
    resources.reserve_storage(math.inf)
    cliques = CliqueComplex(skeleton.adjacency, max_dimension + 1, skeleton.memory)
    memory = skeleton.memory.reserve_bytes(cliques.estimated_bytes)

    def write_partition(table: str, k: int, columns: dict) -> None:
        dimension = np.full(len(next(iter(columns.values()))), k)
        output.register_table(table).put_table(
            table, pa.table({"dimension": dimension} | columns), f"{k:02}"
        )

    with resources.time_step("hodge"):
        for k, rows in enumerate(cliques.simplices):
            if k <= max_dimension:
                write_partition(
                    "hodge_laplacians",
                    k,
                    _to_coo_columns(build_hodge_laplacian(cliques, k, memory)),
                )
            if k:
                write_partition("boundaries", k, _to_coo_columns(cliques.build_boundary_matrix(k)))
            offsets = np.arange(len(rows) + 1) * (k + 1)
            nodes = pa.ListArray.from_arrays(offsets, skeleton.ids.take(rows.ravel()))
            write_partition("simplices", k, {"simplex": np.arange(len(rows)), "nodes": nodes})
    return SimplexCountsSummary(cliques.simplex_counts)


def build_hodge_laplacian(cliques: CliqueComplex, k: int, memory: MemoryBudget) -> sparse.csr_array:
    """Return `L_k = B_k^T B_k + B_{k+1} B_{k+1}^T`. The complex must reach dimension k + 1."""
    lower_boundary = cliques.build_boundary_matrix(k)
    upper_boundary = cliques.build_boundary_matrix(k + 1)
    max_entries = int(
        (np.diff(lower_boundary.indptr).astype(np.int64) ** 2).sum()
    ) + upper_boundary.nnz * (k + 2)
    description = f"The Hodge Laplacian L_{k}, of up to {max_entries:,} entries,"
    memory.require_bytes(max_entries * ENTRY_BYTES, description, MEMORY_REMEDY)
    laplacian = sparse.csr_array(
        lower_boundary.T @ lower_boundary + upper_boundary @ upper_boundary.T
    )
    laplacian.eliminate_zeros()
    return laplacian


def _to_coo_columns(matrix: sparse.csr_array) -> dict[str, np.ndarray]:
    entries = matrix.tocoo()
    columns = {"row": entries.row, "column": entries.col, "value": entries.data}
    return {name: column.astype(np.int64) for name, column in columns.items()}
