"""Link prediction from Python."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from graphsep_spark.api.signatures import accept_arguments
from graphsep_spark.errors import InputError
from graphsep_spark.pipeline.links import LinksArguments
from graphsep_spark.pipeline.support.arguments import execute_command
from graphsep_spark.results.result import Result


@accept_arguments(LinksArguments)
def links(args: LinksArguments) -> Result:
    """Rank the most probable missing edges, or score the given `pairs`.

    Returns
    -------
    Result
        The table `links` (`src`, `dst`, `score`, `probability`), best first. Without `pairs`,
        `node_links` has each node's best, and for a bipartite network `recommendations` has each
        user's. `summary["links"]` has the scores on hidden edges, or on `test_edges`.

    Examples
    --------
    >>> import networkx as nx
    >>> cliques = nx.ring_of_cliques(12, 8)
    >>> cliques.remove_edge(2, 3)
    >>> links(cliques, top=1)["links"][["src", "dst"]].values.tolist()
    [[2, 3]]
    """
    return execute_command(args)


def resource_allocation(adjacency: sparse.sparray, pairs: ArrayLike) -> np.ndarray:
    """Return the sum of 1 / d(x) over each pair's common neighbors x (Zhou, Lü and Zhang 2009).

    Parameters
    ----------
    adjacency : SciPy sparse matrix
        Square. A non-zero in either triangle is an edge, and the diagonal is ignored.
    pairs : array of integers, of shape (pairs, 2)
        Rows of the matrix.

    Returns
    -------
    ndarray
        A score for each pair, in their order.

    Examples
    --------
    >>> from scipy import sparse
    >>> path = sparse.diags_array([1.0, 1.0, 1.0], offsets=1)
    >>> resource_allocation(path, [(0, 2), (0, 3)]).tolist()
    [0.5, 0.0]
    """
    from graphsep_spark.prediction.links.pair_kernels import sum_common_neighbors

    if not sparse.issparse(adjacency) or adjacency.shape != adjacency.shape[:1] * 2:
        raise InputError("`adjacency` must be a square SciPy sparse matrix.")
    endpoints, node_count = np.asarray(pairs), adjacency.shape[0]
    if (
        endpoints.shape[1:] != (2,)
        or endpoints.dtype.kind not in "iu"
        or ((endpoints < 0) | (endpoints >= node_count)).any()
    ):
        raise InputError(f"`pairs` must be rows of two integers from 0 to {node_count - 1}.")
    edges = sparse.csr_array(adjacency != 0)
    edges = (edges + edges.T) > sparse.eye_array(node_count, dtype=bool, format="csr")
    adjacency_lists, degrees = (
        (edges.indptr.astype(np.int64), edges.indices.astype(np.uint32)),
        np.diff(edges.indptr),
    )
    # The longer neighbor list is marked once for all its pairs, and the shorter one is scanned.
    u, v = endpoints.T.astype(np.uint32)
    is_u_larger = degrees[u] > degrees[v]
    u, v = np.where(is_u_larger, u, v), np.where(is_u_larger, v, u)
    order, scores = np.argsort(u), np.empty(len(u))
    scores[order] = sum_common_neighbors(adjacency_lists, u[order], v[order], np.zeros(node_count))[
        1
    ]
    return scores
