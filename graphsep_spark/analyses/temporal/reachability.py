"""Temporal reachability per node: exact, or estimated when it would exceed `--max-work`."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy.sparse.csgraph import connected_components

from graphsep_spark.analyses.temporal.contacts import Contacts, TemporalNetwork
from graphsep_spark.analyses.temporal.scan import scan_contacts
from graphsep_spark.runtime.resources import Resources
from graphsep_spark.runtime.workers import Workers
from graphsep_spark.storage.output import Output
from graphsep_spark.summary_records import Approximation, SummaryFields, SummaryRecord

NODE_BYTES = 128  # per node and thread, excluding bitsets: totals and scan markers
SKETCH_SCALE = 6000  # sketch groups double in size every 6000 ln 2 bits
SKETCH_ERROR = 0.011  # sqrt(ln 2 / SKETCH_SCALE), the relative standard error of a large count


@dataclass(frozen=True)
class ReachCounts:
    """Per-node counts, excluding the node itself. Each sums to the reachable ordered pairs."""

    reaches: np.ndarray
    reached_by: np.ndarray


@dataclass(frozen=True)
class ReachabilitySummary(SummaryFields):
    """Reachable ordered pairs with and without the time constraint."""

    section = "temporal"
    reachable_pairs: int
    static_reachable_pairs: int
    share_of_static: float


def write_reachability(
    resources: Resources, output: Output, network: TemporalNetwork, seed: int
) -> list[SummaryRecord]:
    """Write the table `reach` and return its summary records."""
    graph, contacts, workers = network.graph, network.contacts, resources.workers
    operation_count = (len(contacts.src) + graph.node_count) * graph.node_count / 64
    exact = operation_count <= resources.limits.max_work or graph.node_count <= 2 * _get_sketch_bit(
        graph.node_count
    )
    task_bytes = resources.limits.task_bytes
    if not workers.is_remote:  # threads share the driver's remaining memory
        reserved_bytes = graph.node_count * NODE_BYTES * workers.slot_count + (
            0 if exact else 20 * len(contacts.src)
        )
        description = f"The scan over {graph.node_count:,} nodes"
        network.memory.require_bytes(
            reserved_bytes + 16 * graph.node_count * workers.slot_count,
            description,
            "lower --cores",
        )
        task_bytes = min(
            task_bytes, (network.memory.free_bytes - reserved_bytes) // workers.slot_count
        )
    with resources.time_step("reachability"):
        if exact:
            reach = count_reach(contacts, workers, task_bytes)
        else:
            reach = estimate_reach(contacts, workers, task_bytes, seed)
    _, component = connected_components(graph.build_adjacency_matrix(), directed=False)
    static_reach = np.bincount(component)[component] - 1
    # An estimate can exceed the static bound.
    columns = {name: np.minimum(counts, static_reach) for name, counts in vars(reach).items()}
    output.write_table(
        "reach", pa.table({"node": graph.ids} | columns | {"static_reach": static_reach})
    )
    pair_count = columns["reaches"].sum()
    approximations = [] if exact else [Approximation.SKETCHED_REACH(error=SKETCH_ERROR)]
    return [
        ReachabilitySummary(pair_count, static_reach.sum(), pair_count / static_reach.sum()),
        *approximations,
    ]


def count_reach(contacts: Contacts, workers: Workers, task_bytes: int) -> ReachCounts:
    """Count reachability exactly, with one bit per source."""
    return ReachCounts(
        *scan_contacts(contacts, np.arange(contacts.node_count), workers, task_bytes) - 1
    )


def estimate_reach(contacts: Contacts, workers: Workers, task_bytes: int, seed: int) -> ReachCounts:
    """Estimate reachability by a Flajolet-Martin sketch, with one bit per group of sources.

    Group sizes grow geometrically, so the bit count is logarithmic in the node count. The
    estimate is the number of sources whose expected set bits equal a node's observed set bits.
    """
    node_count = contacts.node_count
    source_bits = _get_sketch_bit(np.random.default_rng(seed).permutation(node_count))
    group_sizes, group_counts = np.unique(np.bincount(source_bits), return_counts=True)
    source_counts = np.geomspace(1, node_count, 2000)
    expected_bits = np.array(
        [group_counts @ (1 - (1 - count / node_count) ** group_sizes) for count in source_counts]
    )

    def estimate_reached_by(contacts: Contacts) -> np.ndarray:
        set_bit_counts = scan_contacts(contacts, source_bits, workers, task_bytes)[1]
        return np.interp(set_bit_counts, expected_bits, source_counts).round().astype(np.int64) - 1

    return ReachCounts(estimate_reached_by(contacts.reverse_time()), estimate_reached_by(contacts))


def _get_sketch_bit(rank: np.ndarray | int) -> np.ndarray:
    return (SKETCH_SCALE * np.log1p(rank / SKETCH_SCALE)).round().astype(np.int64)
