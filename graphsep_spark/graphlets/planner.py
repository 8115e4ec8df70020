"""Choose between exact, sampled and top-k graphlet adjacencies before computing any of them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from graphsep_spark.errors import TooLargeError
from graphsep_spark.graph.graph import Graph
from graphsep_spark.graph.partitioning import TaskBudget, partition_by_equal_cost
from graphsep_spark.graphlets.catalog import GRAPHLET_NAMES, GRAPHLET_SIZES
from graphsep_spark.graphlets.costs import RowCosts, get_hop_count
from graphsep_spark.graphlets.sampling import SAMPLE_COUNT
from graphsep_spark.runtime.engine import Engine
from graphsep_spark.runtime.limits import Limits
from graphsep_spark.settings.counting import CountingSettings

BYTES_PER_ENTRY = 12
STEPS_PER_BLOCK = 4e8
SAMPLE_RATES = (0.1, 0.05, 0.02, 0.01, 0.005, 0.002, 0.001)
TOP_K_CANDIDATES = (256, 128, 64, 32, 16, 8)


@dataclass(frozen=True)
class RowPlan:
    """Approximation settings of one matrix, with per-row bounds on entries and work."""

    entries: np.ndarray
    work: np.ndarray
    sample_rate: float | None = None
    top_k: int | None = None
    fan_out: int | None = None

    @property
    def kept_entries(self) -> np.ndarray:
        """Per-row bound on the entries that remain after top-k."""
        return np.minimum(self.entries, self.top_k) if self.top_k else self.entries

    @property
    def size_bytes(self) -> int:
        return int(self.kept_entries.sum(dtype=np.float64)) * BYTES_PER_ENTRY

    def compute_cuts(self, budget: TaskBudget) -> tuple[int, ...]:
        """Return the cuts of blocks that are balanced in both work and size."""
        row_sizes = self.kept_entries + np.float64(16)
        total_work, total_size = self.work.sum(dtype=np.float64), row_sizes.sum(dtype=np.float64)
        block_count = max(
            budget.partitions,
            min(total_work / STEPS_PER_BLOCK, 4096),
            8 * total_size * BYTES_PER_ENTRY / budget.task_bytes,
        )
        return partition_by_equal_cost(
            self.work / total_work + row_sizes / total_size,
            min(math.ceil(block_count), len(row_sizes)),
        )


def merge_plans(plans: list[RowPlan]) -> RowPlan:
    """Merge the plans of graphlets counted together: work is shared, and entries are summed."""
    work = reduce(np.maximum, (plan.work for plan in plans))
    return RowPlan(reduce(np.add, (plan.kept_entries for plan in plans)), work)


@dataclass(frozen=True)
class Planner:
    """Plans graphlet adjacency matrices within the work and memory limits."""

    graph: Graph
    engine: Engine
    settings: CountingSettings
    limits: Limits
    get_row_sums: Callable[[int], np.ndarray]  # exact, but needs an orbit count, so used last

    @property
    def memory_limit(self) -> int:
        return self.limits.total_bytes

    @property
    def work_limit(self) -> float:
        return self.limits.max_work

    def plan_rows(
        self, graphlet: int, use_row_sums: bool = True, fan_out: int | None = None
    ) -> RowPlan:
        """Plan one adjacency: exact, unless a rate is set or the work exceeds the limit.

        `fan_out` replaces sampling if it brings the work within the limit. `use_row_sums` tightens
        the entry bounds with exact row sums.
        """
        hop_count = get_hop_count([graphlet])
        costs = RowCosts.from_graph(self.graph, self.engine, hop_count, fan_out=fan_out)
        plan = RowPlan(costs.estimate_entries(graphlet), costs.estimate_work(hop_count))
        if fan_out and plan.work.sum(dtype=np.float64) > self.work_limit:
            return self.plan_rows(graphlet, use_row_sums)
        if self.settings.sample_rate and GRAPHLET_SIZES[graphlet] == 4:
            plan = self._plan_sampled_rows(costs, graphlet, self.settings.sample_rate)
        elif hop_count > 1 and not self.settings.exact:
            for rate in SAMPLE_RATES:
                if plan.work.sum(dtype=np.float64) > self.work_limit:
                    plan = self._plan_sampled_rows(costs, graphlet, rate)
        if use_row_sums and graphlet:
            plan = replace(plan, entries=np.minimum(plan.entries, self.get_row_sums(graphlet)))
        entries, work = plan.entries.astype(np.float32), plan.work.astype(np.float32)
        return RowPlan(entries, work, plan.sample_rate, fan_out=fan_out)

    def _plan_sampled_rows(self, costs: RowCosts, graphlet: int, rate: float) -> RowPlan:
        sample_costs = costs.scale_to_sample(rate)
        entries = np.minimum(
            costs.estimate_entries(graphlet), SAMPLE_COUNT * sample_costs.estimate_entries(graphlet)
        )
        return RowPlan(
            entries, SAMPLE_COUNT * sample_costs.estimate_work(get_hop_count([graphlet])), rate
        )

    def plan_adjacencies(
        self, graphlets: Sequence[int], stored_fraction: float
    ) -> dict[int, RowPlan]:
        """Return plans that fit in memory together, storing `stored_fraction` of each matrix."""
        for use_row_sums in (False, True):
            plans = {
                k: replace(self.plan_rows(k, use_row_sums), top_k=self.settings.top_k)
                for k in graphlets
            }
            is_exact = not any(plan.sample_rate for plan in plans.values())
            fits_memory = _sum_plan_bytes(plans) * stored_fraction <= self.memory_limit
            if fits_memory and (is_exact or use_row_sums):
                return plans
        if not self.settings.exact and not self.settings.top_k:
            # Sparsify the largest matrix first, so that small ones stay exact as long as possible.
            remaining_top_k = {k: list(TOP_K_CANDIDATES) for k in plans}
            sizes = {k: plan.size_bytes for k, plan in plans.items()}
            while sparsifiable := [k for k in plans if remaining_top_k[k]]:
                k = max(sparsifiable, key=lambda k: sizes[k])
                plans[k] = replace(plans[k], top_k=remaining_top_k[k].pop(0))
                sizes[k] = plans[k].size_bytes
                if sum(sizes.values()) * stored_fraction <= self.memory_limit:
                    return plans
        largest = max(plans, key=lambda k: plans[k].size_bytes)
        raise build_memory_error(
            f"The adjacency matrices (largest: graphlet {largest}, {GRAPHLET_NAMES[largest]})",
            _sum_plan_bytes(plans) * stored_fraction,
            self.memory_limit,
            "request fewer --graphlets, or "
            + ("lower --top-k" if self.settings.top_k else "replace --exact with --top-k"),
        )


def build_memory_error(
    description: str, required_bytes: float, memory_limit: int, remedy: str
) -> TooLargeError:
    """Build the error for a result of `required_bytes` that exceeds --memory."""
    return TooLargeError(
        f"{description} would take up to {required_bytes / 1e9:,.3g} GB, but --memory is"
        f" {memory_limit / 1e9:,.3g} GB. Raise --memory, {remedy}."
    )


def _sum_plan_bytes(plans: dict[int, RowPlan]) -> int:
    return sum(plan.size_bytes for plan in plans.values())
