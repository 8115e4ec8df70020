"""Contacts in time order, grouped by timestamp."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from graphsep_spark.graph.components import find_root
from graphsep_spark.graph.graph import Graph
from graphsep_spark.graph.keyed_edges import KeyedEdges
from graphsep_spark.io.tables.times import parse_times
from graphsep_spark.kernel import kernel
from graphsep_spark.runtime.limits import MemoryBudget
from graphsep_spark.settings.reading import FileSettings, ReadingSettings
from graphsep_spark.summary_records import SummaryFields


@dataclass(frozen=True)
class Contacts:
    """Undirected contacts. Rows `offsets[t]` to `offsets[t + 1]` occur at `times[t]`."""

    node_count: int
    src: np.ndarray
    dst: np.ndarray
    offsets: np.ndarray
    times: np.ndarray
    # The union-find root of each contact within its timestamp; empty under the strict rule.
    roots: np.ndarray

    def reverse_time(self) -> "Contacts":
        """Return the contacts in reverse order, where u reaches v iff v originally reached u."""
        src, dst, roots = (column[::-1].copy() for column in (self.src, self.dst, self.roots))
        offsets = len(src) - self.offsets[::-1]
        return Contacts(self.node_count, src, dst, offsets, self.times[::-1], roots)


@dataclass(frozen=True)
class TemporalNetwork:
    """Sorted contacts, their static graph and the remaining memory budget."""

    contacts: Contacts
    graph: Graph  # the union of all contacts
    memory: MemoryBudget


@dataclass(frozen=True)
class ContactsSummary(SummaryFields):
    """The number of contacts and timestamps, and their time range."""

    section = "temporal"
    contacts: int
    timestamps: int
    simultaneous: str
    first_time: Any
    last_time: Any


def build_temporal_network(
    keyed_edges: KeyedEdges, file_settings: FileSettings, simultaneous: str
) -> tuple[TemporalNetwork, ContactsSummary]:
    """Parse the rows' keys as times, and return the temporal network and its summary."""
    graph = keyed_edges.network.graph
    times = parse_times(keyed_edges.keys, ReadingSettings(**vars(file_settings)))
    contacts = sort_contacts(
        graph.node_count, keyed_edges.src, keyed_edges.dst, times, simultaneous == "chained"
    )
    time_range = contacts.times[[0, -1]].tolist()
    first_time, last_time = (
        (time.isoformat() for time in time_range) if times.dtype.kind == "M" else time_range
    )
    summary = ContactsSummary(len(times), len(contacts.times), simultaneous, first_time, last_time)
    return TemporalNetwork(contacts, graph, keyed_edges.memory), summary


def sort_contacts(
    node_count: int, src: np.ndarray, dst: np.ndarray, times: np.ndarray, chained: bool
) -> Contacts:
    """Group contacts by timestamp. `times` may have any sortable dtype and is never rounded."""
    order = np.argsort(times)
    times = times[order]
    src, dst = (endpoints.astype(np.int32, copy=False)[order] for endpoints in (src, dst))
    is_boundary = np.ones(len(times) + 1, dtype=bool)
    is_boundary[1:-1] = times[1:] != times[:-1]
    offsets = np.flatnonzero(is_boundary)
    roots = (
        _find_component_roots(node_count, src, dst, offsets) if chained else np.empty(0, np.int32)
    )
    return Contacts(node_count, src, dst, offsets, times[offsets[:-1]], roots)


@kernel
def _find_component_roots(
    node_count: int, src: np.ndarray, dst: np.ndarray, offsets: np.ndarray
) -> np.ndarray:
    """Return each contact's union-find root among the contacts of the same timestamp."""
    parent = np.empty(node_count, np.int32)
    roots = np.empty(len(src), np.int32)
    for step in range(len(offsets) - 1):
        start, stop = offsets[step], offsets[step + 1]
        for i in range(start, stop):
            parent[src[i]], parent[dst[i]] = src[i], dst[i]
        for i in range(start, stop):
            root = find_root(parent, dst[i])
            parent[find_root(parent, src[i])] = root
        for i in range(start, stop):
            roots[i] = find_root(parent, src[i])
    return roots
