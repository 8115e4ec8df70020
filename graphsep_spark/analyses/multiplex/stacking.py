"""Build a multiplex from rows of (layer, node, node)."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from graphsep_spark.analyses.multiplex.eigensolver import estimate_solver_bytes
from graphsep_spark.analyses.multiplex.settings import MultiplexSettings
from graphsep_spark.analyses.multiplex.supra import Multiplex, NamedMultiplex, build_layer_graph
from graphsep_spark.graph.keyed_edges import KeyedEdges, find_indices
from graphsep_spark.summary_records import DroppedRows

DIFFUSION_ROW_BYTES = 100  # per row of the `diffusion` table


def build_multiplex(
    keyed_edges: KeyedEdges, settings: MultiplexSettings, thread_count: int
) -> tuple[NamedMultiplex, DroppedRows]:
    """Return the multiplex and its repeated edge count, after checking the solver's memory."""
    names, ids = pc.unique(keyed_edges.keys).sort(), keyed_edges.network.graph.ids
    with suppress(pa.ArrowInvalid):  # numeric order if possible: layer 10 follows layer 9
        names = names.take(pc.sort_indices(names.cast(pa.float64())))
    layer_count, node_count, row_count = len(names), len(ids), len(names) * len(ids)

    entry_count = 2 * len(keyed_edges.src) + row_count * (
        layer_count if settings.layer_graph == "complete" else 3
    )
    required_bytes = max(
        estimate_solver_bytes(row_count, entry_count, 1) * min(thread_count, settings.dx_steps + 1),
        estimate_solver_bytes(row_count, entry_count, min(settings.spectral_dim, row_count)),
    )
    required_bytes += (
        row_count * len(settings.diffusion_times) * DIFFUSION_ROW_BYTES + 8 * layer_count**2
    )
    description = f"A supra-Laplacian of {layer_count:,} layers and {entry_count:,} entries"
    remedy = "lower --cores or --spectral-dim; check that the first column is the layer"
    keyed_edges.memory.require_bytes(required_bytes, description, remedy)

    offsets = find_indices(keyed_edges.keys, names).astype(np.int64) * node_count
    coordinates = (
        np.r_[offsets + keyed_edges.src, offsets + keyed_edges.dst],
        np.r_[keyed_edges.dst, keyed_edges.src],
    )
    stacked = sparse.csr_array(
        (np.ones(len(coordinates[0])), coordinates), shape=(row_count, node_count)
    )
    stacked.data[:] = 1
    layers = [stacked[start : start + node_count] for start in range(0, row_count, node_count)]
    multiplex = Multiplex(layers, build_layer_graph(layer_count, settings.layer_graph))
    repeated_edges = DroppedRows({"repeated_edges": len(offsets) - stacked.nnz // 2})
    return NamedMultiplex(multiplex, names, ids), repeated_edges
