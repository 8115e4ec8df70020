"""The Hodge decomposition of an edge flow, over the reals."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import linalg, sparse
from scipy.sparse.linalg import lsmr

from graphsep_spark.analyses.topology.cliques import CliqueComplex
from graphsep_spark.analyses.topology.skeleton import Skeleton
from graphsep_spark.errors import GraphsepError, InputError
from graphsep_spark.io.networks.role_tables import read_table
from graphsep_spark.io.nodes.matching import find_indices
from graphsep_spark.runtime.progress import log_elapsed_time
from graphsep_spark.runtime.resources import Resources
from graphsep_spark.settings.reading import FileSettings, ReadingSettings
from graphsep_spark.storage.output import Output
from graphsep_spark.summary_records import DroppedRows, SummaryFields, SummaryRecord


@dataclass(frozen=True)
class HodgeDecomposition:
    """Orthogonal components that sum to the flow. `gradient` is the difference of `potential`."""

    gradient: np.ndarray
    curl: np.ndarray
    harmonic: np.ndarray
    potential: np.ndarray  # per node, with mean zero in each component


@dataclass(frozen=True)
class FlowSummary(SummaryFields):
    """Each Hodge component's fraction of the flow's squared norm."""

    section = "topology"
    flow_shares: dict[str, float]


def write_flow_decomposition(
    resources: Resources,
    output: Output,
    skeleton: Skeleton,
    source: Any,
    file_settings: FileSettings,
) -> list[SummaryRecord]:
    """Read the flow in `source`, write `flow` and `potential`, and return summary records."""
    cliques, ids = CliqueComplex(skeleton.adjacency, 2, skeleton.memory), skeleton.ids
    table, notes = read_table(
        source, ("src", "dst", "flow"), ReadingSettings(**vars(file_settings))
    )
    flow, dropped_rows = _sum_edge_flows(table, cliques, skeleton)
    with resources.time_step("flow"), log_elapsed_time("Decomposing the flow"):
        components = vars(decompose_flow(cliques, flow))
    output.write_table(
        "potential", pa.table({"node": ids, "potential": components.pop("potential")})
    )
    src, dst = (ids.take(endpoints) for endpoints in cliques.simplices[1].T)
    output.write_table("flow", pa.table({"src": src, "dst": dst, "flow": flow} | components))
    flow_norm = linalg.norm(flow) or 1  # SciPy's norm neither overflows nor underflows
    shares = {
        name: (linalg.norm(component) / flow_norm) ** 2 for name, component in components.items()
    }
    return [FlowSummary(shares), DroppedRows(notes["dropped"] | dropped_rows, "flow")]


def _sum_edge_flows(
    table: pa.Table, cliques: CliqueComplex, skeleton: Skeleton
) -> tuple[np.ndarray, dict[str, int]]:
    """Return the net flow per edge and the dropped row counts. Opposite directions cancel."""
    endpoints, graph_endpoints = (
        np.column_stack([find_indices(table[column], ids) for column in ("src", "dst")])
        for ids in (skeleton.ids, skeleton.all_ids)
    )
    is_outside = (endpoints < 0).all(axis=1) & (graph_endpoints >= 0).all(axis=1)
    is_loop = (
        (graph_endpoints[:, 0] == graph_endpoints[:, 1])
        & (graph_endpoints[:, 0] >= 0)
        & ~is_outside
    )
    is_used = ~(is_outside | is_loop)
    pairs = np.sort(endpoints, axis=1)
    edges = cliques.simplices[1]
    edge_indices = np.minimum(cliques.find_simplex_indices(pairs), len(edges) - 1)
    if (is_invalid := is_used & (edges[edge_indices] != pairs).any(axis=1)).any():
        row = table.slice(is_invalid.argmax(), 1).to_pylist()[0]
        raise InputError(
            f"--flow has a row from {row['src']!r} to {row['dst']!r}, which is not an edge of the "
            f"network. Correct or remove the {is_invalid.sum():,} such rows."
        )
    amounts = table["flow"].to_numpy() * np.sign(endpoints[:, 1] - endpoints[:, 0])
    flow = np.bincount(edge_indices[is_used], amounts[is_used], len(edges)).astype(float)
    return flow, {"outside the largest component": is_outside.sum(), "self loops": is_loop.sum()}


def decompose_flow(cliques: CliqueComplex, flow: np.ndarray) -> HodgeDecomposition:
    """Decompose `flow`, whose entry e is oriented along `cliques.simplices[1][e]`."""
    gradient_operator = cliques.build_boundary_matrix(1).T
    curl_operator = cliques.build_boundary_matrix(2)
    potential = _solve_least_squares(gradient_operator, flow)
    gradient = gradient_operator @ potential
    curl = curl_operator @ _solve_least_squares(curl_operator, flow)
    return HodgeDecomposition(gradient, curl, flow - gradient - curl, potential)


def _solve_least_squares(matrix: sparse.sparray, target: np.ndarray) -> np.ndarray:
    """Return the minimum-norm least-squares solution, by LSMR."""
    if not matrix.nnz or not target.any():
        return np.zeros(matrix.shape[1])
    scale = np.abs(target).max()  # LSMR's stopping rules are not scale-invariant
    max_iterations = 100 + 20 * min(matrix.shape)
    solution, stop_code = lsmr(
        matrix, target / scale, atol=1e-14, btol=1e-14, conlim=0, maxiter=max_iterations
    )[:2]
    if stop_code == 7:  # LSMR reached maxiter
        raise GraphsepError(f"LSMR did not converge on --flow in {max_iterations:,} iterations.")
    return solution * scale
