"""Planning of a representation matrix within the memory and work limits."""

from dataclasses import dataclass, replace

import numpy as np

from graphsep_spark.embedding.matrices.gdv import GDV_ENTRIES_PER_CHUNK, MAX_GDV_CANDIDATES
from graphsep_spark.embedding.matrices.representations import (
    ADJACENCY,
    DEEPGRAPHLET,
    DIRECTED,
    GPMI,
    MATRICES,
    Representation,
)
from graphsep_spark.embedding.matrices.rows import ENTRIES_PER_CHUNK
from graphsep_spark.embedding.matrices.walks import (
    BYTES_PER_PUSH,
    MAX_PUSHES,
    PUSHES_PER_BATCH,
    WALK_BATCH_SIZE,
    estimate_exact_work,
)
from graphsep_spark.graph.partitioning import TaskBudget
from graphsep_spark.graphlets.adjacency import BYTES_PER_OUTPUT_ENTRY, get_max_output_entries
from graphsep_spark.graphlets.catalog import get_gdv_orbits
from graphsep_spark.graphlets.estimates import (
    DRIVER_BYTES_PER_NODE,
    PATH_BYTES_PER_NODE,
    ResourceEstimate,
    estimate_row_task_bytes,
)
from graphsep_spark.graphlets.planner import TOP_K_CANDIDATES, Planner, RowPlan, build_memory_error

STORED_FRACTION = 2 / 3  # of a plan's bytes: a column index and a float32 per entry
GDV_BYTES_PER_NODE = 100  # in a task that compares GDVs
MAX_EXACT_MEMORY_FRACTION = 1 / 20  # a larger matrix fits, but makes ONMTF slow
MANDATORY_CANDIDATES = (ADJACENCY, GPMI[0], DEEPGRAPHLET[0], *DIRECTED)
CANDIDATE_WORK_FRACTION = 1 / 3  # of the work limit, for a matrix not requested by name


@dataclass(frozen=True)
class ApproximationOptions:
    """The approximations allowed when building a matrix."""

    walk_share: float = 1 / 4  # fraction of the work limit allowed for an exact walk
    stride: int = 1  # build only every stride-th row of a walk or GDV similarity matrix
    fan_out: int | None = None  # maximum number of a hub's neighbors at which 3-paths end


DEFAULT_APPROXIMATION = ApproximationOptions()
SCREENING_WORK_FRACTION = 1 / 16  # `walk_share` of a candidate not requested by name
SCREENING_ROW_COUNT, MIN_WORK_TO_SAMPLE = 512, 2e8  # labeled rows; work units


@dataclass(frozen=True)
class MatrixPlan:
    """The row plans of a representation's base matrix and of its final matrix."""

    representation: Representation
    base: RowPlan  # the graphlet adjacency or the similarities
    result: RowPlan
    pruned: bool = False  # whether the walk drops small probabilities

    @property
    def work(self) -> float:
        row_plans = (
            (self.base, self.result) if self.representation.transform == "walk" else (self.result,)
        )
        return sum(float(row_plan.work.sum(dtype=np.float64)) for row_plan in row_plans)

    @property
    def is_approximate(self) -> bool:
        base = self.base
        return any((self.pruned, base.sample_rate, base.fan_out, base.top_k, self.result.top_k))


def is_available(representation: Representation, planner: Planner) -> bool:
    """Return whether the graph has the direction or graphlet that `representation` needs."""
    if representation.direction != "any":
        return planner.graph.directed
    return not representation.graphlet or bool(planner.get_row_sums(representation.graphlet).any())


def partition_candidates(
    planner: Planner, window: int
) -> tuple[list[Representation], list[Representation]]:
    """Return the available representations as (affordable by default, too expensive)."""
    available = [candidate for candidate in MATRICES + DIRECTED if is_available(candidate, planner)]
    work_limit = CANDIDATE_WORK_FRACTION * planner.work_limit
    expensive = [
        candidate
        for candidate in available
        if candidate not in MANDATORY_CANDIDATES
        and plan_matrix(candidate, planner, window).work > work_limit
    ]
    return [candidate for candidate in available if candidate not in expensive], expensive


