"""Graphlet votes: the labels of the nodes with which a node shares graphlets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from graphsep_spark.embedding.embedder import Embedder
from graphsep_spark.embedding.matrices.edge_matrices import AdjacencyReader
from graphsep_spark.embedding.matrices.plan import (
    CANDIDATE_WORK_FRACTION,
    is_available,
    plan_matrix,
)
from graphsep_spark.embedding.matrices.representations import (
    GPMI,
    Representation,
    get_representation,
)
from graphsep_spark.graphlets.catalog import GRAPHLET_NAMES
from graphsep_spark.graphlets.hubs import exclude_hubs
from graphsep_spark.kernel import kernel
from graphsep_spark.linalg.grid import RowChunkReader
from graphsep_spark.prediction.labels.queries import QuerySet
from graphsep_spark.summary_records import Approximation, SummaryRecord

# Entries per row of a graphlet matrix. Large graphs keep fewer, to bound time and storage.
VOTE_TOP_K, LARGE_GRAPH_TOP_K, LARGE_GRAPH_NODES = 256, 32, 50_000
COSTLY_GRAPHLETS = (3, 4, 6)  # skipped on a graph so large that its hubs are excluded
EDGE_MATRIX_NAMES = {"any": "edge", "out": "outgoing edge", "in": "incoming edge"}


@dataclass(frozen=True)
class VoteMatrix:
    """A matrix whose row u holds the weight of each other node's vote on u."""

    reader: RowChunkReader
    graphlet: int = 0
    direction: str = "any"
    network: str = ""  # empty for the only network, or the union of several

    @property
    def key(self) -> str:
        """The identifier in a stored model."""
        return qualify_key(f"g{self.graphlet}/{self.direction}", self.network)

    @property
    def name(self) -> str:
        name = GRAPHLET_NAMES[self.graphlet] if self.graphlet else EDGE_MATRIX_NAMES[self.direction]
        return f"{self.network}: {name}" if self.network else name


def qualify_key(key: str, network: str) -> str:
    return f"{key}@{network}" if network else key


def plan_vote_matrices(
    embedder: Embedder, candidates: Sequence[Representation] = GPMI[1:]
) -> tuple[Embedder, list[Representation], list[Representation], Sequence[SummaryRecord]]:
    """Return the embedder of the GPMI matrices, those to build, those to skip, and hub notes.

    If the settings name a representation, only its graphlet is built.
    """
    graph, settings = embedder.graph, embedder.settings
    top_k = settings.top_k or (
        LARGE_GRAPH_TOP_K if graph.node_count > LARGE_GRAPH_NODES else VOTE_TOP_K
    )
    hub_notes: Sequence[SummaryRecord] = ()
    if not settings.exact:
        subgraph, hub_notes = exclude_hubs(embedder.resources, graph)
        embedder = replace(embedder, graph=subgraph, settings=replace(settings, top_k=top_k))
    planner = embedder.planner
    requested = [gpmi for gpmi in candidates if is_available(gpmi, planner)]
    if settings.representation != "auto":
        graphlet = get_representation(settings.representation).graphlet
        requested = [gpmi for gpmi in requested if gpmi.graphlet == graphlet]
    max_work = CANDIDATE_WORK_FRACTION * planner.work_limit
    skipped = [
        gpmi
        for gpmi in requested
        if (hub_notes and gpmi.graphlet in COSTLY_GRAPHLETS)
        or plan_matrix(gpmi, planner, 1).work > max_work
    ]
    return embedder, [gpmi for gpmi in requested if gpmi not in skipped], skipped, hub_notes


def build_vote_matrices(
    embedder: Embedder, network: str = "", candidates: Sequence[Representation] = GPMI[1:]
) -> tuple[list[VoteMatrix], list[SummaryRecord]]:
    """Return the edge matrices, then each non-empty GPMI matrix that the work limit allows."""
    graph = embedder.graph
    embedder, selected, skipped, hub_notes = plan_vote_matrices(embedder, candidates)
    built = embedder.build_matrices(selected).values()
    matrices = [
        VoteMatrix(AdjacencyReader(graph, direction), 0, direction, network)
        for direction in dict.fromkeys(("any", *graph.edge_directions))
    ]
    matrices += [
        VoteMatrix(matrix.blocks, matrix.representation.graphlet or 0, network=network)
        for matrix in built
        if matrix.nonzero_count
    ]
    notes = [note for matrix in built for note in matrix.summary_records]
    records: list[SummaryRecord] = [
        note for note in notes if note.kind != Approximation.SPARSIFIED_MATRIX
    ]
    if len(records) < len(notes):
        records.insert(0, Approximation.SPARSIFIED_VOTES(top_k=embedder.settings.top_k))
    records += hub_notes
    if skipped:
        names = ", ".join(f"{GRAPHLET_NAMES[gpmi.graphlet or 0]} votes" for gpmi in skipped)
        records.append(Approximation.SKIPPED_LABEL_FEATURES(names=names))
    return matrices, records


