"""Work, memory and disk estimates for reading and counting, computed before a stage starts."""

from dataclasses import dataclass, replace

import numpy as np

from graphsep_spark.errors import TooLargeError
from graphsep_spark.graph.graph import Graph
from graphsep_spark.graph.halo import LIST_OVERHEAD_ENTRIES
from graphsep_spark.graph.neighbor_sums import count_neighbors
from graphsep_spark.graph.partitioning import SHARDS_PER_TASK, TaskBudget
from graphsep_spark.graphlets.adjacency import (
    BYTES_PER_OUTPUT_ENTRY,
    get_max_halo_entries,
    get_max_output_entries,
)
from graphsep_spark.graphlets.catalog import ORBIT_COUNT
from graphsep_spark.graphlets.costs import RowCosts, get_hop_count
from graphsep_spark.graphlets.directed import BYTES_PER_HALO_ENTRY
from graphsep_spark.graphlets.directed_catalog import DIRECTED_ORBIT_COLUMNS
from graphsep_spark.graphlets.partial_sums import SUM_BYTES_PER_NODE, split_task_budget
from graphsep_spark.graphlets.planner import RowPlan, merge_plans
from graphsep_spark.graphlets.sampling import SAMPLE_COUNT
from graphsep_spark.runtime.engine import Engine
from graphsep_spark.runtime.limits import (
    INTERPRETER_BYTES,
    Limits,
    require_memory,
    subtract_interpreter_bytes,
)
from graphsep_spark.runtime.workers import Workers

# Memory per graph node that a process needs in addition to the task budget.
TASK_BYTES_PER_NODE = 32  # list offsets (stored and in the halo), and scratch or a scale factor
PATH_BYTES_PER_NODE = 28  # extra in a task that counts 4-paths or computes a pruned walk
SAMPLE_BYTES_PER_NODE = 8 * SAMPLE_COUNT  # extra in a task that counts in edge samples
DRIVER_BYTES_PER_NODE = 80  # degrees, walk counts, and the plan of one matrix
PLAN_BYTES_PER_NODE = 8  # extra on the driver per additional graphlet

READ_BYTES_PER_EDGE = 56  # building the graph in one process
SPARK_DISK_PER_EDGE = 56  # input rows, two shuffles of both arcs, and the intermediate lists
ROW_BYTES_PER_PATH = 56  # kernel scratch for the row that reaches the most nodes
PAIR_BYTES = 6  # one pair in Parquet


