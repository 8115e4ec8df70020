"""Edges from graphs in memory: SciPy, NetworkX, PyTorch Geometric, DataFrames and arrays."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from graphsep_spark.errors import InputError
from graphsep_spark.io.networks import source as edge_source
from graphsep_spark.io.networks.formats import read_table_edges
from graphsep_spark.io.networks.source import EdgeSource, add_side_prefix, read_edge_arrays
from graphsep_spark.io.tables.batch import get_field, to_arrow, to_ndarray
from graphsep_spark.io.tables.columns import is_conventional_name
from graphsep_spark.io.tables.layout import SAMPLE_ROWS
from graphsep_spark.io.tables.table import MemoryTable, is_instance
from graphsep_spark.settings.reading import ReadingSettings

# The source, the target, the attributes, and whether the edge is directed, if that is declared.
type AttributedEdge = tuple[Any, Any, dict[str, Any], bool | None]
_SIDES = {"0": "left", "false": "left", "1": "right", "true": "right"}


def read_graph_object(source: Any, settings: ReadingSettings, with_weights: bool) -> EdgeSource:
    """Return the edges of a graph, matrix, DataFrame, array or sequence of pairs."""
    if is_instance(source, "networkx", "Graph"):
        edges = [(*edge, source.is_directed()) for edge in source.edges(data=True)]
        ids = _to_node_ids(list(source))
        return read_attributed_edges(source.nodes, ids, edges, settings, with_weights, "networkx")
    if hasattr(source, "tocoo"):
        return read_matrix_edges(source, settings, with_weights, "sparse matrix")
    if get_field(source, "edge_index") is not None:
        return read_edge_index(source, settings, with_weights)
    if is_instance(source, "pandas", "DataFrame") and not settings.columns:
        is_square = len(source) == source.shape[1] > 2 and set(source.index) == set(source.columns)
        is_certain = len(source) > 3 or source.index.dtype == object
        if settings.format == "matrix" or (is_square and is_certain):
            matrix, ids = source.fillna(0).to_numpy(float), map(_to_node_ids, source.axes)
            return read_matrix_edges(matrix, settings, with_weights, "matrix", *ids)
        if is_square or (settings.bipartite and _is_matrix_like(source)):
            raise InputError('the DataFrame may be a matrix. Pass format="matrix" or `columns`.')
    if isinstance(source, np.ndarray) or hasattr(source, "detach"):
        source = to_ndarray(source)
        is_wide = source.ndim == 2 and len(source) > 2 and source.shape[1] > 3
        if source.ndim == 2 and (settings.format == "matrix" or (is_wide and settings.bipartite)):
            return read_matrix_edges(source.astype(float), settings, with_weights, "matrix")
        if source.ndim != 2 or not (2 in source.shape or source.shape[1] == 3 != len(source)):
            raise InputError(
                f"an array of edges has shape (m, 2) or (2, m), not {source.shape}. "
                "For an adjacency matrix, pass scipy.sparse.csr_array(matrix)."
            )
        source = source if len(source) != 2 or source.shape[1] == 2 else source.T
    names = (table := MemoryTable(source)).column_names
    is_named = settings.columns or any(map(is_conventional_name, names))
    has_keys_as_values = any({*row} & {*names} for row in table.sample_rows)
    if isinstance(source, dict) and has_keys_as_values and not is_named:
        hint = "Convert it with networkx.from_dict_of_lists, or select two `columns`."
        raise InputError(f"the dict looks like lists of neighbors. {hint}")
    return read_table_edges(table, settings, with_weights, "table")


def _is_matrix_like(frame: Any) -> bool:
    """Detect a numeric frame with named rows, or whose first columns are unlike endpoints."""
    if frame.shape[1] < 2 or any(dtype.kind not in "biuf" for dtype in frame.dtypes):
        return False
    ends = frame.iloc[:SAMPLE_ROWS, :2].fillna(0)
    is_repetitive = 2 * len(ends.drop_duplicates()) <= len(ends) or ends.isin([0, 1]).all(axis=None)
    are_values = frame.shape[1] > 2 and (is_repetitive or (ends % 1).any(axis=None))
    return bool(frame.index.dtype.kind == "O" or are_values)


def read_matrix_edges(
    matrix: Any,
    settings: ReadingSettings,
    with_weights: bool,
    format_name: str,
    row_ids: Any = None,
    column_ids: Any = None,
) -> EdgeSource:
    """Return an edge per nonzero entry. `row_ids` and `column_ids` are arrays or ranges."""
    if len(matrix.shape) != 2 or not (settings.bipartite or matrix.shape[0] == matrix.shape[1]):
        raise InputError(f"a matrix must be square, not {matrix.shape}, unless it is --bipartite.")
    edge_source.check_node_count(max(matrix.shape))
    entries = sparse.coo_array(matrix)
    if np.iscomplexobj(entries.data) or np.isnan(entries.data).any():
        raise InputError("the adjacency matrix contains NaN or complex entries.")
    if not settings.bipartite:
        row_ids, column_ids = row_ids or column_ids, column_ids or row_ids
    row_ids, column_ids = row_ids or range(matrix.shape[0]), column_ids or range(matrix.shape[1])
    if settings.bipartite:
        row_ids = add_side_prefix(to_arrow(row_ids), "left")
        column_ids = add_side_prefix(to_arrow(column_ids), "right")
    elif not isinstance(row_ids, range) and len({*row_ids} & {*column_ids}) < len(row_ids):
        raise InputError("the matrix names its rows and columns differently. See --bipartite.")
    columns = {
        role: indices + ids.start if isinstance(ids, range) else ids.take(indices)
        for role, ids, indices in (("src", row_ids, entries.row), ("dst", column_ids, entries.col))
    }
    columns["weight"] = entries.data.astype(float)
    source = read_edge_arrays(columns, settings, with_weights, format_name).declare_direction(True)
    nodes = pa.concat_arrays([row_ids, column_ids]) if settings.bipartite else row_ids
    return source.declare_nodes(nodes, with_weights)


def read_edge_index(data: Any, settings: ReadingSettings, with_weights: bool) -> EdgeSource:
    """Return the edges of a PyTorch Geometric object, or of a dict with the same fields."""
    index = to_ndarray(get_field(data, "edge_index"))
    if index.ndim != 2 or 2 not in index.shape or (index.size and index.dtype.kind not in "iu"):
        raise InputError(f"edge_index must be integers of shape (2, m), not {index.shape}.")
    src, dst = index = (index if len(index) == 2 else index.T).astype(np.int64)
    if settings.bipartite:  # as in PyTorch Geometric, each row has its own numbering
        src, dst = add_side_prefix(pa.array(src), "left"), add_side_prefix(pa.array(dst), "right")
    # An attribute of 0 may be an edge type, so it is a weight only if weights are requested.
    is_requested = with_weights or settings.has_weight_bounds
    key = "edge_attr" if is_requested and get_field(data, "edge_weight") is None else "edge_weight"
    weights = get_field(data, settings.weight_column or key)
    columns = {"src": src, "dst": dst}
    columns |= {} if weights is None else {"weight": to_ndarray(weights).ravel()}
    source = read_edge_arrays(columns, settings, with_weights, "edge_index").declare_direction(True)
    if settings.bipartite:
        return source
    arrays = (get_field(data, name) for name in ("x", "y"))  # a `y` of one value labels the graph
    sizes = (np.shape(array)[0] for array in arrays if np.ndim(array) and np.shape(array)[0] > 1)
    node_count = int(get_field(data, "num_nodes") or next(sizes, index.max() + 1))
    if index.min() < 0 or index.max() >= node_count:
        raise InputError(f"edge_index has a node that is not among {node_count}, numbered from 0.")
    return source.declare_nodes(range(node_count), with_weights)


def _to_node_ids(nodes: Iterable[Any]) -> pa.Array:
    """Convert Python objects to ids: int64 if all are integers in range, else strings."""
    if all(isinstance(node, int | np.integer) and abs(int(node)) < 2**63 for node in nodes):
        return pa.array(list(map(int, nodes)), pa.int64())
    duplicate, count = Counter(map(str, nodes)).most_common(1)[0]
    if count > 1:
        raise InputError(f"two different nodes are both written {duplicate!r}. Rename one of them.")
    return pa.array(map(str, nodes), pa.string())


def read_attributed_edges(
    nodes: Mapping[Any, Mapping[str, Any]],
    ids: pa.Array,
    edges: Sequence[AttributedEdge],
    settings: ReadingSettings,
    with_weights: bool,
    *details: str,
) -> EdgeSource:
    """Convert parsed edges. `ids` parallels `nodes`; `details` starts with the format name."""
    directions = {edge[3] for edge in edges}
    if settings.directed and len(directions - {None}) == 2:  # mirror the undirected edges
        edges = [*edges, *((v, u, values, arc) for u, v, values, arc in edges if not arc)]
    ids = add_side_prefix(ids, _get_sides(nodes, edges)) if settings.bipartite else ids
    indices = {node: index for index, node in enumerate(nodes)}
    src, dst = (pa.array([indices[edge[k]] for edge in edges], pa.int64()) for k in (0, 1))
    columns = {"src": ids.take(src), "dst": ids.take(dst)}
    keys = [settings.weight_column] if settings.weight_column else ["weight", "Weight", "value"]
    if weight_key := next((key for key in keys if any(key in edge[2] for edge in edges)), None):
        columns["weight"] = to_arrow([edge[2].get(weight_key) for edge in edges])
    source = read_edge_arrays(columns, settings, with_weights, *details)
    source = source.declare_direction(None if directions == {None} else True in directions)
    return source.declare_nodes(ids, with_weights)


def _get_sides(nodes: Mapping[Any, Mapping[str, Any]], edges: Sequence[AttributedEdge]) -> pa.Array:
    """Return the side of each node: NetworkX's `bipartite` attribute, or igraph's `type`."""
    sides = {}
    for node, attributes in nodes.items():
        side = _SIDES.get(str(attributes.get("bipartite", attributes.get("type"))).lower())
        if side is None:
            raise InputError(
                f"--bipartite needs each node's side, but {node!r} has no attribute `bipartite` of "
                "0 or 1. Add it, or pass the edges as a table with one side in each column."
            )
        sides[node] = side
    for u, v, *_ in (edge for edge in edges if sides[edge[0]] == sides[edge[1]]):
        raise InputError(f"the edge from {u!r} to {v!r} lies within one side. See --bipartite.")
    return pa.array(sides.values(), pa.string())
