"""A network as a stored, sorted array of node pairs.

Nodes are indexed in order of id. The shared graph's own indices follow the degrees, which count
the hidden edges too, and would leak them.
"""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from graphsep_spark.graph.shared_arrays import SharedArray
from graphsep_spark.storage.store import Store
from graphsep_spark.summary_records import StoredAs, SummaryFields


def unpack_pairs(pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the source and the target of each packed pair."""
    return pairs >> 32, pairs & 0xFFFFFFFF


def is_in_sorted(values: np.ndarray, sorted_values: np.ndarray) -> np.ndarray:
    """Return `np.isin(values, sorted_values)` without sorting again."""
    if not len(sorted_values):
        return np.zeros(len(values), bool)
    return sorted_values.take(np.searchsorted(sorted_values, values), mode="clip") == values


def hash_pairs(pairs: np.ndarray) -> np.ndarray:
    """Map each int64 to a pseudo-random number in [0, 1) that is the same in every task."""
    mixed = pairs.view(np.uint64)
    for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(factor)
    return (mixed >> np.uint64(11)) / 2.0**53


@dataclass(frozen=True)
class PairSpace(SummaryFields):
    """The pairs that could be edges. A pair is packed into one int64: `src << 32 | dst`."""

    node_count: Annotated[int, StoredAs("nodes")]
    directed: bool = False
    # The size of a bipartite network's left side, which comes first. Such a network is undirected.
    left_count: Annotated[int, StoredAs("left")] = 0

    def pack_pairs(self, src: np.ndarray, dst: np.ndarray) -> np.ndarray:
        """Pack node indices into pairs. An undirected pair has its lower index first."""
        if not self.directed:
            src, dst = np.minimum(src, dst), np.maximum(src, dst)
        return src.astype(np.int64) << 32 | dst

    def is_valid_pair(self, src: np.ndarray, dst: np.ndarray) -> np.ndarray:
        """Test that each pair is no loop and, in a bipartite network, joins the two sides."""
        if self.left_count:
            return (src < self.left_count) != (dst < self.left_count)
        return src != dst


@dataclass(frozen=True)
class Edges:
    """A handle to stored edge columns, which only tasks read.

    `pairs` is ascending. `weights`, `first_times` and `last_times` are optional and parallel to
    it. `event_pairs`, `event_times` and `event_weights` are the input rows of a temporal network,
    sorted by pair and then by time.
    """

    space: PairSpace
    count: int
    columns: dict[str, SharedArray]
    key: str = ""  # identifies the content in caches

    @classmethod
    def from_columns(
        cls, store: Store, space: PairSpace, key: str = "", **columns: np.ndarray | None
    ) -> Self:
        """Write the `columns` that are not None to `store`."""
        arrays = {name: values for name, values in columns.items() if values is not None}
        shared = {
            name: SharedArray.from_values(store, name, values) for name, values in arrays.items()
        }
        return cls(space, len(arrays["pairs"]), shared, key)

    @classmethod
    def from_events(
        cls,
        store: Store,
        space: PairSpace,
        key: str,
        pairs: np.ndarray,
        times: np.ndarray,
        weights: np.ndarray | None,
    ) -> Self:
        """Aggregate events, sorted by pair and time, into edges whose weights are their sums."""
        starts = np.flatnonzero(np.diff(pairs, prepend=-1))
        return cls.from_columns(
            store,
            space,
            key,
            pairs=pairs[starts],
            weights=None if weights is None else np.add.reduceat(weights, starts),
            first_times=times[starts],
            last_times=np.maximum.reduceat(times, starts),
            event_pairs=pairs,
            event_times=times,
            event_weights=weights,
        )

    @property
    def pairs(self) -> np.ndarray:
        return self.columns["pairs"].values

    @property
    def is_temporal(self) -> bool:
        return "first_times" in self.columns

    def get_column(self, name: str, rows: np.ndarray | slice = slice(None)) -> np.ndarray | None:
        """Return the `rows` of an optional column, or None if the network lacks it."""
        return self.columns[name].values[rows] if name in self.columns else None

    def count_degrees(self) -> np.ndarray:
        """Return the number of edges at each node, in either direction."""
        src, dst = unpack_pairs(self.pairs)
        node_count = self.space.node_count
        return np.bincount(src, minlength=node_count) + np.bincount(dst, minlength=node_count)