@dataclass(frozen=True)
class ResourceEstimate:
    """Estimated work, peak memory and disk use of a stage."""

    work: float  # steps, each about the cost of scanning one list entry
    task_bytes: float  # peak of one task
    driver_bytes: float  # excluding tasks that run as the driver's threads
    disk_bytes: float

    def compute_peak_memory(self, engine: Engine) -> float:
        """Return the peak bytes of all Python processes together, excluding Spark's JVM heaps."""
        process_count = 1 if engine.name == "local" else 1 + engine.slot_count
        array_bytes = self.driver_bytes + engine.slot_count * self.task_bytes
        return process_count * INTERPRETER_BYTES + array_bytes

    def limit_threads(self, engine: Engine, limits: Limits) -> Engine:
        """Return a local engine with only as many threads as fit in memory; others unchanged."""
        if engine.name != "local":
            return engine
        limit = min(limits.driver_bytes, limits.total_bytes)
        free_bytes = subtract_interpreter_bytes(limit) - self.driver_bytes
        return Workers(int(np.clip(free_bytes // self.task_bytes, 1, engine.slot_count)))

    def fits_limits(self, engine: Engine, limits: Limits) -> bool:
        """Return whether the stage is within `limits` after `limit_threads`."""
        try:
            self.check_limits(self.limit_threads(engine, limits), limits, "")
        except TooLargeError:
            return False
        return True

    def check_limits(
        self, engine: Engine, limits: Limits, description: str, remedy: str = ""
    ) -> None:
        """Raise TooLargeError if over `limits`. A cluster counts the driver and one task."""
        thread_count = engine.slot_count if engine.name == "local" else 0
        remedy = remedy or (
            "lower --cores or --task-memory" if thread_count else "lower --task-memory"
        )
        for task_count, limit in (
            (thread_count, limits.driver_bytes),
            (max(thread_count, 1), limits.total_bytes),
        ):
            interpreter_bytes = limit - subtract_interpreter_bytes(limit)
            required_bytes = interpreter_bytes + self.driver_bytes + task_count * self.task_bytes
            require_memory(required_bytes, limit, description, remedy)


def estimate_reading(graph: Graph, engine: Engine, budget: TaskBudget) -> ResourceEstimate:
    """Estimate reading the input and building the graph, assuming 8-byte IDs."""
    work, disk_bytes = 2 * graph.edge_count, 8 * graph.edge_count + 32 * graph.node_count
    if engine.name == "local":
        return ResourceEstimate(work, 0, READ_BYTES_PER_EDGE * graph.edge_count, disk_bytes)
    task_bytes = (
        min(100 * graph.edge_count / budget.partitions, 0.7 * budget.task_bytes)
        + 4 * graph.node_count
    )
    driver_bytes = DRIVER_BYTES_PER_NODE * graph.node_count
    return ResourceEstimate(
        work, task_bytes, driver_bytes, disk_bytes + SPARK_DISK_PER_EDGE * graph.edge_count
    )


def estimate_orbit_counts(graph: Graph, engine: Engine, budget: TaskBudget) -> ResourceEstimate:
    """Estimate orbit counting. The work is the entries that the two kernels scan or copy."""
    higher_degrees = count_neighbors(graph, engine, "higher")
    lower_degrees = graph.degrees - higher_degrees
    # A list is scanned from each higher neighbor, and its higher part from each lower neighbor.
    scanned_entries = (
        higher_degrees @ graph.degrees.astype(float)
        + lower_degrees @ higher_degrees.astype(float)
        + 3 * graph.edge_count
    )
    batch_count = 2 * graph.edge_count / max(split_task_budget(graph, budget)[1], 1)
    copied_entries = scanned_entries * (1 - 1 / batch_count) if batch_count > 1 else 0
    work = scanned_entries + copied_entries + 4 * graph.edge_count
    return replace(estimate_orbit_memory(graph, budget), work=work)


def estimate_directed_counts(graph: Graph, engine: Engine, budget: TaskBudget) -> ResourceEstimate:
    """Estimate directed orbit counting: higher neighbors are scanned from each lower neighbor."""
    higher_degrees = count_neighbors(graph, engine, "higher")
    work = (graph.degrees - higher_degrees) @ higher_degrees.astype(float) + 8 * graph.edge_count
    row_bytes = 8 * len(DIRECTED_ORBIT_COLUMNS)
    halo_bytes = min(budget.task_bytes, BYTES_PER_HALO_ENTRY * _count_halo_entries(graph))
    task_bytes = (
        max(halo_bytes, row_bytes * int(np.diff(graph.cuts).max()))
        + TASK_BYTES_PER_NODE * graph.node_count
    )
    return ResourceEstimate(
        work, task_bytes, DRIVER_BYTES_PER_NODE / 2 * graph.node_count, row_bytes * graph.node_count
    )


def estimate_orbit_memory(graph: Graph, budget: TaskBudget) -> ResourceEstimate:
    """Return `estimate_orbit_counts` without the work, which requires a pass over the graph."""
    max_nodes, max_entries = split_task_budget(graph, budget)
    task_bytes = (
        SUM_BYTES_PER_NODE * max_nodes
        + 4 * min(max_entries, _count_halo_entries(graph))
        + _estimate_shard_bytes(graph, budget)
        + TASK_BYTES_PER_NODE * graph.node_count
    )
    driver_bytes = DRIVER_BYTES_PER_NODE / 2 * graph.node_count
    return ResourceEstimate(0, task_bytes, driver_bytes, 8 * ORBIT_COUNT * graph.node_count)


def estimate_adjacencies(
    graph: Graph, engine: Engine, budget: TaskBudget, plans: dict[int, RowPlan]
) -> ResourceEstimate:
    """Estimate writing the pair table. A pair is in two rows, or usually one after top-k."""
    merged_plan = merge_plans(list(plans.values()))
    entry_count = sum(plan.entries.sum(dtype=np.float64) for plan in plans.values())
    task_bytes = max(
        estimate_row_task_bytes(graph, engine, budget, k, plan) for k, plan in plans.items()
    )
    task_bytes += BYTES_PER_OUTPUT_ENTRY * min(entry_count / 2, get_max_output_entries(budget))
    bytes_per_node = DRIVER_BYTES_PER_NODE + PLAN_BYTES_PER_NODE * (len(plans) - 1)
    pair_counts = (
        np.minimum(plan.entries / 2, plan.kept_entries).sum(dtype=float) for plan in plans.values()
    )
    disk_bytes = PAIR_BYTES * sum(pair_counts)
    work = merged_plan.work.sum(dtype=np.float64) if entry_count else 0
    return ResourceEstimate(work, task_bytes, bytes_per_node * graph.node_count, disk_bytes)


def estimate_row_task_bytes(
    graph: Graph, engine: Engine, budget: TaskBudget, graphlet: int, plan: RowPlan
) -> float:
    """Estimate a task's bytes. It loads one row's neighbors' lists even if they exceed `budget`."""
    hop_count = min(get_hop_count([graphlet]), 2)  # a third hop is split by column
    max_row_entries = float(RowCosts.from_graph(graph, engine, hop_count).walk_counts[-1].max())
    max_row_entries *= (plan.sample_rate or 1) ** hop_count
    entry_count = min(
        max(get_max_halo_entries(budget), max_row_entries), _count_halo_entries(graph)
    )
    bytes_per_node = TASK_BYTES_PER_NODE + PATH_BYTES_PER_NODE * (graphlet == 3)
    bytes_per_node += SAMPLE_BYTES_PER_NODE * bool(plan.sample_rate)
    sum_bytes = ROW_BYTES_PER_PATH * min(max_row_entries, graph.node_count)
    list_bytes = 8 * entry_count + 2 * _estimate_shard_bytes(graph, budget)
    return list_bytes + sum_bytes + bytes_per_node * graph.node_count


def _count_halo_entries(graph: Graph) -> int:
    return 2 * graph.edge_count + LIST_OVERHEAD_ENTRIES * graph.node_count


def _estimate_shard_bytes(graph: Graph, budget: TaskBudget) -> float:
    return min(8 * graph.edge_count / len(graph.shards), budget.task_bytes / SHARDS_PER_TASK)
