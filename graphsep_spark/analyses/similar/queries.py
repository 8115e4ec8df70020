"""Resolve query nodes by id or by name."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from graphsep_spark.errors import InputError
from graphsep_spark.io.nodes import matching
from graphsep_spark.io.tables.batch import to_arrow
from graphsep_spark.storage.node_names import NodeNames


def resolve_query_nodes(nodes: Any, ids: pa.Array, names: NodeNames) -> np.ndarray:
    """Return the indices of `nodes`, matched by id first and then by name."""
    is_collection = isinstance(nodes, Iterable) and not isinstance(nodes, str)
    if not (node_list := list(nodes) if is_collection else [nodes]):
        return np.empty(0, int)
    requested = to_arrow([names.resolve_node(node) for node in node_list])
    indices = matching.find_indices(requested, ids)
    if (indices < 0).any():
        missing = matching.get_examples(requested.filter(pa.array(indices < 0)))
        raise InputError(
            f"The run has no node {missing}. Example ids: {matching.get_examples(ids)}."
        )
    return indices