@dataclass(frozen=True)
class VoteMatrixBlock:
    """One block of the rows of a vote matrix, and the labels that vote."""

    chunks: list[tuple[int, tuple]]  # the first node and the CSR arrays of each
    query_set: QuerySet

    @classmethod
    def from_matrix(cls, matrix: VoteMatrix, span: slice, query_set: QuerySet) -> Self:
        chunks, start = [], span.start
        for chunk in matrix.reader.read_chunks(span):
            rows = sparse.csr_array(chunk) if isinstance(chunk, np.ndarray) else chunk
            indices = rows.indptr.astype(np.int64), rows.indices.astype(np.int32, copy=False)
            chunks.append((start, (*indices, rows.data)))
            start += rows.shape[0]
        return cls(chunks, query_set)

    def count_votes(
        self, nodes: np.ndarray, group_slots: np.ndarray, classes: np.ndarray
    ) -> np.ndarray:
        """Return (nodes, slots, classes + 1) sums of votes; the last is the voters' total weight.

        A voter adds to the slot of its group, and is ignored if that is -1.
        """
        columns = np.full(self.query_set.class_count, len(classes) + 1)  # a discarded column
        columns[classes] = np.arange(len(classes))
        votes = np.zeros((len(nodes), max(group_slots.max(), 0) + 1, len(classes) + 2), np.float32)
        for rows, local_rows, arrays in self._split_by_chunk(nodes):
            _sum_votes(arrays, local_rows, self._get_labels(group_slots), columns, votes[rows])
        return votes[:, :, :-1]

    def find_top_voters(
        self, nodes: np.ndarray, is_visible: np.ndarray, classes: np.ndarray, voter_count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the heaviest voters for `classes[row, k]`, and their shares of its votes."""
        classes = np.ascontiguousarray(classes)  # or numba would compile for two layouts
        voters = np.zeros((*classes.shape, voter_count), np.int32)
        shares, labels = np.zeros(voters.shape, np.float32), self._get_labels(is_visible - 1)
        for rows, local_rows, arrays in self._split_by_chunk(nodes):
            _select_voters(arrays, local_rows, labels, classes[rows], voters[rows], shares[rows])
        return voters, shares

    def _get_labels(self, group_slots: np.ndarray) -> tuple:
        targets = self.query_set.targets
        return targets.indptr, targets.indices, targets.data, self.query_set.groups, group_slots

    def _split_by_chunk(self, nodes: np.ndarray) -> list[tuple[slice, np.ndarray, tuple]]:
        """Return for each chunk a slice of the sorted `nodes`, their rows in it, and its arrays."""
        parts = []
        for start, arrays in self.chunks:
            rows = slice(*np.searchsorted(nodes, [start, start + len(arrays[0]) - 1]))
            parts.append((rows, (nodes[rows] - start).astype(np.int64), arrays))
        return parts


@kernel
def _sum_votes(
    matrix: tuple, rows: np.ndarray, labels: tuple, columns: np.ndarray, votes: np.ndarray
) -> None:
    indptr, indices, weights = matrix
    label_indptr, classes, values, groups, group_slots = labels
    total_column = votes.shape[2] - 2
    for i in range(len(rows)):
        for entry in range(np.uint64(indptr[rows[i]]), np.uint64(indptr[rows[i] + 1])):
            v = np.uint64(indices[entry])
            slot = group_slots[groups[v]]
            if slot >= 0:
                votes[i, slot, total_column] += weights[entry]
                stop = np.uint64(label_indptr[v + np.uint64(1)])
                for j in range(np.uint64(label_indptr[v]), stop):
                    column = np.uint64(columns[np.uint64(classes[j])])
                    votes[i, slot, column] += weights[entry] * values[j]


@kernel
def _select_voters(
    matrix: tuple,
    rows: np.ndarray,
    labels: tuple,
    requested_classes: np.ndarray,
    voters: np.ndarray,
    shares: np.ndarray,
) -> None:
    """Keep each row's heaviest voters for each requested class, by insertion sort."""
    indptr, indices, weights = matrix
    label_indptr, classes, _, groups, group_slots = labels
    totals = np.zeros(requested_classes.shape[1], np.float32)
    for i in range(len(rows)):
        totals[:] = 0
        for entry in range(indptr[rows[i]], indptr[rows[i] + 1]):
            v, weight = indices[entry], weights[entry]
            for j in range(label_indptr[v], label_indptr[v + 1] * (group_slots[groups[v]] >= 0)):
                for k in range(len(totals)):
                    if classes[j] == requested_classes[i, k]:
                        totals[k] += weight
                        rank = shares.shape[2] - 1
                        if weight > shares[i, k, rank]:
                            while rank and weight > shares[i, k, rank - 1]:
                                shares[i, k, rank] = shares[i, k, rank - 1]
                                voters[i, k, rank] = voters[i, k, rank - 1]
                                rank -= 1
                            shares[i, k, rank], voters[i, k, rank] = weight, v
        for k in range(len(totals)):
            for rank in range(shares.shape[2] if totals[k] else 0):
                shares[i, k, rank] /= totals[k]