def choose_screening_options(
    representation: Representation, planner: Planner, window: int, labeled_count: int
) -> ApproximationOptions:
    """Return the approximations for a candidate that is built only to measure homophily."""
    supports_row_sampling = representation.transform == "walk" or representation.graphlet is None
    if (
        representation in MANDATORY_CANDIDATES
        or not supports_row_sampling
        or planner.settings.exact
    ):
        return DEFAULT_APPROXIMATION
    approximation = ApproximationOptions(SCREENING_WORK_FRACTION)
    work = plan_matrix(representation, planner, window, approximation).result.work.sum(
        dtype=np.float64
    )
    return replace(
        approximation,
        stride=-(-labeled_count // SCREENING_ROW_COUNT) if work > MIN_WORK_TO_SAMPLE else 1,
    )


def plan_matrix(
    representation: Representation,
    planner: Planner,
    window: int,
    approximation: ApproximationOptions = DEFAULT_APPROXIMATION,
) -> MatrixPlan:
    """Plan the work, size and sparsification of the matrix of `representation`."""
    name, node_count = representation.name, planner.graph.node_count
    if representation.graphlet is None:
        row_entries = np.full(
            node_count,
            node_count if planner.settings.exact else min(node_count, MAX_GDV_CANDIDATES),
        )
        base = RowPlan(
            row_entries, 6 / 11 * len(get_gdv_orbits(planner.settings.graphlet_size)) * row_entries
        )
    else:
        base = planner.plan_rows(representation.graphlet, fan_out=approximation.fan_out)
    if representation.transform != "walk":
        result = _fit_to_memory(name, base, planner, planner.settings.top_k)
        return MatrixPlan(representation, base, _apply_row_stride(result, approximation))
    # The transition matrix is streamed from storage, so it may be far larger than the result.
    memory_fraction = MAX_EXACT_MEMORY_FRACTION if representation.graphlet is None else 1
    base = _fit_to_memory(name, base, planner, None, memory_fraction)
    entry_count = float(base.kept_entries.sum(dtype=np.float64))
    return plan_walk(representation, base, entry_count, planner, window, approximation)


def plan_walk(
    representation: Representation,
    base: RowPlan,
    entry_count: float,
    planner: Planner,
    window: int,
    approximation: ApproximationOptions,
) -> MatrixPlan:
    """Plan an exact or pruned walk on a transition matrix with `entry_count` entries.

    It is called first with an upper bound, and again with the actual count.
    """
    node_count = planner.graph.node_count
    work = estimate_exact_work(node_count, entry_count, window)
    is_too_slow = (
        work > approximation.walk_share * planner.work_limit and not planner.settings.exact
    )
    pruned = is_too_slow or base.top_k is not None
    if pruned:
        max_entries = np.minimum(base.kept_entries + MAX_PUSHES * (window - 1), node_count)
        row_plan = RowPlan(max_entries, 20.0 * (base.kept_entries + MAX_PUSHES * min(window, 4)))
    else:
        row_plan = RowPlan(
            np.full(node_count, node_count), np.full(node_count, work / node_count + 4 * node_count)
        )
    result = _fit_to_memory(representation.name, row_plan, planner, planner.settings.top_k)
    return MatrixPlan(representation, base, _apply_row_stride(result, approximation), pruned)


def _apply_row_stride(row_plan: RowPlan, approximation: ApproximationOptions) -> RowPlan:
    """Divide the entries and work of `row_plan` by the stride, keeping its `top_k`."""
    if approximation.stride == 1:
        return row_plan
    return replace(
        row_plan,
        entries=row_plan.kept_entries / approximation.stride,
        work=row_plan.work / approximation.stride,
    )


def _fit_to_memory(
    name: str,
    row_plan: RowPlan,
    planner: Planner,
    top_k: int | None,
    memory_fraction: float = MAX_EXACT_MEMORY_FRACTION,
) -> RowPlan:
    """Return `row_plan` with the requested `top_k`, or one that fits the memory limit."""
    memory = planner.memory_limit
    if planner.settings.exact and row_plan.size_bytes > memory:
        raise build_memory_error(
            f"The exact {name} matrix", row_plan.size_bytes, memory, "or omit --exact"
        )
    if (
        top_k is None
        and not planner.settings.exact
        and row_plan.size_bytes > memory_fraction * memory
    ):
        feasible_top_ks = (
            k for k in TOP_K_CANDIDATES if replace(row_plan, top_k=k).size_bytes <= memory / 3
        )
        top_k = next(feasible_top_ks, TOP_K_CANDIDATES[-1])
        if row_plan.size_bytes <= min(2 * replace(row_plan, top_k=top_k).size_bytes, memory / 3):
            return row_plan  # already sparse: top-k would affect only hubs and save little
    return replace(row_plan, top_k=top_k) if top_k and top_k < row_plan.entries.max() else row_plan


def estimate_matrix_cost(
    plan: MatrixPlan, planner: Planner, budget: TaskBudget
) -> ResourceEstimate:
    """Estimate the work, memory and disk of building the matrix, excluding orbit counting."""
    graph = planner.graph
    graphlet = plan.representation.graphlet
    node_count = planner.graph.node_count
    if graphlet is None:
        task_bytes: float = GDV_BYTES_PER_NODE * node_count + BYTES_PER_OUTPUT_ENTRY * min(
            GDV_ENTRIES_PER_CHUNK, node_count**2
        )
    else:
        entry_count = plan.base.entries.sum(dtype=np.float64)
        task_bytes = estimate_row_task_bytes(graph, planner.engine, budget, graphlet, plan.base)
        task_bytes += BYTES_PER_OUTPUT_ENTRY * min(
            entry_count, ENTRIES_PER_CHUNK, get_max_output_entries(budget)
        )
    disk_bytes = STORED_FRACTION * plan.result.size_bytes
    if plan.representation.transform == "walk":
        transition_bytes = STORED_FRACTION * plan.base.size_bytes
        bytes_per_node = PATH_BYTES_PER_NODE if plan.pruned else 12 * WALK_BATCH_SIZE
        batch_bytes = BYTES_PER_PUSH * min(
            plan.result.entries.sum(dtype=np.float64), PUSHES_PER_BATCH
        )
        task_bytes = max(
            task_bytes,
            bytes_per_node * node_count
            + min(transition_bytes + batch_bytes * plan.pruned, budget.task_bytes * 0.7),
        )
        disk_bytes += transition_bytes
    # A block is in memory twice while its chunks are stacked.
    task_bytes += 2 * min(
        STORED_FRACTION * plan.result.size_bytes / budget.partitions, budget.task_bytes / 8
    )
    return ResourceEstimate(plan.work, task_bytes, DRIVER_BYTES_PER_NODE * node_count, disk_bytes)


def check_matrix_memory(plan: MatrixPlan, planner: Planner, budget: TaskBudget) -> None:
    """Raise TooLargeError if the sparsified matrix, or building it, exceeds the memory limit."""
    name, top_k = plan.representation.name, plan.result.top_k
    if plan.result.size_bytes > planner.memory_limit:
        description = f"The {name} matrix" + f", at {top_k} entries per row," * bool(top_k)
        raise build_memory_error(
            description, plan.result.size_bytes, planner.memory_limit, "or lower --top-k"
        )
    estimate_matrix_cost(plan, planner, budget).check_limits(
        planner.engine, planner.limits, f"Building {name}"
    )
