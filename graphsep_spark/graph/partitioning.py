"""Partition rows into contiguous blocks by cost. `cuts` are the block boundaries, from 0 to n."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from graphsep_spark.runtime.engine import TASKS_PER_SLOT, Engine
from graphsep_spark.runtime.limits import Limits

SHARDS_PER_TASK = 12  # a shard's lists take at most 1/12 of a task's memory


@dataclass(frozen=True)
class TaskBudget:
    """Memory limit of one task, and minimum number of blocks per stage."""

    task_bytes: int = 500_000_000
    partitions: int = 4

    @classmethod
    def from_limits(cls, limits: Limits, engine: Engine | None = None) -> "TaskBudget":
        """Build the budget. On Spark, `partitions` is at least the cluster's slot count."""
        slot_count = engine.slot_count if engine and engine.name == "spark" else 1
        return cls(limits.task_bytes, max(limits.min_partitions, slot_count))


def partition_by_cost_limit(costs: np.ndarray, max_cost: float) -> list[int]:
    """Return the cuts of maximal blocks of cost <= `max_cost`. A costlier row is its own block."""
    cumulative_costs = np.concatenate([[0], np.cumsum(costs, dtype=np.float64)])
    cuts = [0]
    while cuts[-1] < len(costs):
        threshold = cumulative_costs[cuts[-1]] + max_cost
        stop = int(np.searchsorted(cumulative_costs, threshold, side="right")) - 1
        cuts.append(max(stop, cuts[-1] + 1))
    return cuts


def partition_by_equal_cost(costs: np.ndarray, block_count: int) -> tuple[int, ...]:
    """Return the cuts of at most `block_count` blocks of approximately equal cost."""
    cumulative_costs = np.cumsum(costs, dtype=np.float64)
    thresholds = cumulative_costs[-1] * np.arange(1, block_count) / block_count
    inner_cuts = np.searchsorted(cumulative_costs, thresholds, side="right")
    return tuple(sorted({0, *inner_cuts.tolist(), len(costs)}))


def group_by_block(
    cuts: Sequence[int] | np.ndarray, rows: np.ndarray
) -> Iterator[tuple[int, slice]]:
    """Yield (block index, slice of `rows`) for each block with any of the sorted `rows`."""
    offsets = np.searchsorted(rows, np.array(cuts, rows.dtype))
    for block in np.flatnonzero(np.diff(offsets)).tolist():
        yield block, slice(offsets[block], offsets[block + 1])


def compute_task_spans(cuts: Sequence[int], engine: Engine) -> list[slice]:
    """Return row spans of whole blocks, a few per slot, with the slowest (highest degree) first."""
    task_cuts = np.unique(
        np.linspace(0, len(cuts) - 1, TASKS_PER_SLOT * engine.slot_count + 1).astype(int)
    )
    return [slice(cuts[start], cuts[stop]) for start, stop in pairwise(task_cuts)][::-1]


def compute_shard_cuts(degrees: np.ndarray, budget: TaskBudget) -> tuple[int, ...]:
    """Return the cuts of shards of similar size that each fit the task budget."""
    costs = degrees + 16  # a row's orbit counts take as much memory as 16 neighbors
    min_shard_count = -(-int(costs.sum()) * 4 * SHARDS_PER_TASK // budget.task_bytes)
    return partition_by_equal_cost(costs, min(max(budget.partitions, min_shard_count), len(costs)))
