"""Write a network's Betti numbers, and its persistence diagram under the edge weights."""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from graphsep_spark.analyses.topology.homology import compute_homology
from graphsep_spark.analyses.topology.settings import TopologySettings
from graphsep_spark.analyses.topology.skeleton import Skeleton
from graphsep_spark.errors import InputError, TooLargeError
from graphsep_spark.graph.keyed_edges import find_indices, read_edge_rows
from graphsep_spark.runtime.resources import Resources
from graphsep_spark.settings.reading import FileSettings
from graphsep_spark.storage.output import Output
from graphsep_spark.summary_records import SummaryEntries, SummaryFields, SummaryRecord

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class BettiSummary(SummaryFields):
    """The Betti number of each dimension."""

    betti: list[int]


@dataclass(frozen=True)
class ReductionSummary(SummaryFields):
    """The coefficient field and the size of the reduced complex."""

    section = "topology"
    field: str
    nodes: int
    edges: int
    simplices_after_collapse: list[int]


@dataclass(frozen=True)
class FiltrationSummary(SummaryFields):
    """The order in which edges entered the filtration."""

    section = "topology"
    filtration: str


@dataclass(frozen=True)
class SkippedPersistenceSummary(SummaryFields):
    """The reason why no persistence diagram was computed."""

    section = "topology"
    persistence_skipped: str


def write_betti_numbers(
    resources: Resources, output: Output, skeleton: Skeleton, settings: TopologySettings
) -> list[SummaryRecord]:
    """Write the table `betti` and return its summary records."""
    edges = sparse.triu(skeleton.adjacency)
    with resources.time_step("homology"):
        homology = compute_homology(edges, settings, skeleton.memory)
    output.write_table(
        "betti", pa.table({"dimension": range(len(homology.betti)), "betti": homology.betti})
    )
    field = f"Z/{settings.homology_field}"
    return [
        BettiSummary(homology.betti),
        ReductionSummary(field, len(skeleton.ids), edges.nnz, homology.simplex_counts),
    ]


def write_persistence(
    resources: Resources,
    output: Output,
    skeleton: Skeleton,
    source: Any,
    file_settings: FileSettings,
    settings: TopologySettings,
) -> list[SummaryRecord]:
    """Write the table `persistence`. `source` is read again, because the graph has no weights."""
    is_requested = settings.filtration != "auto"
    try:
        edges, note = _read_weighted_edges(skeleton, source, file_settings)
        if not is_requested and np.ptp(edges.data) == 0:
            return []
        with resources.time_step("persistence"):
            diagrams = compute_homology(edges, settings, skeleton.memory).diagrams
    except (InputError, TooLargeError) as error:
        if is_requested or file_settings.weight_column:
            raise
        # Persistence was not requested, so a non-numeric third column must not fail the command.
        log.warning("No persistence diagram. %s", error)
        return [SkippedPersistenceSummary(str(error))]
    birth, death = np.concatenate(diagrams).T
    dimension = np.repeat(np.arange(len(diagrams)), list(map(len, diagrams)))
    output.write_table(
        "persistence", pa.table({"dimension": dimension, "birth": birth, "death": death})
    )
    order = settings.filtration if is_requested else "ascending"
    return [FiltrationSummary(order), SummaryEntries("input", {"weights": note})]


def _read_weighted_edges(
    skeleton: Skeleton, source: Any, file_settings: FileSettings
) -> tuple[sparse.coo_array, str]:
    """Return the skeleton's edges with their weights, and the reader's note on the weights."""
    # Dropped rows were counted when the graph was read.
    table, notes = read_edge_rows(source, "weight", file_settings, skeleton.memory)
    src, dst = (find_indices(table[column], skeleton.ids) for column in ("src", "dst"))
    is_kept = (src >= 0) & (dst >= 0) & (src != dst)
    entries = table["weight"].filter(is_kept).to_numpy(), (src[is_kept], dst[is_kept])
    return sparse.coo_array(entries, shape=skeleton.adjacency.shape), notes["weights"]
