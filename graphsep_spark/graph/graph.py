"""A simple graph, stored as shards of sorted adjacency lists.

The lists are always those of the undirected graph. Directions and weights are separate arrays.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from graphsep_spark.linalg.blocks import iter_overlaps, make_csr_view, stack_blocks
from graphsep_spark.runtime.engine import Engine, RoutedRecords
from graphsep_spark.settings.reading import EdgeDirection
from graphsep_spark.storage.store import Store, add_read_cache, get_arrow, put_arrow

NeighborSide = Literal["lower", "all", "higher"]  # neighbors with a lower, any or a higher index
OUT, IN, BOTH = 1, 2, 3  # direction of an entry, relative to the node that owns the list
EDGE_VALUES = ("directions", "weights")  # stored as `NAME/SHARD`, one row per list entry


@dataclass(frozen=True)
class Graph:
    """Picklable handle to a stored graph. Tasks read only the shards that they need.

    Nodes are indexed in order of (degree, ID). This makes every result independent of the input's
    row order, and lets kernels traverse from a hub to its neighbors but never through a hub.
    """

    store: Store
    cuts: tuple[int, ...]
    edge_count: int
    key: str = ""  # content hash, so cached stages stay valid when the input file is rewritten

    @property
    def node_count(self) -> int:
        return self.cuts[-1]

    @property
    def shards(self) -> range:
        return range(len(self.cuts) - 1)

    def __reduce__(self) -> tuple:
        # Cached arrays are not pickled.
        return Graph, (self.store, self.cuts, self.edge_count, self.key)

    @cached_property
    def ids(self) -> pa.Array:
        """IDs of all nodes, for use on the driver. Tasks call `read_ids` for their own rows."""
        return self.read_ids(slice(None))

    def read_ids(self, span: slice) -> pa.Array:
        """Read the IDs of the nodes in `span` from only the shards that overlap it."""
        return pa.concat_arrays(
            [self.read_shard_ids(shard)[rows] for shard, rows in iter_overlaps(self.cuts, span)]
        )

    def read_shard_ids(self, shard: int) -> pa.Array:
        return get_arrow(self.store, f"ids/{shard}").column(0).chunk(0)

    @cached_property
    def id_ranks(self) -> np.ndarray:
        """Rank of each node's ID. A graph built in one process has the ranks stored."""
        if self.store.has_array("id_ranks"):
            return self.store.get("id_ranks")
        return pc.rank(self.ids).to_numpy().astype(np.int64) - 1

    @cached_property
    def id_order(self) -> np.ndarray:
        """Node indices sorted by ID: the inverse permutation of `id_ranks`."""
        order = np.empty_like(self.id_ranks)
        order[self.id_ranks] = np.arange(self.node_count)
        return order

    @cached_property
    def indptr(self) -> np.ndarray:
        return self.store.get("indptr")

    @cached_property
    def degrees(self) -> np.ndarray:
        return self.store.get("degrees")

    @cached_property
    def directed(self) -> bool:
        return self.store.has_array("directions/0")

    @cached_property
    def weighted(self) -> bool:
        return self.store.has_array("weights/0")

    @cached_property
    def bipartite(self) -> bool:
        return self.store.has_array("bipartite")

    @property
    def edge_directions(self) -> tuple[EdgeDirection, ...]:
        """The edge directions that the graph distinguishes."""
        return ("out", "in") if self.directed else ("any",)

    def get_right_side_mask(self, span: slice = slice(None)) -> np.ndarray:
        """Return whether each node in `span` is on the right side of a bipartite graph."""
        return pc.starts_with(self.read_ids(span), "right:").to_numpy(zero_copy_only=False)

    def read_directions(self, shard: int) -> np.ndarray:
        """Read OUT, IN or BOTH for each adjacency list entry of a directed graph's shard."""
        return self.store.get(f"directions/{shard}")

    def read_edge_rows(
        self, span: slice = slice(None), direction: EdgeDirection = "any"
    ) -> sparse.csr_array:
        """Read rows of the adjacency matrix as float32: the weights, or ones if unweighted.

        Row u of "out" has the edges from u, and "in" is its transpose. "any" is symmetric, and
        sums the weights of both directions. For an undirected graph all three are equal.
        """
        return stack_blocks(
            [
                self._read_shard_edge_rows(*shard_rows, direction)
                for shard_rows in iter_overlaps(self.cuts, span)
            ]
        )

    def _read_shard_edge_rows(
        self, shard: int, rows: slice, direction: EdgeDirection
    ) -> sparse.csr_array:
        indptr, indices = self.read_adjacency_lists(shard)
        indptr = indptr[rows.start : rows.stop + 1]
        entry_span = slice(indptr[0], indptr[-1])
        is_single_direction = self.directed and direction != "any"
        indptr, indices = indptr - indptr[0], indices[entry_span].view(np.int32)
        if self.weighted:
            values = self.store.get(f"weights/{shard}")[entry_span]
            if self.directed:
                values = (
                    values[:, int(direction == "in")]
                    if is_single_direction
                    else values[:, 0] + values[:, 1]
                )
        else:
            values = np.ones(len(indices), np.float32)
        if is_single_direction:
            kept_entries = np.flatnonzero(
                self.read_directions(shard)[entry_span] & (IN if direction == "in" else OUT)
            )
            values = values[kept_entries]
            indices = indices[kept_entries]
            indptr = np.searchsorted(kept_entries, indptr)
        return make_csr_view(
            np.array(values), np.array(indices), indptr.astype(np.int32), self.node_count
        )

    def shuffle_rows[T](
        self,
        engine: Engine,
        mapper: Callable[[range], RoutedRecords],
        record_dtype: np.dtype,
        reducer: Callable[[int, Iterable[np.ndarray]], T],
        label: str | None = None,
    ) -> list[T]:
        """Shuffle records from one task per slot to the shards. Returns a result per shard."""
        # Rows are sorted by degree, so round-robin balances the work.
        task_count = min(engine.slot_count, self.node_count)
        tasks = [range(start, self.node_count, task_count) for start in range(task_count)]
        label = label if task_count > 1 else None
        return engine.shuffle(mapper, tasks, record_dtype, reducer, self.shards, label)

    def cache_locally(self) -> "Graph":
        """Return the graph with a local disk cache, for a task that reads shards repeatedly."""
        return replace(self, store=add_read_cache(self.store))

    def get_shard_span(self, shard: int) -> slice:
        """Return the slice of node indices in a shard."""
        return slice(self.cuts[shard], self.cuts[shard + 1])

    def read_adjacency_lists(self, shard: int) -> tuple[np.ndarray, np.ndarray]:
        """Read a shard as CSR (indptr, indices), with shard-local rows and global columns."""
        return self.store.get(f"offsets/{shard}"), self.store.get(f"indices/{shard}")

    def read_all_indices(self) -> np.ndarray:
        """Read the CSR `indices` array of the entire graph."""
        return np.concatenate([self.store.get(f"indices/{shard}") for shard in self.shards])

    def read_edges(self) -> tuple[np.ndarray, np.ndarray]:
        """Read each undirected edge once, as uint32 (lower, higher) endpoints in sorted order."""
        src = np.repeat(np.arange(self.node_count, dtype=np.uint32), self.degrees)
        dst = self.read_all_indices()
        is_ascending = src < dst
        return src[is_ascending], dst[is_ascending]

    def build_adjacency_matrix(self) -> sparse.csr_array:
        """Build the full undirected, unweighted adjacency matrix in this process."""
        indices = self.read_all_indices().view(np.int32)
        indptr = self.indptr.astype(np.int32 if len(indices) < 2**31 else np.int64)
        shape = (self.node_count, self.node_count)
        return sparse.csr_array((np.ones(len(indices)), indices, indptr), shape=shape)


def create_graph(store: Store, degrees: np.ndarray, cuts: tuple[int, ...]) -> Graph:
    """Store the degrees and row offsets. The caller stores each `indices/SHARD` (uint32)."""
    indptr = np.zeros(len(degrees) + 1, np.int64)
    np.cumsum(degrees, out=indptr[1:])
    store.put("degrees", degrees.astype(np.int64, copy=False))
    store.put("indptr", indptr)
    for shard, (start, stop) in enumerate(pairwise(cuts)):  # a shard's reader needs only its own
        store.put(f"offsets/{shard}", indptr[start : stop + 1] - indptr[start])
    return Graph(store, cuts, int(indptr[-1]) // 2)


def store_ids(store: Store, shard: int, ids: pa.Array) -> None:
    put_arrow(store, f"ids/{shard}", pa.record_batch([ids], names=["node"]))
